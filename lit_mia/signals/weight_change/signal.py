"""How much of the change in the weights lies along each query's own gradient."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from lit_mia.hashing import seed_for, settings_digest
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.progress import progress
from lit_mia.sample import Query, Sample, Scope
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.signals.weight_change.gradients import gradients
from lit_mia.signals.weight_change.midway import midway
from lit_mia.signals.weight_change.whitening import Whitening, own_shares
from lit_mia.store import Measurement

WHITENED_BY = 256
"""How many queries the whitening is estimated from."""
BLOCK = 1024
"""How many queries are set against each other."""
COMPARED_WEIGHTS = 300_000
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
        queries = (query for sample in samples for query in sample.queries)
        return replace(self, base=base, queries=tuple(sorted(queries, key=lambda own: seed_for("block", own.digest))))

    @property
    def key(self) -> str:
        settings = self.share, self.damping, self.ridge, self.scope
        return settings_digest(settings, self.base and self.base.fingerprint, [query.digest for query in self.queries])

    @torch.no_grad()
    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        assert self.base
        model, changes = midway(batch.model.using(LocalModel), self.base.using(LocalModel), self.share)
        if not changes:
            yield from ((query, {"alignment": 0.0, "own": 0.0}) for query in queries)
            return
        count, wanted = math.ceil(len(self.queries) / BLOCK), set(queries)
        blocks = [block for start in range(count) if wanted.intersection(block := self.queries[start::count])]
        typical = self.queries[:WHITENED_BY]
        total = len(typical) + sum(map(len, blocks))
        with progress("Measuring the weight change", total, "item", shown=batch.fabric.is_global_zero) as bar:
            whitenings = [Whitening(change.values) for change in changes.values()]
            for group, layers in gradients(model, changes, typical, self.scope):
                for whitening, own in zip(whitenings, layers, strict=True):
                    whitening.add(own)
                bar.update(len(group))
            comparison = _Comparison(whitenings, [change.values for change in changes.values()], self.damping)
            for block in blocks:
                row_of = {query: row for row, query in enumerate(block)}
                alignments = torch.zeros(len(block))
                directions = torch.zeros(len(block), comparison.width, dtype=torch.bfloat16)
                for group, layers in gradients(model, changes, block, self.scope):
                    rows = [row_of[query] for query in group]
                    alignments[rows], directions[rows] = comparison(layers)
                    bar.update(len(group))
                finite = alignments.isfinite()
                own = alignments.double()
                own[finite] = own_shares(own[finite], directions if finite.all() else directions[finite], self.ridge)
                for query in wanted.intersection(block):
                    yield query, {"alignment": alignments[row_of[query]].item(), "own": own[row_of[query]].item()}


class _Comparison:
    """From gradients by layer, their alignment with the change, and a sample of their whitened entries."""

    def __init__(self, whitenings: Sequence[Whitening], changes: Sequence[Tensor], damping: float) -> None:
        for whitening in whitenings:
            whitening.finish(damping)
        self._whitenings = whitenings
        whitened = (whitening(change).flatten() for whitening, change in zip(whitenings, changes, strict=True))
        self._changes = [change / change.square().mean().sqrt() for change in whitened]
        random, most = torch.Generator().manual_seed(0), math.ceil(COMPARED_WEIGHTS / len(changes))
        self._kept = [torch.randperm(len(own), generator=random)[:most].to(own.device) for own in self._changes]
        self.width = sum(map(len, self._kept))

    def __call__(self, layers: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        alignments, directions = [], []
        for whitening, change, kept, own in zip(self._whitenings, self._changes, self._kept, layers, strict=True):
            direction = F.normalize(whitening(own).flatten(1), dim=1, eps=1e-30)
            alignments.append((direction @ change).float().cpu())
            directions.append((direction[:, kept] * math.sqrt(len(change) / len(kept))).bfloat16().cpu())
        return torch.stack(alignments).sum(0) / math.sqrt(len(layers)), torch.cat(directions, 1)
