"""Did this multimodal model memorise this data?"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lit_mia.errors import InputError
from lit_mia.startup import tune_process

if TYPE_CHECKING:
    from lit_mia.callbacks.lightning import LeakageCallback
    from lit_mia.callbacks.transformers import LeakageTrainerCallback
    from lit_mia.evaluation.schema import Results

__all__ = ["InputError", "LeakageCallback", "LeakageTrainerCallback", "audit", "run"]
_CALLBACKS = {"LeakageCallback": "lightning", "LeakageTrainerCallback": "transformers"}


def __getattr__(name: str) -> Any:
    """The callbacks are imported when they are first used, since their trainers take seconds to."""
    if name not in _CALLBACKS:
        raise AttributeError(f"module 'lit_mia' has no attribute {name!r}")
    return getattr(import_module(f"lit_mia.callbacks.{_CALLBACKS[name]}"), name)


def audit(model: Any, data: Any = None, *, processor: Any = None, **settings: Any) -> "Results | None":
    """Audit a model, write the report, and return the contents of results.json.

    `model` and `base` are names, `lit_mia.models` objects, or transformers or PEFT models with their `processor`.
    `data`, or `members` with `non_members`, are paths, DataModules, Datasets, DataFrames or lists.
    `settings` are the other fields of `lit_mia.experiment.config.Experiment`, such as `out` and `attacks`.
    A dry run returns None, as do all processes but the first.
    """
    tune_process()
    from lit_mia.experiment.config import Experiment
    from lit_mia.experiment.opening import with_models_from_memory
    from lit_mia.experiment.run import run as run_experiment

    given = {"model": model, "data": data, **settings}
    given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
    return run_experiment(with_models_from_memory(Experiment(**given), processor))


def run(config: str | Path, *options: str) -> "dict[str, Results]":
    """Run a YAML file, with options as on the command line. Returns the results by variant, or under "" if none."""
    tune_process()
    from lit_mia.experiment.loading import load
    from lit_mia.experiment.series import run_series

    return run_series(load(config, options))[0]
