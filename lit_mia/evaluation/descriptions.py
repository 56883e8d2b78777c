"""What the report draws and lists, at a size that does not grow with the number of documents."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import decisions_of

ROC_POINTS = 120
BINS = 24
FEATURE_ROWS = 150
LISTED = 15


def sides_of(labelled: EvaluationSet, count: int) -> np.ndarray:
    """For each audited sample: `member`, `non_member` or `unlabelled`."""
    sides = np.full(count, "unlabelled")
    sides[labelled.rows] = np.where(labelled.member, "member", "non_member")
    return sides


def roc_points(values: np.ndarray, sides: np.ndarray) -> dict[str, np.ndarray] | None:
    """Points of the exact ROC: all those at the lowest FPRs, then ever fewer."""
    members, others = (np.sort(values[(sides == side) & ~np.isnan(values)]) for side in ("member", "non_member"))
    if not (len(members) and len(others)):
        return None
    from_top = np.geomspace(1, len(others), ROC_POINTS).round().astype(int)
    thresholds = np.unique(others[-from_top])[::-1]

    def share_above(scores: np.ndarray) -> np.ndarray:
        below = np.column_stack([np.searchsorted(scores, thresholds, side) for side in ("right", "left")])
        return np.append(1 - below.ravel() / len(scores), 1).round(6)

    return {"fpr": share_above(others), "tpr": share_above(members)}


def histogram(values: np.ndarray, sides: np.ndarray) -> dict[str, Any] | None:
    """Counts by side. The outer bins also take the most extreme 1% at each end."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return None
    low, high = np.quantile(finite, [0.01, 0.99], method="nearest")
    margin = 0.5 * max(1, abs(low)) if np.isclose(low, high, rtol=1e-9, atol=1e-30) else 0
    edges = np.linspace(low - margin, high + margin, BINS + 1)
    scored = ~np.isnan(values)
    clipped, sides = np.clip(values[scored], edges[0], edges[-1]), sides[scored]
    present = [side for side in ("member", "non_member", "unlabelled") if (sides == side).any()]
    return {"edges": edges, "counts": {side: np.histogram(clipped[sides == side], edges)[0] for side in present}}


def feature_rows(features: Mapping[str, np.ndarray], sides: np.ndarray, seed: int) -> dict[str, Any] | None:
    """The features of a random few samples."""
    if not features:
        return None
    table = np.column_stack(list(features.values())).astype(float)
    complete = np.flatnonzero(np.isfinite(table).all(axis=1))
    rows = np.random.default_rng(abs(seed)).permutation(complete)[:FEATURE_ROWS]
    return {"columns": dict(zip(features, table[rows].T, strict=True)), "sides": sides[rows]}


def accuracy_by_questions(scores: Scores, sides: np.ndarray, question_counts: np.ndarray) -> dict[str, Any]:
    """The share of members found among those with 1, 2 or 3 questions."""
    found = decisions_of(scores).mean(axis=0)
    members = (sides == "member") & ~np.isnan(scores.values)
    chosen = {str(count): members & (question_counts == count) for count in (1, 2, 3)}
    return {key: {"members": rows.sum(), "accuracy": found[rows].mean()} for key, rows in chosen.items() if rows.any()}


def utility(findings: Findings, sides: np.ndarray) -> dict[str, Any]:
    """The target's own quality as a mean over questions, by side, and the train-test gap."""
    figures = {}
    for name, by_sample in findings.utility.items():
        values = np.concatenate(list(by_sample))
        side_of_value = np.repeat(sides, [len(part) for part in by_sample])
        members, others = (
            values[side_of_value == side].mean() if (side_of_value == side).any() else None
            for side in ("member", "non_member")
        )
        gap = None if members is None or others is None else members - others
        figures[name] = {"all": values.mean(), "members": members, "non_members": others, "gap": gap}
    return figures


def losses(findings: Findings, sides: np.ndarray) -> dict[str, float | None]:
    if not findings.behaviour or (values := findings.behaviour.losses) is None:
        return {}
    rows = {f"{side}s": (sides == side) & np.isfinite(values) for side in ("member", "non_member")}
    return {side: values[own].mean() if own.any() else None for side, own in rows.items()}


def most_exposed(findings: Findings, values: np.ndarray, sides: np.ndarray) -> list[dict[str, Any]]:
    """The highest scores among the members or, where none is known, among the unlabelled."""
    scored = ~np.isnan(values)
    rows = np.flatnonzero(scored & (sides == ("member" if (sides == "member").any() else "unlabelled")))
    others = values[scored & (sides == "non_member")]
    return [
        {
            "id": findings.samples[row].id,
            "score": values[row],
            "non_members_as_high": np.count_nonzero(others >= values[row]) if len(others) else None,
        }
        for row in rows[np.argsort(-values[rows], kind="stable")[:LISTED]]
    ]


def providers(findings: Findings, values: np.ndarray, sides: np.ndarray) -> dict[str, Any] | None:
    """Mean scores by group, highest first. A group goes by its top document's id: its own name is often on the page."""
    rows_of = defaultdict(list)
    for row in np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]:
        if (group := findings.samples[row].group) is not None:
            rows_of[group].append(row)
    if not rows_of:
        return None
    highest = sorted(rows_of.values(), key=lambda rows: -values[rows].mean())[:LISTED]
    return {
        "count": len(rows_of),
        "highest": [
            {
                "top_document": findings.samples[rows[0]].id,
                "documents": len(rows),
                "members": np.count_nonzero(sides[rows] == "member"),
                "mean_score": values[rows].mean(),
            }
            for rows in highest
        ],
    }
