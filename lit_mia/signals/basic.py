"""The signals of the shared pass: answers, token statistics and the gradient's norm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lit_mia.models.base import FailedReply, Generation, Gradients, Logits, LogProbabilities
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import Query, Scope, in_scope, records_and_questions
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

RENYI_ORDERS = (0.5, 1.0, 2.0, float("inf"))
LOGITS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 27}
"""On a CPU, so few stay in its cache."""


@dataclass(frozen=True)
class Answers(Signal):
    """`answer`: the greedy text. If the back end said that it is not a whole answer, also the `cause`."""

    capability = Generation

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        for query, answer in batch.answers(queries):
            yield query, reply_fields(answer)


def reply_fields(answer: str) -> Measurement:
    return {"answer": str(answer)} | ({"cause": answer.cause} if isinstance(answer, FailedReply) else {})


@dataclass(frozen=True)
class TokenStatistics(Signal):
    """For each token of the true answer, what `token_statistics` gives.

    Also whether the answer is `unspellable` for the tokenizer, and whether the input was `cut`. A model
    without logits gives `log_p`, `log_rest` and `top` only. A training record is measured whole, with each
    `token`, its `role` and whether it is `in_completion`.
    """

    capability = LogProbabilities

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        if not batch.model.offers(Logits):
            for query, given in batch.model.using(LogProbabilities).log_probabilities(queries):
                yield query, _completed(given)
            return
        model = batch.model.using(Logits)

        records, questions = records_and_questions(queries)
        sums, facts = [], []

        def add(query: Query, tokens: list[int], logits: Tensor, **more: np.ndarray) -> None:
            sums.append(vocabulary_sums(logits, torch.tensor(tokens).to(logits.device, non_blocking=logits.is_cuda)))
            facts.append({"unspellable": model.has_unknown(tokens), "cut": model.cuts(query), **more})

        for query, (tokens, logits, roles, in_completion) in zip(records, batch.records(records), strict=True):
            add(query, tokens, logits, token=np.array(tokens, np.int32), role=roles, in_completion=in_completion)
        for query, logits in zip(questions, batch.logits(questions) if questions else (), strict=True):
            add(query, model.scored_tokens(query), logits)
        columns, edges = token_statistics(torch.cat(sums)), pairwise(np.cumsum([0, *map(len, sums)]))
        for query, own, (start, end) in zip([*records, *questions], facts, edges, strict=True):
            yield query, {name: column[start:end] for name, column in columns.items()} | own

    def view(self, stored: Measurement) -> Measurement | None:
        return stored if "role" not in stored or {"token", "pieces"} & set(stored) else None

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


def token_statistics(sums: Tensor) -> Measurement:
    """From `vocabulary_sums`, by position: the token's `log_p`, `log_rest` = log(1 - p), whether it is the `top` token,
    the `mean` and `spread` of log p over the vocabulary, and the `renyi` entropies of `RENYI_ORDERS`."""
    true, lead, roots, total, squares, first, second = sums.cpu().double().T
    # The true token is kept apart from the rest, so that near p = 1 they still tell what log p has rounded away.
    gap = (true - lead).clamp_min(-1e9)
    log_total = torch.logaddexp(gap, total.log())
    log_p, log_rest = -F.softplus(total.log() - gap, threshold=50), -F.softplus(gap - total.log(), threshold=50)
    p, rest = log_p.exp(), log_rest.exp()
    rest_mean, rest_variance = first / total, (second / total - (first / total).square()).clamp_min(0)
    mean = p * log_p + rest * (rest_mean - total.log() + log_rest)
    renyi = [
        2 * torch.logaddexp(gap / 2, roots.log()) - log_total,
        -mean,
        2 * log_total - torch.logaddexp(2 * gap, squares.log()),
        log_total - gap.clamp_min(0),
    ]
    columns = {
        "log_p": log_p.where(true != -torch.inf, true),
        "log_rest": log_rest,
        "mean": mean,
        "spread": (rest * rest_variance + p * rest * (gap - rest_mean).square()).sqrt(),
        "renyi": torch.stack(renyi, -1),
    }
    return {name: column.to(sums.dtype).numpy() for name, column in columns.items()} | {"top": (gap > 0).numpy()}


def vocabulary_sums(logits: Tensor, tokens: Tensor) -> Tensor:
    """By position: the true token's logit, the largest other, and sums over the others of d = their logit less that.

    The sums are of exp(d / 2), exp(d), exp(2d), d exp(d) and d² exp(d).
    """
    rows = max(LOGITS_AT_ONCE.get(logits.device.type, LOGITS_AT_ONCE["cpu"]) // logits.shape[1], 1)
    return torch.cat([_sums(*part) for part in zip(logits.split(rows), tokens.split(rows), strict=True)])


def _sums(logits: Tensor, tokens: Tensor) -> Tensor:
    logits = at_least_single(logits)
    half = logits.scatter(1, tokens[:, None], -torch.inf)
    lead = half.amax(-1, keepdim=True).clamp_min(-1e9)
    # Far smaller terms add nothing, and would take the processor's slow path for numbers near zero.
    root = half.sub_(lead).mul_(0.5).clamp_min_(-20).exp()
    weighted, norm = half.mul_(root), partial(torch.linalg.vector_norm, dim=-1)
    second, first = 4 * norm(weighted).square(), 2 * weighted.mul_(root).sum(-1)
    roots, total = root.sum(-1), root.square_().sum(-1)
    true = logits.gather(1, tokens[:, None])[:, 0]
    return torch.stack([true, lead[:, 0], roots, total, norm(root).square(), first, second], -1)
