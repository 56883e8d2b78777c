"""The report: one HTML file that needs no network and runs no script."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from lit_mia.evaluation.results import read_results
from lit_mia.report.terminal import summary
from lit_mia.store import written_whole


def write_report(folders: Sequence[Path], out: Path | None = None) -> Path:
    out = out or folders[0] / ("report.html" if len(folders) == 1 else "comparison.html")
    with written_whole(out) as draft:
        text = "\n\n".join(summary(read_results(folder)) for folder in folders)
        draft.write_text(f"<!doctype html><meta charset=utf-8><pre>{escape(text)}</pre>", encoding="utf-8")
    return out
