"""About how long a plan will take and how much memory, from one timed pass over a few of its questions."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor

from lit_mia.attacks.base import Role
from lit_mia.experiment.plan import Plan, Training
from lit_mia.experiment.references import stored_recipe
from lit_mia.measure import Request, missing
from lit_mia.models.base import Model
from lit_mia.models.cpu_matmul import fast_cpu_matmul
from lit_mia.models.hardware import first_device
from lit_mia.models.local import LocalModel
from lit_mia.models.split import HEAD_ROWS, SplitForward
from lit_mia.runner import Runner
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Signal
from lit_mia.signals.basic import Answers, TokenStatistics
from lit_mia.signals.redaction import RedactedAnswers
from lit_mia.signals.weight_change.signal import KEPT_BYTES, Alignment
from lit_mia.store import Store

PASSES: dict[type[Signal], float] = {TokenStatistics: 1, Answers: 2, RedactedAnswers: 3, Alignment: 2.5}
"""What measuring a question costs, in forward passes."""
TRAINING_PASSES = 2.5
SMALLEST_WORK = 100
"""Fewer passes than this are hardly more than the trial itself."""
TRIAL_SECONDS = 1.0
OTHER_SECONDS, OTHER_BYTES = 10, 1 << 30
"""For the libraries and the evaluation."""
GB = 1 << 30


class Work(NamedTuple):
    passes: float
    uncounted: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Trial:
    """The seconds and the activations are a question's."""

    seconds: float
    media_seconds: float
    """Of a frozen encoder, whose outputs serve all models."""
    weight_bytes: int
    activation_bytes: float
    logit_bytes: int


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float
    device: str
    uncounted: Sequence[str]

    def __str__(self) -> str:
        minutes = self.seconds / 60
        took = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(minutes, 1):.0f} min"
        more = f" That leaves out {', '.join(self.uncounted)}." * bool(self.uncounted)
        return f"Expect about {took} and {self.bytes / GB:.1f} GB on one {self.device}.{more}"


def estimate(plan: Plan) -> Estimate | None:
    """None where no model runs here, or little is left to do."""
    audit = plan.audit
    model = next((own for own in (audit.target, audit.base) if isinstance(own, LocalModel)), None)
    works = list(_works(plan)) if model else []
    if not model or (passes := sum(work.passes for work in works)) < SMALLEST_WORK:
        return None
    device, questions = first_device(plan.experiment.hardware.accelerator), _queries(audit.samples)
    tried = model if model is audit.target and plan.starts_with_target else replace(model)
    try:
        with TemporaryDirectory() as spare:  # a dry run keeps nothing, and a real one uses the trial's encoded media
            tried.feature_cache.store = Store(spare) if plan.experiment.dry_run else audit.store
            trial = _trial(tried, audit.samples, device)
    except torch.OutOfMemoryError:  # the run itself takes smaller batches
        return None
    seconds = OTHER_SECONDS + passes * trial.seconds + len(questions) * trial.media_seconds
    memory = OTHER_BYTES + max(_peaks(plan, trial))
    studies = {study.name for study in plan.experiment.asked_studies}
    uncounted = sorted(studies.union(*(work.uncounted for work in works)))
    return Estimate(seconds, memory, "GPU" if device.type == "cuda" else "CPU", uncounted)


def _works(plan: Plan) -> Iterator[Work]:
    """Helper models that are in the store are taken to have been measured."""
    audit, folder, references = plan.audit, plan.experiment.target_folder, plan.training("references")
    is_new, done = bool(folder and not folder.exists()), set()
    yield (own := _measuring(plan, None if is_new else audit.target, plan.target_requests))
    yield _measuring(plan, audit.base, plan.base_requests if audit.base else [])
    runner = Runner(audit.store, seed=audit.seed)
    if (
        references
        and audit.store.folder.exists()
        and stored_recipe(references.base, audit.samples, references.recipe, runner)
    ):
        done |= {"references", "stand_in"}
    if not own.passes:
        done |= {"proxy", *["references"] * (not references)}
    quick = [request for request in plan.target_requests if type(request[0]) in (Answers, TokenStatistics)]
    yield from [_measuring(plan, None, quick)] * (len(plan.checkpoints) - 1 if own.passes else 0)
    for training in plan.trainings:
        if is_new if training.role == "target" else training.role not in done:
            yield Work(TRAINING_PASSES * training.recipe.epochs * len(_queries(training.samples)))
    counts: dict[Role, int] = {
        "references": len(plan.own_references) or plan.experiment.references.count,
        "stand_in": 1,
        "proxy": 1,
    }
    for role in counts.keys() - done:
        later = [one for one in plan.requests(role) if role != "stand_in" or not isinstance(one[0], TokenStatistics)]
        yield from [_measuring(plan, None, later)] * counts[role]  # type: ignore[index]


def _measuring(plan: Plan, model: Model | None, requests: Sequence[Request]) -> Work:
    """A model that does not exist yet has nothing in the store."""
    left: dict[Signal, set[Query]] = {}
    if model:
        left = {cache.signal: queries for cache, queries in missing(model, requests, plan.audit.store).items()}
    for signal, samples in () if model else requests:
        left.setdefault(signal, set()).update(_queries(samples))
    others = {type(signal) for signal in left} - set(PASSES)
    attacks = plan.selection.attacks
    return Work(
        sum(PASSES.get(type(signal), 0) * len(queries) for signal, queries in left.items()),
        frozenset(a.name for a in attacks if any(type(need.signal) in others for need in a.needs())),
    )


def _peaks(plan: Plan, trial: Trial) -> Iterator[float]:
    yield trial.weight_bytes + 2 * trial.logit_bytes
    if any(isinstance(signal, Alignment) for signal, _ in plan.target_requests):
        yield trial.weight_bytes + 2 * KEPT_BYTES + 4 * trial.activation_bytes
    yield from (_training_peak(training, trial) for training in plan.trainings)


def _training_peak(training: Training, trial: Trial) -> float:
    """Full training also holds the gradients and Adam's two moments."""
    questions = training.recipe.batch_size * len(_queries(training.samples)) / len(training.samples)
    return trial.weight_bytes * (1 if training.recipe.lora else 4) + questions * trial.activation_bytes


@fast_cpu_matmul()
def _trial(model: LocalModel, samples: Sequence[Sample], device: torch.device) -> Trial:
    """On ever more samples, until that takes long enough to time."""
    model.to(device)
    drawn, media = random.Random(0).sample(list(samples), min(len(samples), model.batch_size)), 0.0
    is_shared = model.offers(SplitForward) and model.using(SplitForward).frozen_media_encoder and drawn[0].media
    if is_shared:
        model.open_feature_cache()
    for count in dict.fromkeys(min(size, len(drawn)) for size in (1, 4, 16, 64)):
        model.verify(queries := _queries(drawn[:count]))
        media += _seconds(model.using(SplitForward).media_features, queries) if is_shared else 0
        if count == 1:  # which also takes the costs of a first pass out of the timed ones
            activations = _activation_bytes(model, queries[:1])
        if (
            media + (seconds := _seconds(lambda some: model.training_losses(some, "all").cpu(), queries))
            > TRIAL_SECONDS
        ):
            break
    weights = sum(weight.nbytes for weight in model.network.parameters())
    logits = 4 * HEAD_ROWS * len(model.tokenizer)
    return Trial(seconds / len(queries), media / len(queries), weights, activations, logits)


@torch.no_grad()
def _seconds(work: Callable[[Sequence[Query]], object], queries: Sequence[Query]) -> float:
    start = time.perf_counter()
    work(queries)
    return time.perf_counter() - start


@torch.enable_grad()
def _activation_bytes(model: LocalModel, queries: Sequence[Query]) -> int:
    """What a training pass would keep. Nothing is kept here."""
    weights, sizes = {weight.untyped_storage().data_ptr() for weight in model.network.parameters()}, []

    def count(tensor: Tensor) -> None:
        sizes.append(tensor.nbytes * (tensor.untyped_storage().data_ptr() not in weights))

    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
        model.training_losses(queries, "all")
    return sum(sizes)


def _queries(samples: Sequence[Sample]) -> list[Query]:
    return [*sample.queries for sample in samples]
