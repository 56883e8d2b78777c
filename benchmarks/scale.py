"""How whole commands grow with the data: `python -m benchmarks.scale --model CHECKPOINT --out DIR`.

For each size it audits generated invoices through the command line, and then scores the finished audit again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from lit_mia.data.invoices import write_invoices


def timed_command(*arguments: object) -> dict[str, float]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lit_mia", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"lit-mia {arguments[0]} failed")
    return {"seconds": round(time.perf_counter() - start, 2), "peak_memory_gb": round(usage.ru_maxrss / 2**20, 2)}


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
