"""How often each signal would make the host wait for a GPU, and how large its passes are. It counts on a CPU.

python -m benchmarks.host_syncs --model M --data D. Tensors that are on the host anyway count too, so the
waits are an upper bound. Passes have a GPU's sizes.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from lightning.fabric import Fabric
from torch.overrides import TorchFunctionMode

from lit_mia.data.sources import open_data
from lit_mia.measure import measure
from lit_mia.models.chat.decoder import TOKENS_A_PASS
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.signals.base import Signal
from lit_mia.signals.basic import LOGITS_AT_ONCE, Answers, TokenStatistics
from lit_mia.signals.probe.fast import POOL_TOKENS
from lit_mia.signals.probe.signal import Probe
from lit_mia.store import Store

WAITS = {"item", "tolist", "cpu", "nonzero", "equal", "allclose", "__bool__", "__int__", "__float__"}
SIGNALS: dict[str, Signal] = {"tokens": TokenStatistics(), "answers": Answers(), "fl": Probe("layer", max_steps=20)}
GPU_BATCH = 64


class Counting(TorchFunctionMode):
    waits = 0

    def __torch_function__(self, call: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.waits += getattr(call, "__name__", "") in WAITS
        return call(*args, **kwargs or {})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.host_syncs", description=__doc__)
    for name in ("--model", "--data"):
        parser.add_argument(name, required=True)
    options = parser.parse_args()
    model, samples = open_local(options.model), open_data(options.data).split.audited[:GPU_BATCH]
    questions, rows = sum(len(sample.queries) for sample in samples), list[int]()
    model.layer("head").register_forward_hook(lambda _, __, logits: rows.append(logits[..., 0].numel()))
    with ExitStack() as stack:
        stack.enter_context(patch.object(LocalModel, "batch_size", GPU_BATCH))
        for sizes in (TOKENS_A_PASS, LOGITS_AT_ONCE, POOL_TOKENS):
            stack.enter_context(patch.dict(sizes, cpu=sizes["cuda"]))
        store, fabric = Store(stack.enter_context(tempfile.TemporaryDirectory())), Fabric(accelerator="cpu")
        for name, signal in SIGNALS.items():
            rows.clear()
            with Counting() as counted, torch.no_grad():
                measure(model, [(signal, samples)], store, fabric, name)
            found = {"waits a question": round(counted.waits / questions, 1), "tokens a pass": statistics.median(rows)}
            print(json.dumps({"signal": name, **found}))


if __name__ == "__main__":
    main()
