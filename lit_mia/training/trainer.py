"""The one place that builds a Trainer, from the run's hardware and the user's own `trainer:` settings."""

from argparse import ArgumentError
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser, Namespace
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger

from lit_mia.errors import InputError, refuse
from lit_mia.progress import progress
from lit_mia.training.recipe import Hardware

SET_ELSEWHERE = {
    **dict.fromkeys(("accelerator", "devices", "num_nodes"), "`hardware`"),
    **dict.fromkeys(("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time"), "the recipe's `epochs`"),
    **dict.fromkeys(("limit_train_batches", "overfit_batches", "fast_dev_run"), "the data's `members`"),
    **dict.fromkeys(("gradient_clip_val", "gradient_clip_algorithm"), "the recipe's `max_gradient_norm`"),
    "precision": "the recipe's `precision`",
    "accumulate_grad_batches": "the recipe's `batch_size`",
}
"""These change the model, so they belong to what is recorded with it."""


@dataclass(frozen=True)
class Trainers:
    hardware: Hardware = field(default_factory=Hardware)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Trainer's own arguments: objects, or `class_path` and `init_args`, from which each model gets new ones."""
    folder: Path | None = None
    run_logger: Callable[[str], Logger] | None = None
    """From a model's title, a logger that writes to the run's own log."""

    def user_arguments(self) -> dict[str, Any]:
        refuse(
            f"`trainer.{name}` cannot be set. Use {SET_ELSEWHERE[name]}."
            for name in self.settings
            if name in SET_ELSEWHERE
        )
        if not self.settings:
            return {}
        parser = ArgumentParser(exit_on_error=False)
        parser.add_class_arguments(Trainer, "trainer", instantiate=False)
        try:
            made = parser.instantiate(parser.parse_object({"trainer": plain_copy(self.settings)})).trainer
        except (ArgumentError, TypeError, ValueError) as error:
            raise InputError(f"`trainer` takes the arguments of Lightning's Trainer. {error}") from error
        return {name: made[name] for name in self.settings}

    @property
    def is_sharded(self) -> bool:
        return "fsdp" in str(self.settings.get("strategy", self.hardware.strategy)).lower()

    def build(self, title: str, callbacks: Sequence[Callback] = (), *, alone: bool = False, **needed: Any) -> Trainer:
        """With `alone`, this process trains by itself while any others wait."""
        given, hardware = self.user_arguments(), self.hardware
        callbacks = [*callbacks, *_listed(given.pop("callbacks", None))]
        has_bar = given.get("enable_progress_bar") or any(isinstance(one, ProgressBar) for one in callbacks)
        logger = given.pop("logger", None)
        loggers = [CSVLogger(self.folder or ".")] if logger is True else _listed(logger)
        usual: dict[str, Any] = {
            "accelerator": hardware.accelerator,
            "devices": hardware.devices,
            "num_nodes": hardware.num_nodes,
            "strategy": _strategy(hardware),
            "default_root_dir": self.folder,
            "callbacks": callbacks if has_bar else [ShowProgress(title), *callbacks],
            "logger": [*loggers, *([self.run_logger(title)] if self.run_logger else [])] or False,
            "log_every_n_steps": 1,
            "enable_checkpointing": any(isinstance(one, Checkpoint) for one in callbacks),
            "enable_progress_bar": bool(has_bar),
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
        }
        single: dict[str, Any] = {"devices": 1, "num_nodes": 1, "strategy": "auto", "plugins": [LightningEnvironment()]}
        return Trainer(**usual | given | needed | (single if alone else {}))


def plain_copy(value: Any) -> Any:
    """New dicts and lists round the same objects, since the parser writes into those that it is given."""
    if isinstance(value, Namespace | Mapping):
        return {key: plain_copy(item) for key, item in (vars(value) if isinstance(value, Namespace) else value).items()}
    return list(map(plain_copy, value)) if isinstance(value, list) else value


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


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
