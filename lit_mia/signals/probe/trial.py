"""One question under the probe, and what the fast and the general path have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lit_mia.hashing import seed_for
from lit_mia.models.local import LocalModel
from lit_mia.sample import Query
from lit_mia.signals.probe.changes import LowRank, Shift
from lit_mia.signals.probe.settings import ProbeSettings
from lit_mia.signals.shared_pass import SharedPass


@dataclass(eq=False)
class Trial:
    query: Query
    answer: list[int]
    change: Shift | LowRank
    record: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list), init=False)


class ProbePath[TrialType: Trial](ABC):
    """A way to evaluate the model under each trial's own change."""

    def __init__(self, batch: SharedPass, settings: ProbeSettings) -> None:
        self.batch = batch
        self.model = batch.model.using(LocalModel)
        self.settings = settings
        self._texts: dict[tuple[int, ...], str] = {}

    @abstractmethod
    def has_room(self, pool: Sequence[TrialType]) -> bool:
        """Whether one more trial should run beside these."""

    @abstractmethod
    def start(self, queries: Sequence[Query]) -> Iterable[TrialType]: ...

    @abstractmethod
    def evaluate(self, trials: Sequence[TrialType]) -> tuple[Tensor, list[str]]:
        """Each trial's loss, with its graph, and its greedy answer."""

    def text(self, tokens: Sequence[int]) -> str:
        if (key := tuple(tokens)) not in self._texts:
            self._texts[key] = self.model.text(key)
        return self._texts[key]

    def seed(self, query: Query) -> int:
        return seed_for(self.settings.seed, query.id, query.prompt)

    def seed_dropout(self, trial: Trial) -> None:
        if self.settings.dropout:
            torch.manual_seed(self.seed(trial.query) + len(trial.record["loss"]))

    def layer_change(self, query: Query) -> Shift | LowRank:
        if self.settings.moves == "lora":
            return self.low_rank(query)
        return Shift.like(*self.model.own_weights(self.settings.layer).values())

    def low_rank(self, query: Query) -> LowRank:
        return LowRank(self.model.layer(self.settings.layer), self.settings.rank, self.settings.alpha, self.seed(query))
