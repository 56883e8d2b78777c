"""Running a fine-tuning module to its end: with progress, resuming, and smaller steps if memory runs out."""

import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.utilities.memory import garbage_collection_cuda
lazy from transformers import PreTrainedModel

from lit_mia.data.batches import SampleLists
from lit_mia.errors import InputError
from lit_mia.interrupts import stoppable
from lit_mia.models.cpu_matmul import fast_cpu_matmul
from lit_mia.models.hardware import first_device, has_fast_bfloat16, tensor_cores
from lit_mia.training.finetune import FineTune
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.recipe import Recipe
from lit_mia.training.trainer import Trainers

SECONDS_BETWEEN_CHECKPOINTS = 60


def module_for(recipe: Recipe) -> type[FineTune]:
    return PrivateFineTune if recipe.privacy else FineTune


@fast_cpu_matmul()
def fit(
    new_module: Callable[[], FineTune], data: SampleLists, resume_file: Path, trainers: Trainers, title: str
) -> None:
    """If a batch does not fit in memory, split it into ever more parts and accumulate their gradients. Last of all,
    compute the activations twice in place of keeping them."""
    batch_size = data.batch_size
    may_round = has_fast_bfloat16(first_device(trainers.hardware.accelerator))  # emulated, it is 50 times slower
    unvalidated: dict[str, Any] = {} if data.validation else {"limit_val_batches": 0}
    attempts = [(count, trainers.hardware.recompute) for count in range(1, batch_size + 1) if batch_size % count == 0]
    for count, recomputes in dict.fromkeys([*attempts, (batch_size, True)]):
        module, data.batch_size = new_module(), batch_size // count
        if recomputes and not module.is_private:  # whose gradients are read from each layer's one call
            _recompute_activations(module)
        trainer = trainers.build(
            title,
            [KeepResumable(resume_file)],
            accumulate_grad_batches=count,
            max_epochs=module.recipe.epochs,
            precision=module.recipe.precision if may_round else "32-true",
            **unvalidated,
        )
        try:
            with stoppable(), tensor_cores():
                resumed = resume_file if zipfile.is_zipfile(resume_file) else None  # one cut short is no use
                trainer.fit(module, datamodule=data, ckpt_path=resumed, weights_only=True)
        except torch.OutOfMemoryError as error:
            if (count == batch_size and recomputes) or trainer.world_size > 1 or module.is_private:
                less = "`privacy.pass_size`" if module.is_private else "`batch_size`, set `hardware.recompute`"
                raise InputError(
                    f"{title}: out of device memory. Lower {less}, or use `lora` or `precision: bf16-mixed`."
                ) from error
        else:
            if trainer.is_global_zero:
                resume_file.unlink(missing_ok=True)
            return
        data.trainer = None
        del module, trainer
        garbage_collection_cuda()


def _recompute_activations(module: FineTune) -> None:
    for part in module.modules():
        if isinstance(part, PreTrainedModel) and part.supports_gradient_checkpointing:
            part.activation_checkpointing_enable()


class KeepResumable(Checkpoint):
    """Saves between epochs, where a resumed run repeats an unbroken one. The last epoch writes the model itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if not is_last and trainer.strategy.broadcast(time.monotonic() - self.saved >= SECONDS_BETWEEN_CHECKPOINTS):
            draft = self.path.with_suffix(".draft")
            trainer.save_checkpoint(draft, weights_only=False)
            if trainer.is_global_zero:
                draft.replace(self.path)
            self.saved = time.monotonic()
