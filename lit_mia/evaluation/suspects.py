"""Were these documents trained on? Unlabelled suspects are tested against the known non-members."""

from typing import Any

import numpy as np
from scipy.stats import false_discovery_control, mannwhitneyu

from lit_mia.evaluation.cohort import Cohort, interval
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.verdict import discounted
from lit_mia.hashing import seed_for

FDR = 0.05
LISTED = 200


def p_values(suspects: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(1 + the known non-members that score at least as high) / (1 + their number)."""
    return (1 + len(known) - np.searchsorted(np.sort(known), suspects)) / (1 + len(known))


def suspect_columns(findings: Findings) -> dict[str, np.ndarray]:
    """`p_value`, and `q_value` by Benjamini-Hochberg, for all samples; NaN for others than suspects. Or nothing."""
    if (sides := _sides(findings)) is None:
        return {}
    cohort, values = sides
    columns = np.full((2, len(findings.samples)), np.nan)
    own = p_values(values[cohort.member], values[~cohort.member])
    columns[:, cohort.rows[cohort.member]] = own, false_discovery_control(own)
    return {"p_value": columns[0], "q_value": columns[1]}


def assess_suspects(findings: Findings) -> dict[str, Any] | None:
    if (sides := _sides(findings)) is None:
        return None
    cohort, values = sides
    suspects, known = values[cohort.member], values[~cohort.member]
    own = p_values(suspects, known)
    adjusted = false_discovery_control(own)
    flagged = [place for place in np.argsort(-suspects, kind="stable") if adjusted[place] <= FDR]
    rows = cohort.rows[cohort.member]
    by_unit = np.bincount(cohort.unit, values) / np.bincount(cohort.unit)
    whole = mannwhitneyu(by_unit[cohort.unit_member], by_unit[~cohort.unit_member], alternative="greater").pvalue
    share = _member_share(suspects, known, findings.seed)
    return {
        "attack": findings.headline,
        "count": len(suspects),
        "known_non_members": len(known),
        "set_p_value": np.nan_to_num(whole, nan=1.0),  # all scores tied
        "estimated_share": share[0],
        "estimated_share_interval": interval(share),
        "fdr": FDR,
        "flagged_count": len(flagged),
        "flagged": [
            {"id": findings.samples[rows[place]].id, "p_value": own[place], "q_value": adjusted[place]}
            for place in flagged[:LISTED]
        ],
        "smallest_possible_p_value": 1 / (1 + len(known)),
    }


def _sides(findings: Findings) -> tuple[Cohort, np.ndarray] | None:
    """Scored suspects, as the member side, with the known non-members; and their scores by the headline attack."""
    name = findings.headline
    if name is None or name not in findings.scores or name in discounted(findings):
        return None
    values = findings.scores[name].values
    labels = [findings.membership.get(sample.id) for sample in findings.samples]
    sides = [
        None if label or unscored else label is None for label, unscored in zip(labels, np.isnan(values), strict=True)
    ]
    cohort = Cohort.of(sides, findings.groups)
    return (cohort, values[cohort.rows]) if cohort.has_both else None


def _member_share(suspects: np.ndarray, known: np.ndarray, seed: int) -> np.ndarray:
    """Storey's estimate, then draws of it: the suspects missing from the lower half of the non-members' scores.

    Members that score low are taken for non-members, so a weak attack gives too small a share.
    """
    middle = np.quantile(known, 0.5, method="lower")
    random = np.random.default_rng(seed_for(seed, "share"))

    def low_share(values: np.ndarray) -> np.ndarray:
        low = np.count_nonzero(values <= middle)
        return np.append(low / len(values), random.beta(low + 0.5, len(values) - low + 0.5, 2000))

    return np.clip(1 - low_share(suspects) / low_share(known), 0, 1)
