"""One lazy pass over a batch of queries, which feeds every signal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from lit_mia.models import greedy
from lit_mia.models.base import Model
from lit_mia.models.local import Context, LocalModel
from lit_mia.models.tensors import answer_losses, at_least_single
from lit_mia.sample import Query
from lit_mia.signals.base import Shelf, Signal
from lit_mia.store import Reading, Store

if TYPE_CHECKING:
    from lightning.fabric import Fabric


class SharedPass:
    """Computes each thing the first time that a signal asks for it."""

    def __init__(self, model: Model, store: Store, fabric: "Fabric") -> None:
        self.model = model
        self.store = store
        self.fabric = fabric
        self._contexts: dict[Query, Context] = {}
        self._states: dict[Query, Tensor] = {}

    @property
    def local(self) -> LocalModel:
        """The model, for signals that need more than its text."""
        return cast(LocalModel, self.model)

    def stored(self, signal: Signal, query: Query) -> Reading:
        """The reading of one of a signal's `inputs`."""
        return Shelf(self.store, self.model, signal).required(query)

    def tokens(self, queries: Sequence[Query]) -> list[list[int]]:
        return [self.local.answer_tokens(query.answer) for query in queries]

    @torch.no_grad()
    def contexts(self, queries: Sequence[Query]) -> list[Context]:
        if new := [query for query in queries if query not in self._contexts]:
            self._contexts.update(zip(new, self.local.contexts(new), strict=True))
        return [self._contexts[query] for query in queries]

    @torch.no_grad()
    def logits(self, queries: Sequence[Query]) -> list[Tensor]:
        """Logits along the true answers."""
        if new := [query for query in queries if query not in self._states]:
            self._states.update(zip(new, self.local.answer_states(self.contexts(new), self.tokens(new)), strict=True))
        states = [self._states[query] for query in queries]
        return list(self.local.head(torch.cat(states)).split([len(rows) for rows in states]))

    @torch.no_grad()
    def answers(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        if not isinstance(self.model, LocalModel):
            return self.model.answer_each(queries)
        texts = greedy.answers(self.model, self.contexts(queries), self.tokens(queries), self.logits(queries))
        return zip(queries, texts, strict=True)

    @torch.enable_grad()
    def gradient_norms(self, queries: Sequence[Query]) -> list[float]:
        """The norm of each query's own gradient, over all weights that fine-tuning trains."""
        model = self.local
        weights = [weight for weight in model.network.parameters() if weight.requires_grad]
        norms = []
        for _, group in groupby(queries, model.sight_key):
            page = list(group)
            for query, sight, answer in zip(page, model.sights.of(model, page), self.tokens(page), strict=True):
                (context,) = model.encode([query], [sight])
                (states,) = model.answer_states([context], [answer])
                loss = answer_losses(at_least_single(model.head(states)), [answer])
                gradients = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
                norms.append(torch.nn.utils.get_total_norm([g for g in gradients if g is not None]).item())
                self._contexts[query], self._states[query] = context.detached(), states.detach()
        return norms
