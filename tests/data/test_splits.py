import random
from itertools import chain
from pathlib import Path

import pytest
from jsonargparse import ArgumentParser

from lit_mia.data.base import SampleDataModule
from lit_mia.data.splits import Source, duplicates, halves
from lit_mia.errors import InputError
from lit_mia.sample import Media, Question, Sample
from tests.layouts import write


class Given(SampleDataModule):
    def __init__(self, source, **settings):
        super().__init__(**settings)
        self.source = source

    def read(self):
        return self.source


def texts(count, distinct=None):
    return [Sample(f"{n:02}", (Question("", (f"text {n % (distinct or count)}",)),)) for n in range(count)]


def labelled(count=20, **fields):
    return Source(texts(count), {f"{n:02}": n % 2 == 0 for n in range(count)}, **fields)


def ids(samples):
    return [sample.id for sample in samples]


@pytest.mark.parametrize("seed", range(10))
def test_a_drawn_split_has_exact_counts_keeps_twins_together_and_ignores_row_order(seed):
    samples = texts(60, distinct=50)
    counts = {"members": 12, "non_members": 10, "unaudited_members": 5, "validation": 4, "spare": 3, "seed": seed}
    split = Given(Source(samples), **counts).split
    assert split == Given(Source(random.Random(seed).sample(samples, 60)), **counts).split
    non_members = [sample for sample in split.audited if not split.membership[sample.id]]
    parts = [split.training, non_members, split.validation, split.spare]
    assert split.drawn and len(split.audited) == 22 and list(map(len, parts)) == [17, 10, 4, 3]
    contents = [{sample.questions for sample in part} for part in parts]
    assert len(set().union(*contents)) == sum(map(len, contents))


def test_the_seed_decides_the_audit_and_validation_does_not():
    def audit(**settings):
        return Given(Source(texts(40)), members=10, **settings).split.membership

    assert audit() == audit(validation=5, spare=5) != audit(seed=1)


def test_auditing_fewer_members_keeps_the_training_set():
    whole, part = (Given(Source(texts(40)), members=n, unaudited_members=10 - n).split for n in (10, 4))
    assert part.training == whole.training
    assert part.membership.items() < whole.membership.items()


def test_counts_sample_each_class_and_other_members_are_still_trained_on():
    split = Given(labelled(), members=3, non_members=4, validation=2, spare=2).split
    assert sorted(split.membership.values()) == [False] * 4 + [True] * 3 and not split.drawn
    assert all(member == (int(key) % 2 == 0) for key, member in split.membership.items())
    assert ids(split.training) == [f"{n:02}" for n in range(0, 20, 2)]
    assert len(set(ids(split.validation + split.spare)) - set(ids(split.audited + split.training))) == 4
    assert len(Given(labelled(), members=3, unaudited_members=0).split.training) == 3


def test_without_labels_or_counts_everything_is_audited_and_nothing_trained():
    data = Given(Source(texts(5)))
    assert (len(data.split.audited), data.split.membership) == (5, {})
    with pytest.raises(InputError, match="no members to train on"):
        data.train_dataloader()


def test_batches_hold_samples():
    data = Given(labelled(), validation=3, batch_size=4)
    assert sorted(ids(chain(*data.train_dataloader()))) == ids(data.split.training)
    assert [list(batch) for batch in data.val_dataloader()] == [data.split.validation]


def test_impossible_requests_are_refused(refusal):
    assert "`members` is 11, but only 10 of the 10 members" in refusal(Given(labelled(), members=11))
    assert "identical pages stay together" in refusal(Given(Source(texts(8, distinct=2)), members=3))
    assert "set `members` too" in refusal(Given(Source(texts(8)), non_members=3))
    assert "a group for every labelled sample" in refusal(Given(labelled(by_group=True)))
    with pytest.raises(InputError, match="`members` must be at least 0"):
        Given(labelled(), members=-1)


def test_a_non_member_identical_to_a_member_is_known_as_a_copy():
    split = Given(Source(texts(3, distinct=2), {"00": True, "01": False, "02": False})).split
    assert split.copies == {"02"}


def test_twins_share_a_page_by_content_but_not_boilerplate(tmp_path):
    def document(name, *pages):
        return Sample(name, (), tuple(Media("image", write(tmp_path / f"{name}-{page}", page)) for page in pages))

    chain = [document("a", "1", "2"), document("b", "3"), document("c", "2", "3")]
    others = [document(f"d{n}", f"own {n}", "terms") for n in range(6)]
    assert [ids(unit) for unit in duplicates(others + chain)] == [["a", "b", "c"], *([f"d{n}"] for n in range(6))]


@pytest.mark.parametrize("seed", range(5))
def test_halves_are_even_and_share_no_twin(seed):
    samples = texts(31, distinct=20)
    first, second = halves(samples, seed)
    assert (first, second) == halves(samples[::-1], seed) != halves(samples, seed + 1)
    assert sorted(ids(first + second)) == ids(samples) and abs(len(first) - len(second)) == 1
    assert not {sample.questions for sample in first} & {sample.questions for sample in second}


@pytest.mark.parametrize(
    "name", ["files.Files", "sroie.SROIE", "docvqa.DocVQA", "pfl.PFLDocVQA", "docmia.DocMIA", "mera.MERA"]
)
def test_yaml_reaches_the_shared_settings(name):
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--data", type=SampleDataModule)
    config = parser.parse_string(f"data: {{class_path: lit_mia.data.{name}, init_args: {{path: x, members: 3}}}}")
    data = parser.instantiate(config).data
    assert (Path(data.path).name, data.members) == ("x", 3)
