import re

import pytest
from lightning.fabric import Fabric

from lit_mia.attacks.base import Evidence
from lit_mia.attacks.option_order import OptionOrder
from lit_mia.measure import measure
from lit_mia.models.base import Access, Generation
from lit_mia.sample import Query, Question, Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.options import choices
from lit_mia.store import Store

OPTIONS = ("red", "dark red", "blue")
PROMPT = "Is it red or blue?\nA. red\nB. dark red\nC. blue\nAnswer with A, B or C."


class Student(Generation):
    """It recites B for items that it has learnt by heart, and finds the dark red for the others."""

    name = fingerprint = "student"

    def answer_each(self, queries):
        for query in queries:
            yield query, "B" if "learnt" in query.id else f"It is {re.search(r'(.). dark', query.prompt)[1]}."


def test_only_answers_learnt_by_their_letter_are_flagged(tmp_path):
    question = Question(PROMPT, ("B",), options=OPTIONS)
    samples = [
        Sample("learnt", (question,)),
        Sample("solved", (question,)),
        Sample("open", (Question(PROMPT, ("B",)),)),
    ]
    attack, model, store = OptionOrder(shuffles=3), Student(), Store(tmp_path)
    measure(model, [(need.signal, samples) for need in attack.needs()], store, Fabric(accelerator="cpu"), "")
    scores = attack.score(Evidence(samples, lambda need: [Cache(store, model, need.signal)]))
    assert scores.values.tolist() == [1, 0, 0]
    assert scores.details == {"correct_rate": 1, "shuffled_correct_rate": 0.5, "instance_leakage": 0.5}
    assert "1 samples have no multiple-choice" in scores.notes[0]
    assert attack.access == Access.TEXT
    assert attack.unsuited(samples) is None
    assert "multiple choice" in attack.unsuited(samples[2:])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("layout", "options", "answer", "labels"),
    [
        ("Is it red or blue?\nA. {}\nB. {}\nC. {}\nNot blue.", OPTIONS, "B", "ABC"),
        ("Цвет? А) {} Б) {} В) {}", ("да", "нет", "да и нет"), "Б", "АБВ"),
        ("Which?\n(A) {}\n(B) {}\n(C) {}\nSay A, B or C.", ("A", "B", "C"), "B", "ABC"),
        ("Red or blue: {}, {} or {}?", OPTIONS, "dark red", None),
    ],
)
def test_a_shuffle_moves_the_options_and_the_answer_and_nothing_else(layout, options, answer, labels, seed):
    moved = choices(Query("a", layout.format(*options), (answer,), options=options)).shuffled(seed)
    assert sorted(moved.query.options) == sorted(options)
    assert moved.query.prompt == layout.format(*moved.query.options)
    assert moved.right == moved.query.options.index(options[1]) != 1
    assert moved.query.answer == (labels[moved.right] if labels else answer)
    assert moved.is_right(moved.query.answer)


def test_options_that_cannot_be_found_are_not_guessed_at():
    assert choices(Query("a", "A. red", ("A",), options=OPTIONS)) is None
    assert choices(Query("a", PROMPT, ("green",), options=OPTIONS)) is None
