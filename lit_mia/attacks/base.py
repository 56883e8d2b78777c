"""An attack turns stored measurements into scores. It sees neither labels nor a live model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from lit_mia.errors import InputError
from lit_mia.hashing import seed_for
from lit_mia.metrics.replies import Reply, read_reply
from lit_mia.models.base import Access, Generation, Model
from lit_mia.sample import Query, Sample, Scope
from lit_mia.signals.base import Cache, Signal
from lit_mia.store import Measurement

Role = Literal["target", "base", "proxy", "references", "stand_in"]
"""The stand-in is the first of the references that the audit trained."""


class Need(NamedTuple):
    signal: Signal
    role: Role = "target"
    is_follow_up: bool = False
    """Then it is measured only for the samples that the attack has `followed_up`."""


@dataclass(frozen=True)
class Scores:
    """One attack's result, in the order of the samples that it was given."""

    values: np.ndarray
    """Higher means member. NaN for a sample outside the attack's subset, or without a finite measurement."""
    decisions: np.ndarray | None = None
    """The attack's own verdicts, made without labels: booleans [clustering seeds, samples]."""
    notes: tuple[str, ...] = ()
    """Sentences for the report. They never hold document text."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Columns by sample, such as `distance_mean`, for plots."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further results as JSON values, with no document text."""

    non_finite: int = 0
    """How many samples have no finite measurement."""

    def spread(self, scored: Sequence[bool]) -> Scores:
        """The scores of a subset, laid out over all samples."""

        def over_all(values: np.ndarray, blank: float) -> np.ndarray:
            full = np.full((*values.shape[:-1], len(scored)), blank)
            full[..., np.array(scored)] = values
            return full

        decisions = None if self.decisions is None else over_all(self.decisions, False)
        features = {name: over_all(column, np.nan) for name, column in self.features.items()}
        return replace(self, values=over_all(self.values, np.nan), decisions=decisions, features=features)


@dataclass(frozen=True)
class Evidence:
    """The stored measurements that an attack asked for."""

    samples: Sequence[Sample]
    caches: Callable[[Need], Sequence[Cache]]
    """One cache for each model in the role."""
    seen_by_references: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    """By sample id, which references were trained on it."""
    seed: int = 0

    strict_answers: bool = False
    """Whether a reply must be the answer and nothing else."""

    scope: Scope = "assistant"
    """Which tokens of a training record are given."""

    def reply(self, query: Query, given: Measurement) -> Reply:
        """The answer within a measured reply."""
        reply = read_reply(given["answer"], query, given.get("cause"))
        return reply._replace(answer=given["answer"]) if self.strict_answers else reply

    def seen(self, sample: Sample) -> np.ndarray:
        return np.array(self.seen_by_references[sample.id], bool)

    def unseen(self, sample: Sample) -> np.ndarray:
        return ~self.seen(sample)

    def measurements(self, need: Need, model: int = 0) -> Iterator[list[tuple[Query, Measurement]]]:
        """For each sample in turn, its queries with their measurements."""
        cache = self.caches(need)[model]
        for sample in self.samples:
            yield [(query, cache.signal.scoped(cache.required(query), self.scope)) for query in sample.queries]

    def values(self, need: Need, value: Callable[[Query, Measurement], Any], model: int = 0) -> list[np.ndarray]:
        """For each sample, an array with a row for each question."""
        return [np.array([value(*pair) for pair in pairs], float) for pairs in self.measurements(need, model)]


@dataclass(kw_only=True)
class Attack(ABC):
    name: str = ""
    """Its column in the results; by default its usual name."""
    subset: int | None = None
    """Score only this many samples, drawn without regard to labels."""
    ablation: bool = False
    """Show it as a variant, outside the verdict."""
    tokens: Scope | None = None
    """Which tokens of a conversation it scores; by default those that the trainer's loss covered."""

    usual_name: ClassVar[str]
    needs_same_tokens: ClassVar[bool] = False
    """Whether it compares the target with references, or its base, token by token."""
    needs_base: ClassVar[bool] = False
    scores_tokens: ClassVar[bool] = False
    """Whether `tokens` matters to it, though it reads no token statistics."""
    asks_questions: ClassVar[bool] = True
    """Whether, with access to text only, it needs data with questions."""
    also_needs: ClassVar[type[Model]] = Model
    """A capability of the target beyond those that its signals ask for."""
    false_alarm_limit: ClassVar[float | None] = None
    """If it flags more than this share of documents that a model never saw, it does not count."""
    remedy: ClassVar[str] = ""
    """How to run it on a target that lacks what it needs."""

    def __post_init__(self) -> None:
        self.name = self.name or self.usual_name
        if self.subset is not None and self.subset < 2:
            raise InputError(f"attack {self.name}: `subset` is {self.subset}. Give at least 2.")

    @abstractmethod
    def needs(self) -> list[Need]: ...

    @abstractmethod
    def score(self, evidence: Evidence) -> Scores: ...

    def followed_up(self, evidence: Evidence) -> list[Sample]:
        """The samples whose scores its other needs leave open."""
        return []

    @property
    def capabilities(self) -> list[type[Model]]:
        """What it takes of the target. A proxy is trained on the target's answers."""
        of_role = {"proxy": Generation, "references": Model, "base": Model}
        return [self.also_needs, *(of_role.get(need.role, need.signal.capability) for need in self.needs())]

    @property
    def access(self) -> Access:
        return max(capability.level for capability in self.capabilities)

    @property
    def control(self) -> Attack:
        """What is run on the base model in its place, under its name."""
        return self

    def fitted(self, *, has_proxy: bool, has_references: bool) -> Self:
        """The attack with its open choices made."""
        return self

    def narrowed(self, can_run: Callable[[Attack], bool]) -> Self:
        """An attack that is made of others, without those that cannot run."""
        return self

    @property
    def covers(self) -> set[str]:
        """The usual names of the attacks whose scores it takes in."""
        return {self.usual_name}

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        """Why it cannot run on this kind of data, if it cannot."""
        return None

    def chosen(self, samples: Sequence[Sample], seed: int) -> list[Sample]:
        if self.subset is None:
            return list(samples)
        drawn = {sample.id for sample in sorted(samples, key=lambda s: seed_for(seed, "subset", s.id))[: self.subset]}
        return [sample for sample in samples if sample.id in drawn]
