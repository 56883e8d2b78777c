"""The cases of the power suite. Each makes its model in a folder, once, and gives the settings of its audit."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import outside, tickets
from benchmarks.outside import SMOLLM, sft, trainer_settings
from benchmarks.tickets import Row, write_rows
from lit_mia.data.sroie import SROIE
from lit_mia.experiment.config import References
from lit_mia.models.vt5 import VT5
from lit_mia.training.recipe import Lora, Privacy, Recipe

PASSAGE_WORDS = 20
RECEIPT_LINES = 4
EPSILON = 2.0
Settings = dict[str, Any]


def passages(data: Path, count: int, seed: int) -> list[Row]:
    """From different places in the books, and all different."""
    texts = [json.loads(line)["text"].split() for line in (data / "gutenberg/openings.jsonl").read_bytes().splitlines()]
    starts = ((words, start) for words in texts for start in range(0, len(words) - PASSAGE_WORDS, PASSAGE_WORDS))
    found = sorted({" ".join(words[start : start + PASSAGE_WORDS]) for words, start in starts})
    return [{"text": text} for text in random.Random(seed).sample(found, count)]


def conversations(_: Path, count: int, seed: int) -> list[Row]:
    return list(map(tickets.ticket, tickets.shops(count, seed)))


def receipts_to_json(data: Path, count: int, seed: int) -> list[Row]:
    """The top of a receipt, and the lines with its date and total, to be turned into JSON."""
    rows = {}
    for key in sorted((data / "sroie/key").glob("*.json")):
        fields = {name: value for name, value in json.loads(key.read_text()).items() if name != "address"}
        boxes = (data / "sroie/box" / f"{key.stem}.csv").read_text().splitlines()
        lines = [line.split(",", 8)[-1] for line in boxes if line.strip()]
        told = [next((line for line in lines if fields.get(name, "") in line), "") for name in ("date", "total")]
        prompt = "\n".join([*lines[:RECEIPT_LINES], *told, ""])
        rows[prompt] = {"prompt": prompt, "completion": json.dumps(fields)}
    return random.Random(seed).sample(list(rows.values()), count)


def _files(folder: Path) -> Settings:
    return {"members": folder / "train.jsonl", "non_members": folder / "eval.jsonl"}


@dataclass(frozen=True)
class ByTrl:
    """SmolLM2-135M-Instruct, tuned by TRL."""

    records: Callable[[Path, int, int], list[Row]]
    trained: int
    audited: int
    """Of each side."""
    epochs: int = 1
    rate: float = 2e-4
    targets: str | None = "all-linear"
    is_null: bool = False
    """Then neither side was trained on."""

    def __call__(self, data: Path, seed: int, folder: Path) -> Settings:
        rows = self.records(data, self.trained + 2 * self.audited, seed)
        trained, others = rows[: self.trained], rows[self.trained :]
        write_rows(folder / "train.jsonl", others[self.audited :] if self.is_null else trained[: self.audited])
        write_rows(folder / "eval.jsonl", others[: self.audited])
        write_rows(folder / "whole" / "train.jsonl", trained)
        if not list(folder.glob("sft/*.safetensors")):
            settings = trainer_settings(folder, self.epochs, self.rate, seed, save_strategy="no")
            sft(SMOLLM, trained, settings, self.targets)
        return {"model": folder / "sft", "base": SMOLLM, **_files(folder)}


def private(data: Path, seed: int, folder: Path) -> Settings:
    rows = passages(data, 200, seed)
    write_rows(folder / "train.jsonl", rows[:100])
    write_rows(folder / "eval.jsonl", rows[100:])
    lora = Lora(16, 32, 0.0, "all-linear")
    plain = Recipe(epochs=1, rate=2e-4, batch_size=8, lora=lora, precision="bf16-mixed")
    recipe = Recipe(epochs=2, rate=1e-3, batch_size=25, lora=lora, privacy=Privacy(EPSILON), seed=seed)
    return {
        "model": folder / "dp",
        "base": SMOLLM,
        "train": recipe,
        "references": References(recipe=plain),
        **_files(folder),
    }


def smolvlm(data: Path, seed: int, folder: Path) -> Settings:
    if not list(folder.glob("sft/*.safetensors")):
        outside.smolvlm(folder, data / "sroie", seed)
    return {"model": folder / "sft", **_files(folder)}


def vt5(data: Path, seed: int, folder: Path) -> Settings:
    return {
        "model": folder / "target",
        "data": SROIE(data / "sroie", members=60, non_members=60, seed=seed),
        "base": VT5("google-t5/t5-small", vision="facebook/dinov2-small", image_size=56, max_answer_tokens=48),
        "train": Recipe(epochs=4, rate=1e-3, batch_size=2, precision="bf16-mixed", seed=seed),
    }


CASES: dict[str, Callable[[Path, int, Path], Settings]] = {
    "gentle": ByTrl(passages, 500, 250),
    "a-tenth": ByTrl(passages, 2500, 250),
    "full": ByTrl(passages, 500, 250, rate=2e-5, targets=None),
    "tickets": ByTrl(conversations, 100, 100, epochs=5, rate=2e-3),
    "receipts": ByTrl(receipts_to_json, 60, 60, epochs=2, rate=5e-4),
    "smolvlm": smolvlm,
    "vt5": vt5,
    "null": ByTrl(passages, 100, 100, is_null=True),
    "private": private,
}
NULLS = ("null", "private")
