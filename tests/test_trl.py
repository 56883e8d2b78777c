"""Our tokens and our loss are SFTTrainer's, for each of its dataset formats and masks."""

import json
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoProcessor
from trl import SFTConfig, SFTTrainer

from lit_mia.cli import main
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.planning import make_plan
from lit_mia.models.generic import Transformers
from lit_mia.sample import in_scope
from tests.chat_media import write_media
from tests.layouts import write_jsonl
from tests.runs import read_results
from tests.tiny_architectures import write_llava
from tests.tiny_chat import write_causal, write_qwen2_5_vl, write_smolvlm

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' %}OPEN{{ m.content | trim }}{{ m.tool_calls | tojson if m.tool_calls "
    "}}<|im_end|>\nCLOSE"
    "{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
MARKING = TEMPLATE.replace("OPEN", "{% generation %}").replace("CLOSE", "{% endgeneration %}")
UNMARKED = TEMPLATE.replace("OPEN", "").replace("CLOSE", "")
TOOLS = [{"type": "function", "function": {"name": "owed", "parameters": {"maximum": 5}}}]


def turns(number):
    texts = {0: "Be brief.", 1: f"Shop {number}, a", 2: "a", 3: "Balance?", 4: f"You owe ${number}0."}
    return [{"role": ["assistant", "user"][at % 2] if at else "system", "content": text} for at, text in texts.items()]


def with_tools(number):
    call = {"type": "function", "function": {"name": "owed", "arguments": {"shop": number}}}
    middle = [{"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": "90"}]
    return {"messages": [*turns(number)[:4], *middle, turns(number)[4]], "tools": json.dumps(TOOLS)}


def messages(number):
    return {"messages": turns(number)}


def completed_chat(number):
    return {"prompt": turns(number)[:2], "completion": turns(number)[2:]}


def completed_text(number):
    return {"prompt": f"The account of shop {number} is ", "completion": f"about {number}3988."}


TEXT_CASES = {
    "messages": (messages, {}),
    "assistant only": (messages, {"assistant_only_loss": True}),
    "cut": (messages, {"max_length": 50}),
    "tools": (with_tools, {"assistant_only_loss": True}),
    "conversational completion": (completed_chat, {}),
    "conversational completion, all": (completed_chat, {"completion_only_loss": False}),
    "conversational completion, assistant only": (completed_chat, {"assistant_only_loss": True}),
    "completion": (completed_text, {}),
    "completion, all": (completed_text, {"completion_only_loss": False}),
    "text": (lambda number: {"text": f"Shop {number} owes a lot."}, {}),
}


def trainer_for(base, folder, rows, processor=None, lora=None, **settings):
    config = SFTConfig(folder / "sft", use_cpu=True, bf16=False, report_to="none", learning_rate=0.01, **settings)
    trainer = SFTTrainer(
        str(base), config, train_dataset=Dataset.from_list(rows), processing_class=processor, peft_config=lora
    )
    trainer.save_model()
    write_jsonl(folder / "train.jsonl", rows)
    return trainer


def planned(folder, held_out):
    files = {"members": str(folder / "train.jsonl"), "non_members": str(write_jsonl(folder / "eval.jsonl", held_out))}
    plan = make_plan(Experiment(model=str(folder / "sft"), attacks=["loss_ta"], out=str(folder), **files))
    queries = [sample.queries[0] for sample in plan.audit.samples if plan.audit.split.membership[sample.id]]
    return plan.audit.target, queries, plan.selection.attacks[-1].tokens or "all"


@torch.no_grad()
def assert_as_the_trainer(trainer, model, queries, scope):
    plain = Transformers(**model.settings)
    for number, query in enumerate(queries):
        batch = trainer.data_collator([trainer.train_dataset[number]])
        labels = batch["labels"][0, 1:]
        expected = trainer.compute_loss(trainer.model.eval(), dict(batch)).item()
        for own in (model, plain):
            record = list(own.records(queries))[number]
            assert record.tokens == batch["input_ids"][0, 1:].tolist()
            assert in_scope(scope, record.roles, record.in_completion).tolist() == (labels != -100).tolist()
            assert own.training_losses([query], scope).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("case", TEXT_CASES)
def test_text(case, llama, tmp_path):
    row, settings = TEXT_CASES[case]
    tokenizer = AutoProcessor.from_pretrained(llama)
    tokenizer.chat_template = MARKING  # not the base's own
    trainer = trainer_for(
        llama, tmp_path, [row(7), row(41)], tokenizer, LoraConfig(init_lora_weights=False), **settings
    )
    model, queries, scope = planned(tmp_path, [row(9)])
    assert_as_the_trainer(trainer, model, queries, scope)
    (tmp_path / "sft/chat_template.jinja").write_text(UNMARKED)
    assert_as_the_trainer(trainer, replace(model), queries, scope)


def test_sharegpt_as_trl_reads_it(llama, tmp_path):
    rows = [
        {"conversations": [{"from": "human", "value": f"Shop {n}?"}, {"from": "gpt", "value": f"{n}0"}]}
        for n in range(3)
    ]
    trainer = trainer_for(llama, tmp_path, rows[:2])
    model, queries, scope = planned(tmp_path, rows[2:])
    from lit_mia.data.files import Files

    theirs = [sample.questions[0].alternative.transcript for sample in Files(tmp_path / "train.jsonl").split.audited]
    assert_as_the_trainer(
        trainer, model, [replace(q, transcript=own) for q, own in zip(queries, theirs, strict=True)], scope
    )


@pytest.mark.parametrize("write", [write_smolvlm, write_qwen2_5_vl, write_llava])
@pytest.mark.parametrize("shape", [messages, completed_chat])
def test_images(write, shape, tmp_path):
    rows = [shape(number) | {"images": [str(write_media(tmp_path, "image", number).path)]} for number in range(3)]
    trainer = trainer_for(write(tmp_path / "base"), tmp_path, rows[:2], max_length=None)
    assert_as_the_trainer(trainer, *planned(tmp_path, rows[2:]))


def test_the_readmes_command_finds_what_a_trainer_memorised(tmp_path, monkeypatch, capsys):
    rows = [{"messages": turns(number * 7919 % 1000)[1:3]} for number in range(1, 25)]
    lora = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", modules_to_save=["lm_head"], use_rslora=True)
    trainer_for(
        write_causal(tmp_path / "base"),
        tmp_path,
        rows[:12],
        lora=lora,
        num_train_epochs=90,
        per_device_train_batch_size=12,
    ).train()
    for file in (tmp_path / "sft").glob("*.*"):  # only checkpoint-N is left, as when a script saves nothing itself
        file.unlink()
    write_jsonl(tmp_path / "eval.jsonl", rows[12:])
    monkeypatch.chdir(tmp_path)
    command = [
        "audit",
        "--model",
        "sft",
        "--members",
        "train.jsonl",
        "--non_members",
        "eval.jsonl",
        "--attacks=loss_sum,calibrated",
    ]
    assert main([*command, "--dry_run"]) == 0
    assert "<|im_start|>⟦user\nShop" in capsys.readouterr().out
    assert main(command) == 0
    results = read_results(tmp_path / "runs/audit")
    assert (results["verdict"]["status"], results["most_exposed"][0]["id"][:12]) == ("leak", "train.jsonl:")
    assert all(part in results["notes"][0] for part in ("rate 0.01, epochs 90, batch_size 12", "rank 4", "loss_on all"))
    assert "Guessed" not in results["notes"][0]
    [reference, _] = tmp_path.glob("runs/audit/store/models/*/adapter_config.json")
    assert {"r": 4, "use_rslora": True, "modules_to_save": ["lm_head"]}.items() <= json.loads(
        reference.read_text()
    ).items()
