"""Several runs side by side: their names, and the charts that take more than one run."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from lit_mia.catalog import BLIND
from lit_mia.report import wording
from lit_mia.report.drawing import PALETTE, Chart, Series, draw
from lit_mia.report.published import PAPERS_OWN, published
from lit_mia.report.wording import Results


def run_names(folders: Sequence[Path]) -> list[str]:
    """Each folder's path, less what all of them share."""
    paths = [folder.resolve() for folder in folders]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def attack_names(runs: Mapping[str, Results]) -> list[str]:
    names = dict.fromkeys(*wording.ranked(results) for results in runs.values())
    return sorted(names, key=lambda name: name == BLIND)


def against_gap(runs: Mapping[str, Results]) -> Chart | None:
    ours = defaultdict(list)
    theirs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for results in runs.values():
        gap = results["utility"].get("accuracy", {}).get("gap")
        for name in _plotted(runs):
            accuracy = results["attacks"].get(name, {}).get("balanced_accuracy")
            if gap is not None and accuracy is not None:
                ours[name].append((gap, accuracy))
            if (paper := published(results["paper"])) and paper["target"] and name in paper["attacks"]:
                point = paper["target"]["gap"], paper["attacks"][name]["balanced_accuracy"]
                theirs[name] += [point] * (None not in point)
    if not ours:
        return None
    series = []
    for name, colour in zip(ours, PALETTE, strict=False):
        for label, points, hollow in ((name, ours[name], False), (f"{name}, published", theirs[name], True)):
            if points:
                x, y = zip(*points, strict=True)
                series.append(Series(label, x, y, colour, "none", marker="o", hollow=hollow))
    return draw(
        "Attacks against the target's train-test gap: its accuracy on members less that on non-members.",
        series,
        xlabel="Train-test gap",
        ylabel="Balanced accuracy of the attack",
    )


def utility_against_leakage(runs: Mapping[str, Results]) -> Chart | None:
    """One line an attack, through the runs in order of their privacy budgets."""
    budgets = sorted((results for results in runs.values() if wording.held_out_anls(results) is not None), key=_epsilon)
    if not budgets or math.isinf(_epsilon(budgets[0])):
        return None
    series = []
    for name, colour in zip(_plotted(runs), PALETTE, strict=False):
        if measured := [results for results in budgets if results["attacks"].get(name, {}).get("auc") is not None]:
            attacks = [results["attacks"][name] for results in measured]
            x, y = list(map(wording.held_out_anls, measured)), [attack["auc"] for attack in attacks]
            series.append(Series(name, x, y, colour, marker="o", intervals=[one["auc_interval"] for one in attacks]))
    return draw(
        "Utility against leakage. Each column of points is one privacy budget; low and to the right is best.",
        series,
        slanted=True,
        xticks=list(map(wording.held_out_anls, budgets)),
        xticklabels=[f"{wording.budget(results)}, ANLS {wording.held_out_anls(results):.2f}" for results in budgets],
        ylabel="AUC of the attack",
    )


def _plotted(runs: Mapping[str, Results]) -> list[str]:
    """The headline attacks and the papers' own, then the strongest of the rest, as far as colours last."""
    first = {*(results["headline"] for results in runs.values()), *PAPERS_OWN}
    names = [name for name in attack_names(runs) if name != BLIND]
    return sorted(names, key=lambda name: name not in first)[: len(PALETTE) - 2]


def _epsilon(results: Results) -> float:
    return (results["model"].get("privacy") or {}).get("epsilon") or math.inf
