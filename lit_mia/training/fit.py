"""Running a fine-tuning module to its end: with progress, resuming, and smaller steps if memory runs out."""

import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.memory import garbage_collection_cuda

from lit_mia.data.batches import ordered_loader
from lit_mia.errors import InputError
from lit_mia.models.cpu_products import fast_cpu_products
from lit_mia.progress import progress
from lit_mia.sample import Sample
from lit_mia.training.finetune import FineTune
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.recipe import Hardware, Recipe

SECONDS_BETWEEN_CHECKPOINTS = 60


def module_for(recipe: Recipe) -> type[FineTune]:
    return PrivateFineTune if recipe.privacy else FineTune


@fast_cpu_products()
def fit(
    new_module: Callable[[], FineTune],
    batch_size: int,
    samples: Sequence[Sample],
    validation: Sequence[Sample],
    resume_file: Path,
    hardware: Hardware,
    title: str,
    logger: Logger | None = None,
) -> None:
    """Train in one part a step, and then in ever more parts until they fit in memory."""
    for count in (count for count in range(1, batch_size + 1) if batch_size % count == 0):
        module = new_module()
        trainer = Trainer(
            accelerator=hardware.accelerator,
            devices=hardware.devices,
            num_nodes=hardware.num_nodes,
            strategy=_strategy(hardware),
            accumulate_grad_batches=count,
            callbacks=[ShowProgress(title), KeepResumable(resume_file)],
            logger=logger or False,
            log_every_n_steps=1,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=None if validation else 0,
            **module.trainer_options(),
        )
        try:
            trainer.fit(
                module,
                module.loader(list(samples), batch_size // count),
                ordered_loader(validation, batch_size // count) if validation else None,
                ckpt_path=resume_file if zipfile.is_zipfile(resume_file) else None,  # one cut short is no use
                weights_only=True,
            )
        except torch.OutOfMemoryError as error:
            if count == batch_size or trainer.world_size > 1 or module.is_private:
                size = "privacy.pass_size" if module.is_private else "batch_size"
                raise InputError(
                    f"{title}: out of device memory. Lower `{size}`, or use `lora` or `precision: bf16-mixed`."
                ) from error
        else:
            if trainer.is_global_zero:
                resume_file.unlink(missing_ok=True)
            return
        del module, trainer
        garbage_collection_cuda()


def _strategy(hardware: Hardware) -> str:
    if hardware.strategy == "fsdp":
        return "fsdp"
    # Real checkpoints have weights that the loss never uses.
    return "auto" if hardware.devices == 1 and hardware.num_nodes == 1 else "ddp_find_unused_parameters_true"


class ShowProgress(Callback):
    """One bar over all epochs, so that its time left is the whole run's."""

    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        batches = int(trainer.num_training_batches)
        total = trainer.max_steps if trainer.max_steps > 0 else batches * (trainer.max_epochs or 1)
        done = batches * trainer.current_epoch
        self.bar = progress(self.title, total, "batch", done=done, shown=trainer.is_global_zero)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.set_postfix({name: float(value) for name, value in trainer.callback_metrics.items()}, refresh=False)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()


class KeepResumable(Checkpoint):
    """Saves between epochs, where a resumed run repeats an unbroken one. The last epoch writes the model itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if not is_last and trainer.strategy.broadcast(time.monotonic() - self.saved >= SECONDS_BETWEEN_CHECKPOINTS):
            draft = self.path.with_suffix(".draft")
            trainer.save_checkpoint(draft)
            if trainer.is_global_zero:
                draft.replace(self.path)
            self.saved = time.monotonic()
