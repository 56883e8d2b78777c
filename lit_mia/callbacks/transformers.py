"""Leakage during a run of transformers' Trainer, or of TRL's."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm
from transformers import TrainerCallback

from lit_mia.callbacks.watch import Watch


@dataclass(eq=False)
class LeakageTrainerCallback(Watch, TrainerCallback):
    """Prints `leakage/...` and adds it to the trainer's `state.log_history`, and can stop it at a limit."""

    log: Callable[[dict[str, float]], object] | None = None
    """Also gets each check's figures, such as `wandb.log`. A Trainer gives a callback no way to its own loggers."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **held: Any) -> None:
        model = self._as_model(held["model"], self.processor or held.get("processing_class"))
        records_a_step = args.train_batch_size * args.gradient_accumulation_steps
        self._log(state, self._begin(model, state.global_step, state.max_steps, records_a_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._is_due(state.global_step, is_last=state.global_step == state.max_steps):
            self._log(state, figures := self._check(state.global_step))
            control.should_training_stop |= self._is_over_limit(figures)

    def _log(self, state: Any, figures: dict[str, float]) -> None:
        state.log_history.append({**figures, "step": state.global_step})
        if state.is_world_process_zero:
            shown = ", ".join(f"{name} {value:.3g}" for name, value in figures.items())
            tqdm.write(f"Step {state.global_step}: {shown}", file=sys.stderr)
            if self.log:
                self.log(figures)
