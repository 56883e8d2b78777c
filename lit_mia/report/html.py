"""The report: one HTML file that needs no network and runs no script."""

import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.files import read_results
from lit_mia.report import comparison, plots, signing, wording
from lit_mia.report.drawing import SIDES
from lit_mia.report.glossary import Glossary
from lit_mia.report.published import published
from lit_mia.store import written_whole


def write_report(folders: Sequence[Path], out: Path | None = None) -> Path:
    """One folder gives its report.html; several give comparison.html, in the first.

    `out` is another .html file to write, or another folder to write it in.
    """
    runs = {}
    problems: list[str] = []
    for name, folder in zip(comparison.run_names(folders), folders, strict=True):
        try:
            runs[name] = read_results(folder)
        except InputError as error:
            problems += error.problems
    refuse(problems)
    page = "report.html" if len(runs) == 1 else "comparison.html"
    out = out or folders[0]
    path = out if out.suffix == ".html" and not out.is_dir() else out / page
    text = rendered(page, runs=runs)
    with written_whole(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def rendered(page: str, **values: object) -> str:
    return _templates().get_template(f"{page}.jinja").render(values)


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": wording.number,
        "percent": wording.percent,
        "significant": wording.significant,
        "with_code": _with_code,
        "whole": "{:,.0f}".format,
    }
    templates.globals |= {
        "wording": wording,
        "signing": signing,
        "Glossary": Glossary,
        "plots": plots,
        "comparison": comparison,
        "published": published,
        "SIDES": SIDES,
    }
    return templates
