"""How much of the change in the weights lies along each query's own gradient."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from lit_mia.hashing import seed_for, settings_digest
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.progress import progress
from lit_mia.sample import Query, Sample, Scope
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.signals.weight_change.gradients import Pass, gradients
from lit_mia.signals.weight_change.midway import midway
from lit_mia.signals.weight_change.shares import own_shares, similarities
from lit_mia.signals.weight_change.whitening import Whitening
from lit_mia.store import Measurement

WHITENED_BY = 512
"""How many queries the whitening is estimated from, at most."""
FEWEST_WHITENED_BY = 32
KEPT_BYTES = 1 << 30
"""Their gradients are kept, to be scored too. Once they fill this much, no more are taken than `FEWEST_WHITENED_BY`."""
BLOCK = 3072
"""How many queries are set against each other."""
COMPARED_WEIGHTS = 200_000
"""How many entries of their gradients are kept for that."""


@dataclass(frozen=True)
class Alignment(Signal):
    """`alignment`: of the query's whitened gradient with the whitened change. `own`: what others leave unexplained."""

    share: float
    damping: float
    ridge: float
    scope: Scope
    base: Model | None = field(default=None, compare=False)
    queries: tuple[Query, ...] = field(default=(), compare=False, repr=False)

    capability = LocalModel
    is_joint = True

    def among(self, samples: Sequence[Sample], base: Model | None) -> Self:
        queries = (*sample.queries for sample in samples)
        return replace(self, base=base, queries=tuple(sorted(queries, key=lambda own: seed_for("block", own.id))))

    @property
    def key(self) -> str:
        settings = self.share, self.damping, self.ridge, self.scope, BLOCK
        return settings_digest(settings, self.base and self.base.fingerprint, [query.digest for query in self.queries])

    @torch.no_grad()
    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        assert self.base
        model, changes = midway(batch.model.using(LocalModel), self.base.using(LocalModel), self.share)
        if not changes:
            yield from ((query, {"alignment": 0.0, "own": 0.0}) for query in queries)
            return
        edges = np.linspace(0, len(self.queries), math.ceil(len(self.queries) / BLOCK) + 1).astype(int)
        wanted = set(queries)
        blocks = [block for start, end in pairwise(edges) if wanted.intersection(block := self.queries[start:end])]
        with progress("Measuring the weight change", sum(map(len, blocks)), "item", shown=batch.is_shown) as bar:

            def passes(some: Sequence[Query]) -> Iterator[Pass]:
                return _counted(gradients(model, changes, some, self.scope), bar)

            for block in blocks:
                whitenings = {layer: Whitening(change.values) for layer, change in changes.items()}
                kept = _whiten(whitenings, map(passes, _leading_parts(block)), self.damping)
                done = {*group for group, _ in kept}
                rest = passes([query for query in block if query not in done])
                alignments, directions = _compared(whitenings, block, chain(_emptying(kept), rest))
                own = self._own(alignments, directions.to(model.device))
                for row, query in enumerate(block):
                    if query in wanted:
                        yield query, {"alignment": alignments[row].item(), "own": own[row]}

    def _own(self, alignments: Tensor, directions: Tensor) -> np.ndarray:
        finite, own = alignments.isfinite(), np.full(len(alignments), np.nan)
        if finite.any():
            similar = similarities(directions)[finite][:, finite]
            own[finite.numpy()] = own_shares(alignments[finite], similar, self.ridge)
        return own


def _counted(passes: Iterable[Pass], bar: tqdm) -> Iterator[Pass]:
    for group, factors in passes:
        bar.update(len(group))
        yield group, factors


def _leading_parts(block: Sequence[Query]) -> list[Sequence[Query]]:
    """Each a random sample of the block. They grow, since a larger one sorts better by length."""
    edges = [0, *(edge for power in range(8) if (edge := FEWEST_WHITENED_BY << power) <= WHITENED_BY)]
    return [block[start:end] for start, end in pairwise(edges)]


def _whiten(whitenings: Mapping[nn.Module, Whitening], parts: Iterable[Iterator[Pass]], damping: float) -> list[Pass]:
    """Estimate the whitenings, and give those of the passes that there was room to keep."""
    kept, size = [], 0
    for part in parts:
        for group, factors in part:
            for layer, given, back, _ in factors:
                whitenings[layer].add(given, back)
                size += given.nbytes + back.nbytes
            kept += [(group, factors)] * (size <= KEPT_BYTES)
        if 2 * size > KEPT_BYTES:
            break
    for whitening in whitenings.values():
        whitening.finish(damping, COMPARED_WEIGHTS // len(whitenings))
    return kept


def _emptying(passes: list[Pass]) -> Iterator[Pass]:
    while passes:
        yield passes.pop()


def _compared(
    whitenings: Mapping[nn.Module, Whitening], block: Sequence[Query], passes: Iterable[Pass]
) -> tuple[Tensor, Tensor]:
    """Each query's alignment, and the kept entries of its whitened gradient, at a length of 1 in each layer."""
    row_of = {query: row for row, query in enumerate(block)}
    alignments = torch.zeros(len(block))
    directions = torch.zeros(len(block), sum(own.width for own in whitenings.values()), dtype=torch.bfloat16)
    for group, factors in passes:
        device = factors[0].back.device if factors else None
        products = {layer: torch.zeros(len(group), device=device) for layer in whitenings}
        entries = {layer: torch.zeros(len(group), own.width, device=device) for layer, own in whitenings.items()}
        for layer, given, back, rows in factors:
            for total, part in zip((products, entries), whitenings[layer].compare(given, back), strict=True):
                total[layer].index_add_(0, torch.tensor(rows, device=device), part.float())
        lengths = {layer: own.norm(dim=1).clamp_min(1e-20) for layer, own in entries.items()}
        places = [row_of[query] for query in group]
        by_layer = torch.stack([products[layer] / length for layer, length in lengths.items()])
        alignments[places] = by_layer.sum(0).cpu() / math.sqrt(len(whitenings))
        directions[places] = (
            torch.cat([entries[layer] / own[:, None] for layer, own in lengths.items()], 1).bfloat16().cpu()
        )
    return alignments, directions
