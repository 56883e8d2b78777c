"""Telling whether an API's name still stands for the model whose answers are stored."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from lit_mia.hashing import seed_for
from lit_mia.metrics.text import normalise
from lit_mia.models.base import Model
from lit_mia.models.endpoint import Endpoint
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.basic import Answers
from lit_mia.store import Store

CACHE = "deployments"


def restore(model: Model, store: Store) -> None:
    """Point an API at the latest deployment that the store knows of."""
    if isinstance(model, Endpoint):
        model.deployment = int((store.read(CACHE, model.address) or {"number": 0})["number"])


def confirm(model: Model, samples: Sequence[Sample], runner: Runner) -> None:
    """Ask some stored questions again. If it now answers otherwise, the stored answers are set aside."""
    if not isinstance(model, Endpoint):
        return
    if runner.fabric.is_global_zero and _has_changed(model, samples, runner.store):
        print(f"{model.name} no longer gives the stored answers, so all are asked again.", file=sys.stderr)
        runner.store.write(CACHE, model.address, {"number": model.deployment + 1})
    runner.fabric.barrier()
    restore(model, runner.store)


def _has_changed(model: Endpoint, samples: Sequence[Sample], store: Store) -> bool:
    cache = Cache(store, model, Answers())
    stored = {query: given for sample in samples for query in sample.queries if (given := cache.read(query))}
    asked = sorted(stored, key=lambda query: seed_for("recheck", query.digest))[: model.recheck]
    asker = replace(model, budget=2 * model.recheck)
    try:
        now = {query: normalise(answer) for query, answer in asker.answer_each(asked)}
        changed = [query for query in asked if now[query] != normalise(stored[query]["answer"])]
        # A server that disagrees with itself is noisy, and need not be new.
        return any(normalise(answer) == now[query] for query, answer in asker.answer_each(changed))
    finally:
        asker.release()
