"""What every audited model offers, whatever the access to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum

from lit_mia.sample import Query


class Access(IntEnum):
    """How much of a model an attack may use. Each level includes those below it."""

    NONE = 0
    TEXT = 1
    LOGITS = 2
    WEIGHTS = 3


class Model(ABC):
    """A description of a model. Making one is cheap: weights load only when something must be measured."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What the report calls it."""

    @property
    @abstractmethod
    def access(self) -> Access: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever anything changes that could change a measurement."""

    @abstractmethod
    def answer(self, queries: Sequence[Query]) -> list[str]:
        """The greedy answers."""

    @property
    def batch_size(self) -> int:
        """How many queries are measured before their results are stored."""
        return 16

    def problems(self, queries: Sequence[Query]) -> list[str]:
        """All reasons why this model cannot take these queries, found without loading its weights."""
        return []

    def release(self) -> None:  # noqa: B027
        """Free what was loaded."""
