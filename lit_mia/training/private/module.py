"""Fine-tuning with DP-SGD (Abadi et al. 2016), where the protected unit is a whole document or provider."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.trainer.states import TrainerFn
from torch.optim import Optimizer

from lit_mia.data.batches import Batch
from lit_mia.errors import InputError, refuse
from lit_mia.models.checkpoints.manifest import PRIVACY
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.training import optimisers
from lit_mia.training.finetune import FineTune
from lit_mia.training.private.batches import PoissonBatches, unit_problems, units_of
from lit_mia.training.private.budget import Budget
from lit_mia.training.private.gradients import UnitGradients
from lit_mia.training.recipe import Privacy, Recipe
lazy from lit_mia.training.private.optimizer import UnitOptimizer


class PrivateFineTune(FineTune):
    """Trains a copy of `base` within `recipe.privacy`, and writes the guarantee beside it as privacy.json.

    It draws its own batches from whatever data it is given, by `recipe.batch_size`, and logs nothing about them.
    """

    is_private = True

    def __init__(self, base: str | LocalModel, out: str, recipe: Recipe) -> None:
        """
        Args:
            base: The model to start from. The guarantee does not cover what it has already seen.
            out: The folder to write. It must not exist yet.
            recipe: How to train, with `privacy`. Under `lit-mia fit`, the trainer sets epochs and precision.
        """
        super().__init__(base, out, recipe)
        assert self.recipe.privacy
        self.privacy: Privacy = self.recipe.privacy
        self.batches: PoissonBatches | None = None
        self._resumed_from: dict[str, Any] | None = None
        self.automatic_optimization = False

    @classmethod
    def problems(cls, base: LocalModel, recipe: Recipe) -> list[str]:
        faults = {
            "PrivateFineTune needs a budget. Set `privacy.epsilon` in its recipe": not recipe.privacy,
            "`stop_loss` reads the training loss, which has no noise. Leave it out": recipe.stop_loss is not None,
            "`patience` lets unprotected documents choose the model. Leave it out": recipe.patience,
        }
        own = [f"training {base.name} privately: {fault}." for fault, found in faults.items() if found]
        return [*super().problems(base, recipe), *own]

    def configure_callbacks(self) -> list[Callback]:
        if self.trainer.state.fn == TrainerFn.FITTING:  # no other hook comes before the strategy starts
            refuse(_trainer_problems(self.trainer))
        return []

    def loader(self, samples: Sequence[Sample], batch_size: int, seed: int | None, workers: int | None) -> Any:
        """For training, Poisson batches in the place of the data's own."""
        if seed is None:
            return super().loader(samples, batch_size, seed, workers)
        refuse(unit_problems(samples, self.privacy, self.recipe.batch_size))
        units, share = units_of(samples, self.privacy), (self.global_rank, self.trainer.world_size)
        self.batches = PoissonBatches(units, self.recipe.batch_size, *share, *self._prefetching(samples, workers))
        return self.batches

    def configure_optimizers(self) -> Any:
        steps, epochs = int(self.trainer.estimated_stepping_batches), self.trainer.max_epochs or -1
        if self.trainer.train_dataloader is None:  # Lightning has not needed it to count the steps
            self.trainer.fit_loop.setup_data()
        batches = self.trainer.train_dataloader
        if not isinstance(batches, PoissonBatches) or batches is not self.batches:
            raise InputError(
                "private training draws its own batches. Give a new Trainer one of lit_mia's DataModules, such as "
                "lit_mia.data.batches.SampleLists, and not a loader."
            )
        assert batches is not None
        steps = min(steps, batches.steps_for(epochs)) if epochs > 0 else steps
        self.budget = Budget(self.privacy, batches.sample_rate, steps)
        if self._resumed_from is not None:
            self.budget.resume(self._resumed_from)
        self.optimizer = UnitOptimizer(
            optimisers.optimizer([weight for weight in self.parameters() if weight.requires_grad], self.recipe),
            noise_multiplier=self.budget.noise_multiplier,
            clip_norm=self.privacy.clip_norm,
            batch_size=self.recipe.batch_size,
        )
        self.optimizer.attach_step_hook(lambda _: self.budget.spend_step())
        self.gradients = UnitGradients(
            self.model, self.optimizer.weights, self.privacy.pass_size, self.recipe.loss_on or "assistant"
        )
        self.schedule = optimisers.schedule(self.optimizer, self.recipe, self.budget.steps)
        return {"optimizer": self.optimizer, "lr_scheduler": self.schedule}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> int | None:
        if torch.is_anomaly_enabled():
            raise InputError(
                "private training: `detect_anomaly` would show which batch holds a faulty document. Leave it out."
            )
        return -1 if self._stop_if_spent() else None

    def _stop_if_spent(self) -> bool:
        if is_spent := self.budget.steps_taken >= self.budget.steps:
            self.trainer.should_stop = True
        return is_spent

    def training_step(self, batch: Batch, batch_idx: int) -> None:  # type: ignore[override]
        for gradients in self.gradients.of(list(batch)):
            self.optimizer.add(gradients)
        self.optimizers().step()  # type: ignore[union-attr]
        self.schedule.step()
        self._stop_if_spent()

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        """`max_gradient_norm` does not apply: each unit has been clipped."""

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["budget"] = self.budget.state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._resumed_from = checkpoint.get("budget", {})

    def write_records(self, folder: Path) -> None:
        super().write_records(folder)
        (folder / PRIVACY).write_text(json.dumps(self.budget.statement(), indent=2))


def _trainer_problems(trainer: Trainer) -> list[str]:
    faults = {
        "`accumulate_grad_batches` must be 1. Raise the recipe's `batch_size`, which takes no more memory": (
            trainer.accumulate_grad_batches != 1
        ),
        "`gradient_clip_val` does not apply. Set `privacy.clip_norm`": trainer.gradient_clip_val,
        "`precision` must be 32-true or bf16-mixed, since loss scaling would change what is clipped": (
            trainer.precision not in ("32-true", "bf16-mixed")
        ),
        "`strategy` must be auto or ddp, since each process clips whole gradients": (
            type(trainer.strategy) not in (SingleDeviceStrategy, DDPStrategy)
        ),
        "the noise depends on the number of steps. Set `max_epochs` or `max_steps`": (
            trainer.max_epochs == -1 and trainer.max_steps == -1
        ),
        "EarlyStopping lets unprotected documents choose the model. Leave it out": any(
            isinstance(callback, EarlyStopping)
            for callback in trainer.callbacks  # type: ignore[attr-defined]
        ),
        "`overfit_batches` would score the training data with no noise. Leave it out": (
            trainer.overfit_batches  # type: ignore[attr-defined]
        ),
    }
    return [f"private training: {fault}." for fault, found in faults.items() if found]
