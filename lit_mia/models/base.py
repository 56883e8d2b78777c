"""What every audited model offers, whatever the access to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from lit_mia.sample import Query

if TYPE_CHECKING:
    import torch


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
    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        """Each query with its greedy answer, in any order, as soon as it is known."""

    def answer(self, queries: Sequence[Query]) -> list[str]:
        answers = dict(self.answer_each(queries))
        return [answers[query] for query in queries]

    @property
    def takes_new_questions(self) -> bool:
        """Whether it can answer an altered question, or one about an altered page."""
        return True

    @property
    def batch_size(self) -> int:
        """How many queries are measured before their results are stored."""
        return 16

    def problems(self, queries: Sequence[Query]) -> list[str]:
        """All reasons why this model cannot take these queries, found without loading its weights."""
        return []

    def to(self, device: "torch.device") -> None:  # noqa: B027
        """Run on this device from now on."""

    def release(self) -> None:  # noqa: B027
        """Free what was loaded."""
