"""`python -m benchmarks CASE` times a case beside its baseline, and prints last a JSON line with `ratio`."""

import argparse
import json
import os
from importlib import import_module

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
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--quick", action="store_true", help="a few minutes at most")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--model", help="a checkpoint, in place of the case's own")
    parser.add_argument("--data", help="as for `lit-mia audit`, in place of generated data")
    options = parser.parse_args()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    module, _, function = CASES[options.case].partition(".")
    print(json.dumps({"case": options.case, **getattr(import_module(f"benchmarks.{module}"), function)(options)}))


if __name__ == "__main__":
    main()
