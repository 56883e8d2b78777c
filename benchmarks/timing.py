"""What every case shares: its options, the clock and the record that it returns."""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Value = TypeVar("Value")
Options = argparse.Namespace
"""`quick`, `device`, and the optional `model` and `data`."""


def timed(work: Callable[[], Value]) -> tuple[float, Value]:
    """Seconds taken, and the result."""
    _wait_for_device()
    start = time.perf_counter()
    result = work()
    _wait_for_device()
    return time.perf_counter() - start, result


def timed_command(*arguments: object) -> dict[str, float]:
    """Of Python with these arguments, in a process of its own."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(map(str, arguments))}")
    return {"seconds": round(time.perf_counter() - start, 2), "peak_memory_gb": round(usage.ru_maxrss / 2**20, 2)}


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
