import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from lightning.fabric import Fabric

from lit_mia.errors import InputError
from lit_mia.measure import measure, missing
from lit_mia.models.vt5 import VT5
from lit_mia.signals.base import Cache
from lit_mia.signals.basic import Answers, GradientNorm, TokenStatistics
from lit_mia.signals.probe.signal import Probe
from lit_mia.store import Store

FABRIC = Fabric(accelerator="cpu")


@dataclass(eq=False)
class Watched(VT5):
    """Counts the queries that it encodes, and has memory for only so many at once."""

    room: int = 99
    encoded = 0

    def encode(self, queries, encoded_media):
        if len(queries) > self.room:
            raise torch.OutOfMemoryError
        self.encoded += len(queries)
        return super().encode(queries, encoded_media)


def test_one_pass_feeds_every_signal_and_nothing_is_measured_twice(vt5_folder, invoices, tmp_path):
    model, store = Watched(str(vt5_folder), max_answer_tokens=4), Store(tmp_path)
    signals = [
        Answers(),
        TokenStatistics(),
        Probe(max_steps=2),
        Probe(max_steps=3),
        Probe("lora", max_steps=2),
        GradientNorm(),
    ]
    measure(model, [(signal, invoices[:2]) for signal in signals], store, FABRIC, "")
    assert model.encoded == 4
    measure(model, [(signal, invoices[:3]) for signal in signals], store, FABRIC, "")
    assert model.encoded == 6


def test_the_gradient_norm_is_that_of_a_plain_backward_pass(vt5_folder, invoices, tmp_path):
    model, store = VT5(str(vt5_folder)), Store(tmp_path)
    measure(model, [(GradientNorm(), invoices[:1])], store, FABRIC, "")
    query = invoices[0].queries[1]
    model.losses([query]).backward()
    expected = torch.cat([w.grad.flatten() for w in model.network.parameters() if w.grad is not None]).norm()
    assert Cache(store, model, GradientNorm()).required(query)["norm"] == pytest.approx(expected.item(), rel=1e-4)


def test_running_out_of_memory_shrinks_the_batch(vt5_folder, invoices, tmp_path):
    requests, store = [(TokenStatistics(), invoices)], Store(tmp_path)
    model = Watched(str(vt5_folder), room=3)
    measure(model, requests, store, FABRIC, "")
    assert not missing(model, requests, store)
    with pytest.raises(InputError, match="does not fit"):
        measure(Watched(str(vt5_folder), room=0), requests, store, FABRIC, "")


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_of_memory_finishes(vt5_folder, invoices, tmp_path):
    model, store, requests = (
        VT5(str(vt5_folder), image_size=384),
        Store(tmp_path),
        [(Probe("pixels", max_steps=1), invoices)],
    )
    torch.cuda.empty_cache()
    before = torch.cuda.memory_stats().get("num_ooms", 0)
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
    try:
        measure(model, requests, store, Fabric(accelerator="cuda", devices=1), "")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > before
    assert not missing(model, requests, store)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a script needs a main guard")
def test_a_script_without_a_main_guard_runs_once_with_workers(vt5_folder, invoices_file, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, lit_mia\n"
        "from lit_mia.data.files import Files\n"
        "print('started')\n"
        "lit_mia.audit(sys.argv[1], Files(sys.argv[2], num_workers=1), attacks=['loss_ta'], out=sys.argv[3])\n"
    )
    command = [sys.executable, script, vt5_folder, invoices_file, tmp_path / "out"]
    assert subprocess.check_output(command, text=True).count("started") == 1
