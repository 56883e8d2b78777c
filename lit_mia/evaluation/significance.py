"""Whether scores follow the labels more than chance allows, corrected for trying many attacks."""

from collections.abc import Mapping
from math import ceil, sqrt

import numpy as np
from scipy.stats import norm, rankdata

from lit_mia.evaluation.cohort import Cohort
from lit_mia.evaluation.paired import shared_rocs
from lit_mia.hashing import seed_for

ALPHA = 0.05
POWER = 0.9
DETECTABLE_AUC = 0.6


def corrected_p_values(cohort: Cohort, values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """A permutation test on the largest of all attacks' standardised rank statistics (Westfall and Young).

    Each attack has two: the rank sum, which is its AUC, and Savage's, which notices a few members at the very top.
    """
    if not values:
        return {}
    by_unit = np.hstack([_standardised(cohort, _rank_scores(column[cohort.rows])) for column in values.values()])
    labels = cohort.unit_member
    random = np.random.default_rng(seed_for(cohort.seed, "permutation"))
    batches = 10 if len(labels) <= 10_000 else 5
    largest = np.concatenate(
        [(random.permuted(np.tile(labels, (200, 1)), axis=1) @ by_unit).max(axis=1) for _ in range(batches)]
    )
    observed = (labels @ by_unit).reshape(len(values), -1).max(axis=1)
    as_large = (largest[:, None] >= observed - 1e-9).sum(axis=0)
    return dict(zip(values, ((1 + as_large) / (1 + len(largest))).tolist(), strict=True))


def cross_validated_p_value(cohort: Cohort, values: np.ndarray) -> float:
    """The one-sided p-value of the AUC of a classifier that was cross-validated on these same labels.

    Two documents in different folds each help to score the other, so a chance likeness between them counts twice.
    That doubles the AUC's variance at most, and the test allows for it.
    """
    z = cohort.unit_member @ _standardised(cohort, _rank_scores(values[cohort.rows]))[:, 0]
    return float(norm.sf(z / sqrt(2)))


def p_values_against(cohort: Cohort, values: Mapping[str, np.ndarray], baseline: np.ndarray) -> dict[str, float]:
    """For each attack, the corrected p-value of its AUC being above the baseline's, by a paired bootstrap."""
    by_attack = {}
    for name, column in values.items():
        if rocs := shared_rocs(cohort, column, baseline):
            by_attack[name] = rocs[0].auc() - rocs[1].auc()
    if not by_attack:
        return {}
    leads = np.array(list(by_attack.values()))
    leads /= np.maximum(leads[:, 1:].std(axis=1, keepdims=True), 1e-9)
    largest = (leads[:, 1:] - leads[:, 1:].mean(axis=1, keepdims=True)).max(axis=0)
    as_large = (largest >= leads[:, :1] - 1e-9).sum(axis=1)
    return dict(zip(by_attack, ((1 + as_large) / (1 + len(largest))).tolist(), strict=True))


def documents_needed(cohort: Cohort, values: Mapping[str, np.ndarray]) -> int:
    """How many documents of each class it takes to find an AUC of `DETECTABLE_AUC` among this many attacks."""
    z = norm.isf(ALPHA / max(len(values), 1)) + norm.ppf(POWER)
    independent = (z / (DETECTABLE_AUC - 0.5)) ** 2 / 6  # with n of each class, chance AUC has variance 1 / 6n
    return ceil(independent * max((_design_effect(cohort, column) for column in values.values()), default=1))


def _design_effect(cohort: Cohort, values: np.ndarray) -> float:
    """How many documents it takes to tell as much as one independent document, given that groups score alike."""
    ranks = _rank_scores(values[cohort.rows])[:, 0]
    return max(1, np.square(np.bincount(cohort.unit, ranks)).sum() / np.square(ranks).sum()) if ranks.any() else 1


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


def _standardised(cohort: Cohort, scores: np.ndarray) -> np.ndarray:
    """Sums by unit, scaled so that their total over the members has variance 1 when labels are permuted."""
    sums = np.column_stack([np.bincount(cohort.unit, column) for column in scores.T])
    variance = cohort.unit_member.var(ddof=1) * np.square(sums).sum(axis=0)
    return np.divide(sums, np.sqrt(variance), out=np.zeros_like(sums), where=variance > 1e-18)
