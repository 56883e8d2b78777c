"""The default audit of a LoRA adapter on a model of Llama-2-7B's size with random weights, on a GPU.

`ratio` is the share of the audit's time in which the GPU was running a kernel, as its driver reports.
"""

import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import lit_mia
from benchmarks.text_audit import BASE, write_texts
from benchmarks.timing import Options, peaks, timed
from lit_mia.data.sources import open_data
from lit_mia.models.chat import Chat
from lit_mia.runner import Runner
from lit_mia.store import Store
from lit_mia.training.recipe import Hardware, Lora, Recipe

RECIPE = Recipe(epochs=1, rate=2e-4, batch_size=8, lora=Lora(16, 32, 0.0, "all-linear"), precision="bf16-mixed")
WORDS = (100, 500)
TRAINED = 32
"""The target's own training is not timed, so it is short."""


def write_base(folder: Path, layers: int) -> int:
    """The number of its weights. transformers' defaults are the 7B model's sizes."""
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    with torch.device("cuda"):
        config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=layers, **ends)
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for part in (network, tokenizer):
        part.save_pretrained(folder)
    return network.num_parameters()


@contextmanager
def utilisation() -> Iterator[list[int]]:
    """Readings in percent, five a second."""
    readings: list[int] = []
    done = threading.Event()

    def read() -> None:
        while not done.wait(0.2):
            readings.append(torch.cuda.utilization())

    threading.Thread(target=read).start()
    try:
        yield readings
    finally:
        done.set()


def large_audit(options: Options) -> dict[str, Any]:
    if options.device != "cuda":
        raise SystemExit("This case needs `--device cuda`.")
    layers, count, hardware = *((8, 200) if options.quick else (32, 1000)), Hardware("cuda")
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        weights, file = write_base(out / "base", layers), write_texts(out / "texts.jsonl", BASE, count, WORDS)
        base, trained = Chat(str(out / "base"), dtype="bfloat16"), open_data(str(file)).split.audited[:TRAINED]
        base.to(torch.device("cuda:0"))
        Runner(Store(out / "store"), hardware).train(base, trained, RECIPE, out / "target", title="The target")
        torch.cuda.reset_peak_memory_stats()
        with utilisation() as busy:
            seconds, results = timed(lambda: lit_mia.audit(out / "target", file, out=out, hardware=hardware))
    assert results
    found = {"seconds": round(seconds), "weights": weights, "texts": count, "attacks": list(results["attacks"])}
    tenths = [round(statistics.mean(busy[len(busy) * n // 10 : len(busy) * (n + 1) // 10])) for n in range(10)]
    return {"ratio": round(statistics.mean(busy) / 100, 2), "busy_by_tenth": tenths, **found, **peaks()}
