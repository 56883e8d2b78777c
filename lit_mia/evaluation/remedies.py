"""What to do about a leak, chosen by the audit's own figures. The most direct remedy comes first."""

import shlex
from collections import Counter
from collections.abc import Callable

from lit_mia.evaluation.extraction import OTHER_TEXT
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.schema import CheckpointPoint, Remedy, Results

OVERFITTED = 0.8
"""The members' loss is then under this share of the held-out loss."""


def remedies(results: Results, findings: Findings) -> list[Remedy]:
    """None where there is nothing to mend, or where the question is contamination and not privacy."""
    leaks = results["verdict"]["status"] == "leak" or (results["extraction"] and results["extraction"]["found"])
    if not (leaks and findings.has_members):
        return []
    advice = ((name, title, advise(results, findings)) for name, (title, advise) in REMEDIES.items())
    return [Remedy(name=name, title=title, text=text) for name, title, text in advice if text]


def _use_checkpoint(results: Results, _: Findings) -> str | None:
    if not (curve := results["checkpoints"]):
        return None
    *earlier, last = curve["points"]
    point = next((point for point in earlier if point["name"] == curve["last_within_policy"]), None)
    return point and f"{point['name']} is the last checkpoint that meets the policy. {_cost(point, last)}"


def _earlier_checkpoint(results: Results, _: Findings) -> str | None:
    """One that helps, where none is known to be enough."""
    if not (curve := results["checkpoints"]) or curve["last_within_policy"]:
        return None
    *earlier, last = curve["points"]
    silent = [point for point in earlier if point["members_extracted"] == 0 and last["members_extracted"]]
    as_good = [point for point in earlier if _loss(point) <= _loss(last) and (point["auc"] or 1) < (last["auc"] or 0)]
    if not (silent or as_good):
        return None
    point = silent[-1] if silent else as_good[0]
    gain = "is the last checkpoint from which nothing was extracted" if silent else "leaks less"
    short = " It does not meet the policy either." * (point["meets_policy"] is False)
    return (
        f"{point['name']} {gain}. Its AUC is {point['auc']:.2f}, against {last['auc']:.2f}. {_cost(point, last)}{short}"
    )


def _loss(point: CheckpointPoint) -> float:
    return point["held_out_loss"] or 0


def _cost(point: CheckpointPoint, last: CheckpointPoint) -> str:
    own, final = point["held_out_anls"], last["held_out_anls"]
    anls = f", and its ANLS {own:.2f}, against {final:.2f}" if own is not None and final is not None else ""
    return f"Its held-out loss is {_loss(point):.3g}, against {_loss(last):.3g} at the end{anls}."


def _train_less(results: Results, _: Findings) -> str | None:
    inside, outside = (results["loss"].get(side) for side in ("members", "non_members"))
    if results["checkpoints"] or inside is None or outside is None or inside >= OVERFITTED * outside:
        return None
    return (
        f"The loss is {inside:.3g} on training records and {outside:.3g} on held-out ones, so the later steps went on "
        "memorising. Keep checkpoints as you train, and audit their folder to see where to stop."
    )


def _remove_repeats(results: Results, findings: Findings) -> str | None:
    groups = zip(findings.samples, findings.copy_groups or (), strict=False)
    sizes = Counter(group for sample, group in groups if findings.membership.get(sample.id))
    copies, repeated = sum(size for size in sizes.values() if size > 1), 0
    if (extraction := results["extraction"]) and extraction["found"]:
        repeated = extraction["repeated"]
    facts = [
        *[f"{copies:,} audited training records are copies of each other"] * bool(copies),
        *[f"what is extracted from {repeated:,} records stands in other training records too"] * bool(repeated),
    ]
    text = ", and ".join(facts)
    return text and f"{text[0].upper()}{text[1:]}. Each repeat is a further pass over the same text."


def _mask_fields(results: Results, _: Findings) -> str | None:
    fields = results["extraction"]["by_field"] if results["extraction"] else {}
    found = {name: own for name, own in fields.items() if own["found"] and name != OTHER_TEXT}
    # A whole answer cannot be masked and still be taught, so it is named only where nothing in it is.
    names = [name for name, own in found.items() if own["kind"] != "question"] or list(found)
    listed = ", ".join(names)
    return listed and (
        f"Put a placeholder in the training data for these fields: {listed}. Train again. Then audit with the masked "
        "files for the verdict, and with these to see that the values are gone."
    )


def _mask_users(results: Results, _: Findings) -> str | None:
    extraction = results["extraction"]
    if not (extraction and extraction["found"] and (count := extraction["by_role"].get("user"))):
        return None
    return (
        f"What users wrote can be extracted from {count:,} records. Take the loss on the assistant's turns alone: "
        "`assistant_only_loss` or `completion_only_loss` in TRL, or `loss_on: assistant` in a recipe."
    )


def _train_privately(results: Results, findings: Findings) -> str:
    if privacy := results["model"].get("privacy"):
        return (
            f"It was trained at ε = {privacy.get('epsilon', 0):.3g}. A smaller ε allows less, and costs more quality."
        )
    text = "Only DP-SGD bounds what any attack can find. It costs quality, the more so on little data."
    config = findings.private_config and shlex.quote(findings.private_config)
    return f"{text} `lit-mia run {config}` trains on your files at ε = 8, and audits the result." if config else text


REMEDIES: dict[str, tuple[str, Callable[[Results, Findings], str | None]]] = {
    "use_checkpoint": ("Stop earlier", _use_checkpoint),
    "mask_fields": ("Mask the fields that leak", _mask_fields),
    "remove_repeats": ("Remove repeated records", _remove_repeats),
    "mask_users": ("Do not train on the users' turns", _mask_users),
    "earlier_checkpoint": ("Stop earlier", _earlier_checkpoint),
    "train_less": ("Stop earlier", _train_less),
    "train_privately": ("Train privately", _train_privately),
}
