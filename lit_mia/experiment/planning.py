"""From settings to a plan, or to one error that lists all the faults that can be found without long work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from lit_mia.catalog import BLIND
from lit_mia.data.media import with_ocr
from lit_mia.data.sources import open_data
from lit_mia.data.splits import Split, duplicates
from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.policy import read_policy
from lit_mia.experiment import deployments
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.plan import Plan, Training, as_attacked
from lit_mia.experiment.preflight import data_problems, measuring_problems, training_problems
from lit_mia.experiment.references import FEWEST_SAMPLES, reference_recipe
from lit_mia.experiment.selection import Capabilities, Selection, name_problems, select
from lit_mia.models.base import Model
from lit_mia.models.checkpoints.manifest import MANIFEST
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import base_of, open_local, open_model
from lit_mia.store import Store
from lit_mia.studies.base import Audit

Value = TypeVar("Value")


class Problems(list[str]):
    def attempt(self, step: Callable[[], Value]) -> Value | None:
        try:
            return step()
        except InputError as error:
            self.extend(error.problems)
            return None


@dataclass(frozen=True)
class Opened:
    """The models that the settings name. No weights are loaded."""

    target: Model | None
    base: LocalModel | None
    proxy_base: LocalModel | None
    references: tuple[LocalModel, ...]
    why_no_base: str


def make_plan(experiment: Experiment) -> Plan:
    wanted = [a.strip().lower() if isinstance(a, str) else a for a in experiment.attacks or ["default"]]
    problems = Problems(name_problems(wanted))
    policy = problems.attempt(lambda: read_policy(Path(experiment.policy)) if experiment.policy else None)
    opened = _open_models(experiment, problems)
    split = problems.attempt(lambda: _read_data(experiment, opened))
    if split is None or (opened.target is None and wanted != [BLIND]):
        raise InputError(*problems or ["name a `model` to audit, or a `base` and how to `train` it."])
    store = Store(experiment.store or Path(experiment.out, "store"))
    samples = [sample.with_at_most(experiment.max_questions) for sample in split.audited]
    audit = Audit(split, samples, opened.target, opened.base, wanted, store, experiment.seed, experiment.max_questions)
    for study in experiment.all_studies:
        audit = problems.attempt(partial(study.plan, audit)) or audit
    plan = Plan(experiment, audit, Selection(), policy=policy)
    if audit.target:
        deployments.restore(audit.target, store)
        selection = select(audit.attacks, _capabilities(experiment, audit, audit.target, opened))
        audit = replace(audit, attacks=selection.attacks)
        trainings = problems.attempt(lambda: _trainings(experiment, audit, selection, opened)) or ()
        plan = Plan(experiment, audit, selection, trainings, opened.references, policy)
        problems += selection.problems
    for check in (data_problems, training_problems, measuring_problems):
        problems.extend(problems.attempt(partial(check, plan)) or [])
    refuse(problems)
    return plan


def _open_models(experiment: Experiment, problems: Problems) -> Opened:
    trust = experiment.trust_remote_code

    def local(model: str | LocalModel | None) -> LocalModel | None:
        return problems.attempt(lambda: open_local(model, trust_remote_code=trust)) if isinstance(model, str) else model

    base, named = local(experiment.base), experiment.model
    if folder := experiment.target_folder:
        named = str(folder) if (folder / MANIFEST).exists() else base
    target = problems.attempt(lambda: open_model(named, trust_remote_code=trust)) if isinstance(named, str) else named
    why_no_base = "the base model is not known"
    if isinstance(target, LocalModel) and experiment.base is None:
        try:
            base = base_of(target)
            _ = base and base.fingerprint
        except InputError as error:
            base, why_no_base = None, f"the recorded base model cannot be had ({error})"
    references = tuple(model for model in map(local, experiment.references.models) if model)
    proxy_base = local(experiment.proxy.base) if experiment.proxy else None
    return Opened(target, base, proxy_base, references, f"{why_no_base}; name it with `--base`")


def _read_data(experiment: Experiment, opened: Opened) -> Split:
    split = (open_data(experiment.data) if isinstance(experiment.data, str) else experiment.data).split
    models = [opened.target, opened.base, opened.proxy_base, *opened.references]
    if any(isinstance(model, LocalModel) and model.needs_ocr for model in models):
        parts = ("audited", "training", "validation", "spare") if experiment.train else ("audited", "spare")
        split = replace(split, **{part: with_ocr(getattr(split, part)) for part in parts})  # type: ignore[arg-type]
    return split


def _capabilities(experiment: Experiment, audit: Audit, target: Model, opened: Opened) -> Capabilities:
    obstacles = {
        audit.split.untrainable: audit.split.untrainable,
        "`references.count` is 0": experiment.references.count == 0,
        opened.why_no_base: audit.base is None,
        f"references need {FEWEST_SAMPLES} different documents": len(duplicates(audit.samples)) < FEWEST_SAMPLES,
    }
    references = opened.references or tuple(filter(None, [audit.base]))
    return Capabilities(
        target=as_attacked(target, experiment),
        samples=audit.samples,
        has_proxy=bool(experiment.proxy),
        no_references=None if opened.references else next((why for why, found in obstacles.items() if found), None),
        same_tokens=isinstance(target, LocalModel) and all(map(target.shares_tokens, references)),
    )


def _trainings(experiment: Experiment, audit: Audit, selection: Selection, opened: Opened) -> tuple[Training, ...]:
    split, base, trainings = audit.split, audit.base, []
    if experiment.train and base:
        trainings.append(Training("target", "the target", base, split.training, experiment.train, split.validation))
    if selection.uses("references") and base and not opened.references:
        count, recipe = experiment.references.count, reference_recipe(experiment, audit.target)
        title = f"{count} references, each on half of the audited data"
        trainings.append(Training("references", title, base, [*audit.samples] * (count // 2), recipe))
    if selection.uses("proxy") and experiment.proxy and opened.proxy_base:
        trainings.append(Training("proxy", "the proxy", opened.proxy_base, audit.samples, experiment.proxy.recipe))
    return tuple(trainings)
