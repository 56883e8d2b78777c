"""One score from several, weighted as they tell a reference's own members from the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from lit_mia.attacks.against_base import AgainstBase, BaseRatio, EZMIABase, RawAlignment, WeightChange, Windows
from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.baselines import LossTA
from lit_mia.attacks.calibrated import Calibrated
from lit_mia.attacks.features import ranked
from lit_mia.attacks.tokens import LossSum, MinKPlusPlus
from lit_mia.errors import InputError
from lit_mia.signals.base import Cache

PARTS: dict[str, type[Attack]] = {
    part.usual_name: part
    for part in (Calibrated, LossSum, LossTA, MinKPlusPlus, BaseRatio, Windows, EZMIABase, WeightChange, RawAlignment)
}
PENALTY = 1.0
"""On the squared weights, against the log-loss summed over documents."""


@dataclass(kw_only=True)
class Combined(AgainstBase):
    """A weighted sum of other attacks' normal scores.

    The first reference stands in for the target: the same attacks are run on it, and a logistic regression with no
    negative weight learns from the half that it was trained on. The audit's labels play no part.
    """

    parts: tuple[str, ...] | None = None
    """The attacks to combine; by default all of `PARTS` that can run."""

    usual_name = "combined"
    scores_tokens = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parts is not None and not (self.parts and set(self.parts) <= set(PARTS)):
            raise InputError(f"attack {self.name}: `parts` takes one or more of {', '.join(PARTS)}.")

    def narrowed(self, can_run: Callable[[Attack], bool]) -> Self:
        runnable = tuple(name for name, part in PARTS.items() if part is Calibrated or can_run(part()))
        return replace(self, parts=self.parts or runnable)

    @property
    def covers(self) -> set[str]:
        return {self.usual_name, *(self.parts or PARTS)}

    @property
    def _parts(self) -> list[Attack]:
        return [PARTS[name](tokens=self.tokens) for name in self.parts or PARTS]

    def needs(self) -> list[Need]:
        own = [need for part in self._parts for need in part.needs()]
        return list(dict.fromkeys([*own, *(need._replace(role="stand_in") for need in own if need.role == "target")]))

    def score(self, evidence: Evidence) -> Scores:
        practice, target = (self._table(own) for own in (_with_stand_in(evidence), evidence))
        seen = np.array([evidence.seen(sample)[0] for sample in evidence.samples])
        known = np.isfinite(practice).all(axis=1)
        weights = learnt_weights(practice[known], seen[known])
        shares = {part.name: round(share, 3) for part, share in zip(self._parts, weights.tolist(), strict=True)}
        return replace(ranked(target @ weights), details={"weights": shares})

    def _table(self, evidence: Evidence) -> np.ndarray:
        return np.column_stack([normal_scores(part.score(evidence).values) for part in self._parts])


def _with_stand_in(evidence: Evidence) -> Evidence:
    """The stand-in is the target. All other models are its references, since it may not be compared with itself."""

    def caches(need: Need) -> list[Cache]:
        if need.role == "references":
            return [*evidence.caches(need)[1:], *evidence.caches(need._replace(role="target"))]
        return list(evidence.caches(need._replace(role="stand_in") if need.role == "target" else need))

    unknown = {sample_id: [False] * len(seen) for sample_id, seen in evidence.seen_by_references.items()}
    return replace(evidence, caches=caches, seen_by_references=unknown)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """By rank, so that a weight carries over to a model whose scores have another scale.

    >>> normal_scores(np.array([7.0, np.nan, -90, 8])).round(2).tolist()
    [0.0, nan, -0.67, 0.67]
    """
    return ndtri(rankdata(values, nan_policy="omit") / (np.isfinite(values).sum() + 1))


def learnt_weights(table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """They sum to 1, and are equal where no column tells anything."""
    signed = np.column_stack([table, np.ones(len(table))]) * np.where(seen, 1, -1)[:, None]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ weights
        value = np.logaddexp(0, -margins).sum() + PENALTY * weights @ weights
        return value, 2 * PENALTY * weights - expit(-margins) @ signed

    bounds = [*[(0, None)] * table.shape[1], (None, None)]
    weights = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x[:-1] + 1e-9
    return weights / weights.sum()
