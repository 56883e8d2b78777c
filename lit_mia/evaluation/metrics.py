"""How well one attack's scores follow the labels, on the data as it is and on each reweighting of it."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from lit_mia.attacks.base import Scores
from lit_mia.evaluation.evaluation_set import PRIOR_MEMBER, PRIOR_ON_TOP, EvaluationSet, interval

FPRS = ("0.001", "0.01", "0.03", "0.05", "0.1")


class Roc:
    """The exact ROC, in which tied scores share a threshold. Each figure is an array: the estimate, then its draws."""

    def __init__(self, labelled: EvaluationSet, values: np.ndarray) -> None:
        values = values[labelled.rows]
        places = rankdata(-values, "dense", nan_policy="omit")
        places = np.append(places, np.where(PRIOR_ON_TOP, 0, len(values) + 1))
        member = np.append(labelled.member, PRIOR_MEMBER)
        order = np.argsort(places, kind="stable")[: np.count_nonzero(~np.isnan(places))]
        members, others = order[member[order]], order[~member[order]]
        self._member_places, self._other_places = places[members], places[others]
        self._members_passed = _running_total(labelled.weights.take(members, axis=1))
        self._others_passed = _running_total(labelled.weights.take(others, axis=1))

    def auc(self) -> np.ndarray:
        above, above_or_tied = (
            self._others_passed.take(np.searchsorted(self._other_places, self._member_places, side), axis=1)
            for side in ("left", "right")
        )
        lost = np.einsum("ij,ij->i", np.diff(self._members_passed), above + above_or_tied) / 2
        return 1 - lost / (self._members_passed[:, -1] * self._others_passed[:, -1])

    def tpr(self, fpr: float) -> np.ndarray:
        return self.caught(fpr)[0] / self._members_passed[:, -1]

    def caught(self, fpr: float) -> tuple[np.ndarray, np.ndarray]:
        """The members and non-members above the lowest threshold whose FPR is at most `fpr`."""
        allowed = fpr * self._others_passed[:, -1:] + 1e-9  # 0.29 * 100 is just under 29
        first_refused = self._other_places[np.argmax(self._others_passed > allowed, axis=1) - 1]
        draws = np.arange(len(first_refused))
        return (
            self._members_passed[draws, np.searchsorted(self._member_places, first_refused)],
            self._others_passed[draws, np.searchsorted(self._other_places, first_refused)],
        )


def _running_total(weights: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, dtype=float, out=totals[:, 1:])
    return totals


def decisions_of(scores: Scores) -> np.ndarray:
    """[seeds, samples]: the attack's own decisions, or else a cut at its median, with ties on the smaller side."""
    scored = ~np.isnan(scores.values)
    if scores.decisions is not None:
        return np.atleast_2d(scores.decisions).astype(bool) & scored
    places = rankdata(scores.values, nan_policy="omit")
    return (places > (scored.sum() + 1) / 2)[None]


def class_sizes(labelled: EvaluationSet, values: np.ndarray) -> tuple[int, int]:
    """How many members and non-members have a score."""
    member = labelled.member[~np.isnan(values[labelled.rows])]
    return int(member.sum()), int((~member).sum())


def plain_auc(labelled: EvaluationSet, values: np.ndarray) -> float:
    """Without an interval, which is most of the cost."""
    ranks = rankdata(values[labelled.rows], nan_policy="omit")
    members, others = class_sizes(labelled, values)
    return float((np.nansum(ranks[labelled.member]) - members * (members + 1) / 2) / (members * others))


def attack_metrics(labelled: EvaluationSet, scores: Scores) -> dict[str, Any]:
    """Each figure with its interval. All are None unless both classes have scores."""
    members, others = class_sizes(labelled, scores.values)
    metrics: dict[str, Any] = {
        "members": members,
        "non_members": others,
        **dict.fromkeys(("auc", "auc_interval")),
        **{name + part: None for name in ("balanced_accuracy", "f1") for part in ("", "_interval", "_spread")},
        **{name: dict.fromkeys(FPRS) for name in ("tpr_at_fpr", "tpr_at_fpr_interval", "counts_at_fpr")},
    }
    if not (members and others):
        return metrics
    roc = Roc(labelled, scores.values)
    auc = roc.auc()
    metrics |= {"auc": auc[0], "auc_interval": interval(auc)}
    for fpr in FPRS:
        tpr, (caught, accused) = roc.tpr(float(fpr)), roc.caught(float(fpr))
        metrics["tpr_at_fpr"][fpr] = tpr[0]
        metrics["tpr_at_fpr_interval"][fpr] = interval(tpr)
        metrics["counts_at_fpr"][fpr] = {"members": int(caught[0]), "non_members": int(accused[0])}
    for name, by_seed in _decision_draws(labelled, scores).items():
        mean = by_seed.mean(axis=1)
        metrics |= {name: mean[0], f"{name}_interval": interval(mean), f"{name}_spread": by_seed[0].std()}
    return metrics


def _decision_draws(labelled: EvaluationSet, scores: Scores) -> dict[str, np.ndarray]:
    """Balanced accuracy and F1, as [1 + draws, seeds]."""
    flagged = decisions_of(scores)[:, labelled.rows].T
    flagged = np.vstack([flagged, np.tile(PRIOR_ON_TOP[:, None], flagged.shape[1])])
    scored = np.append(~np.isnan(scores.values[labelled.rows]), np.ones_like(PRIOR_MEMBER))[:, None]
    member = np.append(labelled.member, PRIOR_MEMBER)[:, None]
    hits, alarms, members, others = (
        (labelled.weights @ chosen.astype(np.float32)).astype(float)
        for chosen in (flagged & member, flagged & ~member, scored & member, scored & ~member)
    )
    return {
        "balanced_accuracy": (hits / members + 1 - alarms / others) / 2,
        "f1": 2 * hits / (hits + alarms + members),
    }
