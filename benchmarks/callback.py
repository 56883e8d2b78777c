"""What the leakage callback adds to a run of TRL's trainer, at its default settings."""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks import tickets
from benchmarks.outside import SMOLLM, sft, trainer_settings
from benchmarks.timing import Options, record, timed
from lit_mia.callbacks.transformers import LeakageTrainerCallback


class TimedCallback(LeakageTrainerCallback):
    """Two runs differ by more than the callback takes, so it is timed within one."""

    seconds = 0.0

    def on_train_begin(self, *given: Any, **held: Any) -> None:
        self.seconds += timed(lambda: LeakageTrainerCallback.on_train_begin(self, *given, **held))[0]

    def on_step_end(self, *given: Any, **held: Any) -> None:
        self.seconds += timed(lambda: LeakageTrainerCallback.on_step_end(self, *given, **held))[0]


def callback(options: Options) -> dict[str, Any]:
    """1,500 conversations for 3 epochs. With `--quick`, a quarter of the run and of the measured records."""
    share = 4 if options.quick else 1
    rows = list(map(tickets.ticket, tickets.shops(1564, 0)))
    trained, watch = rows[64:][: 1500 // share], TimedCallback(rows[64:128], rows[:64], records=64 // share)
    with tempfile.TemporaryDirectory() as out:
        settings = trainer_settings(Path(out), 3, 2e-4, 0, save_strategy="no")
        seconds, _ = timed(lambda: sft(options.model or SMOLLM, trained, settings, callbacks=[watch]))
    added = round(watch.seconds / (seconds - watch.seconds), 3)
    return record(seconds - watch.seconds, seconds, added=added, checks=len(watch.history))
