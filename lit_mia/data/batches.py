"""Loaders of samples for training. Their workers decode and process the media, as the model asks."""

import os
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler

from lit_mia.hashing import seed_for
from lit_mia.sample import Query, Sample


class Batch:
    """Not a list, because under FSDP Lightning would open one and try to convert the frozen samples in it."""

    def __init__(self, items: Sequence[Any], media: dict[Hashable, Any] | None = None) -> None:
        self._items = items
        self.media = media or {}
        """What has been preprocessed for the model."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


Collate = Callable[[Sequence[Any]], Batch]


@runtime_checkable
class MakesLoaders(Protocol):
    """A LightningModule that says how its samples are batched and preprocessed."""

    def loader(self, samples: Sequence[Sample], batch_size: int, seed: int | None, workers: int | None) -> Any:
        """With no seed, the samples stay in order."""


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


def sample_loader(
    samples: Any, batch_size: int, seed: int | None = None, workers: int = 0, collate: Collate = Batch
) -> DataLoader:
    # Without a generator of its own, a loader draws from dropout's, and not at the same moments after a resume.
    order = None if seed is None else EpochOrder(samples, seed)
    return loader_with(
        workers, samples, batch_size=batch_size, sampler=order, collate_fn=collate, generator=torch.Generator()
    )


def loader_with(workers: int, items: Any, **settings: Any) -> DataLoader:
    """Workers are forked where that is safe. Python's own way imports torch anew, and runs the user's script again."""
    start = "fork" if workers and sys.platform == "linux" else None
    return DataLoader(items, num_workers=workers, multiprocessing_context=start, **settings)


def usual_workers(device: torch.device, samples: Sequence[Sample] | Sequence[Query]) -> int:
    """On a CPU, workers would only take cores from the model."""
    return min(4, (os.cpu_count() or 1) - 1) if device.type != "cpu" and any(s.media for s in samples) else 0


def loader_for(
    data: LightningDataModule, samples: Sequence[Sample], batch_size: int, seed: int | None, workers: int | None
) -> Any:
    """The loader that the module in training asks for, or else a plain one."""
    module = data.trainer.lightning_module if data.trainer else None
    if isinstance(module, MakesLoaders):
        return module.loader(samples, batch_size, seed, workers)
    return sample_loader(samples, batch_size, seed, workers or 0)


class SampleLists(LightningDataModule):
    """Samples that are already split."""

    def __init__(
        self,
        training: Sequence[Sample],
        validation: Sequence[Sample] = (),
        batch_size: int = 2,
        seed: int = 0,
        num_workers: int | None = None,
    ) -> None:
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.seed, self.num_workers = batch_size, seed, num_workers

    def train_dataloader(self) -> Any:
        return loader_for(self, self.training, self.batch_size, self.seed, self.num_workers)

    def val_dataloader(self) -> Any:
        return loader_for(self, self.validation, self.batch_size, None, self.num_workers)
