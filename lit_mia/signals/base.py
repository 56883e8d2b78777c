"""A signal is something measured on a model for each query. Its settings are its cache key."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

from lit_mia.errors import InputError
from lit_mia.hashing import digest, settings_digest
from lit_mia.models.base import Access, Model
from lit_mia.sample import Query, Sample, Scope
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement, Store


@dataclass(frozen=True)
class Signal(ABC):
    capability: ClassVar[type[Model]] = Model
    """What it asks of the model. With plain `Model` it uses none, and all models share its measurements."""
    uses_gradients: ClassVar[bool] = False
    """Whether it runs the shared pass with gradients. It then goes first, and the others reuse that pass."""
    is_slow: ClassVar[bool] = False
    """Whether it takes many passes for each query."""
    is_joint: ClassVar[bool] = False
    """Whether a query's measurement depends on the others that it is `among`. All then come in one batch."""

    @abstractmethod
    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        """Yield a measurement for each of the queries, in any order, as soon as it is ready."""

    @property
    def access(self) -> Access:
        return self.capability.level

    def among(self, samples: Sequence[Sample], base: Model | None) -> Self:
        """For an audit of these samples, on a model that was tuned from `base`."""
        return self

    def for_model(self, model: Model) -> Self:
        """With settings left open taken from the model's family."""
        return self

    @property
    def key(self) -> str:
        return settings_digest(asdict(self))

    @property
    def inputs(self) -> tuple[Signal, ...]:
        """Signals that use no model and are measured first, so that `measure` can call their `stored`."""
        return ()

    def stored(self, batch: SharedPass, query: Query) -> Measurement:
        return Cache(batch.store, batch.model, self).required(query)

    def view(self, stored: Measurement) -> Measurement | None:
        """What these settings would have measured, if the stored measurement tells it."""
        return stored

    def scoped(self, measurement: Measurement, scope: Scope) -> Measurement:
        """The part of a record's measurement that is about these tokens."""
        return measurement

    def covering(self, other: Self) -> Self:
        """One signal whose measurements serve both this and another with the same key."""
        return self

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        """All reasons why it cannot be measured. Asked only if something is left to measure."""
        return []

    def cache_name(self, model: Model) -> str:
        return f"{type(self).__name__.lower()}-{digest(self.key, model.fingerprint if self.access else None)}"

    def query_key(self, query: Query) -> str:
        # Under the bare digest, a store may hold losses of plain text that include an end token.
        return (
            f"{query.digest}-open"
            if query.is_plain_text and not query.transcript and self.access >= Access.LOGITS
            else query.digest
        )


class Cache:
    """One signal's measurements on one model."""

    def __init__(self, store: Store, model: Model, signal: Signal) -> None:
        self.store, self.model = store, model
        self.signal = signal.for_model(model)
        self.name = self.signal.cache_name(model)

    def read(self, query: Query) -> Measurement | None:
        stored = self.store.read(self.name, self.signal.query_key(query))
        return None if stored is None else self.signal.view(stored)

    def required(self, query: Query) -> Measurement:
        if (measurement := self.read(query)) is None:
            raise InputError(f"{self.store.folder}: a measurement of sample {query.id} is gone. Run the audit again.")
        return measurement

    def write(self, query: Query, measurement: Measurement) -> None:
        self.store.write(self.name, self.signal.query_key(query), measurement)
