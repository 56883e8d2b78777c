"""Training FiMMIA's detector on stored measurements, which are read as they are needed."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from lightning import LightningDataModule, LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from lit_mia.errors import InputError
from lit_mia.models.checkpoints.folders import read_json
from lit_mia.models.detector import Card, Detector, Rows
from lit_mia.store import Measurement, Store, written_whole
from lit_mia.training import optimisers
from lit_mia.training.recipe import Recipe, recipe_from

INDEX = "rows.json"
Batch = tuple[Rows, Tensor]


def detector_recipe() -> Recipe:
    return Recipe(epochs=10, rate=3e-4, batch_size=2, optimizer="adafactor", warmup=0.03, max_gradient_norm=10.0)


@dataclass
class Item:
    """One sample, with its rows under every model. It lies wholly in training or wholly outside it."""

    keys: list[str]
    """Its queries' keys in the caches of embeddings."""
    seen_by: list[bool]
    """For each model, whether it was tuned on this item. The first model is the clean one."""
    held_out: bool
    loss_keys: list[str] | None = None
    """Their keys in the caches of losses, where those differ."""


@dataclass
class Index:
    """Where a detector's rows lie in a store. It holds no text."""

    store: str
    losses: list[str]
    """A cache for each model."""
    embeddings: list[str]
    """The caches that all models share: the text's, then the media's if there is one."""
    items: list[Item]
    origin: dict[str, Any]
    """What the detector's card is to record of how the rows were made."""

    def write(self, path: Path) -> None:
        with written_whole(path) as draft:
            draft.write_text(json.dumps(asdict(self)))


class DetectorData(LightningDataModule):
    """The rows of each item under a clean model, a leaked one and any controls."""

    def __init__(self, index: str, batch_size: int = 2, seed: int = 0) -> None:
        """
        Args:
            index: The rows.json in the folder of a detector that `lit-mia run` has trained.
            batch_size: Items in a step, each with all its neighbours under all models.
            seed: Decides the order of training.
        """
        super().__init__()
        self.path = Path(index)
        self.batch_size = batch_size
        self.seed = seed

    @cached_property
    def index(self) -> Index:
        fields = read_json(self.path)
        fields["items"] = [Item(**item) for item in fields["items"]]
        return Index(**fields)

    def items(self, held_out: bool) -> list[Item]:
        return [item for item in self.index.items if item.held_out == held_out]

    def rows(self, item: Item) -> list[Rows]:
        """Under each model in turn."""
        shared = [[self._read(cache, key) for cache in self.index.embeddings] for key in item.keys]
        return [
            Rows.joined(
                [
                    Rows.of(self._read(cache, key), *rest)
                    for key, rest in zip(item.loss_keys or item.keys, shared, strict=True)
                ]
            )
            for cache in self.index.losses
        ]

    @cached_property
    def _store(self) -> Store:
        return Store(self.index.store)

    def _read(self, cache: str, key: str) -> Measurement:
        if (measurement := self._store.read(cache, key)) is None:
            raise InputError(f"{self.path}: a measurement is gone from {self.index.store}. Run the experiment again.")
        return measurement

    def card(self, own_loss: bool) -> Card:
        """With the z-score's statistics over all training rows, whatever their label."""
        count, sums = 0, torch.zeros(2, 3, dtype=torch.float64)
        for item in self.items(held_out=False):
            rows = Rows.joined(self.rows(item))
            count += len(rows.losses)
            sums += torch.stack([rows.losses.double().sum(0), rows.losses.double().square().sum(0)])
        mean, square = sums / count
        if not mean.isfinite().all():
            raise InputError(f"{self.path}: some losses are not finite. Measure with `dtype` float32 or bfloat16.")
        spread = (square - mean.square()).clamp_min(1e-12).sqrt()
        widths = rows.differences.shape[1], rows.media.shape[1]
        controls = len(self.index.losses) > 2
        return Card(*widths, own_loss, mean.tolist(), spread.tolist(), controls=controls, **self.index.origin)

    def _batch(self, items: Sequence[Item]) -> Batch:
        pairs = [*zip(self.rows(item), item.seen_by, strict=True) for item in items]
        labels = torch.cat([torch.full((len(rows.losses),), int(seen)) for rows, seen in pairs])
        return Rows.joined([rows for rows, _ in pairs]), labels

    def train_dataloader(self) -> DataLoader:
        order, items = torch.Generator().manual_seed(self.seed), cast(Any, self.items(held_out=False))
        return DataLoader(items, self.batch_size, shuffle=True, generator=order, collate_fn=self._batch)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(cast(Any, self.items(held_out=True)), self.batch_size, collate_fn=self._batch)


class DetectorTraining(LightningModule):
    """Trains a detector on `DetectorData`, and writes a folder that the `fimmia` attack reads."""

    def __init__(
        self, out: str, recipe: Recipe | None = None, own_loss: bool = True, false_alarms: float = 0.05
    ) -> None:
        """
        Args:
            out: The folder to write. It must not exist yet.
            recipe: How to train. Under `lit-mia fit`, the trainer and the data set epochs and batch size.
            own_loss: Read the logarithms of the item's and the neighbour's loss, beside their difference.
            false_alarms: With controls, the share of held-out items that may be flagged under a model that did not
                see them.
        """
        super().__init__()
        self.out = Path(out)
        self.recipe = recipe_from(recipe or detector_recipe())
        self.own_loss = own_loss
        self.false_alarms = false_alarms
        settings = {"out": str(out), "recipe": asdict(self.recipe), "own_loss": own_loss, "false_alarms": false_alarms}
        self.save_hyperparameters(settings, logger=False)

    @property
    def data(self) -> DetectorData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.out.exists():
            raise InputError(f"{self.out}: exists already. Name a new folder; a detector is never overwritten.")
        torch.manual_seed(self.recipe.seed)
        if not hasattr(self, "detector"):
            self.detector = Detector(self.data.card(self.own_loss))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["card"] = asdict(self.detector.card)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not hasattr(self, "detector"):  # under `load_from_checkpoint` there is no data to size it by
            self.detector = Detector(Card(**checkpoint["card"]))

    def forward(self, rows: Rows) -> Tensor:
        return self.detector(rows)

    def _loss(self, batch: Batch, name: str) -> Tensor:
        rows, labels = batch
        loss = F.cross_entropy(self.detector(rows), labels)
        self.log(
            name, loss, on_step=False, on_epoch=True, batch_size=len(labels), sync_dist=self.trainer.world_size > 1
        )
        return loss

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self._loss(batch, "train_loss")

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._loss(batch, "val_loss")

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.recipe.max_gradient_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.recipe.max_gradient_norm)

    def configure_optimizers(self) -> Any:
        optimizer = optimisers.optimizer(list(self.parameters()), self.recipe)
        schedule = optimisers.schedule(optimizer, self.recipe, int(self.trainer.estimated_stepping_batches))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_fit_end(self) -> None:
        if not self.trainer.is_global_zero:
            return
        detector = self.detector.cpu().eval()
        if detector.card.controls:
            # The held-out items give the guarantee. They are few and may all be hard, so the others may raise it.
            parts = (self._unseen_scores(held_out) for held_out in (True, False))
            detector.card.threshold = max(0.5, *(alarm_threshold(scores, self.false_alarms) for scores in parts))
        with written_whole(self.out) as draft:
            detector.save(draft)
            self.data.index.write(draft / INDEX)

    def _unseen_scores(self, held_out: bool) -> list[float]:
        """Each item's highest score under a model that did not see it."""
        by_item = (zip(self.data.rows(item), item.seen_by, strict=True) for item in self.data.items(held_out))
        return [max(self.detector.score(rows) for rows, seen in pairs if not seen) for pairs in by_item]


def alarm_threshold(scores: Sequence[float], rate: float) -> float:
    """A further score like these exceeds it with probability at most `rate`, or 1 / (n + 1) if there are too few.

    >>> alarm_threshold(range(1, 100), 0.05)
    95
    """
    return sorted(scores)[min(math.ceil(round((len(scores) + 1) * (1 - rate), 9)), len(scores)) - 1]
