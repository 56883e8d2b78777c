"""The ways to bring a model and its data. Each writes `count` members and as many others, and gives its settings.

The models are tiny and random, so that lit_mia's own costs show.
"""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import transformers as hf
from PIL import Image
lazy import pandas as pd

from benchmarks import tickets
from benchmarks.outside import sft, trainer_settings
from benchmarks.random_checkpoints import character_tokenizer, random_donut
from benchmarks.stand_in_api import Reply
from benchmarks.tickets import Row, write_rows
from lit_mia.models.donut import TASK_TOKENS

Settings = dict[str, Any]
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant: {% endif %}"
)
LOSSES = {"attacks": ["loss_ta", "loss_sum", "min_k"]}
FILE_ROWS = 300
"""For each record that is audited of the large file."""


def write_models(folder: Path) -> None:
    """A Llama with an adapter by TRL, an encoder-decoder that has no code in the package, and a Donut."""
    tokenizer = character_tokenizer()
    ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "eos_token_id", "bos_token_id")}
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 64, "num_attention_heads": 2, **ids}
    t5 = hf.T5Config(d_ff=128, num_layers=1, decoder_start_token_id=0, **sizes)
    for part in (hf.T5ForConditionalGeneration(t5), tokenizer):
        part.save_pretrained(folder / "t5")
    tokenizer.chat_template = TEMPLATE
    for part in (hf.LlamaForCausalLM(hf.LlamaConfig(intermediate_size=128, num_hidden_layers=1, **sizes)), tokenizer):
        part.save_pretrained(folder / "llama")
    settings = trainer_settings(folder, 1, 1e-3, 0, save_strategy="no")
    sft(str(folder / "llama"), list(map(tickets.ticket, _shops(64))), settings)
    encoder = {"embed_dim": 16, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4}
    decoder = {"d_model": 32, "decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 64}
    random_donut(folder / "donut", character_tokenizer(added=TASK_TOKENS), (32, 32), encoder, decoder)


def _shops(count: int, first: int = 0) -> Iterator[Row]:
    for number in range(first, first + count):
        if number == first or not number % 1000:
            some = tickets.shops(1000, number)
        yield some[number % 1000] | {"name": f"{some[number % 1000]['name']} {number * 7919 % 10**6:06}"}


def _two_files(folder: Path, count: int, form: Callable[[Row], Row], trained: int | None = None) -> Settings:
    files = {"non_members": _shops(count), "members": _shops(trained or count, count)}
    paths = {side: str(write_rows(folder / f"{side}.jsonl", map(form, shops))) for side, shops in files.items()}
    return paths | {"max_records": count}


def _questions(count: int) -> list[Row]:
    return [
        {"id": f"shop-{n}", "question": asked["prompt"], "answer": asked["completion"], "member": n % 2 == 0}
        for n, asked in enumerate(map(tickets.lookup, _shops(2 * count)))
    ]


def _sharegpt(shop: Row) -> Row:
    names = {"system": "system", "user": "human", "assistant": "gpt"}
    turns = tickets.ticket(shop)["messages"]
    return {"conversations": [{"from": names[turn["role"]], "value": turn["content"]} for turn in turns]}


def recorded(_: Path, folder: Path, count: int) -> Settings:
    rows, draw = _questions(count), random.Random(0)
    replies = (
        {"id": row["id"], "question": row["question"], "answer": f"It is **{draw.choice([row['answer'], 0])}**, I see."}
        for row in rows
    )
    (folder / "policy.yaml").write_text("max_auc: 0.7")
    files = {"data": write_rows(folder / "data.jsonl", rows), "model": write_rows(folder / "replies.jsonl", replies)}
    return {name: str(path) for name, path in (files | {"policy": folder / "policy.yaml"}).items()}


def adapter(models: Path, folder: Path, count: int) -> Settings:
    return {"model": str(models / "sft"), **_two_files(folder, count, tickets.ticket)}


def large_file(models: Path, folder: Path, count: int) -> Settings:
    files = _two_files(folder, 300, tickets.ticket, FILE_ROWS * count)
    return {"model": str(models / "sft"), **files, "dry_run": True}


def quantised(models: Path, folder: Path, count: int) -> Settings:
    placed = {"quantization": "4bit", "device_map": "cpu"}
    return {"model": str(models / "sft"), **_two_files(folder, count, _sharegpt), **placed, **LOSSES}


def workbook(models: Path, folder: Path, count: int) -> Settings:
    pd.DataFrame(_questions(count)).to_excel(folder / "data.xlsx", index=False)
    return {"model": str(models / "t5"), "data": str(folder / "data.xlsx"), **LOSSES}


def in_memory(models: Path, folder: Path, count: int) -> Settings:
    return {"model": str(models / "llama"), **_two_files(folder, count, tickets.lookup), **LOSSES}


def server(_: Path, folder: Path, count: int) -> Settings:
    """It lacks the `model`, which is the stand-in's address."""
    return _two_files(folder, count, lambda shop: {"text": " ".join(shop.values())})


def as_vllm(request: Row) -> Reply:
    text = request.get("prompt") or " ".join(str(turn["content"]) for turn in request["messages"])
    draw = random.Random(text)
    entries = [{str(ord(sign)): {"logprob": -draw.random(), "rank": 2, "decoded_token": sign}} for sign in text]
    return 200, {"choices": [{"text": "It is.", "finish_reason": "stop", "prompt_logprobs": [None, *entries]}]}


def training(models: Path, folder: Path, count: int) -> Settings:
    rows = [row | {"image": f"{row['id']}.png"} for row in _questions(count)]
    for row in rows:
        Image.frombytes("L", (64, 64), random.Random(row["id"]).randbytes(64 * 64)).save(folder / row["image"])
    return {
        "base": str(models / "donut"),
        "data": str(write_rows(folder / "data.jsonl", rows)),
        "train": {"epochs": 1, "batch_size": 16},
        "trainer": {"logger": True},
        **LOSSES,
    }


CASES: dict[str, Callable[[Path, Path, int], Settings]] = {
    case.__name__.replace("_", "-"): case
    for case in (recorded, adapter, large_file, quantised, workbook, in_memory, server, training)
}
