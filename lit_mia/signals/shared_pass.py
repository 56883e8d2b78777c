"""One lazy pass over a batch of queries, which feeds every signal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor
lazy from lightning.fabric import Fabric

from lit_mia.models.base import Generation, Gradients, Logits, Model, ScoredRecord
from lit_mia.models.local import LocalModel
from lit_mia.models.split import Context, SplitForward
from lit_mia.models.tensors import answer_losses, at_least_single
from lit_mia.sample import Query
from lit_mia.store import Store


class SharedPass:
    """Where the model's forward pass comes in stages, each is computed the first time that a signal asks for it."""

    def __init__(self, model: Model, store: Store, fabric: Fabric) -> None:
        self.model = model
        self.store = store
        self.fabric = fabric
        self._contexts: dict[Query, Context] = {}
        self._states: dict[Query, Tensor] = {}

    @property
    def is_shown(self) -> bool:
        """Whether this process shows its progress."""
        return self.fabric.is_global_zero

    @torch.no_grad()
    def contexts(self, queries: Sequence[Query]) -> list[Context]:
        if new := [query for query in queries if query not in self._contexts]:
            self._contexts.update(zip(new, self.model.using(SplitForward).contexts(new), strict=True))
        return [self._contexts[query] for query in queries]

    def _answer_states(self, model: SplitForward, queries: Sequence[Query]) -> list[Tensor]:
        if new := [query for query in queries if query not in self._states]:
            states = model.answer_states(self.contexts(new), list(map(model.scored_tokens, new)))
            self._states.update(zip(new, states, strict=True))
        return [self._states[query] for query in queries]

    @torch.no_grad()
    def logits(self, queries: Sequence[Query]) -> Iterator[Tensor]:
        """For each query in turn, the logits along its scored tokens."""
        if self.model.offers(SplitForward):
            model = self.model.using(SplitForward)
            logits = model.logits_of(self._answer_states(model, queries))
        else:
            logits = self.model.using(Logits).logits(queries)
        yield from map(self._finite, queries, logits, strict=True)

    @torch.no_grad()
    def records(self, queries: Sequence[Query]) -> Iterator[ScoredRecord]:
        for query, record in zip(queries, self.model.using(Logits).records(queries) if queries else (), strict=True):
            yield record._replace(logits=self._finite(query, record.logits))

    def _finite(self, query: Query, logits: Tensor) -> Tensor:
        return self.model.using(LocalModel).finite(query, logits) if self.model.offers(LocalModel) else logits

    @torch.no_grad()
    def answers(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        if self.model.offers(SplitForward):
            model = self.model.using(SplitForward)
            texts = model.greedy_answers(queries, self.contexts(queries), self._answer_states(model, queries))
            yield from zip(queries, texts, strict=True)
        else:
            yield from self.model.using(Generation).answer_each(queries)

    @torch.enable_grad()
    def gradient_norms(self, queries: Sequence[Query]) -> list[float]:
        """The norm of each query's own gradient, over all weights that fine-tuning trains."""
        weights = [weight for weight in self.model.using(Gradients).network.parameters() if weight.requires_grad]
        norms = []
        for loss in self._losses_one_by_one(queries):
            gradients = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
            norms.append(torch.nn.utils.get_total_norm([part for part in gradients if part is not None]).item())
        return norms

    def _losses_one_by_one(self, queries: Sequence[Query]) -> Iterator[Tensor]:
        if not self.model.offers(SplitForward):
            yield from (self.model.using(Gradients).losses([query]) for query in queries)
            return
        model = self.model.using(SplitForward)
        for _, group in groupby(queries, model.media_key):
            page = list(group)
            for query, features in zip(page, model.media_features(page), strict=True):
                answer = model.scored_tokens(query)
                (context,) = model.encode([query], [features])
                (states,) = model.answer_states([context], [answer])
                self._contexts[query], self._states[query] = context.detached(), states.detach()
                yield answer_losses(at_least_single(model.head(states)), [answer])
