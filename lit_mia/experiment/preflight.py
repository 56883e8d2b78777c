"""What would go wrong with a plan, found before anything is trained or measured."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lit_mia.experiment.plan import Plan, as_attacked
from lit_mia.extras import missing_extra
from lit_mia.measure import Request, missing
from lit_mia.models.base import Access, Model
from lit_mia.models.hardware import first_device
from lit_mia.models.local import LocalModel
from lit_mia.runner import stale_checkpoint, training_key
from lit_mia.sample import Query
from lit_mia.training.fit import module_for
from lit_mia.training.private.batches import unit_problems
from lit_mia.training.trainer import Trainers


def data_problems(plan: Plan) -> list[str]:
    audit, problems = plan.audit, []
    if any(media.kind == "audio" for sample in audit.samples for media in sample.media):
        problems += missing_extra("librosa", "audio", "the blind baseline on audio")
    plain = [sample.id for sample in audit.samples if any(query.is_plain_text for query in sample.queries)]
    is_mixed = 0 < len(plain) < len(audit.samples)
    if is_mixed and audit.target and as_attacked(audit.target, plan.experiment).access == Access.TEXT:
        problems.append(
            f"{len(plain)} samples, such as {plain[0]}, are plain text among questions. For a model that gives only "
            "answers, audit the two kinds apart."
        )
    return problems


def training_problems(plan: Plan) -> list[str]:
    trainers, problems = Trainers(plan.experiment.hardware, plan.experiment.trainer), []
    trainers.user_arguments()
    for training in plan.trainings:
        base, samples, recipe, validation = training.base, training.samples, training.recipe, training.validation
        faults = {
            plan.audit.split.untrainable: plan.audit.split.untrainable,
            "there are no members to train it on; label some, or set the data's `members`": not samples,
            "`patience` needs validation samples; set the data's `validation`": recipe.patience and not validation,
            "FSDP cannot validate; leave `validation` at 0": validation and trainers.is_sharded,
            "FSDP cannot hold LoRA's float32 beside half precision; set `dtype` to float32, or `strategy` to ddp": (
                recipe.lora and base.is_half_precision and trainers.is_sharded
            ),
            "FSDP cannot train privately; set `strategy` to ddp": recipe.privacy and trainers.is_sharded,
        }
        problems += [f"training {training.title}: {fault}" for fault, found in faults.items() if found]
        problems += module_for(recipe).problems(base, recipe)
        problems += unit_problems(samples, recipe.privacy, recipe.batch_size) if recipe.privacy else []
        problems += base.problems([*sample.queries for sample in (*samples, *validation)])
        if training.role == "target" and (folder := plan.experiment.target_folder):
            problems += stale_checkpoint(folder, training_key(base, samples, recipe, validation))
    return problems


def measuring_problems(plan: Plan) -> list[str]:
    """A model that is still to be trained is checked by its base."""
    if plan.audit.target is None:
        return []
    proxy = plan.training("proxy")
    work: list[tuple[Model | None, Sequence[Request]]] = [
        (plan.audit.target, plan.target_requests),
        (plan.audit.base, plan.base_requests),
        *((model, plan.requests("references")) for model in plan.own_references),
        (proxy.base if proxy else None, plan.requests("proxy")),
    ]
    found = [_problems_of(model, requests, plan) for model, requests in reversed(work) if model]  # the target last
    return [*own for own in reversed(found)]


def _problems_of(model: Model, requests: Sequence[Request], plan: Plan) -> list[str]:
    left = missing(model, requests, plan.audit.store)
    problems = model.problems(_by_id(set().union(*left.values())))
    for cache, queries in left.items():
        problems += cache.signal.problems(model, _by_id(queries))
    if left and isinstance(model, LocalModel):
        stays = model is plan.audit.target and plan.starts_with_target
        loaded = model if stays else replace(model)
        loaded.to(first_device(plan.experiment.hardware.accelerator if plan.is_first_process else "cpu"))
        _ = loaded.network, model.tokenizer  # a wrong checkpoint shows now
        if not stays:
            model.release()
    return problems


def _by_id(queries: Iterable[Query]) -> list[Query]:
    return sorted(queries, key=lambda query: query.id)
