"""Were these documents trained on? Unlabelled suspects are tested against the known non-members."""

import numpy as np
from scipy.stats import false_discovery_control, mannwhitneyu

from lit_mia.evaluation.checks import DOUBT_A_LEAK, failed
from lit_mia.evaluation.evaluation_set import CONFIDENCE, EvaluationSet
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import class_sizes
from lit_mia.evaluation.schema import Check, Interval, Suspect, Suspects
from lit_mia.evaluation.shift import blind_shift, control_shift
from lit_mia.hashing import seed_for

FDR = 0.05
LISTED = 200
DRAWS = 2000


def p_values(suspects: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(1 + the known non-members that score at least as high) / (1 + their number)."""
    return (1 + len(known) - np.searchsorted(np.sort(known), suspects)) / (1 + len(known))


def suspect_columns(findings: Findings) -> dict[str, np.ndarray]:
    """`p_value`, and `q_value` by Benjamini-Hochberg, for all samples; NaN for others than the scored suspects."""
    values = findings.scores[str(findings.headline)].values
    suspects, known = _scored_rows(findings.suspects, values)
    columns = np.full((2, len(findings.samples)), np.nan)
    own = p_values(values[suspects], values[known])
    columns[:, suspects] = own, false_discovery_control(own)
    return {"p_value": columns[0], "q_value": columns[1]}


def assess_suspects(findings: Findings, checks: list[Check]) -> Suspects | None:
    """Where the comparison is unsound, it says why under `withheld`, and claims nothing."""
    name = findings.headline
    if name is None or name not in findings.scores or name in findings.discounted:
        return None
    values = findings.scores[name].values
    if not all(class_sizes(findings.suspects, values)):
        return None
    suspects, known = _scored_rows(findings.suspects, values)
    result = Suspects(
        attack=name,
        count=len(suspects),
        known_non_members=len(known),
        withheld=_unsound(findings, checks),
        set_p_value=None,
        estimated_share=None,
        estimated_share_interval=None,
        fdr=None,
        flagged_count=0,
        flagged=[],
        smallest_possible_p_value=1 / (1 + len(known)),
    )
    if result["withheld"]:
        return result
    own, adjusted = suspect_columns(findings).values()
    flagged = [row for row in suspects[np.argsort(-values[suspects], kind="stable")] if adjusted[row] <= FDR]
    members = _scored_rows(findings.labelled, values)[0]
    result["set_p_value"] = _set_p_value(findings.suspects, values)
    result["estimated_share"], result["estimated_share_interval"] = _member_share(
        values[suspects], values[known], values[members], findings.seed
    )
    result["fdr"], result["flagged_count"] = FDR, len(flagged)
    result["flagged"] = [
        Suspect(id=findings.samples[row].id, p_value=own[row], q_value=adjusted[row]) for row in flagged[:LISTED]
    ]
    return result


def _unsound(findings: Findings, checks: list[Check]) -> str | None:
    doubts = {check["name"]: check["finding"] for check in failed(checks) if check["name"] in DOUBT_A_LEAK}
    if findings.has_members:  # those checks compared the members, so the suspects need their own
        shifts = (
            blind_shift(findings.suspects, findings.suspects_blind),
            control_shift(findings.suspects, findings.controls),
        )
        doubts = {name: finding for name, finding in doubts.items() if name not in ("blind", "control")}
        if any(shift and shift["found"] for shift in shifts):
            return "The suspects differ from the non-members without any training, so the data is shifted."
    return next(iter(doubts.values()), None)


def _scored_rows(sides: EvaluationSet, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scored = ~np.isnan(values[sides.rows])
    return sides.rows[scored & sides.member], sides.rows[scored & ~sides.member]


def _set_p_value(sides: EvaluationSet, values: np.ndarray) -> float:
    values = values[sides.rows]
    counts = np.bincount(sides.unit, ~np.isnan(values))
    means = np.bincount(sides.unit, np.nan_to_num(values))[counts > 0] / counts[counts > 0]
    is_suspect = sides.unit_member[counts > 0]
    return float(
        np.nan_to_num(mannwhitneyu(means[is_suspect], means[~is_suspect], alternative="greater").pvalue, nan=1)
    )


def _member_share(suspects: np.ndarray, known: np.ndarray, members: np.ndarray, seed: int) -> tuple[float, Interval]:
    """Storey's estimate: the suspects that are missing from the lower half of the non-members' scores.

    That is a lower bound, since members may score low too. Only known members show how often, and so bound it above.
    """
    middle = np.quantile(known, 0.5, method="lower")
    random, tail = np.random.default_rng(seed_for(seed, "share")), (1 - CONFIDENCE) / 2

    def low_share(values: np.ndarray, lean: float) -> np.ndarray:
        """Draws that lean up (1) or down (0), as the two ends of Clopper and Pearson's interval do."""
        low = np.count_nonzero(values <= middle)
        return random.beta(low + lean + 1e-9, len(values) - low + 1 - lean + 1e-9, DRAWS)

    estimate = float(np.clip(1 - np.mean(suspects <= middle) / np.mean(known <= middle), 0, 1))
    others = low_share(known, 0.5)
    least, most = np.quantile(1 - low_share(suspects, 1) / others, tail), 1.0
    if len(members):
        gap = others - low_share(members, 1)
        most = np.quantile(np.where(gap > 0, (others - low_share(suspects, 0)) / np.abs(gap), 1), 1 - tail)
    return estimate, [float(np.clip(least, 0, estimate)), float(np.clip(most, estimate, 1))]
