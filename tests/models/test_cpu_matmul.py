import subprocess
import sys

import torch

from lit_mia.models import cpu_matmul
from lit_mia.models.cpu_matmul import fast_cpu_matmul


def test_products_keep_single_precision_and_the_setting_is_restored():
    left, right = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(0))
    before = torch.backends.mkldnn.matmul.fp32_precision
    with fast_cpu_matmul():
        product = left @ right
    assert (product - left.double() @ right.double()).abs().max() < 1e-3, "bfloat16 would be off by 0.1"
    assert torch.backends.mkldnn.matmul.fp32_precision == before


def test_a_processor_that_would_round_keeps_the_usual_products(monkeypatch):
    with torch.autocast("cpu"):
        assert not cpu_matmul._matmul_is_exact()
    monkeypatch.setattr(cpu_matmul, "_matmul_is_exact", lambda: False)
    with fast_cpu_matmul():
        assert torch.backends.mkldnn.matmul.fp32_precision != "bf16"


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
