"""Loaders of samples for training. Models turn samples into tensors themselves."""

import random
from collections.abc import Iterator, Sequence

import torch
from torch.utils.data import DataLoader, Sampler

from lit_mia.hashing import seed_for
from lit_mia.sample import Sample


class Batch:
    """Not a list, because under FSDP Lightning would open one and try to convert the frozen samples in it."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    def __iter__(self) -> Iterator[Sample]:
        return iter(self._samples)

    def __len__(self) -> int:
        return len(self._samples)


class EpochOrder(Sampler[int]):
    """A shuffle that depends on the seed, the epoch and the ids alone, so resuming and row order change nothing."""

    def __init__(self, samples: Sequence[Sample], seed: int) -> None:
        self.by_id = sorted(range(len(samples)), key=lambda index: samples[index].id)
        self.seed = seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.by_id)

    def __iter__(self) -> Iterator[int]:
        return iter(random.Random(seed_for(self.seed, self.epoch)).sample(self.by_id, len(self.by_id)))


def training_loader(samples: Sequence[Sample], batch_size: int, seed: int) -> DataLoader:
    # Without a generator of its own, a loader draws from dropout's, and not at the same moments after a resume.
    order, generator = EpochOrder(samples, seed), torch.Generator()
    return DataLoader(samples, batch_size, sampler=order, collate_fn=Batch, generator=generator)  # type: ignore[arg-type]


def ordered_loader(samples: Sequence[Sample], batch_size: int) -> DataLoader:
    return DataLoader(samples, batch_size, collate_fn=Batch)  # type: ignore[arg-type]
