"""Numbers and findings in words, the same on the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

from lit_mia.catalog import BLIND

Results = Mapping[str, Any]
MISSING = "–"


def number(value: float | None, digits: int = 3) -> str:
    return MISSING if value is None else f"{value:.{digits}f}"


def percent(value: float | None, digits: int = 1) -> str:
    return MISSING if value is None else f"{value:.{digits}%}"


def significant(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:.{digits}g}"


def ending(name: str, length: int = 26) -> str:
    """A long path or variant's name by its end, which tells it from the others."""
    return name if len(name) <= length else f"…{name[1 - length :]}"


def p_is(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def is_shift_check(results: Results) -> bool:
    """Whether only the data was examined, and no model."""
    return not results["model"] and set(results["attacks"]) <= {BLIND}


def ranked(results: Results, *, ablations: bool = False) -> dict[str, Any]:
    """The attacks, strongest first and the blind baseline last. Ablations keep the order of their sweep."""
    attacks = [(name, attack) for name, attack in results["attacks"].items() if attack["ablation"] == ablations]
    return dict(attacks if ablations else sorted(attacks, key=lambda pair: (pair[0] == BLIND, -(pair[1]["auc"] or 0))))


def title(results: Results) -> str:
    if is_shift_check(results):
        if results["shift"] is None:
            return "The data could not be checked for a shift"
        return "The data is shifted" if results["shift"]["found"] else "No shift was found in the data"
    status = results["verdict"]["status"]
    if results["verdict"]["compared"] == "suspects" and status != "inconclusive":
        return (
            "The model was trained on some of the suspects"
            if status == "leak"
            else "No sign of training on the suspects"
        )
    return {
        "leak": "The model reveals which documents it was trained on",
        "no_leak_found": "No leak was found",
        "inconclusive": "This audit cannot tell whether the model leaks",
    }[status]


def shift_sentence(results: Results) -> str | None:
    if (shift := results["shift"]) is None:
        return None
    side = results["verdict"]["compared"]
    figures = f"AUC {shift['auc']:.2f}, where 0.5 is chance; {p_is(shift['p_value'])}"
    if not shift["found"]:
        return f"A classifier that sees only the data could not tell {side} from non-members ({figures})."
    return (
        f"A classifier that sees only the data, and no model, tells {side} from non-members ({figures}). "
        "Attacks can score well on such data without any leak, so their figures are unsound."
    )


def finding(results: Results) -> list[str]:
    """The sentences under the title."""
    if is_shift_check(results):
        return [shift_sentence(results) or "It takes more labelled members and non-members than this data has."]
    status, reasons, worst = results["verdict"]["status"], results["verdict"]["reasons"], results["worst_case"]
    if not results["checks"]:
        return [*reasons, "These results were written without the checks that an audit could see a leak. Audit again."]
    if status == "inconclusive" or worst is None:
        return reasons
    name, (low, high) = worst["attack_at_fpr"]["0.01"], worst["tpr_at_fpr_interval"]["0.01"]
    if status == "no_leak_found":
        return [
            *reasons,
            f"In the worst case, the attacks expose at most {high:.0%} of training documents at a 1% false-positive "
            "rate. A stronger attack than those tried might find more.",
        ]
    attack = results["attacks"][name]
    counts = attack["counts_at_fpr"]["0.01"]
    plausible = f"{low:.0%} to {high:.0%}" if low else f"up to {high:.0%}; a lower bound takes more documents"
    exposed = (
        f"In the worst case, {worst['tpr_at_fpr']['0.01']:.0%} of training documents are exposed (plausibly "
        f"{plausible}): the {name} attack picked out {counts['members']:,} of {attack['members']:,} while wrongly "
        f"accusing {counts['non_members']:,} of {attack['non_members']:,} others."
    )
    ranks = (
        f"Shown one training document and one other, the {worst['attack']} attack tells which is which "
        f"{worst['auc']:.0%} of the time, where guessing gives 50%."
    )
    return [f"{exposed} {ranks}" if counts["members"] else ranks, *reasons]


def suspects_sentence(suspects: Results) -> str:
    if suspects["withheld"]:
        return f"Nothing is claimed of the {suspects['count']:,} unlabelled documents. {suspects['withheld']}"
    low, high = suspects["estimated_share_interval"]
    return (
        f"{suspects['flagged_count']:,} of {suspects['count']:,} unlabelled documents are flagged as trained on, at a "
        f"false-discovery rate of {suspects['fdr']:.0%}. For the set as a whole, {p_is(suspects['set_p_value'])}, "
        f"and an estimated {suspects['estimated_share']:.0%} ({low:.0%} to {high:.0%}) are members."
    )


def checkpoints_sentence(results: Results) -> str:
    curve = results["checkpoints"]
    measured = f"Of the {len(curve['points'])} checkpoints that were measured"
    if last := curve["last_within_policy"]:
        return f"{measured}, {last} is the last that meets the policy under all the attacks."
    return (
        f"{measured}, none meets the policy."
        if results["policy"]
        else "Give a policy to have the last checkpoint named that meets it."
    )


def budget(results: Results) -> str:
    privacy = results["model"].get("privacy")
    return (
        f"ε = {significant(privacy.get('epsilon'), 3)}"
        if privacy
        else "no DP"
        if results["model"].get("trained_privately") is False
        else "not stated"
    )


def held_out_anls(results: Results) -> Any:
    """The target's utility: its ANLS on non-members, if that was measured."""
    return results["utility"].get("anls", {}).get("non_members")


def by_questions(results: Results) -> dict[str, list[str]]:
    """Each attack's accuracy on members with 1, 2 and 3 questions. Empty unless 5 members differ from the others."""
    rows = {}
    for name, attack in ranked(results).items():
        parts = attack["accuracy_by_questions"]
        if name != BLIND and any(5 <= part["members"] <= attack["members"] - 5 for part in parts.values()):
            rows[name] = [
                f"{percent(parts[count]['accuracy'])} of {parts[count]['members']:,}" if count in parts else MISSING
                for count in "123"
            ]
    return rows


def notes(results: Results) -> list[str]:
    """The run's notes, then the attacks'. One that several attacks share is given once."""
    attacks_of: dict[str, list[str]] = {}
    for name, attack in results["attacks"].items():
        for note in attack["notes"]:
            attacks_of.setdefault(note, []).append(name)
    return [*results["notes"], *(f"{', '.join(names)}: {note}" for note, names in attacks_of.items())]
