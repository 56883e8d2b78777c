"""Whether scores follow the labels more than chance allows, corrected for trying many attacks."""

from collections.abc import Mapping
from math import ceil, sqrt

import numpy as np
from scipy.stats import norm, rankdata

from lit_mia.evaluation.evaluation_set import EvaluationSet

ALPHA = 0.05
POWER = 0.9
DETECTABLE_AUC = 0.6


def corrected_p_values(labelled: EvaluationSet, values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """A permutation test on the largest of all attacks' standardised rank statistics (Westfall and Young).

    Each attack has two: the rank sum, which is its AUC, and Savage's, which notices a few members at the very top.
    """
    if not values:
        return {}
    by_unit = np.hstack([_standardised(labelled, _rank_scores(column[labelled.rows])) for column in values.values()])
    labels = labelled.unit_member
    largest = np.concatenate([(shuffled @ by_unit).max(axis=1) for shuffled in labelled.permutations])
    observed = (labels @ by_unit).reshape(len(values), -1).max(axis=1)
    as_large = (largest[:, None] >= observed - 1e-9).sum(axis=0)
    return dict(zip(values, ((1 + as_large) / (1 + len(largest))).tolist(), strict=True))


def cross_validated_p_value(labelled: EvaluationSet, values: np.ndarray) -> float:
    """The one-sided p-value of the AUC of a classifier that was cross-validated on these same labels.

    Two documents in different folds each help to score the other, so a chance likeness between them counts twice.
    That doubles the AUC's variance at most, and the test allows for it.
    """
    z = labelled.unit_member @ _standardised(labelled, _rank_scores(values[labelled.rows]))[:, 0]
    return float(norm.sf(z / sqrt(2)))


def lead_p_value(labelled: EvaluationSet, values: np.ndarray, control: np.ndarray) -> float:
    """The one-sided p-value of an attack doing better than on its control, by whichever statistic it does best on."""
    own, other = (_rank_scores(column[labelled.rows]) for column in (values, control))
    statistic = (labelled.unit_member @ _standardised(labelled, own)).argmax()
    return float(norm.sf(labelled.unit_member @ _standardised(labelled, own - other)[:, statistic]))


def documents_needed(labelled: EvaluationSet, values: Mapping[str, np.ndarray]) -> int:
    """How many documents of each class it takes to find an AUC of `DETECTABLE_AUC` among this many attacks."""
    z = norm.isf(ALPHA / max(len(values), 1)) + norm.ppf(POWER)
    independent = (z / (DETECTABLE_AUC - 0.5)) ** 2 / 6  # with n of each class, chance AUC has variance 1 / 6n
    return ceil(independent * max((_design_effect(labelled, column) for column in values.values()), default=1))


def _design_effect(labelled: EvaluationSet, values: np.ndarray) -> float:
    """How many documents it takes to tell as much as one independent document, given that groups score alike."""
    ranks = _rank_scores(values[labelled.rows])[:, 0]
    return max(1, np.square(np.bincount(labelled.unit, ranks)).sum() / np.square(ranks).sum()) if ranks.any() else 1


def _rank_scores(values: np.ndarray) -> np.ndarray:
    """[samples, 2]: Wilcoxon's and Savage's scores, centred, with tied samples sharing theirs. Zero where unscored."""
    scored = ~np.isnan(values)
    scores = np.zeros((len(values), 2))
    tie = rankdata(-values[scored], "dense").astype(int) - 1
    if tie.any():
        share_above = (np.arange(len(tie)) + 0.5) / len(tie)
        for column, by_place in enumerate((-share_above, -np.log(share_above))):
            scores[scored, column] = (np.bincount(np.sort(tie), by_place) / np.bincount(tie))[tie] - by_place.mean()
    return scores


def _standardised(labelled: EvaluationSet, scores: np.ndarray) -> np.ndarray:
    """Sums by unit, scaled so that their total over the members has variance 1 when labels are permuted."""
    sums = np.column_stack([np.bincount(labelled.unit, column) for column in scores.T])
    variance = labelled.unit_member.var(ddof=1) * np.square(sums).sum(axis=0)
    return np.divide(sums, np.sqrt(variance), out=np.zeros_like(sums), where=variance > 1e-18)
