"""Distillation against a plain training loop, on the same questions, epochs, optimiser and precision."""

import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.full_size import write_full_donut
from benchmarks.plain import plain_loss
from benchmarks.timing import Options, record, timed
from lit_mia.data.invoices import Invoices
from lit_mia.data.sources import open_data
from lit_mia.models.donut import Donut
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.store import Store
from lit_mia.training.distil import Distil
from lit_mia.training.recipe import Hardware, Recipe

QUESTIONS = 4


def distil(options: Options) -> dict[str, Any]:
    """A Donut proxy of the real size. On a CPU its pages are 640 x 480, as a plain batch would not fit in memory."""
    on_gpu = options.device == "cuda"
    with tempfile.TemporaryDirectory() as folder:
        model = open_local(options.model) if options.model else _donut(Path(folder, "donut"), on_gpu)
        documents = 32 if on_gpu else 2 if options.quick else 4
        return _against_plain_loop(model, _samples(options, folder, documents), options, Path(folder), epochs=1)


def _donut(folder: Path, on_gpu: bool) -> LocalModel:
    return Donut(str(write_full_donut(folder)), page_size=(1280, 960) if on_gpu else (640, 480))


def distil_vt5(options: Options) -> dict[str, Any]:
    documents = 64 if options.device == "cuda" else 4 if options.quick else 8
    with tempfile.TemporaryDirectory() as folder:
        model = open_local(options.model or "google-t5/t5-small")
        return _against_plain_loop(model, _samples(options, folder, documents), options, Path(folder), epochs=3)


def _samples(options: Options, folder: str, count: int) -> list[Sample]:
    data = open_data(options.data) if options.data else Invoices(Path(folder, "pages"), count, QUESTIONS)
    return random.Random(0).sample(data.split.audited, count)


def _against_plain_loop(
    base: LocalModel, samples: Sequence[Sample], options: Options, folder: Path, epochs: int
) -> dict[str, Any]:
    recipe = Recipe(epochs=epochs, batch_size=1)
    _plain_training(base, samples[:1], replace(recipe, epochs=1), options.device, folder / "warm-up", limit=1)
    plain_seconds, _ = timed(lambda: _plain_training(base, samples, recipe, options.device, folder / "plain"))
    runner = Runner(Store(folder / "store"), Hardware(options.device))
    seconds, _ = timed(lambda: runner.helper_model(base, samples, recipe, "Distilling", Distil))
    return record(plain_seconds, seconds, family=base.family, documents=len(samples), epochs=epochs)


def _plain_training(
    base: LocalModel, samples: Sequence[Sample], recipe: Recipe, device: str, out: Path, limit: int | None = None
) -> None:
    """Shuffled batches of questions, each with its own page. Like ours, it loads the model and saves the result."""
    model = replace(base)
    model.to(torch.device(device))
    network = model.network.train()
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, recipe.rate, weight_decay=0, fused=True)
    queries = [*sample.queries for sample in samples][:limit]
    for _ in range(recipe.epochs):
        random.shuffle(queries)
        for start in range(0, len(queries), QUESTIONS):
            batch = queries[start : start + QUESTIONS]
            plain_loss(model, network, batch, torch.stack([model.pixels(query) for query in batch])).backward()  # type: ignore[misc]
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()
    out.mkdir()
    model.save(out)
