"""The demo's training on all cores: alone, and beside a process that keeps one of them busy.

`ratio` is how many times longer it then takes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import Options, peaks, timed
from lit_mia.data.invoices import Invoices
from lit_mia.models.vt5 import VT5
from lit_mia.runner import Runner
from lit_mia.store import Store
from lit_mia.training.recipe import Hardware, Recipe


def busy_machine(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        samples = Invoices(Path(out), 16 if options.quick else 64, 2).split.audited
        base, runner = VT5("google-t5/t5-small", image_size=56), Runner(Store(Path(out, "store")), Hardware("cpu"))

        def training(seed: int) -> float:
            return timed(lambda: runner.helper_model(base, samples, Recipe(epochs=1, batch_size=4, seed=seed)))[0]

        training(0)  # encodes the pages
        alone, other = training(1), subprocess.Popen([sys.executable, "-c", "while True: pass"])
        try:
            beside = training(2)
        finally:
            other.kill()
    return {"ratio": round(beside / alone, 2), "seconds_alone": round(alone, 1), "seconds": round(beside, 1), **peaks()}
