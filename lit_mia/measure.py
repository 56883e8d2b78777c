"""The Fabric loop: find what is missing from the store, shard it by sample, compute it and store it."""

from collections.abc import Iterable, Sequence

import torch
from lightning.fabric import Fabric
from lightning.pytorch.utilities.memory import garbage_collection_cuda

from lit_mia.errors import InputError
from lit_mia.models.base import Model
from lit_mia.models.cpu_matmul import fast_cpu_matmul
from lit_mia.progress import progress
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Cache, Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Store

Request = tuple[Signal, Sequence[Sample]]


def missing(model: Model, requests: Iterable[Request], store: Store) -> dict[Cache, set[Query]]:
    """What is left to measure, in the order to measure it. Requests for one cache are merged."""
    caches: dict[str, Cache] = {}
    wanted: dict[str, set[Query]] = {}
    for signal, samples in requests:
        for cache in (Cache(store, model, each) for each in (*signal.inputs, signal)):
            merged = caches.setdefault(cache.name, cache)
            merged.signal = merged.signal.covering(cache.signal)
            wanted.setdefault(cache.name, set()).update(query for sample in samples for query in sample.queries)
    ordered = sorted(caches.values(), key=lambda cache: (bool(cache.signal.access), not cache.signal.uses_gradients))
    left = {cache: {query for query in wanted[cache.name] if cache.read(query) is None} for cache in ordered}
    return {cache: queries for cache, queries in left.items() if queries}


@fast_cpu_matmul()
def measure(model: Model, requests: Iterable[Request], store: Store, fabric: Fabric, title: str) -> None:
    """Each process measures its own samples. When this returns, the store holds all that was asked for."""
    work = missing(model, requests, store)
    fabric.barrier()  # all processes must divide the same work
    if not work:
        return
    model.to(fabric.device)
    joint = {cache: work.pop(cache) for cache in list(work) if cache.signal.is_joint}
    if work:
        _in_batches(model, work, store, fabric, title)
    for cache, wanted in joint.items():
        model.release()
        # Every process does this work, so that none waits at the barrier for longer than it may.
        for query, measurement in cache.signal.measure(SharedPass(model, store, fabric), list(wanted)):
            if fabric.is_global_zero:
                cache.write(query, measurement)
    fabric.barrier()


def _in_batches(model: Model, work: dict[Cache, set[Query]], store: Store, fabric: Fabric, title: str) -> None:
    queries = sorted(set().union(*work.values()), key=lambda query: (query.id, query.digest))
    own_ids = set(list(dict.fromkeys(query.id for query in queries))[fabric.global_rank :: fabric.world_size])
    queries = [query for query in queries if query.id in own_ids]
    total = sum(query.id in own_ids for wanted in work.values() for query in wanted)
    size = model.batch_size
    with progress(title, total, "item", shown=fabric.is_global_zero) as bar:
        while queries:
            batch = _next_batch(queries, size)
            try:
                if any(cache.signal.access for cache in work):
                    model.verify(batch)
                shared = SharedPass(model, store, fabric)
                for cache, wanted in work.items():
                    asked = [query for query in batch if query in wanted]
                    for query, measurement in cache.signal.measure(shared, asked) if asked else ():
                        cache.write(query, measurement)
                        wanted.remove(query)
                        bar.update()
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise InputError(
                        f"{model.name}: one question of sample {batch[0].id} does not fit in the device's memory. "
                        "Set the model's `dtype` to bfloat16, or use a larger device. What was measured is kept."
                    ) from error
                size = len(batch) // 2
            else:
                del queries[: len(batch)]
                continue
            del shared
            garbage_collection_cuda()


def _next_batch(queries: Sequence[Query], size: int) -> Sequence[Query]:
    """Up to `size` queries. A sample's questions share its page, so they stay together if they fit."""
    batch = queries[:size]
    if len(queries) > size and batch[0].id != queries[size].id:
        return [query for query in batch if query.id != queries[size].id]
    return batch
