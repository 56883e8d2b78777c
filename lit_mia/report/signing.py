"""The answers that someone needs in order to sign a model off, in words that take no knowledge of attacks."""

from typing import NamedTuple

from lit_mia.report.wording import MISSING, Results

ACCESS = {"text": "only its answers", "logits": "its token probabilities", "weights": "its weights"}
FIELDS = {
    "email": "e-mail addresses",
    "phone": "phone numbers",
    "card": "card numbers",
    "iban": "IBANs",
    "ssn": "US social security numbers",
    "date": "dates",
    "number": "account or other long numbers",
}
NAMED_FIELDS = 3


class Answer(NamedTuple):
    figure: str
    text: str


def decision(results: Results) -> str:
    status, policy = results["verdict"]["status"], results["policy"]
    if policy and not policy["met"]:
        return f"Do not sign: the policy is not met. {policy['reasons'][0]}"
    if policy and status == "leak":
        return (
            "The policy is met. The verdict is `leak` because the attacks do measurably better than guessing, and "
            "the policy is met because all that it limits stays within its limits. To sign is to accept that leak."
        )
    if policy:
        return "The policy is met, and every check passed. That is evidence, and no guarantee."
    return {
        "leak": "No policy was given, so nothing says whether this much is acceptable.",
        "no_leak_found": "Every check passed. That is evidence, and no guarantee. No policy was given.",
        "inconclusive": "Do not sign on this audit: it could have missed a leak, or mistaken something else for one.",
    }[status]


def exposure(results: Results) -> Answer:
    if not (worst := results["worst_case"]):
        return Answer(MISSING, "It takes known members and non-members to measure this.")
    share, (low, high) = worst["tpr_at_fpr"]["0.01"], worst["tpr_at_fpr_interval"]["0.01"]
    what = "of training records can be picked out, while 1% of other records are wrongly accused"
    if results["verdict"]["status"] == "inconclusive":
        return Answer("Unknown", f"The attacks say that {share:.0%} {what}, but that cannot be relied on.")
    if results["verdict"]["status"] == "no_leak_found":
        return Answer(f"At most {high:.0%}", f"{what}, by the attacks that were tried.")
    doubt = f"Plausibly {low:.0%} to {high:.0%}." if low else f"Plausibly up to {high:.0%}; a floor takes more records."
    return Answer(f"{share:.0%}", f"{what}. {doubt}")


def extractable(results: Results) -> Answer:
    found = results["extraction"]
    if not (found and found["members"] + found["unlabelled"]):
        return Answer("Not tested", "")
    side, noun = ("members", "training records") if found["members"] else ("unlabelled", "suspects")
    given, false = found[f"{side}_extracted"], f"{found['non_members_extracted']:,} of {found['non_members']:,}"
    figure, what = f"{given:,} of {found[side]:,}", f"{noun} give back some of their own text, from what precedes it"
    more = found["members_sampled"] - found["members_extracted"]
    sampled = f" With {found['samples']} tries, {more:,} {'more ' * bool(given)}do." * bool(more)
    if not given:
        return Answer(figure, f"{what}.{sampled}")
    if not found["found"]:
        return Answer(figure, f"{what}. So do {false} records that it never saw, so this may be guessing.")
    fields = [(name, own) for name, own in found["by_field"].items() if own[f"{side}_extracted"]]
    fields.sort(key=lambda pair: pair[1]["kind"] in ("question", "text"))
    named = ", ".join(f"{field_label(name, own)} ({own[f'{side}_extracted']:,})" for name, own in fields[:NAMED_FIELDS])
    return Answer(figure, f"{what}: {named}.{sampled} Of records that it never saw, {false} do.")


def field_label(name: str, field: Results) -> str:
    if field["kind"] == "identifier":
        return FIELDS.get(name, name)
    return f"answers to {name}" if field["kind"] == "question" else name


def attacker(results: Results) -> list[str]:
    """What each kind of access would show."""
    by_access = results["by_access"] if results["worst_case"] else {}
    return [f"With {ACCESS[level]}: {_shown_by(worst)}." for level, worst in by_access.items()]


def _shown_by(worst: Results | None) -> str:
    if not worst:
        return "not tested"
    share = worst["tpr_at_fpr"]["0.01"]
    # Where many records tie at the top, none is picked out even by an attack that is mostly right.
    is_hidden = share < 0.05 and worst["auc_interval"][0] > 0.5
    return f"{share:.0%} are picked out{', though guesses beat chance' * is_hidden}"


def next_step(results: Results) -> str:
    failed = [check for check in results["checks"] if check["passed"] is False]
    is_met = bool(results["policy"] and results["policy"]["met"])
    if failed and results["verdict"]["status"] == "inconclusive":
        return f"{failed[0]['finding']} {failed[0]['remedy']}"
    if results["remedies"]:
        first = results["remedies"][0]
        return f"{'None is required. To leak less: ' * is_met}{first['title']}. {first['text']}"
    if results["verdict"]["status"] == "leak":
        return "Treat the flagged items as seen." if results["suspects"] else "Audit again, to have remedies chosen."
    if results["policy"] and not is_met:
        return "Nothing was found, but too little was tested to show that the limits hold. Audit more records."
    return "Keep this report with the model. Audit again when the model or its data changes."


def untested(results: Results) -> list[str]:
    extraction, model = results["extraction"], results["model"]
    gaps = [f"Extraction of {gap}." for gap in extraction["untested"]] if extraction else ["Extraction."]
    if missing := results["verdict"].get("strongest_missing"):
        gaps.append(f"The strongest attack ({missing.rstrip('.')}).")
    elif count := len(results["skipped"]):
        gaps.append(f"{count} further attack{'s' * (count > 1)}, listed at the end.")
    if model.get("access") in ("text", "logits"):
        gaps.append("What the weights would give away.")
    return [*gaps, f"Records beyond these {results['data']['documents']:,}, and prompts other than their own."]
