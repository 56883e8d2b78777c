"""One experiment from plan to report. `audit`, `run`, `demo`, `shift` and the Python API all come here."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from lightning.pytorch.utilities import rank_zero_only

from lit_mia.attacks.base import Scores
from lit_mia.attacks.baselines import TOKENS
from lit_mia.catalog import BLIND
from lit_mia.errors import InputError
from lit_mia.evaluation.blind import blind_scores
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.results import evaluate, write_results
from lit_mia.experiment.casting import cast_for, proxy_snapshots, train_target
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.describe import write_config
from lit_mia.experiment.plan import Plan
from lit_mia.experiment.rephrase import rephrased
from lit_mia.experiment.workshop import Cast, Workshop
from lit_mia.metrics.text import is_right, nls
from lit_mia.models.base import Model
from lit_mia.models.checkpoint import privacy_of
from lit_mia.models.local import LocalModel
from lit_mia.report import wandb
from lit_mia.report.html import write_report
from lit_mia.signals.base import Shelf
from lit_mia.signals.basic import Answers

Results = dict[str, Any]


def run(experiment: Experiment) -> Results | None:
    """The contents of results.json; None after a dry run, and in every process but the first."""
    return carry_out(Plan(experiment))


def carry_out(plan: Plan) -> Results | None:
    experiment = plan.experiment
    is_first = rank_zero_only.rank == 0  # type: ignore[attr-defined]
    if is_first:
        print(plan, file=sys.stdout if experiment.dry_run else sys.stderr, flush=True)
    if experiment.dry_run:
        return None
    workshop = Workshop(plan.store, experiment.hardware, experiment.seed)
    with ExitStack() as stack:
        if is_first:
            stack.enter_context(_alone_in(plan.out))
        if experiment.wandb:
            workshop.logger = logger = wandb.open_logger(experiment.wandb, plan.out, plan.out.name)
            stack.callback(wandb.close, logger)
        findings = _investigate(plan, workshop)
        if not is_first:
            return None
        findings = _with_blind(findings, plan)
        results = evaluate(findings, plan.policy)
        write_results(plan.out, findings, results)
        write_config(plan.out / "config.yaml", experiment)
        write_report([plan.out])
        if experiment.wandb:
            wandb.log_results(logger, results)
        return results


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it, or give another `--out`.") from None
    except OSError as error:
        raise InputError(f"{out}: cannot be written to ({error.strerror}). Give another `--out`.") from None
    with lock:
        yield


def _investigate(plan: Plan, workshop: Workshop) -> Findings:
    split, selection = plan.split, plan.selection
    if (rephrasing := plan.experiment.rephrase) and rephrasing.model:
        with workshop.fabric.rank_zero_first():
            plan.samples = rephrased(plan.samples, rephrasing, plan.store, str(workshop.fabric.device))
    findings = Findings(
        plan.samples,
        split.membership,
        {},
        by_group=split.by_group,
        data=split.name,
        notes=[*split.notes, *_limit_notes(plan)],
        paper=plan.experiment.paper,
        seed=plan.experiment.seed,
        question_counts={sample.id: len(sample.questions) for sample in split.audited},
    )
    if plan.target is None:
        return findings
    if plan.detector:
        plan.detector.train(plan.samples, workshop)
    target = train_target(plan, workshop)
    cast = cast_for(target, plan, workshop)
    curves = {
        "question_limit": _question_limits(plan, cast, workshop),
        "proxy_training": _proxy_curve(plan, cast, workshop),
    }
    return replace(
        findings,
        scores={attack.name: workshop.scores(attack, cast, plan.samples) for attack in selection.attacks},
        ablations=frozenset(attack.name for attack in selection.attacks if attack.ablation),
        headline=selection.headline.name if selection.headline else None,
        skipped=selection.skipped,
        strongest_missing=selection.strongest_missing,
        utility=_utility(plan, target),
        model=_about(target, plan),
        notes=[*findings.notes, *_token_notes(plan, target)],
        studies=_studies(plan, target, workshop),
        curves={name: points for name, points in curves.items() if points},
    )


def _studies(plan: Plan, target: Model, workshop: Workshop) -> dict[str, Any]:
    studies = {"fimmia": plan.detector.figures(target, plan.samples, workshop)} if plan.detector else {}
    if plan.canaries and isinstance(target, LocalModel):
        studies["canaries"] = plan.canaries.study(target, workshop)
    return studies


def _with_blind(findings: Findings, plan: Plan) -> Findings:
    if False not in findings.membership.values():
        return findings
    blind = blind_scores(plan.samples, findings.membership, plan.store, by_group=findings.by_group, seed=findings.seed)
    return findings if blind is None else replace(findings, scores={**findings.scores, BLIND: blind})


def _question_limits(plan: Plan, cast: Cast, workshop: Workshop) -> list[tuple[float, Scores]]:
    attack = plan.selection.headline
    points: list[tuple[float, Scores]] = []
    for limit in sorted(plan.experiment.question_limits) if attack else ():
        points.append((limit, workshop.scores(attack, cast, [sample.with_at_most(limit) for sample in plan.samples])))  # type: ignore[arg-type]
    return points


def _proxy_curve(plan: Plan, cast: Cast, workshop: Workshop) -> list[tuple[float, Scores]]:
    probes = [attack for attack in plan.selection.attacks if any(need.role == "proxy" for need in attack.needs())]
    points: list[tuple[float, Scores]] = []
    for epoch, proxy in proxy_snapshots(plan, cast):
        snapshot = Cast({"proxy": [proxy]})
        workshop.measure_for(probes[:1], snapshot, plan.samples)
        points.append((epoch, workshop.scores(probes[0], snapshot, plan.samples)))
    return points


def _utility(plan: Plan, target: Model) -> dict[str, Sequence[np.ndarray]]:
    shelf = Shelf(plan.store, target, Answers())
    given = [[(shelf.required(query)["answer"], query.answers) for query in sample.queries] for sample in plan.samples]
    return {
        name: [np.array([metric(*pair) for pair in pairs], float) for pairs in given]
        for name, metric in (("accuracy", is_right), ("anls", nls))
    }


def _about(target: Model, plan: Plan) -> dict[str, Any]:
    about = {"name": target.name, "access": plan.held(target).access.name.lower(), "fingerprint": target.fingerprint}
    if not isinstance(target, LocalModel):
        return about | {"family": type(target).__name__.lower()}
    return about | {"family": target.family} | ({"privacy": privacy} if (privacy := privacy_of(target)) else {})


def _limit_notes(plan: Plan) -> list[str]:
    limit = plan.experiment.max_questions
    over = sum(len(sample.questions) > limit for sample in plan.split.audited)
    return [f"{over} samples have more than {limit} questions; {limit} of each were asked."] if over else []


def _token_notes(plan: Plan, target: Model) -> list[str]:
    if not any(need == TOKENS for attack in plan.selection.attacks if not attack.subset for need in attack.needs()):
        return []
    shelf = Shelf(plan.store, target, TOKENS.signal)
    readings = (shelf.required(query) for sample in plan.samples for query in sample.queries)
    unspellable, cut = np.sum([(reading["unspellable"], reading["cut"]) for reading in readings], axis=0)
    notes = {
        f"{unspellable} answers hold characters that the model's tokenizer cannot spell.": unspellable,
        f"For {cut} questions the text is longer than the model reads, and its end was cut.": cut,
    }
    return [note for note, count in notes.items() if count]
