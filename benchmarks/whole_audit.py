"""The default audit against that of release 0.1.0, as whole commands on one target that 0.1.0 has trained.

Run it in a clone, with `--data` as for the power suite. Both sides get today's matrix library and allocator settings,
and train their references in the target's precision. `same_attacks` has both run only what the two defaults share.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks import tickets
from benchmarks.outside import SMOLLM, SMOLVLM
from benchmarks.tickets import Row, write_rows
from benchmarks.timing import Options, record, timed_command
from lit_mia.models import cpu_matmul
from lit_mia.models.hardware import has_fast_bfloat16

RELEASE = "33dc646"
RELEASED_COMMAND = f"""
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
from lit_mia.cli import main
with runpy.run_path({cpu_matmul.__file__!r})["fast_cpu_matmul"]():
    sys.exit(main())
"""
Config = dict[str, Any]


def _of_class(name: str, **settings: Any) -> Config:
    return {"class_path": f"lit_mia.{name}", "init_args": settings}


def _labelled(rows: list[Row], folder: Path) -> Config:
    labelled = ({"id": f"{number:04}", "member": number % 2 == 0, **row} for number, row in enumerate(rows))
    return _of_class("data.files.Files", path=str(write_rows(folder / "data.jsonl", labelled)))


def smollm(_: Path, folder: Path, scale: int) -> Config:
    asked = map(tickets.lookup, tickets.shops(20 * scale, 1))
    return {
        "data": _labelled([{"question": row["prompt"], "answer": row["completion"]} for row in asked], folder),
        "base": _of_class("models.chat.Chat", path=SMOLLM, max_answer_tokens=16),
        "train": {"epochs": 3, "rate": 1e-3, "batch_size": 4, "lora": {"rank": 16, "alpha": 32}},
    }


def smolvlm(data: Path, folder: Path, scale: int) -> Config:
    rows = [
        {"image": str(key.parents[1] / "img" / f"{key.stem}.jpg"), "question": "The date?", "answer": date}
        for key in sorted((data / "sroie/key").glob("*.json"))[: 6 * scale]
        if (date := json.loads(key.read_text())["date"])
    ]
    return smollm(data, folder, 1) | {
        "data": _labelled(rows, folder),
        "base": _of_class("models.chat.Chat", path=SMOLVLM, max_answer_tokens=16, tiling=False),
    }


def vt5(data: Path, _: Path, scale: int) -> Config:
    return {
        "data": _of_class("data.sroie.SROIE", path=str(data / "sroie"), members=3 * scale, non_members=3 * scale),
        "base": _of_class("models.vt5.VT5", path="google-t5/t5-small", vision="facebook/dinov2-small", image_size=56),
        "train": {"epochs": 3, "rate": 1e-3},
    }


CASES: dict[str, Callable[[Path, Path, int], Config]] = {"smollm": smollm, "smolvlm": smolvlm, "vt5": vt5}


def compared(config: Config, folder: Path, release: Path, device: str) -> dict[str, Any]:
    precision = "bf16-mixed" if has_fast_bfloat16(torch.device(device)) else "32-true"
    config = config | {"model": str(folder / "target"), "hardware": {"accelerator": device}}
    config["train"] |= {"precision": precision}
    (file := folder / "config.yaml").write_text(json.dumps(config))
    commands: dict[str, tuple[object, ...]] = {"released": ("-c", RELEASED_COMMAND, release), "now": ("-m", "lit_mia")}
    timed_command(*commands["released"], "run", file, "--out", folder / "training", "--attacks=[loss_ta]")
    defaults, aucs = side_by_side(commands, file, folder / "defaults", ["default"])
    shared = [name for name in aucs["released"] if name in aucs["now"]]
    return defaults | {"same_attacks": side_by_side(commands, file, folder / "same", shared)[0] | {"attacks": shared}}


def side_by_side(
    commands: dict[str, tuple[object, ...]], file: Path, out: Path, attacks: list[str]
) -> tuple[dict[str, Any], dict[str, dict[str, float]]]:
    """The record, and each side's AUC by attack."""
    spent, aucs = {}, {}
    for side, command in commands.items():
        settings = "--train=null", f"--attacks={json.dumps(attacks)}", "--out", out / side
        spent[side] = timed_command(*command, "run", file, *settings)
        found = json.loads((out / side / "results.json").read_text())["attacks"]
        aucs[side] = {name: round(own["auc"], 3) for name, own in found.items() if name != "blind"}
    best = {side: max((auc, name) for name, auc in own.items()) for side, own in aucs.items()}
    memory = {"peak_memory_gb": {side: own["peak_memory_gb"] for side, own in spent.items()}}
    return record(spent["released"]["seconds"], spent["now"]["seconds"], best_auc=best) | memory, aucs


def whole_audit(options: Options) -> dict[str, Any]:
    if not options.data:
        raise SystemExit(f"Give --data. {__doc__}")
    found, scale = {}, 4 if options.quick else 20
    with tempfile.TemporaryDirectory() as out:
        source = subprocess.run(["git", "archive", RELEASE, "lit_mia"], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-xC", out], input=source, check=True)
        for name in options.only or CASES:
            (folder := Path(out, name)).mkdir()
            config = CASES[name](Path(options.data).resolve(), folder, scale)
            found[name] = compared(config, folder, Path(out), options.device)
            print(json.dumps({"case": name, **found[name]}), flush=True)
    return {"ratio": min(own["ratio"] for own in found.values()), "cases": list(found)}
