"""The few lines that a command prints when it is done."""

from lit_mia.evaluation.checks import LEAST_ANLS
from lit_mia.report import signing, wording
from lit_mia.report.wording import Results, number, percent


def summary(results: Results) -> str:
    label = "" if wording.is_shift_check(results) else f"Verdict: {results['verdict']['status']}. "
    lines = [f"{label}{wording.title(results)}.", *(f"  {sentence}" for sentence in wording.finding(results))]
    if (outcomes := [check["passed"] for check in results["checks"] if check["passed"] is not None]) and results[
        "model"
    ]:
        failed = ", ".join(check["name"] for check in results["checks"] if check["passed"] is False)
        lines.append(f"Checks: {sum(outcomes)} of {len(outcomes)} passed{f'; failed: {failed}' if failed else ''}.")
    # A model that passes with no right answer deserves a second look.
    is_useless = "anls" in results["utility"] and (results["utility"]["anls"]["all"] or 0) < LEAST_ANLS
    lines += [
        check["finding"] for check in results["checks"] if is_useless and check["name"] == "form" and check["passed"]
    ]
    if copies := results["data"]["copies"]:
        lines.append(f"Left out: {copies:,} non-members that are copies of training documents.")
    if suspects := results["suspects"]:
        lines.append(f"Suspects: {wording.suspects_sentence(suspects)}")
    lines += [section["text"] for section in results["sections"] if section["leads"]]
    if policy := results["policy"]:
        lines += [f"Policy: {'met' if policy['met'] else 'not met'}.", *(f"  {reason}" for reason in policy["reasons"])]
    lines += [] if wording.is_shift_check(results) else _for_the_signer(results)
    if table := _table(results):
        lines += ["", *table]
    lines += [f"Skipped {name}: {reason}" for name, reason in results["skipped"].items()]
    return "\n".join(lines)


def _for_the_signer(results: Results) -> list[str]:
    lines = [f"Extraction: {' '.join(signing.extractable(results)).strip()}"]
    if results["verdict"]["status"] == "leak" and (by_access := signing.attacker(results)):
        lines.append(f"Attacker: {' '.join(by_access)}")
    if results["checkpoints"]:
        lines.append(f"Checkpoints: {wording.checkpoints_sentence(results)}")
    return lines + [f"Next step: {signing.next_step(results)}"] * bool(results["remedies"])


def _table(results: Results) -> list[str]:
    attacks = wording.ranked(results)
    if not attacks:
        return []
    if all(attack["auc"] is None for attack in attacks.values()):
        rows = [["attack", "scored", "flagged"]]
        rows += [[name, str(attack["scored"]), number(attack["flagged"], 0)] for name, attack in attacks.items()]
    else:
        rows = [["attack", "AUC", "accuracy", "TPR at 1% FPR", "at 3%", "n"]]
        rows += [
            [
                name,
                number(attack["auc"]),
                number(attack["balanced_accuracy"]),
                percent(attack["tpr_at_fpr"]["0.01"]),
                percent(attack["tpr_at_fpr"]["0.03"]),
                str(attack["members"] + attack["non_members"]),
            ]
            for name, attack in attacks.items()
        ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]) for name, *cells in rows]
