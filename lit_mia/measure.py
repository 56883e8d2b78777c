"""The Fabric loop: find what is missing from the store, deal it out in batches, compute it and store it."""

import math
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby

import torch
from lightning.fabric import Fabric
from lightning.pytorch.utilities.memory import garbage_collection_cuda

from lit_mia.data.batches import loader_with, usual_workers
from lit_mia.errors import InputError
from lit_mia.models.base import Model
from lit_mia.models.cpu_matmul import fast_cpu_matmul
from lit_mia.models.local import LocalModel
from lit_mia.progress import progress
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Cache, Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Store
from lit_mia.training.prefetch import Prefetch

Request = tuple[Signal, Sequence[Sample]]
Work = dict[Cache, set[Query]]


def missing(model: Model, requests: Iterable[Request], store: Store) -> Work:
    """What is left to measure, in the order to measure it. Requests for one cache are merged."""
    caches: dict[str, Cache] = {}
    wanted: dict[str, set[Query]] = {}
    for signal, samples in requests:
        for cache in (Cache(store, model, each) for each in (*signal.inputs, signal)):
            merged = caches.setdefault(cache.name, cache)
            merged.signal = merged.signal.covering(cache.signal)
            wanted.setdefault(cache.name, set()).update(*sample.queries for sample in samples)
    ordered = sorted(caches.values(), key=lambda cache: (bool(cache.signal.access), not cache.signal.uses_gradients))
    left = {cache: {query for query in wanted[cache.name] if cache.read(query) is None} for cache in ordered}
    return {cache: queries for cache, queries in left.items() if queries}


@fast_cpu_matmul()
def measure(
    model: Model, requests: Iterable[Request], store: Store, fabric: Fabric, title: str, workers: int | None = None
) -> None:
    """Each process takes the next batch as it finishes one. When this returns, the store holds all that was asked."""
    work = missing(model, requests, store)
    fabric.barrier()  # all processes must divide the same work
    if not work:
        return
    model.to(fabric.device)
    joint = {cache: work.pop(cache) for cache in list(work) if cache.signal.is_joint}
    if work:
        _in_batches(SharedPass(model, store, fabric), work, title, workers)
    for cache, wanted in joint.items():
        model.release()
        # Every process does this work, so that none waits at the barrier for longer than it may.
        for query, measurement in cache.signal.measure(SharedPass(model, store, fabric), list(wanted)):
            if fabric.is_global_zero:
                cache.write(query, measurement)
    fabric.barrier()
    store.refresh()


def _in_batches(like: SharedPass, work: Work, title: str, workers: int | None) -> None:
    model, size = like.model, like.model.batch_size
    queries = _longest_first(set().union(*work.values()))
    batches = list(_batches(queries, min(size, math.ceil(len(queries) / like.fabric.world_size))))
    total = sum(map(len, work.values()))
    with _claims(like.store, like.fabric) as claim, progress(title, total, "item", shown=like.is_shown) as bar:

        def claimed() -> Iterator[int]:
            for number, batch in enumerate(batches):
                if claim(number):
                    yield number
                else:
                    bar.update(sum(len(wanted.intersection(batch)) for wanted in work.values()))

        for batch in _with_media(model, batches, claimed(), workers if _uses_model(work) else 0):
            fitted = _within_memory(work, batch, size, like, bar.update)
            size = fitted if fitted < size else min(size + size // 4 + 1, model.batch_size)


def _with_media(
    model: Model, batches: list[Sequence[Query]], numbers: Iterator[int], workers: int | None
) -> Iterator[Sequence[Query]]:
    """The numbered batches. Where there are workers, they decode the media of the next ones meanwhile."""
    if workers is None and isinstance(model, LocalModel):
        workers = usual_workers(model.device, batches[0])
    if not (workers and isinstance(model, LocalModel)):
        yield from map(batches.__getitem__, numbers)
        return
    for batch in loader_with(workers, batches, batch_size=None, sampler=numbers, collate_fn=Prefetch(model).of_queries):
        model.prefetched = batch.media
        yield list(batch)
    model.prefetched = {}


def _uses_model(work: Work) -> bool:
    return any(cache.signal.access for cache in work)


def _within_memory(work: Work, batch: Sequence[Query], size: int, like: SharedPass, count: Callable[[], object]) -> int:
    """Measure the batch in parts of up to `size`, and give the size that fitted."""
    while batch:
        part = next(_batches(batch, size))
        try:
            _measure(work, part, SharedPass(like.model, like.store, like.fabric), count)
        except torch.OutOfMemoryError as error:
            if len(part) == 1:
                raise InputError(
                    f"{like.model.name}: one question of sample {part[0].id} does not fit in the device's memory. "
                    "Set the model's `dtype` to bfloat16, or use a larger device. What was measured is kept."
                ) from error
            size = len(part) // 2
        else:
            batch = batch[len(part) :]
            continue
        garbage_collection_cuda()
    return size


def _measure(work: Work, batch: Sequence[Query], shared: SharedPass, count: Callable[[], object]) -> None:
    if _uses_model(work):
        shared.model.verify(batch)
    for cache, wanted in work.items():
        asked = [query for query in batch if query in wanted]
        for query, measurement in cache.signal.measure(shared, asked) if asked else ():
            cache.write(query, measurement)
            wanted.remove(query)
            count()


def _longest_first(queries: Iterable[Query]) -> list[Query]:
    """Samples of like length then need little padding, and one that is too long shows at once."""
    ordered = sorted(queries, key=lambda query: (query.id, query.digest))
    samples = [list(own) for _, own in groupby(ordered, lambda query: query.id)]
    return [*own for own in sorted(samples, key=lambda own: -max(q.characters for q in own))]


def _batches(queries: Sequence[Query], size: int) -> Iterator[Sequence[Query]]:
    """Of up to `size` queries. A sample's questions share its page, so they stay together if they fit."""
    start = 0
    while batch := queries[start : start + size]:
        if start + size < len(queries) and batch[0].id != (following := queries[start + size].id):
            batch = [query for query in batch if query.id != following]
        yield batch
        start += len(batch)


@contextmanager
def _claims(store: Store, fabric: Fabric) -> Iterator[Callable[[int], bool]]:
    """A function that is true for one process only. Making a folder is atomic, on a network file system too."""
    if fabric.world_size == 1:
        yield lambda _: True
        return
    folder = store.model_folder(f".claims-{fabric.broadcast(uuid.uuid4().hex)}")

    def claim(number: int) -> bool:
        with suppress(FileExistsError):
            (folder / str(number)).mkdir(parents=True)
            return True
        return False

    yield claim
    fabric.barrier()
    shutil.rmtree(folder, ignore_errors=True)
