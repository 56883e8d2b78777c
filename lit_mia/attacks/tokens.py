"""Attacks on the statistics of the true answer's tokens. A document scores the mean over its questions."""

import zlib
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.baselines import TOKENS
from lit_mia.attacks.features import above_mean, pool
from lit_mia.errors import InputError
from lit_mia.models.base import Logits
from lit_mia.sample import Query
from lit_mia.signals.basic import RENYI_ORDERS
from lit_mia.store import Measurement


def mean_of_lowest(values: np.ndarray, share: float) -> float:
    """The mean of the lowest `share` of the values, and of at least one.

    >>> mean_of_lowest(np.array([5.0, 1.0, 3.0, 9.0]), 0.6), mean_of_lowest(np.array([7.0]), 0.6)
    (2.0, 7.0)
    """
    return float(np.sort(values)[: max(1, int(len(values) * share + 1e-9))].mean())


@dataclass(kw_only=True)
class TokenAttack(Attack):
    @abstractmethod
    def of_question(self, query: Query, tokens: Measurement) -> float: ...

    def needs(self) -> list[Need]:
        return [TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        return above_mean(pool(evidence.values(TOKENS, self.of_question)))


@dataclass(kw_only=True)
class MinK(TokenAttack):
    """Min-K% (Shi et al. 2023): the mean log-probability of the least likely tokens."""

    k: float = 0.6
    """The share of tokens that count."""

    usual_name = "min_k"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.k <= 1:
            raise InputError(f"attack {self.name}: `k` is {self.k}. Give a share above 0 and at most 1, such as 0.6.")

    def of_question(self, query: Query, tokens: Measurement) -> float:
        return mean_of_lowest(tokens["log_p"], self.k)


@dataclass(kw_only=True)
class MinKPlusPlus(MinK):
    """Min-K%++ (Zhang et al. 2024): as Min-K%, with each log-probability standardised over the vocabulary."""

    usual_name = "min_k_pp"
    also_needs = Logits

    def of_question(self, query: Query, tokens: Measurement) -> float:
        return mean_of_lowest((tokens["log_p"] - tokens["mean"]) / np.maximum(tokens["spread"], 1e-12), self.k)


@dataclass(kw_only=True)
class MaxRenyi(MinK):
    """MaxRényi-K% (Li et al. 2024): minus the mean of the largest Rényi entropies of the next-token distributions."""

    order: float = 0.5
    """0.5, 1, 2 or .inf."""

    usual_name = "max_renyi"
    also_needs = Logits

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order not in RENYI_ORDERS:
            raise InputError(f"attack {self.name}: `order` is {self.order}. Give one of {RENYI_ORDERS}.")

    def of_question(self, query: Query, tokens: Measurement) -> float:
        return mean_of_lowest(-tokens["renyi"][:, RENYI_ORDERS.index(self.order)], self.k)


@dataclass(kw_only=True)
class LossSum(Attack):
    """Minus the summed loss of a document's tokens. Unlike the mean, it is not diluted by a template's easy tokens."""

    usual_name = "loss_sum"

    def needs(self) -> list[Need]:
        return [TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        sums = evidence.values(TOKENS, lambda _, tokens: tokens["log_p"].sum(dtype=float))
        return above_mean(np.array([row.sum() for row in sums]))


@dataclass(kw_only=True)
class Zlib(TokenAttack):
    """The answer's log-probability over its compressed size (Carlini et al. 2021)."""

    usual_name = "zlib"

    def of_question(self, query: Query, tokens: Measurement) -> float:
        others = [query.transcript.history, query.prompt] if query.transcript and self.tokens == "all" else []
        return float(tokens["log_p"].sum()) / len(zlib.compress("".join([*others, query.answer]).encode()))
