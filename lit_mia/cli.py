"""The `lit-mia` command. Heavy imports wait until a command needs them."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jsonargparse import ArgumentParser, Namespace

from lit_mia import catalog
from lit_mia.errors import InputError
from lit_mia.interrupts import Terminated, stoppable
from lit_mia.startup import tune_process
lazy from lit_mia.data.sources import open_data
lazy from lit_mia.experiment.loading import import_own_classes, load, parser, shipped_configs
lazy from lit_mia.experiment.series import run_series
lazy from lit_mia.models.cpu_matmul import fast_cpu_matmul
lazy from lit_mia.models.recorded import export_questions
lazy from lit_mia.report.html import write_report
lazy from lit_mia.report.terminal import summary
lazy from lit_mia.training.lightning_cli import run_cli

FAILED, BAD_INPUT, POLICY_NOT_MET, INTERRUPTED, TERMINATED = 1, 2, 3, 130, 143
MORE = "Any key of a config works as an option, such as --hardware.devices 2. `lit-mia run --settings` lists them."
OPTIONS = {
    "model": "a hub id, a checkpoint or adapter folder, a .jsonl of recorded answers, or an API as URL#MODEL",
    "members": "the file that it was trained on: conversations, prompts with completions, questions or texts",
    "non_members": "a file of like records that it was not trained on",
    "data": "in place of those two: one file with labels, or docvqa:, pfl:, sroie: or mera: with a path or hub id",
    "out": "the folder for the report, the scores and the store",
    "attacks": "names with commas between; `default` stands for all that can run",
    "base": "the model that the target was fine-tuned from, if its checkpoint does not record it",
    "detector": "the folder of a trained FiMMIA detector",
    "policy": "a YAML file of limits; if they are not met, the exit code is 3",
}
FLAGS = {
    "show_text": "also write exposed.html and tokens.parquet, which hold the records' text",
    "dry_run": "check everything and print the plan",
    "settings": "list all keys of a config",
}


class Command(NamedTuple):
    summary: str
    run: Callable[[Namespace, list[str]], int] | None
    required: str = ""
    optional: str = ""

    @property
    def options(self) -> list[str]:
        return [*self.required.split(), *self.optional.split()]

    @property
    def takes_settings(self) -> bool:
        return "dry_run" in self.options


def main(arguments: Sequence[str] | None = None) -> int:
    tune_process()
    try:
        with stoppable():
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments), is_typed=arguments is None)
    except InputError as error:
        print(f"lit-mia: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"lit-mia: {error}. Finished work is kept: mend this and run the command again.", file=sys.stderr)
        return FAILED
    except (KeyboardInterrupt, Terminated) as stop:
        how, code = ("terminated", TERMINATED) if isinstance(stop, Terminated) else ("interrupted", INTERRUPTED)
        print(f"\nlit-mia: {how} before it finished. Run the command again to resume.", file=sys.stderr)
        return code


def _dispatch(words: list[str], is_typed: bool) -> int:
    command = COMMANDS.get(words[0]) if words else None
    if command and command.run is None:
        return _lightning(None if is_typed else words)  # Lightning starts its other processes from sys.argv
    own, settings = _parted(words, command) if command and command.takes_settings else (words, [])
    parsed = _parser().parse_args(own)
    assert command and command.run
    return command.run(parsed[parsed.subcommand] if parsed.subcommand in parsed else Namespace(), settings)


def _parted(words: list[str], command: Command) -> tuple[list[str], list[str]]:
    """The command's own words, and the options that are keys of a config. Only those need the heavy imports."""
    own, waiting = words[:1], words[:0:-1]
    settings: list[str] = []
    given: set[str] = set()
    while waiting:
        word = waiting.pop()
        name = word.removeprefix("--").partition("=")[0]
        is_option = word.startswith("--") and name != "help"
        takes_next = (
            is_option and "=" not in word and name not in FLAGS and waiting and not waiting[-1].startswith("--")
        )
        parts = [word, waiting.pop()] if takes_next else [word]
        (settings if is_option and name not in command.options else own).extend(parts)
        if is_option and name in given & {"data", "members", "non_members"}:
            raise InputError(f"`--{name}` is given twice, and one file would be dropped. Join them into one.")
        given.add(name)
    return own, settings


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="lit-mia", description="Did this multimodal model memorise this data?")
    subcommands = parser.add_subcommands()
    for name, command in COMMANDS.items():
        sub = ArgumentParser(
            description=command.summary, epilog=MORE if command.takes_settings else None, allow_abbrev=False
        )
        for option in command.options:
            if option in FLAGS:
                sub.add_argument(f"--{option}", action="store_true", help=FLAGS[option])
            else:
                text = HELP.get((name, option)) or OPTIONS[option]
                sub.add_argument(f"--{option}", required=option in command.required.split(), help=text)
        if name == "run":
            sub.add_argument("file", nargs="?", metavar="CONFIG", help="a YAML file")
        if name == "report":
            sub.add_argument("folders", nargs="+", help="the folders that audits wrote")
        subcommands.add_subcommand(name, sub, help=command.summary)
    return parser


def _audit(parsed: Namespace, more: list[str], config: str | Path | None = None) -> int:
    _quieten()
    given = {name: value for name in (*OPTIONS, "show_text", "dry_run") if (value := parsed.get(name))}
    if "attacks" in given and not given["attacks"].startswith("["):
        given["attacks"] = [name for name in given["attacks"].split(",") if name.strip()]
    elif "attacks" in given:
        more = [f"--attacks={given.pop('attacks')}", *more]
    only = [name for name in (parsed.get("only") or "").split(",") if name]
    results, report = run_series(load(config, [f"--config={json.dumps(given)}", *more], only))
    for name, found in results.items():
        print(f"\n{name}\n{summary(found)}" if name else f"\n{summary(found)}")
    if report:
        print(f"\nReport: {report}")
    return POLICY_NOT_MET if any(found["policy"] and not found["policy"]["met"] for found in results.values()) else 0


def _run(parsed: Namespace, more: list[str]) -> int:
    if parsed.settings:
        parser().print_help()
        return 0
    if not parsed.get("file"):
        raise InputError("name a YAML file, as in `lit-mia run configs/demo.yaml`.")
    return _audit(parsed, more, parsed.file)


def _demo(parsed: Namespace, more: list[str]) -> int:
    _quieten()
    parsed.out = parsed.out or "runs/demo"
    return _audit(parsed, [f"--data.folder={parsed.out}", *more], shipped_configs() / "demo.yaml")


def _shift(parsed: Namespace, more: list[str]) -> int:
    parsed.attacks, parsed.out = catalog.BLIND, parsed.out or "runs/shift"
    return _audit(parsed, more)


def _report(parsed: Namespace, _: list[str]) -> int:
    print(f"Report: {write_report(list(map(Path, parsed.folders)), Path(parsed.out) if parsed.out else None)}")
    return 0


def _questions(parsed: Namespace, _: list[str]) -> int:
    count = export_questions(open_data(parsed.data).split.audited, parsed.out)
    print(f"Wrote {count} questions to {parsed.out}. Fill in each `answer`, and give that file as --model.")
    return 0


def _list(*_: object) -> int:
    print(catalog.listing())
    return 0


def _lightning(arguments: list[str] | None) -> int:
    import_own_classes()
    with fast_cpu_matmul():
        run_cli(arguments)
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


COMMANDS = {
    "demo": Command(
        "fine-tune a small model on generated invoices, and audit it", _demo, "", "out attacks show_text dry_run"
    ),
    "audit": Command(
        "audit a model on data",
        _audit,
        "model",
        "members non_members data out attacks base detector policy show_text dry_run",
    ),
    "run": Command(
        "train what a YAML file describes, then audit; run it again to resume",
        _run,
        "",
        "out attacks only show_text dry_run settings",
    ),
    "shift": Command(
        "test whether the data alone gives membership away", _shift, "", "members non_members data out dry_run"
    ),
    "report": Command("rebuild a report, or compare several runs", _report, "", "out"),
    "questions": Command("export the questions to put to a black box", _questions, "data out"),
    "list": Command("show the attacks, model families and datasets", _list),
    "fit": Command("train one LightningModule, through LightningCLI", None),
    "validate": Command("validate one LightningModule, through LightningCLI", None),
}
HELP = {
    ("run", "only"): "the variants to run, with commas between",
    ("report", "out"): "the HTML file to write",
    ("questions", "out"): "the .jsonl file to write",
}
