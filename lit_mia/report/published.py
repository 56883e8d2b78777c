"""The papers' own figures. published.csv holds them in percent, as printed, with the tables that they come from."""

import csv
from importlib.resources import files
from typing import Any

SOURCES = {"docmia": "DocMIA (arXiv 2502.03692)", "fimmia": "FiMMIA, mean over its target models"}
PAPERS_OWN = ("fl", "fl_lora", "ig", "fimmia")
"""The attacks that the papers propose."""
OWN_TESTS = {"fimmia": ("clean_against_leaked_auc", "AUC, clean against leaked model")}
"""Where a paper's figure is not one of members against non-members: the figure of the study of that name."""


def published(setting: str | None) -> dict[str, Any] | None:
    """`source`, and as fractions the figures of the `target` and of each of its `attacks`. None if there are none."""
    lines = files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    attacks = {}
    tables: set[int] = set()
    for row in csv.DictReader(lines):
        if row.pop("setting") == setting:
            tables.update(map(int, row.pop("tables").split()))
            subject = row.pop("subject")
            attacks[subject] = {name: float(cell) / 100 if cell else None for name, cell in row.items()}
    if not (setting and attacks):
        return None
    source = SOURCES[setting.partition("/")[0]]
    if tables:
        source += f", table{'s' * (len(tables) > 1)} {', '.join(map(str, sorted(tables)))}"
    return {
        "setting": setting,
        "source": source,
        "target": attacks.pop("target", None),
        "attacks": attacks,
        "own_test": OWN_TESTS.get(setting.partition("/")[0]),
    }
