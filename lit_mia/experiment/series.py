"""Running all the variants of a config, and comparing them."""

from collections.abc import Mapping
from pathlib import Path

from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.schema import Results
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.plan import Plan
from lit_mia.experiment.planning import make_plan
from lit_mia.experiment.run import carry_out
from lit_mia.report.html import write_report


def run_series(experiments: Mapping[str, Experiment]) -> tuple[dict[str, Results], Path | None]:
    """Each variant's results, and the report on them all. Every variant is checked before the first one starts."""
    plans: dict[str, Plan] = {}
    problems: list[str] = []
    for name, experiment in experiments.items():
        try:
            plans[name] = make_plan(experiment)
        except InputError as error:
            problems += error.problems
        else:
            if len(experiments) > 1 and (target := plans[name].audit.target):
                target.release()  # or all would be held at once
    refuse(problems)
    results = {name: found for name, plan in plans.items() if (found := carry_out(plan)) is not None}
    folders = [plans[name].out for name in results]
    if len(folders) > 1:
        return results, write_report(folders, folders[0].parent)
    return results, folders[0] / "report.html" if folders else None
