"""Charts as SVG pictures. Their legends are left to the page, where they can wrap."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

lazy import matplotlib
lazy from matplotlib.figure import Figure

PALETTE = ("#0b5cad", "#d55e00", "#009e73", "#8e44ad", "#c99700", "#3fa7d6", "#cc5599", "#6b4f2a")
GREY = "#79828c"
SIDES = {
    "member": ("members", "#d55e00"),
    "non_member": ("non-members", "#0b5cad"),
    "unlabelled": ("unlabelled", GREY),
}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lit-mia",  # the same results give the same file
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "grid.color": "#e8ebee",
    "axes.axisbelow": True,
    "axes.titley": 1,  # spares a pass over the layout
}
WIDTH = 5.2


@dataclass(frozen=True)
class Series:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    colour: str
    line: str = "solid"
    """`solid`, `dashed`, `dotted` or `none`."""
    width: float = 1.4
    marker: str = ""
    hollow: bool = False
    stepped: bool = False
    """Hold each value until the next point, rather than sloping towards it."""
    intervals: Sequence[Sequence[float]] = ()
    """For each point, the ends of a bar along y."""


@dataclass(frozen=True)
class Chart:
    caption: str
    source: str
    """The picture, as a data address. Inside an image, no label can act as markup."""
    legend: list[Series]


def styled(number: int) -> dict[str, Any]:
    """A colour and line for the `number`th series of many."""
    round_, place = divmod(number, len(PALETTE))
    return {"colour": PALETTE[place], "line": ("solid", "dashed", "dotted")[round_ % 3]}


def draw(caption: str, series: Sequence[Series], *, slanted: bool = False, **settings: Any) -> Chart:
    """`settings` are those of matplotlib's `Axes.set`. `slanted` makes room for names along x."""
    below, above = 0.25 + 0.06 * max(map(len, settings["xticklabels"])) if slanted else 0.55, 3.1  # inches
    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH, below + above))
        axes = figure.add_axes((0.15, below / (below + above), 0.8, (above - 0.12) / (below + above)))
        for one in reversed(series):  # the first lies on top
            line: Any = {
                "color": one.colour,
                "ls": one.line,
                "lw": one.width,
                "ds": "steps-post" if one.stepped else None,
            }
            axes.plot(one.x, one.y, **line, marker=one.marker, ms=4.5, mfc="white" if one.hollow else one.colour)
            if one.intervals:
                axes.vlines(one.x, *zip(*one.intervals, strict=True), color=one.colour, lw=1, alpha=0.6)
        axes.set(**settings)
        axes.minorticks_off()
        axes.xaxis.set_label_coords(0.5, -0.11)
        axes.yaxis.set_label_coords(-0.135, 0.5)
        if slanted:
            for label in axes.get_xticklabels():
                label.set(rotation=55, ha="right", rotation_mode="anchor", size=8)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return Chart(caption, source, list({one.label: one for one in series if one.label}.values()))
