"""Carrying out a plan, and gathering what the evaluation needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lit_mia.attacks.base import Attack, Evidence, Scores
from lit_mia.attacks.redaction import Redaction
from lit_mia.catalog import BLIND
from lit_mia.data.copies import copy_groups
from lit_mia.evaluation import behaviour
from lit_mia.evaluation.blind import blind_scores
from lit_mia.evaluation.extraction import Extracts
from lit_mia.evaluation.findings import Findings, Gate
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.schema import Section
from lit_mia.experiment.models import control_models, measured_models, proxy_snapshots, trained_target
from lit_mia.experiment.plan import Plan, as_attacked
from lit_mia.models.base import Access, Model
from lit_mia.models.checkpoints.manifest import read_manifest, read_privacy
from lit_mia.models.local import LocalModel
from lit_mia.runner import AuditModels, Runner
from lit_mia.store import Store
from lit_mia.studies.base import StudyResult
from lit_mia.studies.extraction.records import add_redacted

Curve = list[tuple[float, Scores]]


def prepared(plan: Plan, runner: Runner) -> Plan:
    """With the studies' changes made, and the target trained."""
    for study in plan.experiment.all_studies:
        plan = replace(plan, audit=study.prepare(plan.audit, runner))
    return replace(plan, audit=replace(plan.audit, target=trained_target(plan, runner)))


def investigate(plan: Plan, runner: Runner, *, with_studies: bool = True) -> tuple[Findings, Evidence | None]:
    """Of a prepared plan. There is no evidence where only the data is examined."""
    findings = _of_data(plan)
    if (target := plan.audit.target) is None:
        return findings, None
    models = measured_models(plan, target, runner)
    selection, controls = plan.selection, control_models(plan, models)
    curves = {
        "question_limit": _question_limits(plan, models, runner),
        "proxy_training": _proxy_curve(plan, models, runner),
    }
    findings = replace(
        findings,
        scores=_scores(selection.attacks, models, plan, runner),
        controls=_scores(plan.quick_controls, controls, plan, runner) if controls else {},
        access={attack.name: attack.access.name.lower() for attack in selection.attacks},
        ablations=frozenset(attack.name for attack in selection.attacks if attack.ablation),
        headline=selection.headline.name if selection.headline else None,
        skipped=selection.skipped,
        strongest_missing=selection.strongest_missing,
        model=_about(target, plan),
        extracts=_extracts(plan, models, runner),
        curves={name: points for name, points in curves.items() if points},
    )
    findings = _with_behaviour(findings, plan, models, controls, runner)
    findings = _with_studies(findings, plan, runner) if with_studies else findings
    if controls and (wanted := Outcome(findings).controls_wanted):
        slow = [attack.control for attack in selection.attacks if attack.name in wanted]
        runner.measure_for(slow, controls, plan.audit.samples, "for the control")
        findings = replace(findings, controls={**findings.controls, **_scores(slow, controls, plan, runner)})
    return findings, runner.evidence(models, plan.audit.samples)


def with_blind(findings: Findings, store: Store) -> Findings:
    if not findings.tested.has_both:
        return findings
    blind = blind_scores(findings.samples, findings.tested, store)
    has_suspects_too = findings.has_members and findings.suspects.has_both and findings.model
    return replace(
        findings,
        scores={**findings.scores, **({BLIND: blind} if blind else {})},
        suspects_blind=blind_scores(findings.samples, findings.suspects, store) if has_suspects_too else None,
    )


def _of_data(plan: Plan) -> Findings:
    split, samples, limit = plan.audit.split, plan.audit.samples, plan.experiment.max_questions
    over = sum(len(sample.questions) > limit for sample in split.audited)
    return Findings(
        samples,
        split.membership,
        {},
        by_group=split.by_group,
        copy_groups=copy_groups(samples),
        copies=split.copies,
        is_form_in_doubt=split.is_form_in_doubt,
        data=split.name,
        notes=[
            *split.notes,
            *(training.origin for training in plan.trainings if training.origin),
            *[f"{over} samples have more than {limit} questions; {limit} of each were asked."] * bool(over),
        ],
        paper=plan.experiment.paper,
        seed=plan.experiment.seed,
        question_counts={sample.id: len(sample.questions) for sample in split.audited},
    )


def _scores(attacks: Sequence[Attack], models: AuditModels, plan: Plan, runner: Runner) -> dict[str, Scores]:
    return {attack.name: runner.scores(attack, models, plan.audit.samples) for attack in attacks}


def _extracts(plan: Plan, models: AuditModels, runner: Runner) -> Extracts:
    samples = plan.audit.samples
    found = plan.experiment.extraction.extracts(runner.evidence(models, samples), plan.audit.split.membership)
    for attack in plan.selection.attacks:
        if isinstance(attack, Redaction):
            add_redacted(found, attack, runner.evidence(models, attack.chosen(samples, runner.seed)))
    return found


def _with_behaviour(
    findings: Findings, plan: Plan, models: AuditModels, controls: AuditModels | None, runner: Runner
) -> Findings:
    own = runner.evidence(models, plan.audit.samples)
    base = runner.evidence(controls, plan.audit.samples) if controls else None
    asked = plan.questioned
    by_id = dict(
        zip((sample.id for sample in asked), behaviour.replies_of(runner.evidence(models, asked)), strict=True)
    )
    replies = [by_id.get(sample.id, []) for sample in own.samples] if asked else []
    few = [f"The model's answers were checked on {len(asked)} documents, drawn at random."] * (
        0 < len(asked) < len(replies)
    )
    answers_only = findings.model["access"] == Access.TEXT.name.lower()
    if answers_only and not replies:
        continuing = next(attack for attack in plan.selection.attacks if not attack.asks_questions)
        seen = behaviour.continuing(runner.evidence(models, continuing.chosen(own.samples, own.seed)), continuing)
    else:
        seen = behaviour.behaviour_of(own, base, replies, has_tokens=plan.has_tokens, answers_only=answers_only)
    return replace(
        findings,
        behaviour=seen,
        utility=behaviour.utility_of(replies) if replies else {},
        notes=[*findings.notes, *few, *(behaviour.token_notes(own) if plan.has_tokens else [])],
    )


def _with_studies(findings: Findings, plan: Plan, runner: Runner) -> Findings:
    results = {study.name: found for study in plan.experiment.all_studies if (found := study.run(plan.audit, runner))}
    flagged = {name: share for found in results.values() for name, share in found.control_flagged.items()}
    return replace(
        findings,
        studies={name: found.figures for name, found in results.items()},
        sections=[_section(name, found) for name, found in results.items()],
        gates={
            attack.name: Gate(attack.false_alarm_limit, flagged.get(attack.name))
            for attack in plan.selection.attacks
            if attack.false_alarm_limit is not None
        },
    )


def _section(name: str, found: StudyResult) -> Section:
    rows = found.figures if found.rows is None else found.rows
    cells = [(label, f"{value:.3g}" if isinstance(value, float) else str(value)) for label, value in rows.items()]
    return Section(study=name, title=found.title or name, text=found.text, rows=cells, leads=found.leads)


def _question_limits(plan: Plan, models: AuditModels, runner: Runner) -> Curve:
    if (attack := plan.selection.headline) is None:
        return []
    points: Curve = []
    for limit in sorted(plan.experiment.question_limits):
        samples = [sample.with_at_most(limit) for sample in plan.audit.samples]
        runner.measure_for([attack], models, samples)  # only a joint signal has anything left to measure
        points.append((limit, runner.scores(attack, models, samples)))
    return points


def _proxy_curve(plan: Plan, models: AuditModels, runner: Runner) -> Curve:
    probes = [attack for attack in plan.selection.attacks if any(need.role == "proxy" for need in attack.needs())]
    points: Curve = []
    for epoch, proxy in proxy_snapshots(plan, models):
        snapshot = AuditModels({"proxy": [proxy]})
        runner.measure_for(probes[:1], snapshot, plan.audit.samples)
        points.append((epoch, runner.scores(probes[0], snapshot, plan.audit.samples)))
    return points


def _about(target: Model, plan: Plan) -> dict[str, Any]:
    about: dict[str, Any] = {
        "name": target.title,
        "family": target.family or type(target).__name__.lower(),
        "access": as_attacked(target, plan.experiment).access.name.lower(),
        "fingerprint": target.fingerprint,
    }
    if base := plan.audit.base:
        about |= {"base": base.name, "base_fingerprint": base.fingerprint}
    if isinstance(target, LocalModel):
        about["dtype"] = target.dtype
        if privacy := read_privacy(target.name):
            about["privacy"] = privacy
        if recipe := read_manifest(target.name).get("recipe"):  # of any other model we cannot tell
            about["trained_privately"] = bool(recipe.get("privacy"))
    return about
