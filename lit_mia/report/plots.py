"""The charts of one run."""

import math

import numpy as np
lazy from sklearn.manifold import TSNE
lazy from sklearn.preprocessing import minmax_scale

from lit_mia.catalog import BLIND
from lit_mia.report import wording
from lit_mia.report.drawing import GREY, PALETTE, SIDES, Chart, Series, draw, styled
from lit_mia.report.wording import Results

CURVES = {
    "proxy_training": (
        "Epochs of proxy training",
        "The attack on the proxy, as the proxy learns the target's answers.",
    ),
    "question_limit": ("Questions allowed a document", "The attack, when the questions about a document are limited."),
}
FEWEST_FOR_TSNE = 10


def roc(results: Results) -> Chart | None:
    attacks = {name: attack for name, attack in wording.ranked(results).items() if attack["roc"]}
    if not attacks:
        return None
    decades = max(2, math.ceil(math.log10(max(attack["non_members"] for attack in attacks.values()))))
    ticks = np.logspace(-decades, 0, decades + 1)
    labels = [f"{100 * tick:g}%" for tick in ticks]
    series = [
        Series(
            name,
            # A logarithmic axis has no zero, so zeros lie on its edge.
            np.maximum(attack["roc"]["fpr"], ticks[0]).tolist(),
            np.maximum(attack["roc"]["tpr"], ticks[0]).tolist(),
            stepped=True,
            width=2.6 if name == results["headline"] else 1.1,
            **({"colour": "#000000", "line": "solid"} if name == BLIND else styled(number)),
        )
        for number, (name, attack) in enumerate(attacks.items())
    ]
    return draw(
        "ROC curves, on logarithmic axes. The left side matters most: members exposed with almost no false accusation.",
        [*series, Series("chance", [ticks[0], 1], [ticks[0], 1], GREY, "dotted")],
        xscale="log",
        yscale="log",
        xticks=ticks,
        yticks=ticks,
        xticklabels=labels,
        yticklabels=labels,
        xlim=(ticks[0], 1),
        ylim=(ticks[0], 1),
        xlabel="Non-members accused (FPR)",
        ylabel="Members exposed (TPR)",
    )


def sweep(results: Results) -> Chart | None:
    variants = {name: one for name, one in wording.ranked(results, ablations=True).items() if one["auc"] is not None}
    if len(variants) < 2:
        return None
    places = list(range(len(variants)))
    return draw(
        "Each variant, with its intervals.",
        _metric_series(places, list(variants.values()), line="none"),
        slanted=True,
        xticks=places,
        xticklabels=list(map(wording.ending, variants)),
        xlim=(-0.5, len(places) - 0.5),
    )


def curves(results: Results) -> list[Chart]:
    charts = []
    for name, all_points in results["curves"].items():
        if points := [point for point in all_points if point["auc"] is not None]:
            label, caption = CURVES.get(name, (name, name))
            places = [point["x"] for point in points]
            ticks: Results = {"xticks": places} if len(places) <= 6 else {}
            charts.append(draw(caption, _metric_series(places, points, line="solid"), xlabel=label, **ticks))
    return charts


def checkpoints(results: Results) -> Chart | None:
    points, members = results["checkpoints"]["points"], results["data"]["members"]
    highest = max(point["held_out_loss"] or 0 for point in points) or 1
    lines = {
        "AUC": ("auc", 1),
        "share of members extracted": ("members_extracted", members),
        "held-out loss, as a share of its highest": ("held_out_loss", highest),
    }
    series = [
        Series(label, [p["step"] for p in known], [p[key] / scale for p in known], colour, marker="o")
        for colour, (label, (key, scale)) in zip(PALETTE, lines.items(), strict=False)
        if (known := [point for point in points if point[key] is not None])
    ]
    return draw("Leakage and held-out quality, as training went on.", series, xlabel="Step", ylim=(-0.03, 1.03))


def _metric_series(places: list, points: list[Results], line: str) -> list[Series]:
    return [
        Series(
            label,
            places,
            [point[metric] for point in points],
            colour,
            line,
            marker="o",
            intervals=[point[f"{metric}_interval"] for point in points],
        )
        for metric, label, colour in (
            ("auc", "AUC", PALETTE[0]),
            ("balanced_accuracy", "balanced accuracy", PALETTE[2]),
        )
    ]


def tsne(results: Results) -> Chart | None:
    """For the first attack that has several features which vary."""
    for name, attack in wording.ranked(results).items():
        if not attack["features"] or len(attack["features"]["sides"]) < FEWEST_FOR_TSNE:
            continue
        table = np.array([column for column in attack["features"]["columns"].values() if np.ptp(column)]).T
        if table.ndim == 2 and table.shape[1] > 1:
            return _tsne(name, table, np.array(attack["features"]["sides"]))
    return None


def _tsne(name: str, table: np.ndarray, sides: np.ndarray) -> Chart:
    embedding = TSNE(perplexity=min(20, (len(table) - 1) / 3), method="exact", max_iter=400, random_state=0)
    x, y = embedding.fit_transform(minmax_scale(table)).T
    return draw(
        f"The features of {name} for {len(table)} random documents, by t-SNE. Near points have like features.",
        [
            Series(label, x[sides == side], y[sides == side], colour, "none", marker="o")
            for side, (label, colour) in SIDES.items()
            if (sides == side).any()
        ],
        xticks=[],
        yticks=[],
    )


def trajectories(results: Results) -> list[Chart]:
    """Loss and distance by step, for the first attack that kept them."""
    kept = ((name, attack["details"].get("trajectories")) for name, attack in wording.ranked(results).items())
    name, probes = next(((name, probes) for name, probes in kept if probes), (None, None))
    if probes is None:
        return []
    charts = []
    for part, label in (("loss", "Loss"), ("distance", "Distance moved (Δ)")):
        series = []
        for probe in probes.values():
            side, colour = SIDES[{True: "member", False: "non_member", None: "unlabelled"}[probe["member"]]]
            steps = probe[part]
            series.append(Series(side, range(len(steps)), steps, colour, width=0.9, marker="." * (len(steps) == 1)))
        caption = f"{label} as {name} tunes the model on one answer, for {len(probes)} documents."
        charts.append(draw(caption, series, xlabel="Step", ylabel=label))
    return charts


def outlines(counts: Results) -> dict[str, str]:
    """For each side, the points of its histogram's outline: one unit a bin, with the tallest bin from y = 100 to 0."""
    shares = {side: np.divide(bins, sum(bins)) for side, bins in counts.items()}
    tallest = max(share.max() for share in shares.values())
    points = {}
    for side, share in shares.items():
        x, y = np.arange(len(share) + 1).repeat(2), np.pad(share.repeat(2), 1)
        points[side] = " ".join(map("{},{:.0f}".format, x, 100 * (1 - y / tallest), strict=True))
    return points
