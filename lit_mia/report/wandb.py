"""Weights & Biases, when it is asked for. It gets figures only: no document text, id, console output or code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

lazy import wandb
lazy from lightning.pytorch.loggers import WandbLogger

from lit_mia.report import wording
from lit_mia.report.wording import Results

METRICS = ("auc", "balanced_accuracy", "f1", "tpr_at_fpr_0.01", "tpr_at_fpr_0.03")
TABLE_ROWS = 10_000
"""W&B cuts a longer table."""


@dataclass(frozen=True)
class Wandb:
    """Log training curves and results to Weights & Biases."""

    project: str = "lit-mia"
    entity: str | None = None
    """The team or user; by default the account's own."""
    offline: bool = False
    """Write the run to the output folder only, to be sent later with `wandb sync`."""


class WandbRun:
    """One run, which holds the training curves of every model and then the results."""

    def __init__(self, settings: Wandb, folder: Path) -> None:
        self.settings, self.folder = settings, folder

    def logger(self, title: str = "") -> WandbLogger:
        """Loggers that are made while the run is open all write to it."""
        private = wandb.Settings(
            console="off",
            save_code=False,
            disable_code=True,
            disable_git=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            host="lit-mia",
        )
        folder, own = self.folder, self.settings
        folder.mkdir(parents=True, exist_ok=True)
        return WandbLogger(
            folder.name,
            folder,
            offline=own.offline,
            project=own.project,
            entity=own.entity,
            prefix=title,
            experiment=wandb.run,
            settings=private,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """End the run, so that the next experiment starts its own."""
        wandb.finish(exit_code=int(error_type is not None))

    def log_results(self, results: Results) -> None:
        """The verdict and each attack's figures as the summary; tables of results, ablations and curves; their
        plots."""
        run, attacks = self.logger().experiment, wording.ranked(results)
        run.summary["verdict"] = results["verdict"]["status"]
        for name, attack in attacks.items():
            run.summary.update({f"{name}/{key}": value for key, value in zip(METRICS, _figures(attack), strict=True)})
        for name, figures in results["utility"].items():
            run.summary.update({f"target/{name}_{side}": value for side, value in figures.items()})
        if extraction := results["extraction"]:  # a field's name may hold an id
            run.summary.update({key: extraction[key] for key in ("members_extracted", "non_members_extracted")})
        run.log(_panels(results))


def _panels(results: Results) -> dict[str, Any]:
    def table(first: str, rows: Any) -> Any:
        return wandb.Table([first, *METRICS], data=[[key, *_figures(figures)] for key, figures in rows])

    attacks, ablations = wording.ranked(results), wording.ranked(results, ablations=True)
    panels = {"results": table("attack", attacks.items())}
    if curves := {name: attack["roc"] for name, attack in attacks.items() if attack["roc"]}:
        stride = 1 + sum(len(curve["fpr"]) for curve in curves.values()) // TABLE_ROWS
        xs, ys = ([curve[axis][::-stride][::-1] for curve in curves.values()] for axis in ("fpr", "tpr"))
        panels["roc"] = wandb.plot.line_series(xs, ys, list(curves), "ROC: TPR against FPR", "FPR")
    if ablations:
        panels["sweep"] = wandb.plot.bar(table("variant", ablations.items()), "variant", "auc", "Ablations: AUC")
    for name, points in results["curves"].items():
        panels[name] = wandb.plot.line(table("x", ((point["x"], point) for point in points)), "x", "auc", title=name)
    return panels


def _figures(attack: Results) -> list[float | None]:
    return [attack["auc"], attack["balanced_accuracy"], attack["f1"], *map(attack["tpr_at_fpr"].get, ("0.01", "0.03"))]
