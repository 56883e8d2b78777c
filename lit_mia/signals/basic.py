"""The signals of the shared pass: answers, token statistics and the gradient's norm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_mia.models.base import FailedReply, Generation, Gradients, Logits, LogProbabilities
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import Query, Scope, in_scope
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

RENYI_ORDERS = (0.5, 1.0, 2.0, float("inf"))


@dataclass(frozen=True)
class Answers(Signal):
    """`answer`: the greedy text. If the back end said that it is not a whole answer, also the `cause`."""

    capability = Generation

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        for query, answer in batch.answers(queries):
            yield query, {"answer": str(answer)} | ({"cause": answer.cause} if isinstance(answer, FailedReply) else {})


@dataclass(frozen=True)
class TokenStatistics(Signal):
    """For each token of the true answer, what `token_statistics` gives.

    Also whether the answer is `unspellable` for the tokenizer, and whether the input was `cut`. A model
    without logits gives `log_p`, `log_rest` and `top` only. A training record is measured whole, with each
    token's `role` and whether it is `in_completion`.
    """

    capability = LogProbabilities

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        if not batch.model.offers(Logits):
            for query, given in batch.model.using(LogProbabilities).log_probabilities(queries):
                yield query, _completed(given)
            return
        model = batch.model.using(Logits)

        def measured(query: Query, tokens: list[int], logits: Tensor) -> Measurement:
            statistics = token_statistics(logits, torch.tensor(tokens, device=logits.device))
            return statistics | {"unspellable": model.has_unknown(tokens), "cut": model.cuts(query)}

        records, questions = ([q for q in queries if bool(q.transcript) is has] for has in (True, False))
        for query, (tokens, logits, roles, in_completion) in zip(records, batch.records(records), strict=True):
            yield query, measured(query, tokens, logits) | {"role": roles, "in_completion": in_completion}
        for query, logits in zip(questions, batch.logits(questions) if questions else (), strict=True):
            yield query, measured(query, model.scored_tokens(query), logits)

    def scoped(self, measurement: Measurement, scope: Scope) -> Measurement:
        if "role" not in measurement:
            return measurement
        chosen = in_scope(scope, measurement["role"], measurement["in_completion"])
        return {name: column[chosen] if np.ndim(column) else column for name, column in measurement.items()}


def _completed(given: Mapping[str, Any]) -> Measurement:
    log_p = np.asarray(given["log_p"], float)
    log_rest = np.log(-np.expm1(np.minimum(log_p, -1e-12)))  # a log p that was rounded to 0 has no odds
    return {"log_rest": log_rest, "top": log_p > log_rest, "unspellable": False, "cut": False, **given, "log_p": log_p}


@dataclass(frozen=True)
class GradientNorm(Signal):
    """`norm`: the length of the loss's gradient."""

    capability = Gradients
    uses_gradients = True

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        for query, norm in zip(queries, batch.gradient_norms(queries), strict=True):
            yield query, {"norm": norm}


def token_statistics(logits: Tensor, tokens: Tensor) -> Measurement:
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
