"""The cost of a private step.

`ratio` is for full fine-tuning at donut-base's size, with random weights and four questions a page: a private step
with a pass for each question, over ours. `vt5_cost` is a private step over a plain one on the same questions, on
t5-small, with dropout off in both. `--model` replaces the Donut or the VT5, whichever it is.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.full_size import short_documents, write_full_donut
from benchmarks.timing import Options, record, timed
from lit_mia.data.batches import Batch
from lit_mia.data.sources import open_data
from lit_mia.models.donut import Donut
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.models.vt5 import VT5
from lit_mia.sample import Sample
from lit_mia.store import Store
from lit_mia.training import optimisers
from lit_mia.training.finetune import FineTune
from lit_mia.training.private.batches import Unit
from lit_mia.training.private.gradients import UnitGradients
from lit_mia.training.private.optimizer import UnitOptimizer
from lit_mia.training.recipe import Lora, Recipe

VT5_BATCH = 16


class Steps:
    """Plain and private steps on one copy of a model, without a Trainer."""

    def __init__(self, base: LocalModel, lora: Lora | None, device: str) -> None:
        self.module = FineTune(base, "never written", Recipe(lora=lora)).eval()
        self.module.model.to(torch.device(device))
        self.weights = [weight for weight in self.module.parameters() if weight.requires_grad]
        self.optimizer = optimisers.optimizer(self.weights, self.module.recipe)

    def plain(self, samples: list[Sample]) -> None:
        self.optimizer.zero_grad()
        self.module.document_losses(Batch(samples)).mean().backward()
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        self.optimizer.step()

    def private(self, units: Sequence[Unit]) -> None:
        optimizer = UnitOptimizer(self.optimizer, noise_multiplier=1.0, clip_norm=1.0, batch_size=len(units))
        for gradients in UnitGradients(self.module.model, self.weights).of(units):
            optimizer.add(gradients)
        optimizer.step()


def dp_step(options: Options) -> dict[str, Any]:
    on_gpu = options.device == "cuda"
    pages, repeats = (8, 3) if on_gpu else (1, 1) if options.quick else (2, 3)
    given = open_local(options.model) if options.model else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = open_data(options.data).split.audited if options.data else short_documents(folder, VT5_BATCH)
        vt5 = given if isinstance(given, VT5) else VT5("google-t5/t5-small", image_size=None if on_gpu else 56)
        vt5.feature_cache.store = Store(folder / "store")
        cost = {
            how: against_plain(Steps(vt5, lora, options.device), samples[:VT5_BATCH], repeats)
            for how, lora in (("lora", Lora()), ("full", None))
        }
        donut = given if isinstance(given, Donut) else Donut(str(write_full_donut(folder / "donut")))
        seconds = against_pass_per_question(Steps(donut, None, options.device), samples[:pages], 3 if on_gpu else 1)
        return record(*seconds, pages=pages, vt5_cost=cost, vt5_documents=len(samples[:VT5_BATCH]))


def against_plain(steps: Steps, samples: list[Sample], repeats: int) -> float:
    steps.plain(samples)  # fills the store with the pages' features, and Adam with its moments
    private = _seconds(lambda: steps.private([[sample] for sample in samples]), repeats)
    return round(private / _seconds(lambda: steps.plain(samples), repeats), 2)


def against_pass_per_question(steps: Steps, samples: list[Sample], repeats: int) -> tuple[float, float]:
    """A unit of one-question samples has the same gradient as their document, and takes a pass for each."""
    split = [[replace(sample, questions=(question,)) for question in sample.questions] for sample in samples]
    steps.private([])  # makes Adam's moments
    ours = _seconds(lambda: steps.private([[sample] for sample in samples]), repeats)
    return _seconds(lambda: steps.private(split), repeats), ours


def _seconds(step: Callable[[], None], repeats: int) -> float:
    return median(timed(step)[0] for _ in range(repeats))
