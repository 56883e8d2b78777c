import subprocess
import sys

import pytest
import torch

from lit_mia.models import cpu_matmul
from lit_mia.models.cpu_matmul import fast_cpu_matmul


@pytest.mark.parametrize("layout", [lambda m: m, lambda m: m.T, lambda m: m[:, :200], lambda m: m[:1].expand(300, -1)])
def test_products_and_gradients_keep_single_precision(layout, monkeypatch):
    monkeypatch.setattr(cpu_matmul, "is_faster", lambda: True)
    found = []
    for kind in (torch.float32, torch.float64):
        values = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(0)).to(kind).requires_grad_()
        with fast_cpu_matmul(), fast_cpu_matmul():
            left, right = map(layout, values)
            product = torch.nn.functional.linear(left, right, right[:, 0])
            found.append([product, *torch.autograd.grad(product.sin().sum(), values)])
    for single, double in zip(*found, strict=True):
        assert (single - double).abs().max() < 2e-4 * double.abs().max(), "bfloat16 would be off by a hundredth"


def test_the_usual_kernels_come_back_and_errors_stay_torchs_own(monkeypatch):
    monkeypatch.setattr(cpu_matmul, "is_faster", lambda: True)
    calls = []
    monkeypatch.setattr(cpu_matmul, "_is_worth_it", lambda *_: calls.append(1))
    with pytest.raises(RuntimeError, match="cannot be multiplied"), fast_cpu_matmul():
        torch.ones(2, 3) @ torch.ones(2, 3)
    torch.ones(2, 2) @ torch.ones(2, 2)
    assert len(calls) == 1


def test_memory_does_not_grow_with_the_number_of_shapes():
    script = """
import resource, torch
from lit_mia.models.cpu_matmul import fast_cpu_matmul
layer, peaks = torch.nn.Linear(256, 256), []
with fast_cpu_matmul():
    for rows in range(500, 100, -1):
        layer(torch.ones(rows, 256, requires_grad=True)).sum().backward()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[-1] / peaks[40])
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) < 1.1
