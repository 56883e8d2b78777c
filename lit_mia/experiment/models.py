"""Training and measuring the models of an audit: the target, its references and its proxy."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lit_mia.experiment import deployments
from lit_mia.experiment.plan import Plan
from lit_mia.experiment.references import train_references
from lit_mia.metrics.replies import without_reasoning
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.runner import AuditModels, Runner
from lit_mia.signals.base import Cache
from lit_mia.signals.basic import Answers
from lit_mia.training.distil import Distil, snapshot_folder
from lit_mia.training.query_set import answered_by


def trained_target(plan: Plan, runner: Runner) -> Model | None:
    training, folder = plan.training("target"), plan.experiment.target_folder
    if not (training and folder):
        return plan.audit.target
    return runner.train(
        training.base,
        training.samples,
        training.recipe,
        folder,
        title="Training the target",
        validation=training.validation,
    )


def measured_models(plan: Plan, target: Model, runner: Runner) -> AuditModels:
    """The target comes first, so that a fault in it shows before other models are trained."""
    samples = plan.audit.samples
    deployments.confirm(target, samples, runner)
    runner.measure_requests(target, plan.target_requests, plan.target_title)
    if plan.audit.base:
        runner.measure_requests(plan.audit.base, plan.base_requests, "the base model")
    references: Sequence[Model] = plan.own_references if plan.selection.uses("references") else ()
    seen = {sample.id: [False] * len(references) for sample in samples}
    if training := plan.training("references"):
        settings = plan.experiment.references
        references, seen = train_references(
            training.base, samples, training.recipe, settings.count, runner, may_round=settings.recipe is None
        )
    bases = [plan.audit.base] if plan.audit.base else []
    proxies = _proxies(plan, target, runner)
    helpers = AuditModels({"base": bases, "references": references, "stand_in": references[:1], "proxy": proxies}, seen)
    runner.measure_for(plan.selection.attacks, helpers, samples)
    return helpers.with_model("target", target)


def _proxies(plan: Plan, target: Model, runner: Runner) -> list[Model]:
    training, settings = plan.training("proxy"), plan.experiment.proxy
    if not (training and settings):
        return []
    answers = Cache(runner.store, target, Answers())
    query_set = answered_by(plan.audit.samples, lambda query: without_reasoning(answers.required(query)["answer"]))
    module = partial(Distil, snapshots=settings.curve)
    return [
        runner.helper_model(
            training.base, query_set, training.recipe, "Training the proxy", module, sorted(settings.curve)
        )
    ]


def control_models(plan: Plan, models: AuditModels) -> AuditModels | None:
    """The same models with no training behind it: the base for the target, and the proxy's base for the proxy."""
    if plan.audit.base is None:
        return None
    controls, proxy = models.with_model("target", plan.audit.base), plan.training("proxy")
    return controls.with_model("proxy", proxy.base) if proxy else controls


def proxy_snapshots(plan: Plan, models: AuditModels) -> list[tuple[int, LocalModel]]:
    """The proxy at those epochs of its curve that its training reached."""
    if not (plan.experiment.proxy and models.by_role["proxy"]):
        return []
    out = Path(models.by_role["proxy"][0].name)
    folders = {epoch: snapshot_folder(out, epoch) for epoch in sorted(plan.experiment.proxy.curve)}
    trust = plan.experiment.trust_remote_code
    return [(epoch, open_local(str(path), trust_remote_code=trust)) for epoch, path in folders.items() if path.exists()]
