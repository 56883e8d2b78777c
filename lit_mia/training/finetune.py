"""Fine-tuning any family, in full or with LoRA."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.strategies import FSDPStrategy
from safetensors import SafetensorError
from torch import Tensor, nn
lazy from peft import LoraConfig, get_peft_model

from lit_mia.data.batches import Batch, Collate, sample_loader, usual_workers
from lit_mia.errors import InputError, refuse
from lit_mia.extras import import_bitsandbytes_offline
from lit_mia.hashing import seed_for
from lit_mia.metrics.anls import ANLS
from lit_mia.models.checkpoints.manifest import write_manifest
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import from_settings, open_local
from lit_mia.sample import Query, Sample
from lit_mia.store import written_whole
from lit_mia.training import optimisers
from lit_mia.training.prefetch import Prefetch
from lit_mia.training.recipe import Recipe, recipe_fields, recipe_from


class FineTune(LightningModule):
    """Trains a copy of `base`, and writes a folder that `--model` loads."""

    is_private = False

    def __init__(self, base: str | LocalModel, out: str, recipe: Recipe | None = None) -> None:
        """
        Args:
            base: The model to start from.
            out: The folder to write. It must not exist yet.
            recipe: How to train. Under `lit-mia fit`, the trainer and the data set epochs, precision and batch size.
        """
        super().__init__()
        self.base = _opened(base)
        self.out = Path(out)
        self.recipe = recipe_from(recipe or Recipe())
        described = {"family": self.base.family, "settings": self.base.settings}
        self.save_hyperparameters({"base": described, "out": str(out), "recipe": asdict(self.recipe)}, logger=False)
        refuse(self.problems(self.base, self.recipe))
        self.model, self.network = self._fresh_copy()
        self.anls = ANLS()
        self.strict_loading = False  # checkpoints leave the frozen weights out
        self._trained = {f"network.{name}" for name, w in self.network.named_parameters() if w.requires_grad}
        self._batch_size = self.recipe.batch_size
        self._best_anls = -1.0
        self._best_weights: dict[str, Tensor] = {}

    @classmethod
    def problems(cls, base: LocalModel, recipe: Recipe) -> list[str]:
        """Why this module cannot train `base` by this recipe."""
        faults = {
            "LoRA cannot go on top of an adapter. Merge it first, or train in full": recipe.lora and base.adapter,
            "float16 weights cannot be trained. Set `dtype` to float32 or bfloat16": base.dtype == "float16",
            "quantised weights cannot be trained. Use `lora`": base.is_quantized and not recipe.lora,
            "this module gives no privacy guarantee. Use PrivateFineTune": recipe.privacy and not cls.is_private,
        }
        return [f"training {base.name}: {fault}." for fault, found in faults.items() if found]

    def _fresh_copy(self) -> tuple[LocalModel, nn.Module]:
        # Half precision would round most steps away, so weights that are trained are kept in float32.
        in_full = self.base.is_half_precision and not self.recipe.lora
        model = replace(self.base, dtype="float32" if in_full else self.base.dtype)
        model.device = self.base.device
        model.feature_cache.store = self.base.feature_cache.store
        if (lora := self.recipe.lora) is None:
            return model, model.network
        import_bitsandbytes_offline()
        targets = lora.targets or model.lora_targets
        config = LoraConfig(
            r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=targets, **lora.options or {}
        )
        network = model.network
        torch.manual_seed(self.recipe.seed)
        try:
            return model, get_peft_model(network, config)
        except ValueError as error:
            raise InputError(f"training {model.name}: `lora.targets` does not fit it ({error}).") from error

    def loader(self, samples: Sequence[Sample], batch_size: int, seed: int | None, workers: int | None) -> Any:
        refuse(self.model.problems([*sample.queries for sample in samples[:1]]))
        if seed is not None:
            self._batch_size = batch_size
        return sample_loader(samples, batch_size, seed, *self._prefetching(samples, workers))

    def _prefetching(self, samples: Sequence[Sample], workers: int | None) -> tuple[int, Collate]:
        if not any(sample.media for sample in samples):
            return workers or 0, Batch
        device = self.trainer.strategy.root_device
        return usual_workers(device, samples) if workers is None else workers, Prefetch(self.model)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        self.model.device = device  # the model makes its own tensors from the samples
        self.model.prefetched = getattr(batch, "media", {})
        return batch

    def forward(self, queries: Sequence[Query]) -> Tensor:
        """Each query's loss."""
        self.model.device = self.device
        return self.model.losses(queries)

    def on_train_start(self) -> None:
        if self.out.exists():
            raise InputError(f"{self.out}: exists already. Name a new folder; a checkpoint is never overwritten.")
        self.network.train()

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(seed_for(self.recipe.seed, self.current_epoch, self.global_rank))  # dropout survives a resume

    def document_losses(self, samples: Batch) -> Tensor:
        """For each document, the mean loss of its questions."""
        losses = self.model.training_losses([*sample.queries for sample in samples], self.recipe.loss_on or "assistant")
        return torch.stack([own.mean() for own in losses.split([len(sample.queries) for sample in samples])])

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.document_losses(batch).mean()
        if not loss.isfinite():
            ids = ", ".join(sample.id for sample in batch)
            raise InputError(f"training {self.base.name}: the loss on samples {ids} is not finite. Lower `rate`.")
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(batch), sync_dist=True)
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if (limit := self.recipe.max_gradient_norm) is None:
            return
        if isinstance(self.trainer.strategy, FSDPStrategy):
            self.trainer.strategy.model.clip_grad_norm_(limit)  # type: ignore[union-attr, operator]
        else:
            nn.utils.clip_grad_norm_(self.parameters(), limit)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        queries = [*sample.queries for sample in batch]
        self.anls.update(self.model.answer(queries), [query.answers for query in queries])

    def on_validation_epoch_end(self) -> None:
        anls = self.anls.compute().item()
        self.anls.reset()
        self.log("val_anls", anls, sync_dist=True)
        if self.recipe.patience and anls > self._best_anls and not self.trainer.sanity_checking:
            self._best_anls, self._best_weights = anls, self._weights()

    def configure_optimizers(self) -> Any:
        optimizer = optimisers.optimizer([w for w in self.parameters() if w.requires_grad], self.recipe)
        schedule = optimisers.schedule(optimizer, self.recipe, int(self.trainer.estimated_stepping_batches))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_callbacks(self) -> list[Callback]:
        callbacks: list[Callback] = []
        if self.recipe.patience:
            callbacks.append(EarlyStopping("val_anls", patience=self.recipe.patience, mode="max"))
        if (enough := self.recipe.stop_loss) is not None:
            callbacks.append(
                EarlyStopping("train_loss", patience=10**9, stopping_threshold=enough, check_on_train_epoch_end=True)
            )
        return callbacks

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {name: w for name, w in checkpoint["state_dict"].items() if name in self._trained}
        checkpoint["best"] = [self._best_anls, self._best_weights]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if set(checkpoint["state_dict"]) != self._trained:
            raise InputError("the checkpoint to resume from holds another model or recipe. Name the right one.")
        self._best_anls, self._best_weights = checkpoint["best"]

    def on_train_end(self) -> None:
        self.export(self.out, self._best_weights)

    def export(self, folder: Path, weights: dict[str, Tensor] | None = None) -> None:
        """Write the model, by default with its present weights. Every process must call it."""
        sharded = isinstance(self.trainer.strategy, FSDPStrategy)
        weights = weights or (self._weights() if sharded else {})
        if self.trainer.is_global_zero:
            model, network = self._fresh_copy() if sharded else (self.model, self.network)
            network.load_state_dict({name.removeprefix("network."): w for name, w in weights.items()}, strict=False)
            with written_whole(folder) as draft, _as_os_error(folder):
                draft.mkdir()
                if self.recipe.lora:
                    network.save_pretrained(draft, save_embedding_layers=False)  # type: ignore[operator]
                else:
                    model.save(draft)
                self.write_records(draft)
        self.trainer.strategy.barrier()

    def write_records(self, folder: Path) -> None:
        base = self.base
        write_manifest(
            folder, base.family, base.settings, [*base.sources(), base.adapter], recipe_fields(self.followed_recipe())
        )

    def followed_recipe(self) -> Recipe:
        """With what the trainer and the data decided, since references are trained by it."""
        trainer, epochs = self.trainer, self.trainer.max_epochs or -1
        steps_an_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        if trainer.max_steps > 0:
            by_steps = math.ceil(trainer.max_steps / steps_an_epoch)
            epochs = min(epochs, by_steps) if epochs > 0 else by_steps
        return replace(
            self.recipe,
            epochs=epochs if epochs > 0 else max(trainer.current_epoch, 1),
            batch_size=self._batch_size * trainer.accumulate_grad_batches,
            precision="32-true" if trainer.precision in ("32-true", "64-true") else "bf16-mixed",
        )

    def _weights(self) -> dict[str, Tensor]:
        state = self.trainer.strategy.lightning_module_state_dict()
        return {name: weight.to("cpu", copy=True) for name, weight in state.items() if name in self._trained}


def _opened(base: str | LocalModel | dict[str, Any]) -> LocalModel:
    """`load_from_checkpoint` gives the plain settings that were saved."""
    if isinstance(base, dict):
        return from_settings(base["family"], base["settings"])
    return open_local(base) if isinstance(base, str) else base


@contextmanager
def _as_os_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:  # as it reports a full disk
        raise OSError(f"{folder}: cannot be written ({error})") from error
