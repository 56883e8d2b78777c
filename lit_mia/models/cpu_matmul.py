"""Float32 matrix multiplications through oneDNN, which on recent AMD CPUs is twice as fast as torch's usual MKL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

CACHE_LIMITS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "24", "LRU_CACHE_CAPACITY": "24"}
"""oneDNN keeps code for its last 1,024 shapes. Texts vary in length, so in training that grows to tens of gigabytes.
It reads these when it is first used, and has no other setting for them."""


@contextmanager
def fast_cpu_matmul() -> Iterator[None]:
    """torch uses oneDNN for float32 only if it may round to bfloat16. Allow that on processors where it does not."""
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    earlier, setting.fp32_precision = setting.fp32_precision, "bf16"
    added = {name: limit for name, limit in CACHE_LIMITS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        if not _matmul_is_exact():
            setting.fp32_precision = earlier
        yield
    finally:
        setting.fp32_precision = earlier
        for name in added:
            os.environ.pop(name, None)


def _matmul_is_exact() -> bool:
    values = torch.linspace(1, 2, 512**2, dtype=torch.float32, device="cpu").view(512, 512)
    return torch.equal(values @ torch.eye(512, dtype=torch.float32, device="cpu"), values)
