"""Whole audits of plain text against a transformers loop."""

import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lit_mia
from benchmarks.plain_text import PlainAttacks, plain_scores, read_rows
from benchmarks.sensitivity import read_scores
from benchmarks.tickets import write_rows
from benchmarks.timing import Options, record, timed, timed_command
from lit_mia.training.recipe import Hardware

BASE = "distilbert/distilgpt2"
ATTACKS = ["loss_ta", "zlib", "min_k_pp", "base_ratio", "windows"]
WORDS = (8, 128)
PLAIN_TEXTS = 200
"""The loop takes each text alone, so it is timed on these, without loading, and scaled by the number of words."""


def write_texts(path: Path, model: str, count: int, lengths: tuple[int, int] = WORDS) -> Path:
    """Of random words, each one token, since only their number bears on the time."""
    tokenizer, draw = AutoTokenizer.from_pretrained(model), random.Random(0)
    words = [word for token in range(min(len(tokenizer), 5000)) if (word := tokenizer.decode(token).strip()).isalpha()]
    texts = (" ".join(draw.choices(words, k=draw.randint(*lengths))) for _ in range(count))
    return write_rows(path, ({"id": f"{n:06}", "text": text, "member": n % 2 == 0} for n, text in enumerate(texts)))


def write_changed(folder: Path, base: str) -> str:
    """A copy with noise in its weights stands in for a fine-tuned model."""
    network = AutoModelForCausalLM.from_pretrained(base)
    torch.manual_seed(0)
    for weight in network.parameters():
        weight.data += 1e-3 * torch.randn_like(weight)
    for part in (network, AutoTokenizer.from_pretrained(base)):
        part.save_pretrained(folder)
    return str(folder)


def text_audit(options: Options) -> dict[str, Any]:
    base, count, device = options.model or BASE, 100 if options.quick else 1000, options.device
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        model, file = write_changed(out / "model", base), write_texts(out / "texts.jsonl", base, count)
        settings = {"base": base, "attacks": ATTACKS, "out": out, "hardware": Hardware(device)}
        seconds, _ = timed(lambda: lit_mia.audit(model, file, **settings))
        rows, loop = read_rows(file), PlainAttacks(model, base, device)
        plain_seconds, plain = timed(lambda: plain_scores(loop, rows[:PLAIN_TEXTS], ATTACKS))
        ours = sorted(read_scores(out), key=lambda row: row["id"])[:PLAIN_TEXTS]
    words = [len(row["text"].split()) for row in rows]
    plain_seconds *= sum(words) / sum(words[:PLAIN_TEXTS])
    errors = {name: float(np.abs(np.subtract([row[name] for row in ours], own)).max()) for name, own in plain.items()}
    return record(plain_seconds, seconds, texts=count, largest_error=errors)


def loss_command(options: Options) -> dict[str, Any]:
    model, count, device = options.model or BASE, 100 if options.quick else 1000, options.device
    with tempfile.TemporaryDirectory() as out:
        file = write_texts(Path(out, "texts.jsonl"), model, count)
        settings = "--attacks=loss_ta", f"--hardware.accelerator={device}"
        ours = timed_command("-m", "lit_mia", "audit", "--model", model, "--data", file, "--out", out, *settings)
        plain = timed_command("-m", "benchmarks.plain_text", model, file, device)
    return record(plain["seconds"], ours["seconds"], texts=count) | {"peak_memory_gb": ours["peak_memory_gb"]}
