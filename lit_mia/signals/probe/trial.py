"""One question under the probe, and what the fast and the general path have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from torch import Tensor

from lit_mia.hashing import seed_for
from lit_mia.sample import Query
from lit_mia.signals.probe.changes import LowRank, Shift
from lit_mia.signals.shared_pass import SharedPass

if TYPE_CHECKING:
    from lit_mia.signals.probe.signal import Probe


@dataclass(eq=False)
class Trial:
    query: Query
    answer: list[int]
    change: Shift | LowRank
    record: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list), init=False)


TrialType = TypeVar("TrialType", bound=Trial)


class Path(ABC, Generic[TrialType]):
    """A way to evaluate the model under each trial's own change."""

    def __init__(self, batch: SharedPass, settings: "Probe") -> None:
        self.batch = batch
        self.model = batch.local
        self.settings = settings

    @abstractmethod
    def has_room(self, pool: Sequence[TrialType]) -> bool:
        """Whether one more trial should run beside these."""

    @abstractmethod
    def start(self, queries: Sequence[Query]) -> Iterable[TrialType]: ...

    @abstractmethod
    def evaluate(self, trials: Sequence[TrialType]) -> tuple[Tensor, list[list[int]]]:
        """Each trial's loss, with its graph, and its greedy tokens."""

    def seed(self, query: Query) -> int:
        return seed_for(self.settings.seed, query.id, query.prompt)

    def low_rank(self, query: Query) -> LowRank:
        return LowRank(self.model.layer(self.settings.layer), self.settings.rank, self.settings.alpha, self.seed(query))
