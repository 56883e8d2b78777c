"""The units that DP protects, and Poisson batches of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lit_mia.data.batches import Batch, Collate, loader_with
from lit_mia.data.splits import by_id
from lit_mia.sample import Sample
from lit_mia.training.recipe import Privacy

Unit = Sequence[Sample]
"""One document, or all the documents of one provider."""


def units_of(samples: Iterable[Sample], privacy: Privacy) -> list[Unit]:
    units: dict[str | None, list[Sample]] = defaultdict(list)
    for sample in by_id(samples):
        units[sample.group if privacy.unit == "provider" else sample.id].append(sample)
    return list(units.values())


def unit_problems(samples: Sequence[Sample], privacy: Privacy, batch_size: int) -> list[str]:
    """Why these samples cannot be trained on privately. The messages tell nothing of them but the number of units."""
    if privacy.unit == "provider" and not all(sample.group for sample in samples):
        return ["private training: `unit: provider` needs a `group` on every sample. Add it, or set `unit: document`."]
    count = len(units_of(samples, privacy))
    among = f"{count} {privacy.unit}s"
    faults = {
        f"`batch_size` is {batch_size}, but there are only {among}. Lower it": batch_size > count,
        f"with {among}, a `delta` of {privacy.delta:g} would allow one to be published whole. "
        f"Set it well under 1/{count}": privacy.delta * count >= 1,
    }
    return [f"private training: {fault}." for fault, found in faults.items() if found]


class PoissonBatches:
    """An epoch of batches, each of which holds every unit with the same chance. Some may be empty.

    Each process draws among its own share of the units, which together makes one draw among them all. This is no
    DataLoader, so Lightning adds no distributed sampler to it.
    """

    def __init__(
        self,
        units: Sequence[Unit],
        batch_size: int,
        rank: int = 0,
        processes: int = 1,
        workers: int = 0,
        collate: Collate = Batch,
    ) -> None:
        self.workers, self.collate = workers, collate
        self.own = units[rank::processes]
        self.count = len(units)
        self.batch_size = batch_size
        self.sample_rate = batch_size / len(units)

    def steps_for(self, epochs: int) -> int:
        """The steps in which each unit is expected `epochs` times."""
        return epochs * self.count // self.batch_size

    def __len__(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return iter(loader_with(self.workers, self.own, batch_sampler=self._draws(), collate_fn=self.collate))

    def _draws(self) -> Iterator[list[int]]:
        for _ in range(len(self)):
            draws = np.random.default_rng().random(len(self.own))  # 128 new bits from the operating system
            yield np.flatnonzero(draws < self.sample_rate).tolist()
