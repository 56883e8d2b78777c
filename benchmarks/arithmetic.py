"""The share of a command's time that is spent inside torch: `python -m benchmarks.arithmetic demo --out runs/new`.

It is a lower bound, as the profiler slows Python alone and does not see operators such as `a @ b`.
"""

import cProfile
import json
import sys
import time

from lit_mia.cli import main


def profiled(arguments: list[str]) -> dict[str, object]:
    start = time.perf_counter()
    with cProfile.Profile() as profile:
        if code := main(arguments):
            raise SystemExit(code)
    seconds = time.perf_counter() - start
    shares = {entry.code: entry.inlinetime / seconds for entry in profile.getstats()}
    in_torch = {code for code in shares if isinstance(code, str) and "torch" in code}
    others = sorted(shares.keys() - in_torch, key=shares.__getitem__, reverse=True)
    return {
        "seconds": round(seconds),
        "torch_share": round(sum(shares[code] for code in in_torch), 2),
        "largest_others": {getattr(code, "co_qualname", code): round(shares[code], 3) for code in others[:5]},
    }


if __name__ == "__main__":
    print(json.dumps(profiled(sys.argv[1:])))
