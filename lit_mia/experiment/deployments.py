"""Telling whether an API's name still stands for the model whose answers are stored."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from lit_mia.hashing import seed_for
from lit_mia.metrics.text import normalise
from lit_mia.models.base import LogProbabilities, Model
from lit_mia.models.endpoint import Endpoint
from lit_mia.runner import Runner
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Cache, Signal
from lit_mia.signals.basic import Answers, TokenStatistics
from lit_mia.store import Measurement, Store

CACHE = "deployments"
ROUNDING = 0.05
"""How far a server's mean log-probability may move with the batch that a request lands in."""


def restore(model: Model, store: Store) -> None:
    """Point an API at the latest deployment that the store knows of."""
    if isinstance(model, Endpoint):
        model.deployment = int((store.read(CACHE, model.address) or {"number": 0})["number"])


def discover(model: Model, *, needed: bool) -> None:
    """Find out whether an API gives log-probabilities."""
    if isinstance(model, Endpoint):
        model.discover(needed=needed)
        model.release()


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
    asker = replace(model, budget=4 * model.recheck)
    queries = sorted((*sample.queries for sample in samples), key=lambda query: seed_for("recheck", query.digest))

    def stored(signal: Signal) -> dict[Query, Measurement]:
        cache = Cache(store, model, signal)
        return dict(islice(((query, given) for query in queries if (given := cache.read(query))), model.recheck))

    try:
        if model.offers(LogProbabilities) and (tokens := stored(TokenStatistics())):
            pairs = (
                (np.mean(now["log_p"]), tokens[query]["log_p"].mean())
                for query, now in asker.log_probabilities(list(tokens))
            )
            return any(abs(now - earlier) > ROUNDING for now, earlier in pairs)
        answers = stored(Answers())
        now = {query: normalise(answer) for query, answer in asker.answer_each(list(answers))}
        changed = [query for query, given in answers.items() if now[query] != normalise(given["answer"])]
        # A server that disagrees with itself is noisy, and need not be new.
        return any(normalise(answer) == now[query] for query, answer in asker.answer_each(changed))
    finally:
        asker.release()
