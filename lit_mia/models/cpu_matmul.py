"""Float32 matrix multiplications through oneDNN, which on AMD CPUs with AVX-512 is twice as fast as torch's MKL."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

CACHE_LIMITS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "48", "LRU_CACHE_CAPACITY": "48"}
"""oneDNN keeps code for its last 1,024 shapes. Texts vary in length, so in training that grows to tens of gigabytes.
It reads these when it is first used, and has no other setting for them."""
FEWEST_PRODUCTS = 1 << 21
"""Below this many multiplications, calling oneDNN costs more than it saves."""

_in_use: list[torch.library.Library] = []


@contextmanager
def fast_cpu_matmul() -> Iterator[None]:
    """torch's own switch for oneDNN also lets it round to bfloat16, so the two kernels are replaced for a while."""
    with ExitStack() as undo:
        for name in CACHE_LIMITS.keys() - os.environ.keys():
            os.environ[name] = CACHE_LIMITS[name]
            undo.callback(os.environ.pop, name, None)
        if is_faster() and not _in_use:
            _in_use.append(library := torch.library.Library("aten", "IMPL"))
            undo.callback(lambda: _in_use.pop()._destroy())
            with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
                library.impl("mm", _mm, "CPU")
                library.impl("addmm", _addmm, "CPU")
        yield


def is_faster() -> bool:
    about = torch.cpu.get_capabilities()
    return "AMD" in about.get("cpu_name", "") and bool(about.get("avx512_f")) and torch.backends.mkldnn.is_available()


def _is_worth_it(left: Tensor, right: Tensor) -> bool:
    is_single = left.dtype == right.dtype == torch.float32 and left.ndim == right.ndim == 2
    is_large = is_single and len(left) > 1 and len(left) * right.numel() >= FEWEST_PRODUCTS
    return is_large and left.shape[1] == len(right)


def _dense(matrix: Tensor) -> Tensor:
    """With gaps between its rows, oneDNN falls back on code that is a thousand times slower."""
    return matrix if matrix.T.is_contiguous() else matrix.contiguous()


def _mm(left: Tensor, right: Tensor) -> Tensor:
    if _is_worth_it(left, right):
        return torch.ops.mkldnn._linear_pointwise(left, _dense(right).T, None, "none", [], "")
    return torch.mm(left, right, out=left.new_empty(0))


def _addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and _is_worth_it(left, right):
        return _mm(left, right).add_(bias)
    return torch.addmm(bias, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))
