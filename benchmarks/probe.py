"""The probe against the paper's plain loop."""

import copy
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric

import lit_mia
from benchmarks.plain import Outcome, plain_probe
from benchmarks.timing import Options, record, timed
from lit_mia.data.sources import open_data
from lit_mia.experiment.loading import shipped_configs
from lit_mia.measure import measure
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.probe.signal import Probe
from lit_mia.store import Store

DEMO = Path("runs/demo")
PAPER_TAU = 1e-6


def probe_vt5(options: Options) -> dict[str, Any]:
    return _on_vt5(options, Probe("layer", tau=PAPER_TAU), documents=8 if options.quick else 32, plain_steps=200)


def probe_vt5_lora(options: Options) -> dict[str, Any]:
    return _on_vt5(options, Probe("lora", tau=PAPER_TAU), documents=8 if options.quick else 32, plain_steps=200)


def probe_ig(options: Options) -> dict[str, Any]:
    documents = 4 if options.device == "cuda" else 1
    return _on_vt5(options, Probe("pixels", max_steps=10 if options.quick else 20), documents, plain_steps=20)


def _on_vt5(options: Options, probe: Probe, documents: int, plain_steps: int) -> dict[str, Any]:
    """On `--model` and `--data`, or else on the demo's target and invoices."""
    if not options.model and not (DEMO / "target").exists():
        lit_mia.run(shipped_configs() / "demo.yaml", "--attacks=[loss_ta]")
    model = open_local(options.model or str(DEMO / "target"))
    samples = random.Random(0).sample(open_data(options.data or str(DEMO / "documents.jsonl")).split.audited, documents)
    plain_steps = min(plain_steps, 15) if options.quick else plain_steps
    return against_plain_loop(model, samples, probe, options.device, plain_questions=4, plain_steps=plain_steps)


def fast_probe(
    model: LocalModel, samples: Sequence[Sample], probe: Probe, device: str, folder: str | None = None
) -> dict[Query, Outcome]:
    """Through the package's own loop, by default with an empty store."""
    with tempfile.TemporaryDirectory() as empty:
        store = Store(folder or empty)
        measure(model, [(probe, samples)], store, Fabric(accelerator=device, devices=1), "Probing")
        cache = Cache(store, model, probe)
        measurements = {query: cache.required(query) for sample in samples for query in sample.queries}
    return {
        query: Outcome(float(steps["distance"][-1]), len(steps["loss"]) - 1, float(steps["utility"].mean()))
        for query, steps in measurements.items()
    }


def against_plain_loop(
    model: LocalModel, samples: Sequence[Sample], probe: Probe, device: str, plain_questions: int, plain_steps: int
) -> dict[str, Any]:
    """Time the fast path on all questions, and the plain loop on the first few, for at most `plain_steps` updates.

    The plain loop's time for all is its time for each recorded step times the steps that the fast path recorded.
    """
    model.to(torch.device(device, 0) if device == "cuda" else torch.device(device))
    queries = [*sample.queries for sample in samples]
    model.answer(queries[:1])  # loading and first-call costs count for neither
    _ = model.fingerprint
    short = replace(probe, max_steps=min(plain_steps, probe.max_steps))
    with tempfile.TemporaryDirectory() as folder:
        seconds, fast = timed(lambda: fast_probe(model, samples, probe, device, folder))
        as_short = fast_probe(model, samples, short, device, folder)  # read from the stored trajectories
    copying, _ = timed(lambda: copy.deepcopy(model.network) and None)
    plain_seconds, plain = timed(lambda: {q: plain_probe(model, q, short) for q in queries[:plain_questions]})
    step = (plain_seconds - copying * len(plain)) / sum(outcome.steps + 1 for outcome in plain.values())
    steps = sum(outcome.steps + 1 for outcome in fast.values())
    agreement = {
        "compared": len(plain),
        "equal_steps": sum(as_short[query].steps == outcome.steps for query, outcome in plain.items()),
        "largest_distance_error": max(
            (abs(as_short[q].distance / o.distance - 1) for q, o in plain.items() if o.steps), default=None
        ),
    }
    return record(
        step * steps + copying * len(queries),
        seconds,
        questions=len(queries),
        mean_steps=round(float(np.mean([outcome.steps for outcome in fast.values()])), 1),
        plain_timed=f"{len(plain)} questions, {sum(o.steps + 1 for o in plain.values())} steps, {plain_seconds:.0f} s",
        **agreement,
    )
