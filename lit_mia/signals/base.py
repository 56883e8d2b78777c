"""A signal is something measured on a model for each query. Its settings are its cache key."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from lit_mia.errors import InputError
from lit_mia.hashing import digest, settings_digest
from lit_mia.models.base import Access, Model
from lit_mia.sample import Query
from lit_mia.store import Reading, Store

if TYPE_CHECKING:
    from lit_mia.signals.shared_pass import SharedPass


@dataclass(frozen=True)
class Signal(ABC):
    access: ClassVar[Access]
    """With `Access.NONE` it uses no audited model, and its readings are shared by all of them."""
    uses_gradients: ClassVar[bool] = False
    """Whether it runs the shared pass with gradients. It then goes first, and the others reuse that pass."""

    @abstractmethod
    def measure(self, batch: "SharedPass", queries: Sequence[Query]) -> Iterator[tuple[Query, Reading]]:
        """Yield a reading for each of the queries, in any order, as soon as it is ready."""

    def for_model(self, model: Model) -> Self:
        """With settings left open taken from the model's family."""
        return self

    @property
    def key(self) -> str:
        return settings_digest(asdict(self))

    @property
    def inputs(self) -> tuple["Signal", ...]:
        """Signals of `Access.NONE` that are measured first, for `batch.stored`."""
        return ()

    def view(self, stored: Reading) -> Reading | None:
        """What these settings would have measured, if the stored reading tells it."""
        return stored

    def covering(self, other: Self) -> Self:
        """One signal whose readings serve both this and another on the same shelf."""
        return self

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        """All reasons why it cannot be measured. Asked only if something is left to measure."""
        return []

    def shelf(self, model: Model) -> str:
        return f"{type(self).__name__.lower()}-{digest(self.key, model.fingerprint if self.access else None)}"


class Shelf:
    """One signal's readings on one model."""

    def __init__(self, store: Store, model: Model, signal: Signal) -> None:
        self.store = store
        self.signal = signal.for_model(model)
        self.name = self.signal.shelf(model)

    def read(self, query: Query) -> Reading | None:
        stored = self.store.read(self.name, query.digest)
        return None if stored is None else self.signal.view(stored)

    def required(self, query: Query) -> Reading:
        if (reading := self.read(query)) is None:
            raise InputError(f"{self.store.folder}: a measurement of sample {query.id} is gone. Run the audit again.")
        return reading

    def write(self, query: Query, reading: Reading) -> None:
        self.store.write(self.name, query.digest, reading)
