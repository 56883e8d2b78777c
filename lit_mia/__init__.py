"""Did this multimodal model memorise this data?"""

from pathlib import Path
from typing import Any

from lit_mia.errors import InputError
from lit_mia.startup import tune_process
lazy from lit_mia.callbacks.lightning import LeakageCallback
lazy from lit_mia.callbacks.transformers import LeakageTrainerCallback
lazy from lit_mia.evaluation.schema import Results
lazy from lit_mia.experiment.config import Experiment
lazy from lit_mia.experiment.loading import load
lazy from lit_mia.experiment.opening import with_models_from_memory
lazy from lit_mia.experiment.run import run as run_experiment
lazy from lit_mia.experiment.series import run_series

__all__ = ["InputError", "LeakageCallback", "LeakageTrainerCallback", "audit", "run"]


def audit(model: Any, data: Any = None, *, processor: Any = None, **settings: Any) -> Results | None:
    """Audit a model, write the report, and return the contents of results.json.

    `model` and `base` are names, `lit_mia.models` objects, or transformers or PEFT models with their `processor`.
    `data`, or `members` with `non_members`, are paths, DataModules, Datasets, DataFrames or lists.
    `settings` are the other fields of `lit_mia.experiment.config.Experiment`, such as `out` and `attacks`.
    A dry run returns None, as do all processes but the first.
    """
    tune_process()
    given = {"model": model, "data": data, **settings}
    given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
    return run_experiment(with_models_from_memory(Experiment(**given), processor))


def run(config: str | Path, *options: str) -> dict[str, Results]:
    """Run a YAML file, with options as on the command line. Returns the results by variant, or under "" if none."""
    tune_process()
    return run_series(load(config, options))[0]
