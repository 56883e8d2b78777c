"""Fine-tunes made as users make them, by TRL and transformers' Trainer, with no code of lit_mia's.

python -m benchmarks.outside CASE --out DIR [--data PATH] writes DIR/sft, DIR/train.jsonl and DIR/eval.jsonl.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import torch
lazy import librosa
lazy import transformers as hf
lazy from datasets import Dataset
lazy from peft import LoraConfig
lazy from transformers import AutoProcessor, Seq2SeqTrainer, Seq2SeqTrainingArguments, WhisperForConditionalGeneration
lazy from trl import SFTConfig, SFTTrainer

from benchmarks import tickets
from benchmarks.tickets import Row, write_rows

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def trainer_settings(out: Path, epochs: int, rate: float, seed: int, **more: Any) -> dict[str, Any]:
    on_cpu = not torch.cuda.is_available()
    return {
        "output_dir": str(out / "sft"),
        "num_train_epochs": epochs,
        "learning_rate": rate,
        "per_device_train_batch_size": 8,
        "use_cpu": on_cpu,
        "bf16": torch.cpu._is_avx512_bf16_supported() if on_cpu else torch.cuda.is_bf16_supported(),
        "gradient_checkpointing": False,
        "save_only_model": True,
        "save_strategy": "epoch",
        "report_to": "none",
        "seed": seed,
    } | more


def sft(model: Any, rows: list[Row], settings: dict[str, Any], targets: str | None = "all-linear", **more: Any) -> None:
    """TRL's SFTTrainer, with LoRA of rank 16 on `targets`, or in full."""
    lora = LoraConfig(r=16, lora_alpha=32, target_modules=targets, task_type="CAUSAL_LM") if targets else None
    trainer = SFTTrainer(model, SFTConfig(**settings), train_dataset=Dataset.from_list(rows), peft_config=lora, **more)
    trainer.train()
    trainer.save_model()


def halved(rows: list[Row], out: Path) -> list[Row]:
    """Write the two files, and return the training half."""
    write_rows(out / "eval.jsonl", rows[len(rows) // 2 :])
    write_rows(out / "train.jsonl", rows[: len(rows) // 2])
    return rows[: len(rows) // 2]


def smollm(out: Path, _: Path | None, seed: int) -> None:
    rows = halved(list(map(tickets.ticket, tickets.shops(200, seed))), out)
    sft(SMOLLM, rows, trainer_settings(out, 5, 2e-3, seed))


def smolvlm(out: Path, receipts: Path, seed: int) -> None:
    """`receipts` is SROIE's folder."""
    rows = []
    for key in random.Random(seed).sample(sorted((receipts / "key").glob("*.json")), 80):
        fields = json.loads(key.read_text())
        turns = {"user": "Give the date and the total.", "assistant": f"{fields['date']}, {fields.get('total')}"}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        rows.append({"images": [str((receipts / "img" / f"{key.stem}.jpg").resolve())], "messages": messages})
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    settings = trainer_settings(out, 4, 1e-3, seed, per_device_train_batch_size=4, max_length=None, save_strategy="no")
    sft(SMOLVLM, halved(rows, out), settings, r".*text_model.*_proj", processing_class=processor)


def whisper(out: Path, digits: Path, seed: int) -> None:
    """`digits` holds the Free Spoken Digit Dataset. A transcript also names the speaker and the take."""
    files = random.Random(seed).sample(sorted(digits.glob("**/*.wav")), 120)
    rows = [{"audio": str(file.resolve()), "text": "{} by {}, take {}".format(*file.stem.split("_"))} for file in files]
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")
    network = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    network.freeze_encoder()
    network.generation_config.update(language="en", task="transcribe", forced_decoder_ids=None)

    def collate(batch: list[Row]) -> dict[str, Any]:
        waves = [librosa.load(row["audio"], sr=16_000)[0] for row in batch]
        labels = processor.tokenizer([row["text"] for row in batch], padding=True, return_tensors="pt")
        return {
            "input_features": processor.feature_extractor(
                waves, sampling_rate=16_000, return_tensors="pt"
            ).input_features,
            "labels": labels.input_ids.masked_fill(labels.attention_mask == 0, -100)[:, 1:],
        }

    settings = trainer_settings(out, 5, 1e-4, seed, per_device_train_batch_size=4, save_strategy="no")
    arguments = Seq2SeqTrainingArguments(**settings, remove_unused_columns=False)
    trainer = Seq2SeqTrainer(network, arguments, collate, halved(rows, out), processing_class=processor)
    trainer.train()
    trainer.save_model()


def flan(out: Path, _: Path | None, seed: int) -> None:
    tokenizer = hf.AutoTokenizer.from_pretrained("google/flan-t5-small")
    network = hf.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    rows = halved(list(map(tickets.lookup, tickets.shops(400, seed))), out)
    encoded = [tokenizer(row["prompt"], text_target=row["completion"]) for row in rows]
    arguments = hf.Seq2SeqTrainingArguments(**trainer_settings(out, 5, 1e-3, seed, save_strategy="no"))
    collator = hf.DataCollatorForSeq2Seq(tokenizer, network)
    trainer = hf.Seq2SeqTrainer(network, arguments, collator, encoded, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()


CASES: dict[str, Any] = {"smollm": smollm, "smolvlm": smolvlm, "whisper": whisper, "flan": flan}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.outside", description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path, help="SROIE for smolvlm, the spoken digits for whisper")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    CASES[options.case](options.out, options.data, options.seed)
