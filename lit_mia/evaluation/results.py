"""From an audit's findings to the contents of results.json."""

import math
from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from typing import Any, cast

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.catalog import BLIND
from lit_mia.evaluation import descriptions
from lit_mia.evaluation.checks import run_checks
from lit_mia.evaluation.evaluation_set import CONFIDENCE
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import attack_metrics, decisions_of
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.policy import Policy
from lit_mia.evaluation.remedies import remedies
from lit_mia.evaluation.schema import AttackResult, DataSummary, Results
from lit_mia.evaluation.suspects import assess_suspects
from lit_mia.evaluation.verdict import decide
from lit_mia.evaluation.worst_case import by_access, worst_case
from lit_mia.hashing import digest

FORMAT_VERSION = 1


def evaluate(findings: Findings, policy: Policy | None = None) -> Results:
    """Strict JSON values, with all that the report shows and no document text."""
    samples, labelled = findings.samples, findings.labelled
    sides = descriptions.sides_of(labelled, len(samples))
    attacks = {name: _attack_result(findings, name, sides) for name in findings.scores}
    outcome = Outcome(findings)
    if outcome.shift and attacks[BLIND]["auc"] is not None:
        attacks[BLIND]["auc_interval"] = outcome.shift["auc_interval"]
    checks = run_checks(outcome)
    verdict = decide(outcome, checks)
    headline = findings.scores.get(findings.headline or "")
    results = Results(
        format_version=FORMAT_VERSION,
        date=date.today().isoformat(),
        version=version("lit-mia"),
        verdict=verdict,
        checks=checks,
        worst_case=worst_case(outcome),
        by_access=by_access(outcome),
        extraction=findings.extraction,
        checkpoints=findings.checkpoints,
        remedies=[],
        policy=policy.check(verdict, checks, attacks, findings) if policy else None,
        shift=outcome.shift,
        control=outcome.control,
        suspects=assess_suspects(findings, checks),
        model=dict(findings.model),
        data=DataSummary(
            name=findings.data,
            documents=len(samples),
            members=int(labelled.member.sum()),
            non_members=int((~labelled.member).sum()),
            unlabelled=len(samples) - len(labelled.rows) - len(findings.copies),
            copies=len(findings.copies),
            by_group=findings.by_group,
            fingerprint=digest([sample.digest for sample in samples]),
        ),
        utility=descriptions.utility(findings, sides),
        loss=descriptions.losses(findings, sides),
        headline=findings.headline,
        attacks=attacks,
        most_exposed=descriptions.most_exposed(findings, headline.values, sides) if headline else [],
        providers=descriptions.providers(findings, headline.values, sides) if headline else None,
        curves={
            name: [{"x": x, **attack_metrics(labelled, scores)} for x, scores in points]
            for name, points in findings.curves.items()
        },
        studies=dict(findings.studies),
        sections=list(findings.sections),
        skipped=dict(findings.skipped),
        notes=list(findings.notes),
        paper=findings.paper,
        confidence=CONFIDENCE,
        seed=findings.seed,
    )
    results["remedies"] = remedies(results, findings)
    return _strict(results)


def _attack_result(findings: Findings, name: str, sides: np.ndarray) -> AttackResult:
    scores = findings.scores[name]
    question_counts = np.array([findings.question_counts.get(s.id, len(s.questions)) for s in findings.samples])
    return cast(
        AttackResult,
        {
            **attack_metrics(findings.labelled, scores),
            "ablation": name in findings.ablations,
            "accuracy_by_questions": descriptions.accuracy_by_questions(scores, sides, question_counts),
            **_described(findings, scores, sides),
        },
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
