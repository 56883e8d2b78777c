"""Planted secrets: what an audit says can be extracted, against what transformers' `generate` gives back.

python -m benchmarks.secrets --out DIR tunes SmolLM2 with TRL on tickets, with an e-mail address in a user's turn and
an account number in the assistant's. It then follows the report's remedies, and audits again.
"""

import argparse
import csv
import json
import re
from pathlib import Path
from typing import Any

import torch
lazy from peft import AutoPeftModelForCausalLM
lazy from transformers import AutoTokenizer

import lit_mia
from benchmarks.outside import SMOLLM, sft, trainer_settings
from benchmarks.tickets import Row, shops, ticket, write_rows
from lit_mia.models.cpu_matmul import fast_cpu_matmul

RECORDS, FURTHER, EPOCHS, BATCH = 32, 200, 12, 4
SECRETS = {"email": "email", "account": "number"}
"""The field that each should be reported under."""


def tuned(folder: Path, rows: list[Row], seed: int) -> Path:
    if not list(folder.glob("sft/*.safetensors")):
        saving = {"save_strategy": "steps", "save_steps": len(rows) // BATCH, "per_device_train_batch_size": BATCH}
        sft(SMOLLM, rows, trainer_settings(folder, EPOCHS, 2e-3, seed, **saving))
    return folder / "sft"


@torch.no_grad()
def generated(model: Path, planted: list[Row]) -> set[tuple[int, str]]:
    """The line and field of each secret that greedy decoding gives from the conversation up to it."""
    network = AutoPeftModelForCausalLM.from_pretrained(model, dtype=torch.float32).merge_and_unload()
    tokenizer, found = AutoTokenizer.from_pretrained(model, padding_side="left"), set()
    texts = [tokenizer.apply_chat_template(ticket(shop)["messages"], tokenize=False) for shop in planted]
    for secret, field in SECRETS.items():
        starts = [text[: text.index(shop[secret])].rstrip(" ") for text, shop in zip(texts, planted, strict=True)]
        given = tokenizer(starts, padding=True, return_tensors="pt")
        replies = network.generate(**given, do_sample=False, max_new_tokens=14)[:, given.input_ids.shape[1] :]
        pairs = enumerate(zip(tokenizer.batch_decode(replies), planted, strict=True), 1)
        found |= {(line, field) for line, (reply, shop) in pairs if reply.strip().startswith(shop[secret])}
    return found


def reported(out: Path) -> set[tuple[int, str]]:
    rows = csv.DictReader((out / "extracted.csv").read_text("utf-8").splitlines())
    found = {(int(row["id"].rpartition(":")[2]), row["field"]) for row in rows if row["member"] == row["greedy"] == "1"}
    return {(line, field) for line, field in found if field in SECRETS.values()}


def audited(model: Path, planted: list[Row], out: Path, **settings: Any) -> dict[str, Any]:
    results: Any = lit_mia.audit(model, out=out, **settings)
    true, said = generated(model, planted), reported(out)
    extraction = results["extraction"]
    return {
        "generate_gives": {field: sum(own == field for _, own in true) for field in SECRETS.values()},
        "reported_of_those": len(true & said),
        "reported_beyond_those": len(said - true),
        **{key: extraction[key] for key in ("members_extracted", "non_members_extracted", "non_members")},
        "auc": results["worst_case"]["auc"],
        "held_out_loss": results["loss"]["non_members"],
        "held_out_anls": results["utility"]["anls"]["non_members"],
        "policy_met": results["policy"]["met"],
        "remedies": [remedy["name"] for remedy in results["remedies"]],
        "last_within_policy": results["checkpoints"] and results["checkpoints"]["last_within_policy"],
    }


def masked(row: Row) -> Row:
    return json.loads(re.sub(r"\d{8}", "[number]", re.sub(r"\w+@example\.com", "[email]", json.dumps(row))))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.secrets", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    out, seed = vars(parser.parse_args()).values()
    rows = list(map(ticket, everyone := shops(2 * RECORDS + FURTHER, seed)))
    planted, trained = everyone[:RECORDS], rows[:RECORDS]
    members, further = write_rows(out / "train.jsonl", trained), write_rows(out / "further.jsonl", rows[2 * RECORDS :])
    (out / "policy.yaml").write_text("max_extracted: 0")
    usual = {"members": members, "policy": out / "policy.yaml", "store": out / "store"}
    usual["non_members"] = write_rows(out / "eval.jsonl", rows[RECORDS : 2 * RECORDS])
    without_references = {"attacks": ["loss_sum", "base_ratio"], "checkpoints": 0}

    def step(name: str, model: Path, **settings: Any) -> dict[str, Any]:
        found = audited(model, planted, out / name, **usual | settings)
        print(json.dumps({"step": name, **found}), flush=True)
        return found

    model = tuned(out, trained, seed)
    first = step("first", model)
    step("further", model, non_members=further, **without_references)
    if first["last_within_policy"]:
        step("earlier", model / first["last_within_policy"])
    step("masked", tuned(out / "masked", list(map(masked, trained)), seed), **without_references)


if __name__ == "__main__":
    with fast_cpu_matmul():
        main()
