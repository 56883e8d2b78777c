"""From an audit's findings to results.json and the tables of scores."""

import csv
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.errors import InputError
from lit_mia.evaluation import descriptions
from lit_mia.evaluation.cohort import CONFIDENCE, Cohort, tested_labels
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import attack_metrics, decisions_of
from lit_mia.evaluation.policy import Policy
from lit_mia.evaluation.suspects import assess_suspects, suspect_columns
from lit_mia.evaluation.verdict import BLIND, decide, detect_shift
from lit_mia.store import written_whole

FORMAT_VERSION = 1
FORMULA_STARTS = ("=", "+", "-", "@")


def evaluate(findings: Findings, policy: Policy | None = None) -> dict[str, Any]:
    """The content of results.json: strict JSON values, with all that the report shows and no document text."""
    samples, seed = findings.samples, findings.seed
    cohort = Cohort.of([findings.membership.get(sample.id) for sample in samples], findings.groups, seed)
    tested = (
        cohort if cohort.member.any() else Cohort.of(tested_labels(samples, findings.membership), findings.groups, seed)
    )
    sides = descriptions.sides_of(cohort, len(samples))
    question_counts = np.array([findings.question_counts.get(s.id, len(s.questions)) for s in samples])
    attacks = {
        name: {
            **attack_metrics(cohort, scores),
            "ablation": name in findings.ablations,
            "accuracy_by_questions": descriptions.accuracy_by_questions(scores, sides, question_counts),
            **_described(findings, scores, sides),
        }
        for name, scores in findings.scores.items()
    }
    shift = detect_shift(findings, tested)
    if shift and attacks[BLIND]["auc"] is not None:
        attacks[BLIND]["auc_interval"] = shift["auc_interval"]
    verdict = decide(findings, tested, shift)
    headline = findings.scores.get(findings.headline or "")
    return _strict(
        {
            "format_version": FORMAT_VERSION,
            "verdict": verdict,
            "policy": policy.check(verdict, attacks) if policy else None,
            "shift": shift,
            "suspects": assess_suspects(findings),
            "model": findings.model,
            "data": {
                "name": findings.data,
                "documents": len(samples),
                "members": cohort.member.sum(),
                "non_members": (~cohort.member).sum(),
                "unlabelled": len(samples) - len(cohort.rows),
                "by_group": findings.by_group,
            },
            "utility": descriptions.utility(findings, sides),
            "headline": findings.headline,
            "attacks": attacks,
            "most_exposed": descriptions.most_exposed(findings, headline.values, sides) if headline else [],
            "providers": descriptions.providers(findings, headline.values, sides) if headline else None,
            "curves": {
                name: [{"x": x, **attack_metrics(cohort, scores)} for x, scores in points]
                for name, points in findings.curves.items()
            },
            "studies": findings.studies,
            "skipped": findings.skipped,
            "notes": list(findings.notes),
            "paper": findings.paper,
            "confidence": CONFIDENCE,
            "seed": seed,
        }
    )


def _described(findings: Findings, scores: Scores, sides: np.ndarray) -> dict[str, Any]:
    scored = scores.values[~np.isnan(scores.values)]
    notes = list(scores.notes)
    if len(scored) < len(sides):
        notes.append(f"It scored {len(scored):,} of the {len(sides):,} documents.")
    if len(scored) > 1 and scored.min() == scored.max():
        notes.append("It gave every document the same score, so it tells nothing.")
    details = dict(scores.details)
    if "trajectories" in details:
        details["trajectories"] = {
            sample_id: {**steps, "member": findings.membership.get(sample_id)}
            for sample_id, steps in details["trajectories"].items()
        }
    distance = scores.features.get("distance_mean")
    return {
        "scored": len(scored),
        "flagged": decisions_of(scores).sum(axis=1).mean(),
        "decided_by": "median" if scores.decisions is None else "attack",
        "notes": notes,
        "details": details,
        "roc": descriptions.roc_points(scores.values, sides),
        "histogram": descriptions.histogram(scores.values, sides),
        "distance_histogram": None if distance is None else descriptions.histogram(distance, sides),
        "features": descriptions.feature_rows(scores.features, sides, findings.seed),
    }


def _strict(value: Any) -> Any:
    """Plain JSON values, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    return value


def write_results(folder: Path, findings: Findings, results: Mapping[str, Any]) -> None:
    """Write scores.csv, decisions.csv and, last, results.json."""
    scores = {name: attack.values for name, attack in findings.scores.items()}
    decisions = {
        name: np.where(np.isnan(attack.values), np.nan, decisions_of(attack).mean(axis=0))
        for name, attack in findings.scores.items()
    }
    _write_table(folder / "scores.csv", findings, scores | suspect_columns(findings))
    _write_table(folder / "decisions.csv", findings, decisions)
    with written_whole(folder / "results.json") as draft:
        draft.write_text(json.dumps(results, indent=1, allow_nan=False), encoding="utf-8")


def _write_table(path: Path, findings: Findings, columns: Mapping[str, np.ndarray]) -> None:
    cells = [np.ma.masked_where(np.isnan(values), values).tolist() for values in columns.values()]
    with written_whole(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["id", "member", *map(_as_text, columns)])
        for sample, *row in zip(findings.samples, *cells, strict=True):
            member = findings.membership.get(sample.id)
            writer.writerow([_as_text(sample.id), None if member is None else int(member), *row])


def _as_text(text: str) -> str:
    """With a leading apostrophe if a spreadsheet would run it as a formula, or if it has one already."""
    return f"'{text}" if text.lstrip().startswith((*FORMULA_STARTS, "'")) else text


def read_results(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    try:
        results = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Give the folder that an audit wrote.") from error
    if not isinstance(results, dict) or results.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: not results of format {FORMAT_VERSION}. Run the audit again.")
    return results
