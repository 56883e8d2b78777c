"""The most that any attack achieves, with intervals that allow for having picked the best."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.stats import rankdata

from lit_mia.evaluation.evaluation_set import CONFIDENCE, interval
from lit_mia.evaluation.metrics import FPRS, Roc
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.schema import Interval, WorstCase

LEVELS = ("text", "logits", "weights")


def by_access(outcome: Outcome) -> dict[str, WorstCase | None]:
    """The worst case for an attacker with each access up to the audit's own. None where no such attack ran."""
    access = outcome.findings.access
    levels = LEVELS[: LEVELS.index(outcome.findings.model["access"]) + 1] if access else ()
    return {
        level: worst_case(outcome, {name for name, own in access.items() if own in levels[:count]})
        for count, level in enumerate(levels, 1)
    }


def worst_case(outcome: Outcome, among: Collection[str] | None = None) -> WorstCase | None:
    """Each figure is the largest over the attacks. One that ran on a subset takes part only if it found a leak."""
    findings = outcome.findings
    names = [name for name in findings.counted if name not in findings.side_studies or name in outcome.significant]
    names = [name for name in names if among is None or name in among]
    if not (names and findings.has_members):
        return None
    aucs, tprs = {}, {fpr: dict[str, np.ndarray]() for fpr in FPRS}
    for name in names:
        roc = Roc(findings.labelled, findings.counted[name])
        aucs[name] = roc.auc()
        for fpr in FPRS:
            tprs[fpr][name] = roc.tpr(float(fpr))
    best = max(names, key=lambda name: (aucs[name][0], tprs["0.01"][name][0]))
    best_at = {fpr: max(names, key=lambda name: (own[name][0], aucs[name][0])) for fpr, own in tprs.items()}
    return WorstCase(
        attack=best,
        auc=aucs[best][0],
        auc_interval=_interval_of_largest(aucs, findings.side_studies),
        attack_at_fpr=best_at,
        tpr_at_fpr={fpr: tprs[fpr][name][0] for fpr, name in best_at.items()},
        tpr_at_fpr_interval={fpr: _interval_of_largest(own, findings.side_studies) for fpr, own in tprs.items()},
        attacks_tried=len(names),
    )


def _interval_of_largest(figures: Mapping[str, np.ndarray], side_studies: frozenset[str]) -> Interval:
    """For the largest true figure. Lower ends must hold for all attacks at once, and the upper for the best only."""
    table = np.array(list(figures.values()))
    estimates, draws = table[:, 0], table[:, 1:]
    lowest_ranks = rankdata(draws, "max", axis=1).min(axis=0)
    rank = int(np.quantile(lowest_ranks, (1 - CONFIDENCE) / 2, method="inverted_cdf"))
    lows = np.minimum(np.sort(draws, axis=1)[:, rank - 1], estimates)
    highs = [own[0] if name in side_studies else interval(own)[1] for name, own in figures.items()]
    return [float(lows.max()), float(max(highs))]
