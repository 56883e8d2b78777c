"""A model's loss on a question and on each of its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lit_mia.models.base import Logits, LogProbabilities
from lit_mia.models.tensors import answer_losses
from lit_mia.sample import Query
from lit_mia.signals.base import Signal
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement


@dataclass(frozen=True)
class NeighbourLosses(Signal):
    """`loss` on the query itself, and `neighbours`: the loss on each of them."""

    neighbours: Neighbours = Neighbours()  # noqa: RUF009

    capability = LogProbabilities
    is_slow = True

    @property
    def key(self) -> str:
        return self.neighbours.key

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return (self.neighbours,)

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        together = 8 if batch.fabric.device.type == "cuda" else 1
        for first in range(0, len(queries), together):
            families = [
                [query, *self.neighbours.of(query, self.neighbours.stored(batch, query))]
                for query in queries[first : first + together]
            ]
            asked = [*family for family in families]
            losses = distinct_losses(batch.model.using(LogProbabilities), asked)
            for query, *near in families:
                yield query, {"loss": losses[query], "neighbours": np.array([losses[other] for other in near])}


@torch.no_grad()
def distinct_losses(model: LogProbabilities, queries: Sequence[Query]) -> dict[Query, float]:
    """Repeated queries run once."""
    queries = list(dict.fromkeys(queries))
    if not model.offers(Logits):
        return {query: -float(np.mean(tokens["log_p"])) for query, tokens in model.log_probabilities(queries)}
    local = model.using(Logits)
    pairs = zip(queries, local.logits(queries), strict=True)
    losses = torch.cat([answer_losses(logits, [local.scored_tokens(query)]) for query, logits in pairs])
    return dict(zip(queries, losses.tolist(), strict=True))
