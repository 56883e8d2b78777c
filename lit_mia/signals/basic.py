"""The signals of the shared pass: answers, token statistics and the gradient's norm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lit_mia.models.base import Access
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import Query
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Reading

RENYI_ORDERS = (0.5, 1.0, 2.0, float("inf"))


@dataclass(frozen=True)
class Answers(Signal):
    """`answer`: the greedy text."""

    access = Access.TEXT

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Reading]]:
        for query, answer in batch.answers(queries):
            yield query, {"answer": answer}


@dataclass(frozen=True)
class TokenStatistics(Signal):
    """For each token of the true answer, what `token_statistics` gives.

    Also whether the answer is `unspellable` for the tokenizer, and whether the input was `cut`.
    """

    access = Access.LOGITS

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Reading]]:
        for query, logits, tokens in zip(queries, batch.logits(queries), batch.tokens(queries), strict=True):
            reading = token_statistics(logits, torch.tensor(tokens, device=logits.device))
            yield query, reading | {"unspellable": batch.local.has_unknown(tokens), "cut": batch.local.cuts(query)}


@dataclass(frozen=True)
class GradientNorm(Signal):
    """`norm`: the length of the loss's gradient."""

    access = Access.WEIGHTS
    uses_gradients = True

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Reading]]:
        for query, norm in zip(queries, batch.gradient_norms(queries), strict=True):
            yield query, {"norm": norm}


def token_statistics(logits: Tensor, tokens: Tensor) -> Reading:
    """By position: the token's `log_p`, `log_rest` = log(1 - p), whether it is the `top` token, the `mean` and
    `spread` of log p over the vocabulary, and the `renyi` entropies of `RENYI_ORDERS`."""
    log_all = at_least_single(logits).log_softmax(-1)
    p_all = log_all.exp()
    # Near p = 1 the rest of the vocabulary still tells what log p has rounded away.
    log_rest = log_all.scatter(1, tokens[:, None], -torch.inf).logsumexp(-1)
    log_p = torch.where(log_rest < -1, torch.log1p(-log_rest.exp()), log_all.gather(1, tokens[:, None])[:, 0])
    log_finite = log_all.clamp_min(-1e9)  # a masked token has p = 0, and 0 * inf is not 0
    mean = (p_all * log_finite).sum(-1)
    spread = (p_all * (log_finite - mean[:, None]).square()).sum(-1).sqrt()
    renyi = [2 * p_all.sqrt().sum(-1).log(), -mean, -p_all.square().sum(-1).log(), -log_all.amax(-1)]
    columns = {
        "log_p": log_p,
        "log_rest": log_rest,
        "top": log_all.argmax(-1) == tokens,
        "mean": mean,
        "spread": spread,
        "renyi": torch.stack(renyi, -1),
    }
    return {name: column.cpu().numpy() for name, column in columns.items()}
