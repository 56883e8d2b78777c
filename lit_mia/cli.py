"""The `lit-mia` command. Heavy imports wait until a command needs them."""

import argparse
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lit_mia import catalog
from lit_mia.errors import InputError

FAILED, BAD_INPUT, POLICY_NOT_MET, INTERRUPTED = 1, 2, 3, 130
MORE = "Any key of a config works as an option, such as --hardware.devices 2. `lit-mia run --settings` lists them."
OPTIONS = {
    "model": "a hub id, a checkpoint or adapter folder, a .jsonl of recorded answers, or an API as URL#MODEL",
    "data": "a JSON Lines, CSV or parquet file, or docvqa:, pfl:, sroie: or mera: with a path or hub id",
    "out": "the folder for the report, the scores and the store",
    "attacks": "names with commas between; `default` stands for all that can run",
    "base": "the model that the target was fine-tuned from, if its checkpoint does not record it",
    "detector": "the folder of a trained FiMMIA detector",
    "policy": "a YAML file of limits; if they are not met, the exit code is 3",
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] in (["fit"], ["validate"]):
            return _lightning(arguments)
        parser = _parser()
        parsed, more = parser.parse_known_args(words)
        if more and not parsed.takes_settings:
            parser.error(f"unrecognized arguments: {' '.join(more)}")
        return parsed.command(parsed, more)
    except InputError as error:
        print(f"lit-mia: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"lit-mia: {error}. Finished work is kept: mend this and run the command again.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("lit-mia: interrupted. Run the command again to resume.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lit-mia", description="Did this multimodal model memorise this data?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, summary: str, command: object, required: str = "", optional: str = ""
    ) -> argparse.ArgumentParser:
        takes_settings = command in (_audit, _demo, _run, _shift)
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=MORE if takes_settings else None, allow_abbrev=False
        )
        for option in (*required.split(), *optional.split()):
            sub.add_argument(f"--{option}", required=option in required.split(), help=OPTIONS[option])
        if takes_settings:
            sub.add_argument("--dry_run", action="store_true", help="check everything and print the plan")
        sub.set_defaults(command=command, takes_settings=takes_settings)
        return sub

    add("demo", "fine-tune a small model on generated invoices, and audit it", _demo, optional="out attacks")
    add("audit", "audit a model on data", _audit, "model data", "out attacks base detector policy")
    run = add(
        "run", "train what a YAML file describes, then audit; run it again to resume", _run, optional="out attacks"
    )
    run.add_argument("config", nargs="?", help="a YAML file")
    run.add_argument("--only", default="", help="the variants to run, with commas between")
    run.add_argument("--settings", action="store_true", help="list all keys of a config")
    add("shift", "test whether the data alone gives membership away", _shift, "data", "out")
    report = add("report", "rebuild a report, or compare several runs", _report)
    report.add_argument("folders", nargs="+", type=Path)
    report.add_argument("--out", type=Path, help="the HTML file to write")
    questions = add("questions", "export the questions to put to a black box", _questions, "data")
    questions.add_argument("--out", required=True, help="the .jsonl file to write")
    add("list", "show the attacks, model families and datasets", _list)
    add("fit", "train one LightningModule, through LightningCLI", None)
    add("validate", "validate one LightningModule, through LightningCLI", None)
    return parser


def _audit(parsed: argparse.Namespace, more: list[str], config: str | Path | None = None) -> int:
    _quieten()
    from lit_mia.experiment.loading import load
    from lit_mia.experiment.series import run_series
    from lit_mia.report.terminal import summary

    given = {name: value for name in (*OPTIONS, "dry_run") if (value := getattr(parsed, name, None))}
    if "attacks" in given and not given["attacks"].startswith("["):
        given["attacks"] = [name for name in given["attacks"].split(",") if name.strip()]
    elif "attacks" in given:
        more = [f"--attacks={given.pop('attacks')}", *more]
    only = [name for name in getattr(parsed, "only", "").split(",") if name]
    results, report = run_series(load(config, [f"--config={json.dumps(given)}", *more], only))
    for name, found in results.items():
        print(f"\n{name}\n{summary(found)}" if name else f"\n{summary(found)}")
    if report:
        print(f"\nReport: {report}")
    return POLICY_NOT_MET if any(found["policy"] and not found["policy"]["met"] for found in results.values()) else 0


def _run(parsed: argparse.Namespace, more: list[str]) -> int:
    if parsed.settings:
        from lit_mia.experiment.loading import parser

        parser().print_help()
        return 0
    if not parsed.config:
        raise InputError("name a YAML file, as in `lit-mia run configs/demo.yaml`.")
    return _audit(parsed, more, parsed.config)


def _demo(parsed: argparse.Namespace, more: list[str]) -> int:
    _quieten()
    from lit_mia.experiment.loading import shipped_configs

    parsed.out = parsed.out or "runs/demo"
    return _audit(parsed, [f"--data.folder={parsed.out}", *more], shipped_configs() / "demo.yaml")


def _shift(parsed: argparse.Namespace, more: list[str]) -> int:
    parsed.attacks, parsed.out = catalog.BLIND, parsed.out or "runs/shift"
    return _audit(parsed, more)


def _report(parsed: argparse.Namespace, _: list[str]) -> int:
    from lit_mia.report.html import write_report

    print(f"Report: {write_report(parsed.folders, parsed.out)}")
    return 0


def _questions(parsed: argparse.Namespace, _: list[str]) -> int:
    from lit_mia.data.sources import open_data
    from lit_mia.models.recorded import export_questions

    count = export_questions(open_data(parsed.data).split.audited, parsed.out)
    print(f"Wrote {count} questions to {parsed.out}. Fill in each `answer`, and give that file as --model.")
    return 0


def _list(*_: object) -> int:
    print(catalog.listing())
    return 0


def _lightning(arguments: Sequence[str] | None) -> int:
    from lightning.pytorch.cli import LightningCLI

    from lit_mia.experiment.loading import import_own_classes
    from lit_mia.training import query_set  # noqa: F401

    import_own_classes()
    LightningCLI(
        args=None if arguments is None else list(arguments),
        seed_everything_default=0,
        save_config_callback=None,
        auto_configure_optimizers=False,
        trainer_defaults={"logger": False, "default_root_dir": "checkpoints"},
    )
    return 0


def _quieten() -> None:
    """Hide the libraries' banners and tips, and send them no usage data."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    import lightning  # noqa: F401  # it sets its log levels on import

    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
