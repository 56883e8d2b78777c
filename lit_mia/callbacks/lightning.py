"""Leakage during a run of Lightning's Trainer."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from lit_mia.callbacks.watch import Watch
from lit_mia.errors import InputError
from lit_mia.models.local import LocalModel
from lit_mia.training.finetune import FineTune


class LeakageCallback(Watch, Callback):
    """Logs `leakage/...` to the trainer's loggers, and can stop it at a limit.

    The module is one of lit_mia's, or any that holds a transformers or PEFT model.
    """

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if getattr(module, "is_private", False) and (self.max_auc, self.max_extracted) != (None, None):
            raise InputError(
                "LeakageCallback: to stop by what the data shows would void the privacy guarantee. Set no limit."
            )
        batch = getattr(trainer.train_dataloader, "batch_size", None) or getattr(module, "_batch_size", 1)
        steps, records_a_step = trainer.estimated_stepping_batches, batch * trainer.accumulate_grad_batches
        with trainer.precision_plugin.forward_context():
            _log(trainer, self._begin(self._model_in(module), trainer.global_step, steps, records_a_step))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._is_due(trainer.global_step, is_last=trainer.global_step == trainer.estimated_stepping_batches):
            with trainer.precision_plugin.forward_context():
                _log(trainer, figures := self._check(trainer.global_step))
            trainer.should_stop |= trainer.strategy.reduce_boolean_decision(self._is_over_limit(figures), all=False)

    def _model_in(self, module: LightningModule) -> LocalModel:
        if isinstance(module, FineTune):
            module.model.device = module.device
            return module.model
        networks = (own for own in module.modules() if hasattr(own, "save_pretrained") and hasattr(own, "generate"))
        if (network := next(networks, None)) is None:
            raise InputError(f"LeakageCallback: {type(module).__name__} holds no transformers model that generates.")
        return self._as_model(network, self.processor)


def _log(trainer: Trainer, figures: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(figures, trainer.global_step)
