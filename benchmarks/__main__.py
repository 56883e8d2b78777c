"""`python -m benchmarks CASE` times a case beside its baseline, and prints last a JSON line with `ratio`."""

import argparse
import json
import os
from importlib import import_module
from pathlib import Path

from lit_mia.startup import tune_process
lazy from lit_mia.models.cpu_matmul import fast_cpu_matmul

CASES = {
    "probe-vt5": "probe.probe_vt5",
    "probe-vt5-lora": "probe.probe_vt5_lora",
    "probe-ig": "probe.probe_ig",
    "probe-donut": "full_size.probe_donut",
    "probe-pix2struct": "full_size.probe_pix2struct",
    "distil": "distil.distil",
    "distil-vt5": "distil.distil_vt5",
    "neighbour-losses": "neighbours.neighbour_losses",
    "neighbour-texts": "neighbours.neighbour_texts",
    "dp-step": "private.dp_step",
    "callback": "callback.callback",
    "power": "power.power",
    "text-audit": "text_audit.text_audit",
    "loss-command": "text_audit.loss_command",
    "whole-audit": "whole_audit.whole_audit",
    "features": "features.features",
    "busy-machine": "busy.busy_machine",
    "large-audit": "large.large_audit",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--quick", action="store_true", help="a few minutes at most")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--model", help="a checkpoint, in place of the case's own")
    parser.add_argument("--data", help="as for `lit-mia audit`, in place of generated data")
    parser.add_argument("--only", nargs="+", help="of power, whole-audit and features: these of their cases")
    parser.add_argument("--seeds", nargs="+", type=int, help="of power")
    parser.add_argument("--out", type=Path, default=Path("runs/power"), help="where power keeps its models")
    options = parser.parse_args()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    module, _, function = CASES[options.case].partition(".")
    tune_process()
    with fast_cpu_matmul():  # for the baseline too
        found = getattr(import_module(f"benchmarks.{module}"), function)(options)
    print(json.dumps({"case": options.case, **found}))


if __name__ == "__main__":
    main()
