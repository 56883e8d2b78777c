"""Training the models of an audit: the target, its references and its proxy."""

from functools import partial
from pathlib import Path

from lit_mia.experiment.plan import Plan
from lit_mia.experiment.references import train_references
from lit_mia.experiment.workshop import Cast, Workshop
from lit_mia.models.base import Model
from lit_mia.models.checkpoint import open_local
from lit_mia.models.local import LocalModel
from lit_mia.signals.base import Shelf
from lit_mia.signals.basic import Answers
from lit_mia.training.distil import Distil, snapshot_folder
from lit_mia.training.query_set import answered_by


def train_target(plan: Plan, workshop: Workshop) -> Model:
    recipe, split = plan.experiment.train, plan.split
    if recipe and plan.base and plan.target_folder:
        return workshop.train(
            plan.base,
            split.training,
            recipe,
            plan.target_folder,
            title="Training the target",
            validation=split.validation,
        )
    assert plan.target is not None
    return plan.target


def cast_for(target: Model, plan: Plan, workshop: Workshop) -> Cast:
    """Measure the target; then train and measure the other models that the attacks need."""
    experiment = plan.experiment
    workshop.measure_requests(target, plan.target_requests, "the target")
    cast = Cast({})
    if plan.uses("references") and plan.own_references:
        cast.models["references"] = list(plan.own_references)
        cast.seen_by_references = {sample.id: [False] * len(plan.own_references) for sample in plan.samples}
    elif plan.uses("references") and plan.base:
        cast.models["references"], cast.seen_by_references = train_references(
            plan.base, plan.samples, plan.reference_recipe, experiment.references.count, workshop
        )
    if plan.uses("proxy") and experiment.proxy and plan.proxy_base:
        answers = Shelf(plan.store, target, Answers())
        query_set = answered_by(plan.samples, lambda query: answers.required(query)["answer"])
        module = partial(Distil, snapshots=experiment.proxy.curve)
        recipe, curve = experiment.proxy.recipe, sorted(experiment.proxy.curve)
        proxy = workshop.helper_model(
            plan.proxy_base, query_set, recipe, "Training the proxy", module=module, variant=curve
        )
        cast.models["proxy"] = [proxy]
    workshop.measure_for(plan.selection.attacks, cast, plan.samples)
    cast.models["target"] = [target]
    return cast


def proxy_snapshots(plan: Plan, cast: Cast) -> list[tuple[int, LocalModel]]:
    """The proxy at those epochs of its curve that its training reached."""
    if not plan.experiment.proxy or "proxy" not in cast.models:
        return []
    out = Path(cast.models["proxy"][0].name)
    folders = {epoch: snapshot_folder(out, epoch) for epoch in sorted(plan.experiment.proxy.curve)}
    trust = plan.experiment.trust_remote_code
    return [(epoch, open_local(str(path), trust_remote_code=trust)) for epoch, path in folders.items() if path.exists()]
