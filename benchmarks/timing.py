"""What every case shares: its options, the clock and the record that it returns."""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from lit_mia.cli import POLICY_NOT_MET

Options = argparse.Namespace
"""`quick`, `device`, and the optional `model` and `data`."""
GO_BETWEEN = """
import resource, subprocess, sys
print(subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A process starts with its parent's peak memory, so its parent must be small."""


def timed[Value](work: Callable[[], Value]) -> tuple[float, Value]:
    """Seconds taken, and the result."""
    _wait_for_device()
    start = time.perf_counter()
    result = work()
    _wait_for_device()
    return time.perf_counter() - start, result


def timed_command(*arguments: object) -> dict[str, float]:
    """Of Python with these arguments, in a process of its own."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    status, peak = map(int, subprocess.check_output([sys.executable, "-c", GO_BETWEEN, *command]).split())
    if status not in (0, POLICY_NOT_MET):
        raise SystemExit(f"failed: {' '.join(command)}")
    return {"seconds": round(time.perf_counter() - start, 2), "peak_memory_gb": round(peak / 2**20, 2)}


def record(baseline_seconds: float, seconds: float, **facts: Any) -> dict[str, Any]:
    """Both times are for the same work."""
    times = {"baseline_seconds": round(baseline_seconds, 2), "seconds": round(seconds, 2)}
    return {"ratio": round(baseline_seconds / seconds, 2), **times, **facts, **peaks()}


def peaks() -> dict[str, Any]:
    """This process's memory, and what it ran on."""
    memory = {"peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)}
    if not torch.cuda.is_initialized():
        return {**memory, "hardware": f"{torch.get_num_threads()} CPU threads"}
    on_gpu = round(torch.cuda.max_memory_allocated() / 2**30, 2)
    return {**memory, "peak_gpu_memory_gb": on_gpu, "hardware": torch.cuda.get_device_name()}


def _wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
