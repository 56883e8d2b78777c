"""`leak`, `no_leak_found` or `inconclusive`, with the reasons in plain words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lit_mia.evaluation.cohort import Cohort, interval
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import Roc, class_sizes
from lit_mia.evaluation.significance import (
    ALPHA,
    DETECTABLE_AUC,
    corrected_p_values,
    cross_validated_p_value,
    documents_needed,
    p_values_against,
)

BLIND = "blind"
SHIFT_ALPHA = 0.01
"""The level for finding a shift, and for an attack's lead over the blind baseline once one is found."""
CONTROL_FLAGGED_LIMIT = 0.10


def detect_shift(findings: Findings, cohort: Cohort) -> dict[str, Any] | None:
    """Whether the data alone tells the two sides apart. None if the blind baseline did not run."""
    blind = findings.scores.get(BLIND)
    if blind is None or not all(class_sizes(cohort, blind.values)):
        return None
    auc, p_value = Roc(cohort, blind.values).auc(), cross_validated_p_value(cohort, blind.values)
    # Cross-validation widens the spread by up to the root of 2, as in the p-value.
    widened = np.clip(auc[0] + np.sqrt(2) * (np.array(interval(auc)) - auc[0]), 0, 1)
    return {"found": p_value <= SHIFT_ALPHA, "auc": auc[0], "auc_interval": widened.tolist(), "p_value": p_value}


def discounted(findings: Findings) -> dict[str, str]:
    """Attacks whose success would not show a leak, with the reason."""
    flagged = (findings.studies.get("fimmia") or {}).get("control_flagged")
    if flagged is None or flagged <= CONTROL_FLAGGED_LIMIT:
        return {}
    return {
        name: f"{name} does not count: it also flags {flagged:.0%} of the items under a control model that never saw "
        f"them, and the limit is {CONTROL_FLAGGED_LIMIT:.0%}."
        for name in findings.scores
        if name.startswith("fimmia")
    }


def decide(findings: Findings, cohort: Cohort, shift: Mapping[str, Any] | None) -> dict[str, Any]:
    """The verdict on `cohort`, whose member side is the suspects where no member is known."""
    left_out = discounted(findings)
    values = {
        name: scores.values
        for name, scores in findings.scores.items()
        if name not in {BLIND, *findings.ablations, *left_out} and all(class_sizes(cohort, scores.values))
    }
    side = "members" if any(findings.membership.values()) else "suspects"
    p_values = corrected_p_values(cohort, values)
    found = [name for name in sorted(p_values, key=lambda name: (p_values[name], name)) if p_values[name] <= ALPHA]
    needed = documents_needed(cohort, values)

    if not cohort.has_both:
        status, reasons = "inconclusive", [_missing_class(cohort)]
    elif not values:
        status, reasons = "inconclusive", ["No attack that counts was run on a model, so nothing is known of a leak."]
    elif shift and shift["found"]:
        leads = p_values_against(cohort, values, findings.scores[BLIND].values)
        found = [name for name in found if leads.get(name, 1) <= SHIFT_ALPHA]
        status, reasons = "leak" if found else "inconclusive", _under_shift(found, side, shift["auc"])
    elif found:
        status = "leak"
        reasons = [
            f"{len(found)} of {_attacks(len(values))} told {side} from non-members better than chance allows "
            f"(p = {min(p_values.values()):.2g}, corrected for the number of attacks)."
        ]
    else:
        doubts = _doubts(findings, cohort, values, needed, side)
        status = "inconclusive" if doubts else "no_leak_found"
        reasons = [
            f"With {_attacks(len(values))} tried, {side} could not be told from non-members "
            f"(p = {min(p_values.values()):.2g}, corrected for the number of attacks).",
            *doubts,
        ]
    if status == "leak" and shift is None:
        reasons.append(f"No blind baseline ran, so this assumes that {side} and non-members are otherwise alike.")
    return {
        "status": status,
        "reasons": [*reasons, *left_out.values()],
        "compared": side if cohort.has_both else None,
        "p_value": min(p_values.values(), default=None),
        "p_values": p_values,
        "found_by": found,
        "needed_per_class": needed,
        "strongest_missing": findings.strongest_missing,
    }


def _missing_class(cohort: Cohort) -> str:
    if cohort.member.any():
        return (
            "No document is known to be a non-member, so the scores cannot be tested. Add some, with `member: false`."
        )
    return "Every document is a known non-member, so there is nothing to test. Add members, or unlabelled suspects."


def _under_shift(found: list[str], side: str, auc: float) -> list[str]:
    shifted = f"The data alone tells {side} from non-members (blind AUC {auc:.2f})"
    if found:
        return [f"{shifted}, but {_attacks(len(found))} did significantly better than that, which points to the model."]
    return [
        f"{shifted}, and no attack did significantly better than that.",
        f"Draw the non-members from the same source and period as the {side}, and audit again.",
    ]


def _doubts(findings: Findings, cohort: Cohort, values: Mapping[str, np.ndarray], needed: int, side: str) -> list[str]:
    """Why finding nothing may not mean that there is nothing."""
    doubts = []
    members, others = max((class_sizes(cohort, column) for column in values.values()), key=min)
    if 2 * members * others < needed * (members + others):  # unequal classes count as their harmonic mean
        doubts.append(
            f"There are too few documents: {members:,} {side} and {others:,} non-members. It takes about {needed:,} "
            f"of each to rule out an AUC of {DETECTABLE_AUC}."
        )
    if findings.strongest_missing:
        doubts.append(f"The strongest attack did not run: {findings.strongest_missing.rstrip('.')}.")
    return doubts


def _attacks(count: int) -> str:
    return f"{count} attack{'s' * (count != 1)}"
