"""What the device in hand does quickly."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def first_device(accelerator: str = "auto") -> torch.device:
    """For work before the run's processes have started."""
    return torch.device("cuda:0" if accelerator in ("auto", "cuda") and torch.cuda.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device | None = None) -> bool:
    """By default, of the device that a run takes."""
    kind = (device or first_device()).type
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return kind == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def tensor_cores(*, allowed: bool = True) -> Iterator[None]:
    """Whether a GPU may round the inputs of float32 matrix multiplications to TF32."""
    # Either setting can be read by its newer name. Lightning fails unless it is written by its older one.
    matmul = torch.backends.cuda.matmul
    earlier, matmul.allow_tf32 = matmul.fp32_precision == "tf32", allowed
    try:
        yield
    finally:
        matmul.allow_tf32 = earlier


@contextmanager
def unrounded(device: torch.device) -> Iterator[None]:
    """In the weights' own precision, whatever the training run round it allows."""
    with torch.autocast(device.type, enabled=False), tensor_cores(allowed=False):
        yield
