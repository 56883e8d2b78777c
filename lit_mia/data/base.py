"""The DataModule that every source shares: counts, seeded splits, checks and loaders."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from lit_mia.data.batches import loader_for
from lit_mia.data.copies import trained_copies
from lit_mia.data.media import media_problems
from lit_mia.data.splits import Pool, Source, Split, by_id, duplicates
from lit_mia.errors import InputError, refuse
from lit_mia.sample import Sample


class SampleDataModule(LightningDataModule):
    """A source of samples. A subclass implements `read`."""

    def __init__(
        self,
        *,
        members: int | None = None,
        non_members: int | None = None,
        validation: int = 0,
        spare: int = 0,
        unaudited_members: int | None = None,
        seed: int = 0,
        batch_size: int = 4,
        num_workers: int | None = None,
    ) -> None:
        """Choose which samples are audited, trained on and held out.

        Args:
            members: How many members to audit; by default all. Data with no labels is split at random if this is set.
            non_members: How many non-members to audit; by default all, or in a random split as many as members.
            validation: How many samples to validate on, from outside the audit and training.
            spare: How many further samples to set aside, such as for training FiMMIA's detector.
            unaudited_members: How many samples are trained on but not audited; by default the source's other members,
                or in a random split none.
            seed: Decides the split and the order of training.
            batch_size: Samples in a training batch, each with all its questions.
            num_workers: Processes that decode media in training; by default up to 4 beside a GPU, and none on a CPU.
        """
        super().__init__()
        self.members = members
        self.non_members = non_members
        self.validation = validation
        self.spare = spare
        self.unaudited_members = unaudited_members
        self.seed = seed
        self.batch_size = batch_size
        self.num_workers = num_workers
        least = {"members": 0, "non_members": 0, "validation": 0, "spare": 0, "unaudited_members": 0, "batch_size": 1}
        refuse(f"`{key}` must be at least {low}" for key, low in least.items() if (getattr(self, key) or 0) < low)

    @property
    def title(self) -> str:
        """What the report calls this data."""
        return type(self).__name__

    def read(self) -> Source:
        """All the source's samples, with their labels if it has any."""
        raise NotImplementedError

    @cached_property
    def split(self) -> Split:
        """Read, split and check the data, listing all its faults at once."""
        source = self.read()
        everything = [*source.samples, *source.unaudited, *source.validation]
        problems = [*source.problems, *(f"{self.title}: {problem}" for problem in _sample_problems(everything))]
        try:
            split = self._labelled(source) if source.membership else self._unlabelled(source)
        except InputError as error:
            raise InputError(*problems, f"{self.title}: {error}") from None
        if not split.audited and not problems:
            problems.append(" ".join([f"{self.title}: there is no sample to audit.", *source.notes]))
        if source.by_group:
            problems += _group_problems(split)
        refuse([*problems, *media_problems([*split.audited, *split.training, *split.validation, *split.spare])])
        outside = [sample for sample in split.audited if split.membership.get(sample.id) is False]
        copies = trained_copies(split.training, outside) | (source.copies & {sample.id for sample in outside})
        return replace(split, untrainable=source.untrainable, notes=source.notes, copies=copies)

    def train_dataloader(self) -> DataLoader:
        if self.split.untrainable:
            raise InputError(self.split.untrainable)
        if not self.split.training:
            raise InputError(f"{self.title}: there are no members to train on; label some, or set `members`")
        return loader_for(self, self.split.training, self.batch_size, self.seed, self.num_workers)

    def val_dataloader(self) -> DataLoader:
        return loader_for(self, self.split.validation, self.batch_size, None, self.num_workers)

    def _labelled(self, source: Source) -> Split:
        def pool(samples: Sequence[Sample], what: str) -> Pool:
            return Pool([[sample] for sample in samples], self.seed, what)

        def having(label: bool | None) -> list[Sample]:
            return [sample for sample in source.samples if source.membership.get(sample.id) is label]

        inside, outside = pool(having(True), "members"), pool(having(False), "non-members")
        held_out = pool(source.validation, "validation samples") if source.validation else outside
        # Taken from the far end, so that these counts do not change which samples are audited.
        validation = held_out.take(self.validation, "validation", last=True)
        spare = outside.take(self.spare, "spare", last=True)
        members, non_members = inside.take(self.members, "members"), outside.take(self.non_members, "non_members")
        others = pool([*inside.take(None, "members"), *source.unaudited], "unaudited members")
        trained = [source.trained_as.get(sample.id, sample) for sample in members]
        training = by_id([*trained, *others.take(self.unaudited_members, "unaudited_members")])
        audited = by_id([*members, *non_members, *having(None)])
        return Split(self.title, audited, _labels(members, non_members), training, validation, spare, source.by_group)

    def _unlabelled(self, source: Source) -> Split:
        if self.members is None and (self.non_members or self.unaudited_members):
            raise InputError("the data has no labels; set `members` too, to split it at random")
        if self.members is None and not self.validation and not self.spare:
            return Split(self.title, by_id(source.samples), {})
        pool = Pool(duplicates(source.samples), self.seed, "samples")
        members = pool.take(self.members or 0, "members")
        # Drawn next, so that auditing fewer of the same number of members keeps the training set.
        training = by_id([*members, *pool.take(self.unaudited_members or 0, "unaudited_members")])
        non_members = pool.take(len(members) if self.non_members is None else self.non_members, "non_members")
        validation = pool.take(self.validation, "validation", last=True)
        spare = pool.take(self.spare, "spare", last=True)
        drawn = self.members is not None
        audited = by_id([*members, *non_members]) if drawn else pool.take(None, "members")
        return Split(self.title, audited, _labels(members, non_members), training, validation, spare, drawn=drawn)


def _labels(members: list[Sample], non_members: list[Sample]) -> dict[str, bool]:
    return dict(sorted([*((sample.id, True) for sample in members), *((sample.id, False) for sample in non_members)]))


def _sample_problems(samples: Sequence[Sample]) -> Iterator[str]:
    for sample_id, count in Counter(sample.id for sample in samples).items():
        if count > 1:
            yield f"the id {sample_id!r} is repeated ({count} times); give each sample its own"
    for sample in samples:
        if not sample.questions:
            yield f"sample {sample.id!r} has no questions; give it a question with an answer, or text"
        if not all(question.answers for question in sample.questions):
            yield f"sample {sample.id!r} has a question with no answer; add the answer or remove the question"
        if sample.ocr and len(sample.ocr) != len(sample.media):
            yield (
                f"sample {sample.id!r} has {len(sample.media)} pages but OCR for {len(sample.ocr)}; "
                "give a list with one entry for each page"
            )


def _group_problems(split: Split) -> list[str]:
    sides = {(sample.group, split.membership[sample.id]) for sample in split.audited if sample.id in split.membership}
    groups = Counter(group for group, _ in sides)
    if split.drawn or not sides or None in groups:
        return [f"{split.name}: `by_group` needs labels, and a group for every labelled sample; add them or unset it"]
    return [
        f"{split.name}: membership goes by group, but {group!r} has members and non-members; correct its labels"
        for group in sorted(map(str, groups))
        if groups[group] > 1
    ]
