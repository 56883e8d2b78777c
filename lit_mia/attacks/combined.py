"""One score from several, weighted as they tell a reference's own members from the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri
from scipy.stats import iqr, rankdata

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
RIDGE = 0.02
"""Added to the variances of the normal scores, which are 1."""
WIDEST_GAP = 1.6
"""Between the means of the upper and the lower half of normal scores."""


@dataclass(kw_only=True)
class Combined(AgainstBase):
    """A weighted sum of other attacks' normal scores.

    The first reference stands in for the target: the same attacks are run on it, to see how far each parts the half
    that it was trained on from the other. The audit's labels play no part.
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
        own = [*part.needs() for part in self._parts]
        return list(dict.fromkeys([*own, *(need._replace(role="stand_in") for need in own if need.role == "target")]))

    def score(self, evidence: Evidence) -> Scores:
        seen = np.array([evidence.seen(sample)[0] for sample in evidence.samples])
        practice, target = self._columns(_with_stand_in(evidence)), self._columns(evidence)
        table, gaps = _normal_table(target), _gaps(_normal_table(practice), seen)
        if (name := Calibrated.usual_name) in target:
            references = len(evidence.seen(evidence.samples[0]))
            gaps[list(target).index(name)] = calibrated_gap(practice[name], target[name], seen, references)
        weights = learnt_weights(gaps * np.abs(gaps), table)  # squared, since ranks compress the wider gaps
        shares = {part.name: round(share, 3) for part, share in zip(self._parts, weights.tolist(), strict=True)}
        return replace(ranked(table @ weights), details={"weights": shares})

    def _columns(self, evidence: Evidence) -> dict[str, np.ndarray]:
        return {part.usual_name: part.score(evidence).values for part in self._parts}


def _normal_table(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.column_stack(list(map(normal_scores, columns.values())))


def _gaps(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    known = np.ma.masked_invalid(values)
    return np.ma.filled(known[seen].mean(axis=0) - known[~seen].mean(axis=0), 0)


def calibrated_gap(practice: np.ndarray, target: np.ndarray, seen: np.ndarray, references: int) -> float:
    """What training adds to a record's score, in units of the spread of the target's scores.

    The stand-in's own gap would mislead. One of its references saw just the other half, as none of the target's did.
    """
    added = (np.nanmedian(practice[seen]) - np.nanmedian(practice[~seen])) * (references - 1) / references
    spread = iqr(target, scale="normal", nan_policy="omit")
    return float(np.clip(np.nan_to_num(added / max(spread, 1e-12)), 0, WIDEST_GAP))


def _with_stand_in(evidence: Evidence) -> Evidence:
    """The stand-in is the target. It may not be compared with itself, so the other references are its own."""

    def caches(need: Need) -> list[Cache]:
        if need.role == "references":
            return list(evidence.caches(need)[1:])
        return list(evidence.caches(need._replace(role="stand_in") if need.role == "target" else need))

    unknown = {sample_id: [False] * (len(seen) - 1) for sample_id, seen in evidence.seen_by_references.items()}
    return replace(evidence, caches=caches, seen_by_references=unknown)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """By rank, so that a weight carries over to a model whose scores have another scale.

    >>> normal_scores(np.array([7.0, np.nan, -90, 8])).round(2).tolist()
    [0.0, nan, -0.67, 0.67]
    """
    return ndtri(rankdata(values, nan_policy="omit") / (np.isfinite(values).sum() + 1))


def learnt_weights(gaps: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Fisher's discriminant with no negative weight. They sum to 1, and are equal where no column tells anything.

    The covariance is the target's own: training records that are not audited add noise that its scores share, and
    the stand-in has no such records.
    """
    known = table[np.isfinite(table).all(axis=1)]
    root = np.linalg.cholesky(known.T @ known / max(len(known), 1) + RIDGE * np.eye(len(gaps)))
    weights = nnls(root.T, np.linalg.solve(root, gaps))[0] + 1e-9
    return weights / weights.sum()
