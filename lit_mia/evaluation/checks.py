"""The evidence that an audit could have seen a leak, and that what it saw came from training.

A failed check rules out `no_leak_found` and a met policy. Those in `DOUBT_A_LEAK` also rule out `leak`.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from lit_mia.evaluation.metrics import class_sizes, plain_auc
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.schema import Check
from lit_mia.evaluation.shift import SHIFT_ALPHA
from lit_mia.evaluation.significance import ALPHA, DETECTABLE_AUC, corrected_p_values
from lit_mia.metrics import replies

MOST_UNANSWERED = 0.2
MOST_COPIES = 0.2
MOST_REJECTED = 0.05
LEAST_ANLS = 0.05
LEAST_IN_FORM = 0.25
FEWEST_FOR_BLIND = 5
ALPHA_WITHOUT_CONTROL = 0.04
DOUBT_A_LEAK = frozenset({"sides", "varied", "direction", "blind", "control"})

_FAULT_REMEDIES = {
    replies.CUT_OFF: "Raise the model's `max_answer_tokens`, or ask for short answers with its `instruction`.",
    replies.REJECTED: "The server's log says why. They may be too long for it.",
    replies.LISTED: "Ask for one answer, such as with the model's `instruction`.",
}
_AT_RANDOM = "Hold the non-members out at random from the same pool as the {side}, and audit again."


class Result(NamedTuple):
    passed: bool | None
    finding: str
    remedy: str = ""


def _sides(outcome: Outcome) -> Result:
    members, findings = int(outcome.sides.member.sum()), outcome.findings
    if findings.copies and members == len(outcome.sides.rows):
        return Result(False, "Every non-member is a copy of a training document.", "Give documents that were held out.")
    if members and not outcome.sides.has_both:
        return Result(False, "No document is known to be a non-member.", "Add some, with `member: false`.")
    if not members:
        return Result(False, "Every document is a known non-member.", "Add members, or unlabelled suspects.")
    if not findings.counted:
        return Result(False, "No attack that counts was run on a model.", "Name a model, and leave `attacks` out.")
    return Result(True, f"{members:,} {findings.side} against {len(outcome.sides.rows) - members:,} non-members.")


def _distinct(outcome: Outcome) -> Result:
    copies = outcome.findings.copies
    if not copies:
        return Result(True, "No non-member is a copy of a training document.")
    total = len(copies) + int((~outcome.sides.member).sum())
    finding = (
        f"{len(copies):,} of {total:,} non-members, such as {min(copies)}, are copies of training documents and were "
        "left out."
    )
    return Result(len(copies) <= MOST_COPIES * total, finding, "Check that they come from a file that was held out.")


def _finite(outcome: Outcome) -> Result:
    findings = outcome.findings
    lost = {name: scores.non_finite for name, scores in findings.scores.items() if name not in findings.ablations}
    if not any(lost.values()):
        return Result(True, "Every document has a finite score.")
    if (rejected := findings.behaviour.rejected if findings.behaviour else 0) >= max(lost.values()):
        finding = f"The server rejected {rejected:,} of {len(findings.samples):,} documents, which have no score."
        return Result(
            rejected <= MOST_REJECTED * len(findings.samples), finding, "Its log says why. They may be too long for it."
        )
    name, dtype = max(lost, key=lost.__getitem__), findings.model.get("dtype")
    finding = f"{lost[name]:,} documents have no finite measurement under {name}{f', in {dtype}' if dtype else ''}."
    return Result(False, finding, "Look for NaN in the weights, or set the model's `dtype` to float32.")


def _answered(outcome: Outcome) -> Result:
    behaviour = outcome.findings.behaviour
    if not (behaviour and behaviour.answers_only):
        return Result(None, "The attacks do not depend on its answers alone.")
    causes = Counter(fault for row in behaviour.faults for fault in row if fault)
    asked = sum(map(len, behaviour.faults))
    why = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
    finding = (
        f"{causes.total():,} of {asked:,} replies were no answer ({why})."
        if causes
        else f"All {asked:,} replies were answers."
    )
    remedy = _FAULT_REMEDIES.get(
        max(causes, key=causes.__getitem__, default=""),
        "Audit the model without the filter or the refusals in front of it, or audit its weights.",
    )
    if causes.total() > MOST_UNANSWERED * asked:
        return Result(False, finding, remedy)
    # A filter that catches recitation hides it from the attacks, and tells an attacker just as much.
    rows = zip(behaviour.faults, behaviour.stock, strict=True)
    withheld = np.array([np.mean([bool(fault) or stock for fault, stock in zip(*row, strict=True)]) for row in rows])
    if (
        outcome.sides.has_both
        and min(corrected_p_values(outcome.sides, {"more": withheld, "fewer": -withheld}).values()) <= SHIFT_ALPHA
    ):
        uneven = "Missing or stock replies fall unevenly on the two sides, which may itself give membership away."
        return Result(False, f"{finding} {uneven}" if causes else uneven, remedy)
    return Result(True, finding)


def _varied(outcome: Outcome) -> Result:
    behaviour = outcome.findings.behaviour
    if behaviour and np.ptp(behaviour.visible) == 0:
        what = f"an ANLS of {behaviour.visible[0]:.2g}" if behaviour.answers_only else "the same loss"
        return Result(
            False,
            f"Every document has {what}, so nothing tells one from another.",
            "Look at some of the model's replies, or audit its weights.",
        )
    if outcome.findings.counted and not outcome.varying:
        return Result(
            False, "Every attack gave all documents the same score.", "Run other attacks, or audit the model's weights."
        )
    return Result(True, "The measurements differ from document to document.")


def _form(outcome: Outcome) -> Result:
    findings = outcome.findings
    if findings.is_form_in_doubt:
        finding = "The records can be written in two forms, and the model does not show which it was trained on."
        return Result(False, finding, "Give them as its trainer wrote them: as `messages`, or each whole as `text`.")
    if not (findings.behaviour and "anls" in findings.utility):
        return Result(None, "No question was asked.")
    anls, in_form = np.concatenate(list(findings.utility["anls"])).mean(), findings.behaviour.in_form or 0
    if anls >= LEAST_ANLS:
        return Result(True, f"Its answers have an ANLS of {anls:.2f}.")
    finding = (
        f"It gets almost no answer right (ANLS {anls:.2f}), and {in_form:.0%} of its replies look like the true "
        "answers."
    )
    # Right form is enough for attacks on probabilities. Those on answers have only right answers to count.
    passed = in_form >= LEAST_IN_FORM and not findings.behaviour.answers_only
    return Result(passed, finding, "Give the questions and answers exactly as the model was trained on them.")


def _fit(outcome: Outcome) -> Result:
    findings = outcome.findings
    if not findings.has_members or not findings.behaviour or findings.behaviour.gain is None:
        return Result(None, "It takes known members and the base model.")
    gain = findings.behaviour.gain[outcome.sides.rows[outcome.sides.member]]
    gain = np.nan_to_num(gain)
    passed = bool(gain.any() and gain.mean() > 0 and wilcoxon(gain[gain != 0], alternative="greater").pvalue <= ALPHA)
    finding = (
        f"On members it gains {gain.mean():.3g} {findings.behaviour.gain_unit} over its "
        f"base{'' if passed else ', which shows no training'}."
    )
    return Result(
        passed, finding, "Check that the model is the fine-tuned one, and that the members are its training data."
    )


def _direction(outcome: Outcome) -> Result:
    if not outcome.varying:
        return Result(None, "There are no scores to compare.")
    aucs = {name: plain_auc(outcome.sides, values) for name, values in outcome.varying.items()}
    p_values = corrected_p_values(outcome.sides, {name: -values for name, values in outcome.varying.items()})
    name = min(aucs, key=lambda name: (p_values[name], aucs[name]))
    if p_values[name] > SHIFT_ALPHA or aucs[name] >= 0.5 or (outcome.significant and np.mean([*aucs.values()]) > 0.5):
        return Result(True, "Non-members do not look more like training data than the others do.")
    finding = (
        f"Non-members look more like training data than {outcome.findings.side} do ({name} has an AUC of "
        f"{aucs[name]:.3f})."
    )
    return Result(False, finding, "Check that the labels are not the wrong way round.")


def _blind(outcome: Outcome) -> Result:
    shift, side = outcome.shift, outcome.findings.side
    if shift:
        finding = (
            f"The data alone {'tells' if shift['found'] else 'does not tell'} {side} from non-members (blind AUC "
            f"{shift['auc']:.2f})"
        )
        return Result(
            not shift["found"], f"{finding}{', so the data is shifted' * shift['found']}.", _AT_RANDOM.format(side=side)
        )
    units = outcome.sides.unit_member
    if outcome.sides.has_both and not outcome.control and min(units.sum(), (~units).sum()) < FEWEST_FOR_BLIND:
        return Result(
            False, "There are too few documents to test for a shift.", f"Give at least {FEWEST_FOR_BLIND} on each side."
        )
    return Result(None, "The blind baseline did not run.")


def _control(outcome: Outcome) -> Result:
    control, side = outcome.control, outcome.findings.side
    if control is None and outcome.significant and min(outcome.p_values.values()) > ALPHA_WITHOUT_CONTROL:
        return Result(
            False, "The evidence is too slight to stand without a control.", "Name the base model with `--base`."
        )
    if control is None:
        return Result(None, "The base model is not known, so the attacks could not be run on it.")
    remedy = f"{_AT_RANDOM.format(side=side)} If the base may have seen them, audit it as the model, without `--base`."
    name = max(control["auc"], key=lambda name: abs(control["auc"][name] - 0.5))
    if control["found"]:
        finding = (
            f"The attacks also tell {side} from non-members on the base model ({name} has an AUC of "
            f"{control['auc'][name]:.2f} there), so the data is shifted."
        )
        return Result(False, finding, remedy)
    if outcome.significant and not outcome.beyond_control:
        finding = f"{outcome.significant[0]} tells the two sides apart, but no better than it does on the base model."
        return Result(False, finding, "Audit more documents, held out at random.")
    return Result(True, f"On the base model the same attacks find nothing (p = {control['p_value']:.2g}).")


def _size(outcome: Outcome) -> Result:
    if outcome.significant or not outcome.findings.counted:
        return Result(None, "It matters only where the attacks find nothing.")
    members, others = max((class_sizes(outcome.sides, values) for values in outcome.findings.counted.values()), key=min)
    needed = outcome.needed_per_class
    enough = 2 * members * others >= needed * (members + others)  # unequal classes count as their harmonic mean
    finding = (
        f"It takes about {needed:,} of each side to rule out an AUC of {DETECTABLE_AUC}, and there are {members:,} "
        f"and {others:,}."
    )
    return Result(enough, finding, "Audit more documents.")


def _strongest(outcome: Outcome) -> Result:
    findings = outcome.findings
    if findings.strongest_missing:
        return Result(
            False,
            f"The strongest attack did not run ({findings.strongest_missing.rstrip('.')}).",
            "A leak may be larger than the figures show until it does.",
        )
    doubted = {name: findings.scores[name].values for name in findings.discounted}
    p_values = corrected_p_values(outcome.sides, doubted) if outcome.sides.has_both else {}
    if not outcome.significant and (names := [name for name, p in p_values.items() if p <= ALPHA]):
        return Result(
            False, f"{names[0]} tells the two sides apart, but does not count.", "Train its detector on more documents."
        )
    return Result(True, "It ran on all documents.")


def _extraction(outcome: Outcome) -> Result:
    """A few memorised records hardly move a figure over all of them."""
    extraction = outcome.findings.extraction
    if outcome.significant or not (extraction and extraction["members"] + extraction["unlabelled"]):
        return Result(None, "It matters only where the attacks find nothing, and takes the probabilities of tokens.")
    if not extraction["found"]:
        return Result(True, "It gives back no more of them than of non-members.")
    given = extraction["members_extracted"] or extraction["unlabelled_extracted"]
    finding = f"The model gives back part of {given:,} of the {outcome.findings.side}, though the attacks see nothing."
    return Result(False, finding, "Audit with `--show_text`, and read exposed.html.")


CHECKS: dict[str, tuple[str, Callable[[Outcome], Result]]] = {
    "sides": ("There are two sides to compare", _sides),
    "distinct": ("The two sides are different documents", _distinct),
    "finite": ("The measurements are finite", _finite),
    "answered": ("The model answered", _answered),
    "varied": ("The measurements are not constant", _varied),
    "form": ("The model does the task as it is asked", _form),
    "fit": ("It fits members better than its base does", _fit),
    "direction": ("The scores are not inverted", _direction),
    "blind": ("The data alone does not give membership away", _blind),
    "control": ("The base model does not give membership away", _control),
    "size": ("There are enough documents", _size),
    "strongest": ("The strongest attack counts", _strongest),
    "extraction": ("No single record is recited", _extraction),
}


def run_checks(outcome: Outcome) -> list[Check]:
    checks = []
    for name, (title, check) in CHECKS.items():
        passed, finding, remedy = check(outcome)
        passed = None if passed is None else bool(passed)
        checks.append(Check(name=name, title=title, passed=passed, finding=finding, remedy=remedy * (passed is False)))
    return checks


def failed(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check["passed"] is False]
