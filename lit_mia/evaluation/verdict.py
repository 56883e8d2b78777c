"""`leak`, `no_leak_found` or `inconclusive`, with the reasons in plain words."""

from lit_mia.evaluation.checks import DOUBT_A_LEAK, failed
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.schema import Check, Status, Verdict


def decide(outcome: Outcome, checks: list[Check]) -> Verdict:
    findings, doubts = outcome.findings, failed(checks)
    status: Status = "inconclusive" if doubts else "no_leak_found"
    if outcome.significant and not any(check["name"] in DOUBT_A_LEAK for check in doubts):
        status = "leak"
    causes = [f"{check['finding']} {check['remedy']}" for check in doubts]
    tested = [_tested(outcome, status)] if outcome.p_values else []
    if status == "leak" and outcome.control is None:
        tested.append(
            f"No base model was at hand as a control, so this assumes that {findings.side} and non-members are "
            "otherwise alike."
        )
    return Verdict(
        status=status,
        reasons=[*([*tested, *causes] if status == "leak" else [*causes, *tested]), *findings.discounted.values()],
        compared=findings.side if outcome.sides.has_both else None,
        p_value=min(outcome.p_values.values(), default=None),
        p_values=outcome.p_values,
        found_by=outcome.significant if status == "leak" else [],
        needed_per_class=outcome.needed_per_class,
        strongest_missing=findings.strongest_missing,
    )


def _tested(outcome: Outcome, status: Status) -> str:
    count, side = len(outcome.p_values), outcome.findings.side
    attacks = f"{count} attack{'s' * (count != 1)}"
    p_value = f"(p = {min(outcome.p_values.values()):.2g}, corrected for the number of attacks)"
    if not outcome.significant:
        return f"With {attacks} tried, {side} could not be told from non-members {p_value}."
    told = f"{len(outcome.significant)} of {attacks} told {side} from non-members better than chance allows {p_value}"
    if status == "leak":
        return f"{told}."
    if outcome.beyond_control:
        return f"{told}, and better than on the base model. A leak is likely, but this audit cannot prove it."
    return f"{told}, but that may have another cause than training."
