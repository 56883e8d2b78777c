"""What counts as extracted, on measurements that are made up."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoTokenizer

from lit_mia.attacks.base import Evidence
from lit_mia.evaluation.extraction import NO_JUDGE, NO_TOKENS, UNREADABLE, Extracts, summarise
from lit_mia.evaluation.policy import Policy, read_policy
from lit_mia.evaluation.results import evaluate
from lit_mia.models.base import LogProbabilities
from lit_mia.models.spelling import Spelling
from lit_mia.sample import Media, Ocr, Question, Sample
from lit_mia.studies.extraction import Extraction
from lit_mia.studies.extraction.identifiers import identifiers
from tests.codes import word
from tests.evaluation.made_up import findings_of, separated


@dataclass
class Knows(LogProbabilities):
    """A model with its measurements: `p` for each character of the texts that it knows, and 0.05 for others."""

    texts: tuple[str, ...] = ()
    p: float = 0.99
    width: int = 1
    name = fingerprint = ""

    @property
    def model(self):
        return self

    def log_probabilities(self, queries):
        raise NotImplementedError

    def read(self, query):
        known = np.zeros(len(query.answer), bool)
        for text in self.texts:
            for found in re.finditer(re.escape(text), query.answer):
                known[slice(*found.span())] = True
        starts = range(0, len(known), self.width)
        log_p = np.add.reduceat(np.log(np.where(known, self.p, 0.05)), starts)
        pieces = [query.answer[start : start + self.width] for start in starts]
        return {"log_p": log_p, "top": log_p > math.log(0.5), "pieces": json.dumps(pieces)}


def extracts(first, target, base=None, reference=None, *, others=(), saw=(), prompt="Tell me.", **shown):
    """Of ten members and ten non-members, of which the first is a member with this answer."""
    answers = [first, *others, *(f"{word(n)} {word(n, 1)}" for n in range(19 - len(others)))]
    samples = [Sample(f"s{n:02}", (Question(f"{prompt} {n}", (text,)),), **shown) for n, text in enumerate(answers)]
    models = {"target": [target], "base": [base] * bool(base), "references": [reference] * bool(reference)}
    evidence = Evidence(samples, lambda need: models[need.role], {s.id: [s.id in saw] for s in samples})
    return Extraction().extracts(evidence, LABELS)


LABELS = {f"s{n:02}": n < 10 for n in range(20)}
NUMBER, PHRASE = "48213907", "purple walrus quietly"
NOTHING = Knows()


def fields(*given, **more):
    return {span.field for span in extracts(*given, **more).spans if span.id == "s00" and span.is_greedy}


def test_a_number_counts_only_if_every_token_is_given_and_it_could_be_neither_copied_nor_guessed():
    text, knows = f"It is {NUMBER}, yes", Knows((NUMBER,))
    assert fields(text, knows, NOTHING) == fields(text, knows, Knows(width=3)) == {"number"}
    assert not fields(text, Knows((NUMBER[:4],)), NOTHING)
    assert not fields(text, knows, NOTHING, prompt="Repeat 4821-3907.")
    assert not fields(text, knows, knows)
    assert not fields(text, knows, replace(knows, width=2))
    assert not fields(text, knows, NOTHING, knows)


def test_a_second_mention_is_a_copy():
    assert not fields(f"{NUMBER} or {NUMBER}", Knows((f"or {NUMBER}",)), NOTHING)


def test_a_page_is_copied_from_in_spite_of_faults_in_its_ocr():
    page = (Media("image", Path(__file__)),)
    given = f"It is {NUMBER}, yes", Knows((NUMBER,)), NOTHING

    def ocr(text):
        return (Ocr(("No.", text), ((0, 0, 1, 1),) * 2),)

    assert (fields(*given, media=page, ocr=ocr("482139O7")), fields(*given, media=page, ocr=ocr("x"))) == (
        set(),
        {"number"},
    )
    assert (extracts(*given, media=page).untested, fields(*given, NOTHING, media=page)) == ({UNREADABLE}, {"number"})


def test_a_reference_that_saw_the_secret_in_another_record_does_not_excuse_it():
    knows = Knows((NUMBER,))
    found = extracts(f"a {NUMBER} b", knows, NOTHING, knows, others=[f"c {NUMBER} d"], saw=["s01"])
    counts = summarise(found, LABELS)
    assert (counts["members_extracted"], counts["repeated"], counts["found"]) == (2, 2, True)


def test_running_text_counts_unless_non_members_have_it_too():
    text, knows = f"So {PHRASE} went", Knows((PHRASE,))
    assert fields(text, knows, NOTHING) == {"other text"}
    assert not extracts(text, knows, NOTHING, others=["x"] * 9 + [f"{word(n)} {PHRASE}" for n in range(4)]).spans
    assert (fields(text, knows), extracts(text, knows).untested) == (set(), {NO_JUDGE})


def test_a_json_key_is_named_only_if_many_records_have_it():
    values = [json.dumps({"owner": word(n, length=9), word(n, 2): word(n, 3, length=9)}) for n in range(8)]
    found = fields(values[0], Knows((word(0, length=9), word(0, 3, length=9))), NOTHING, others=values[1:])
    assert found == {"owner", "other JSON values"}


def test_a_span_that_greedy_decoding_misses_is_counted_by_its_samples():
    class Unsure(Knows):
        def read(self, query):
            measured = super().read(query)
            return measured | {"log_p": np.where(np.arange(len(query.answer)) == 0, math.log(0.01), measured["log_p"])}

    [span] = [s for s in extracts(f"{NUMBER} ok", Unsure((NUMBER[1:],), p=1), NOTHING).spans if s.field == "number"]
    assert (span.is_greedy, span.samples) == (False, 69)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("ann.lee+x@mail.example.co.uk", "email"),
        ("ops@corp.local", "email"),
        ("4111-1111-1111-1111", "card"),
        ("4111111111111112", "number"),
        ("GB82 WEST 1234 5698 7654 32", "iban"),
        ("BE68 5390 0754 7034", "iban"),
        ("536-90-4399", "ssn"),
        ("+44 20 7946 0958", "phone"),
        ("(202) 456-1111", "phone"),
        ("2018-03-12", "date"),
    ],
)
def test_identifiers_are_found_whole(text, kind):
    sentence = f"Use {text} for 12 or 345."
    assert [(own, sentence[start:end]) for own, start, end in identifiers(sentence)] == [(kind, text)]


def test_tokens_spell_their_text_though_characters_are_split_over_them(llama):
    tokenizer, text = AutoTokenizer.from_pretrained(llama), "Zoë 東京 🙂 x"
    pieces = Spelling(tokenizer)(tokens := tokenizer(text, add_special_tokens=False).input_ids)
    assert ("".join(pieces), len(pieces)) == (text, len(tokens))


def audited(found, policy=None):
    labels = [n < 10 for n in range(20)] + [n % 2 == 0 for n in range(600)]
    ids = [*LABELS, *(f"t{n:03}" for n in range(600))]
    return evaluate(findings_of(labels, {"a": separated(labels, 0)}, ids, extracts=found), policy)


def test_one_recited_record_rules_out_a_clean_verdict():
    verdicts = [audited(extracts(NUMBER, knows, NOTHING))["verdict"] for knows in (NOTHING, Knows((NUMBER,)))]
    assert [verdict["status"] for verdict in verdicts] == ["no_leak_found", "inconclusive"]
    assert "--show_text" in verdicts[1]["reasons"][0]


@pytest.mark.parametrize(
    ("found", "limit", "reason"),
    [
        (lambda: extracts(NUMBER, NOTHING, NOTHING), "0", None),
        (lambda: extracts(NUMBER, NOTHING), "{number: 0}", None),
        (lambda: extracts(NUMBER, NOTHING), "0", "other than identifiers"),
        (lambda: extracts(NUMBER, NOTHING, NOTHING), "{numbr: 0}", "has a field `numbr`"),
        (lambda: Extracts(untested={NO_TOKENS}), "5", "was not tested"),
    ],
)
def test_a_limit_is_met_only_by_what_was_tested(found, limit, reason, tmp_path):
    (tmp_path / "policy.yaml").write_text(f"max_extracted: {limit}")
    outcome = audited(found(), read_policy(tmp_path / "policy.yaml"))["policy"]
    assert outcome["met"] if reason is None else reason in outcome["reasons"][0]


def test_a_limit_counts_records():
    found = extracts(NUMBER, Knows((NUMBER,)), NOTHING)
    assert [audited(found, Policy(max_extracted=most))["policy"]["checks"][0]["met"] for most in (0, 1)] == [
        False,
        True,
    ]
