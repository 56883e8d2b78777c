"""How whole commands grow with the data: `python -m benchmarks.scale --model CHECKPOINT --out DIR`.

For each size it audits generated invoices through the command line, and then scores the finished audit again.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks import timing
from lit_mia.data.invoices import write_invoices

timed_command = partial(timing.timed_command, "-m", "lit_mia")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--sizes", type=int, nargs="+", default=[600, 6000])
    options, more = parser.parse_known_args()
    found = {"help": timed_command("--help"), "list": timed_command("list")}
    for size in options.sizes:
        out = options.out / str(size)
        audit = ("audit", "--model", options.model, "--data", write_invoices(out, size), "--out", out, *more)
        found[f"audit {size}"] = timed_command(*audit)
        found[f"again {size}"] = timed_command(*audit)
        found[f"report {size}"] = timed_command("report", out)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
