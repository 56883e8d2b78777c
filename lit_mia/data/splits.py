"""Seeded splits that keep identical pages together and do not depend on the order of rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lit_mia.errors import InputError
from lit_mia.hashing import digest, seed_for
from lit_mia.sample import Media, Question, Sample

BOILERPLATE = 5
"""A page that more samples than this share, such as terms of sale, does not make duplicates of them by itself."""


@dataclass
class Source:
    """All that a reader found."""

    samples: list[Sample] = field(default_factory=list)
    membership: dict[str, bool] = field(default_factory=dict)
    unaudited: list[Sample] = field(default_factory=list)
    """Trained on, but never to be audited."""
    trained_as: dict[str, Sample] = field(default_factory=dict)
    """By id, the members that are audited with other questions than they are trained with."""
    validation: list[Sample] = field(default_factory=list)
    """The source's own validation set, if it has one apart from its non-members."""
    copies: set[str] = field(default_factory=set)
    """The ids of non-members that copy a training record which was not kept."""
    by_group: bool = False
    untrainable: str | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Faults that are reported together with those of the samples."""


@dataclass(frozen=True)
class Split:
    """Which samples are used for what. Each list is sorted by id."""

    name: str
    audited: list[Sample]
    membership: dict[str, bool]
    """By id, for the audited samples whose membership is known."""
    training: list[Sample] = field(default_factory=list)
    """All that a target is trained on: the audited members and the unaudited ones."""
    validation: list[Sample] = field(default_factory=list)
    spare: list[Sample] = field(default_factory=list)
    """Outside the audit, training and validation."""
    by_group: bool = False
    """Whether membership goes by group."""
    drawn: bool = False
    """Whether membership was drawn at random, rather than read from the source."""
    untrainable: str | None = None
    """Why this data may not be trained on, if it may not."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the report."""
    copies: frozenset[str] = frozenset()
    """The ids of the audited non-members that are copies of training samples."""
    is_form_in_doubt: bool = False
    """Whether the target may have been trained on the records in another form than they are audited in."""


def by_id(samples: Iterable[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: sample.id)


def duplicates(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Samples that share a page, or without media have the same text, together. All is in order of id."""
    ordered = by_id(samples)
    sharing: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, sample in enumerate(ordered):
        pages = sorted(set(map(content_of, sample.media)))
        sharing["whole", digest(pages or sorted(map(_asked, sample.questions)))].append(index)
        for page in pages:
            sharing["page", page].append(index)
    units = [[index] for index in range(len(ordered))]
    for (part, _), indices in sharing.items():
        if part == "whole" or len(indices) <= BOILERPLATE:
            for index in indices[1:]:
                smaller, larger = sorted((units[indices[0]], units[index]), key=len)
                if smaller is not larger:
                    larger += smaller
                    for moved in smaller:
                        units[moved] = larger
    distinct = {id(unit): unit for unit in units}
    return [[ordered[index] for index in sorted(unit)] for unit in distinct.values()]


def _asked(question: Question) -> tuple[object, ...]:
    return question.text, question.answers, *([question.transcript.turns] if question.transcript else [])


def halves(samples: Iterable[Sample], seed: int) -> tuple[list[Sample], list[Sample]]:
    """Two random halves, as equal as duplicates allow. Labels play no part."""
    sides: tuple[list[Sample], list[Sample]] = ([], [])
    for unit in sorted(_shuffled(duplicates(samples), "halves", seed), key=len, reverse=True):
        min(sides, key=len).extend(unit)
    return by_id(sides[0]), by_id(sides[1])


class Pool:
    """Samples in a seeded order, handed out in whole units so that none is on two sides."""

    def __init__(self, units: Sequence[list[Sample]], seed: int, what: str) -> None:
        self.units = _shuffled(units, "pool", seed)
        self.size = sum(map(len, units))
        self.what = what

    def take(self, count: int | None, setting: str, last: bool = False) -> list[Sample]:
        """The first or the last `count` samples; None takes all that are left."""
        taken: list[Sample] = []
        left = []
        for unit in reversed(self.units) if last else self.units:
            if count is None or len(taken) + len(unit) <= count:
                taken += unit
            else:
                left.append(unit)
        if count is not None and len(taken) < count:
            cause = ", as samples with identical pages stay together" if left else ""
            raise InputError(
                f"`{setting}` is {count}, but only {len(taken)} of the {self.size} {self.what} are left for it{cause}; "
                "lower the counts"
            )
        self.units = left[::-1] if last else left
        return by_id(taken)


def _shuffled(units: Sequence[list[Sample]], purpose: str, seed: int) -> list[list[Sample]]:
    return sorted(units, key=lambda unit: seed_for(purpose, seed, unit[0].id))


def content_of(media: Media) -> str:
    try:
        return media.digest if media.path.is_file() else str(media.path)
    except OSError:  # reported with the other faults of the media
        return str(media.path)
