"""An attack turns stored readings into scores. It sees neither labels nor a live model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from lit_mia.errors import InputError
from lit_mia.hashing import seed_for
from lit_mia.models.base import Access
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Shelf, Signal
from lit_mia.store import Reading

Role = Literal["target", "proxy", "references"]


class Need(NamedTuple):
    signal: Signal
    role: Role = "target"


@dataclass(frozen=True)
class Scores:
    """One attack's result, in the order of the samples that it was given."""

    values: np.ndarray
    """Higher means member. NaN only for a sample outside the attack's subset."""
    decisions: np.ndarray | None = None
    """The attack's own verdicts, made without labels: booleans [clustering seeds, samples]."""
    notes: tuple[str, ...] = ()
    """Sentences for the report. They never hold document text."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Columns by sample, such as `distance_mean`, for plots."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further results as JSON values, with no document text."""

    def spread(self, scored: Sequence[bool]) -> "Scores":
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
    """The stored readings that an attack asked for."""

    samples: Sequence[Sample]
    shelves: Callable[[Need], Sequence[Shelf]]
    """One shelf for each model in the role."""
    seen_by_references: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    """By sample id, which references were trained on it."""
    seed: int = 0

    def seen(self, sample: Sample) -> np.ndarray:
        return np.array(self.seen_by_references[sample.id], bool)

    def unseen(self, sample: Sample) -> np.ndarray:
        return ~self.seen(sample)

    def readings(self, need: Need, model: int = 0) -> Iterator[list[tuple[Query, Reading]]]:
        """For each sample in turn, its queries with their readings."""
        shelf = self.shelves(need)[model]
        for sample in self.samples:
            yield [(query, shelf.required(query)) for query in sample.queries]

    def values(self, need: Need, value: Callable[[Query, Reading], Any], model: int = 0) -> list[np.ndarray]:
        """For each sample, an array with a row for each question."""
        return [np.array([value(*pair) for pair in pairs], float) for pairs in self.readings(need, model)]


@dataclass(kw_only=True)
class Attack(ABC):
    name: str = ""
    """Its column in the results; by default its usual name."""
    subset: int | None = None
    """Score only this many samples, drawn without regard to labels."""
    ablation: bool = False
    """Show it as a variant, outside the verdict."""

    usual_name: ClassVar[str]
    needs_same_tokens: ClassVar[bool] = False
    """Whether it compares the target with references token by token."""

    def __post_init__(self) -> None:
        self.name = self.name or self.usual_name
        if self.subset is not None and self.subset < 2:
            raise InputError(f"attack {self.name}: `subset` is {self.subset}. Give at least 2.")

    @abstractmethod
    def needs(self) -> list[Need]: ...

    @abstractmethod
    def score(self, evidence: Evidence) -> Scores: ...

    @property
    def access(self) -> Access:
        """The access to the target that it takes. A proxy is trained on the target's text."""
        on_target = [need.signal.access for need in self.needs() if need.role == "target"]
        return max(on_target, default=Access.TEXT)

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        """Why it cannot run on this kind of data, if it cannot."""
        return None

    def chosen(self, samples: Sequence[Sample], seed: int) -> list[Sample]:
        if self.subset is None:
            return list(samples)
        drawn = {sample.id for sample in sorted(samples, key=lambda s: seed_for(seed, "subset", s.id))[: self.subset]}
        return [sample for sample in samples if sample.id in drawn]
