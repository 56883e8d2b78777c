"""Float32 matrix products through oneDNN, which on recent AMD CPUs is twice as fast as torch's usual MKL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# oneDNN keeps code for its last 1,024 shapes. Texts vary in length, so in training that grows to tens of gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
os.environ.setdefault("LRU_CACHE_CAPACITY", "24")


@contextmanager
def fast_cpu_products() -> Iterator[None]:
    """torch sends float32 products to oneDNN only if it may round them to bfloat16. Allow that where it does not."""
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    earlier, setting.fp32_precision = setting.fp32_precision, "bf16"
    try:
        if not _products_keep_their_digits():
            setting.fp32_precision = earlier
        yield
    finally:
        setting.fp32_precision = earlier


def _products_keep_their_digits() -> bool:
    values = torch.linspace(1, 2, 512**2, dtype=torch.float32, device="cpu").view(512, 512)
    return torch.equal(values @ torch.eye(512, dtype=torch.float32, device="cpu"), values)
