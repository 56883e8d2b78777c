"""Writing and reading results.json and the tables of scores."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from lit_mia.errors import InputError
from lit_mia.evaluation.extraction import Span
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import decisions_of
from lit_mia.evaluation.results import FORMAT_VERSION
from lit_mia.evaluation.schema import Results, Section
from lit_mia.evaluation.suspects import suspect_columns
from lit_mia.store import written_whole

FORMULA_STARTS = ("=", "+", "-", "@")


def write_results(folder: Path, findings: Findings, results: Results) -> None:
    """Write the tables and, last, results.json."""
    scores = {name: attack.values for name, attack in findings.scores.items()}
    decisions = {
        name: np.where(np.isnan(attack.values), np.nan, decisions_of(attack).mean(axis=0))
        for name, attack in findings.scores.items()
    }
    is_tested = results["suspects"] is not None and not results["suspects"]["withheld"]
    _write_table(folder / "scores.csv", findings, scores | (suspect_columns(findings) if is_tested else {}))
    _write_table(folder / "decisions.csv", findings, decisions)
    if findings.extracts:
        _write_spans(folder / "extracted.csv", findings, findings.extracts.spans)
    with written_whole(folder / "results.json") as draft:
        draft.write_text(json.dumps(results, indent=1, allow_nan=False), encoding="utf-8")


def _write_table(path: Path, findings: Findings, columns: Mapping[str, np.ndarray]) -> None:
    cells = [np.ma.masked_where(np.isnan(values), values).tolist() for values in columns.values()]
    rows = ([*_who(findings, sample.id), *row] for sample, *row in zip(findings.samples, *cells, strict=True))
    _write_rows(path, columns, rows)


def _write_spans(path: Path, findings: Findings, spans: Iterable[Span]) -> None:
    rows = ([*_who(findings, s.id), _as_text(s.field), s.role, int(s.is_greedy), s.samples] for s in spans)
    _write_rows(path, ["field", "role", "greedy", "samples"], rows)


def _who(findings: Findings, sample_id: str) -> tuple[str, int | None]:
    member = findings.membership.get(sample_id)
    return _as_text(sample_id), None if member is None else int(member)


def _write_rows(path: Path, columns: Iterable[str], rows: Iterable[list[Any]]) -> None:
    with written_whole(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["id", "member", *map(_as_text, columns)])
        writer.writerows(rows)


def _as_text(text: str) -> str:
    """With a leading apostrophe if a spreadsheet would run it as a formula, or if it has one already."""
    return f"'{text}" if text.lstrip().startswith((*FORMULA_STARTS, "'")) else text


def read_results(folder: Path) -> Results:
    path = folder / "results.json"
    try:
        results = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Give the folder that an audit wrote.") from error
    if not isinstance(results, dict) or results.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: not results of format {FORMAT_VERSION}. Run the audit again.")
    return _completed(results)


def _completed(results: dict[str, Any]) -> Results:
    """A file of this format may lack the keys that were added to it."""
    if results["suspects"]:
        results["suspects"].setdefault("withheld", None)
    results["data"] = {"copies": 0, "fingerprint": None} | results["data"]
    sections = [
        Section(
            study=name,
            title=f"Study: {name}",
            text="",
            rows=[
                (key.replace("_", " "), f"{value:.3g}" if isinstance(value, float) else str(value))
                for key, value in figures.items()
            ],
            leads=False,
        )
        for name, figures in results["studies"].items()
    ]
    absent = dict.fromkeys(("date", "version", "worst_case", "control", "extraction", "checkpoints"))
    return cast(
        Results, absent | {"checks": [], "by_access": {}, "remedies": [], "loss": {}, "sections": sections} | results
    )
