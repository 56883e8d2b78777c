"""From settings to a plan, or to one error that lists all the faults that can be found without long work."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lit_mia.catalog import ATTACKS, BLIND
from lit_mia.data.splits import duplicates
from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.policy import read_policy
from lit_mia.experiment import deployments
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.opening import Opened, Problems, as_the_models_read_it, data_module, open_models
from lit_mia.experiment.plan import Plan, Training, as_attacked
from lit_mia.experiment.preflight import data_problems, measuring_problems, training_problems
from lit_mia.experiment.references import FEWEST_SAMPLES, reference_recipe, trained_on
from lit_mia.experiment.selection import Capabilities, Selection, by_name, name_problems, select
from lit_mia.models.base import LogProbabilities, Model
from lit_mia.models.checkpoints.folders import checkpoints_in
from lit_mia.models.local import LocalModel
from lit_mia.models.series import Saved, on_the_way_to
from lit_mia.studies.base import Audit


def make_plan(experiment: Experiment) -> Plan:
    wanted = [a.strip().lower() if isinstance(a, str) else a for a in experiment.attacks or ["default"]]
    problems = Problems(name_problems(wanted))
    policy = problems.attempt(lambda: read_policy(Path(experiment.policy)) if experiment.policy else None)
    split = problems.attempt(lambda: data_module(experiment).split)
    opened = open_models(experiment, split, problems)
    split = split and problems.attempt(partial(as_the_models_read_it, split, opened, experiment))
    if split is None or (opened.target is None and wanted != [BLIND]):
        raise InputError(*problems or ["name a `model` to audit, or a `base` and how to `train` it."])
    store = experiment.open_store()
    samples = [sample.with_at_most(experiment.max_questions) for sample in split.audited]
    audit = Audit(split, samples, opened.target, opened.base, wanted, store, experiment.seed, experiment.max_questions)
    if audit.target:
        deployments.restore(audit.target, store)
        deployments.discover(audit.target, needed=_needs_log_probabilities(audit) and not experiment.answers_only)
    for study in experiment.all_studies:
        audit = problems.attempt(partial(study.plan, audit)) or audit
    plan = Plan(experiment, audit, Selection(), policy=policy)
    if audit.target:
        selection = select(audit.attacks, _capabilities(experiment, audit, audit.target, opened))
        audit = replace(audit, attacks=selection.attacks)
        trainings = problems.attempt(lambda: _trainings(experiment, audit, selection, opened)) or ()
        checkpoints = problems.attempt(lambda: _checkpoints(experiment, audit)) or ()
        plan = Plan(experiment, audit, selection, trainings, opened.references, policy, checkpoints)
        problems += selection.problems
    for check in (data_problems, training_problems, measuring_problems):
        problems.extend(problems.attempt(partial(check, plan)) or [])
    refuse(problems)
    return plan


def _checkpoints(experiment: Experiment, audit: Audit) -> tuple[Saved, ...]:
    target, has_both = audit.target, len(set(audit.split.membership.values())) == 2
    if not (isinstance(target, LocalModel) and experiment.checkpoints and has_both) or experiment.train:
        return ()
    folder = Path(experiment.model if isinstance(experiment.model, str) else target.name).expanduser()
    return on_the_way_to(target, folder, experiment.checkpoints) if checkpoints_in(folder) else ()


def _needs_log_probabilities(audit: Audit) -> bool:
    named = (
        by_name(item) if isinstance(item, str) else item
        for item in audit.attacks
        if not isinstance(item, str) or item in ATTACKS
    )
    is_text = any(query.is_plain_text for sample in audit.samples for query in sample.queries)
    return is_text or any(LogProbabilities in attack.capabilities for attack in named)


def _capabilities(experiment: Experiment, audit: Audit, target: Model, opened: Opened) -> Capabilities:
    obstacles = {
        audit.split.untrainable: audit.split.untrainable,
        "`references.count` is 0": experiment.references.count == 0,
        opened.why_no_base: audit.base is None,
        "references cannot be trained with a `device_map`": getattr(audit.base, "device_map", None),
        f"references need {FEWEST_SAMPLES} different documents": len(duplicates(audit.samples)) < FEWEST_SAMPLES,
    }
    references = opened.references or tuple(filter(None, [audit.base]))
    return Capabilities(
        target=as_attacked(target, experiment),
        samples=audit.samples,
        has_proxy=bool(experiment.proxy),
        no_references=None if opened.references else next((why for why, found in obstacles.items() if found), None),
        trained_on=trained_on(experiment, target, audit.samples),
        same_tokens=isinstance(target, LocalModel) and all(map(target.shares_tokens, references)),
        base=audit.base,
        no_base=opened.why_no_base,
        own_references=bool(opened.references),
    )


def _trainings(experiment: Experiment, audit: Audit, selection: Selection, opened: Opened) -> tuple[Training, ...]:
    split, base, trainings = audit.split, audit.base, []
    if experiment.train and base:
        trainings.append(Training("target", "the target", base, split.training, experiment.train, split.validation))
    if (selection.uses("references") or selection.uses("stand_in")) and base and not opened.references:
        count, (recipe, origin) = experiment.references.count, reference_recipe(experiment, audit.target, audit.samples)
        title = f"{count} references, each on half of the audited data"
        trainings.append(Training("references", title, base, [*audit.samples] * (count // 2), recipe, origin=origin))
    if selection.uses("proxy") and experiment.proxy and opened.proxy_base:
        trainings.append(Training("proxy", "the proxy", opened.proxy_base, audit.samples, experiment.proxy.recipe))
    return tuple(trainings)
