"""The recipe of a model that was trained elsewhere, and which parts of it had to be guessed."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from lit_mia.models.checkpoints.training_record import TrainingRecord
from lit_mia.models.hardware import has_fast_bfloat16
from lit_mia.sample import Scope
from lit_mia.training.recipe import Lora, Recipe

LORA_OPTIONS = (
    "use_rslora",
    "use_dora",
    "modules_to_save",
    "layers_to_transform",
    "rank_pattern",
    "alpha_pattern",
    "exclude_modules",
)
DECAYS = {"linear": "linear", "cosine": "cosine", "constant": "none", "constant_with_warmup": "none"}


class TracedRecipe(NamedTuple):
    recipe: Recipe
    read: dict[str, Any]
    guessed: dict[str, Any]


def trained_scope(record: TrainingRecord, *, has_completions: bool) -> Scope | None:
    """Which tokens the loss covered. Only TRL's own trainer records it: Unsloth masks turns outside its settings."""
    if not record.trainer.startswith("trl."):
        return None
    only_completion = record.arguments.get("completion_only_loss")
    if has_completions and only_completion is not False:
        return "assistant_in_completion" if record.arguments.get("assistant_only_loss") else "completion"
    return "assistant" if record.arguments.get("assistant_only_loss") else "all"


def traced_recipe(record: TrainingRecord) -> TracedRecipe:
    arguments, state, adapter = record.arguments, record.state, record.adapter
    logged = [entry["learning_rate"] for entry in state.get("log_history", ()) if entry.get("learning_rate")]
    by_steps = (arguments.get("max_steps") or 0) > 0
    epochs = state.get("epoch") or (None if by_steps else arguments.get("num_train_epochs"))
    batch = state.get("train_batch_size") or arguments.get("per_device_train_batch_size")
    warmup = arguments.get("warmup_ratio") or arguments.get("warmup_steps")
    if warmup and warmup >= 1:
        warmup = min(warmup / state["max_steps"], 1.0) if state.get("max_steps") else None
    found = {
        "rate": arguments.get("learning_rate") or max(logged, default=None),
        "epochs": epochs and max(round(epochs), 1),
        "batch_size": batch and batch * (arguments.get("gradient_accumulation_steps") or 1),
        "optimizer": arguments.get("optim") and ("adafactor" if "adafactor" in arguments["optim"] else "adamw"),
        "decay": DECAYS.get(arguments.get("lr_scheduler_type", "")),
        "warmup": warmup,
        "weight_decay": arguments.get("weight_decay"),
        "max_gradient_norm": arguments.get("max_grad_norm") or None,
    }
    read: dict[str, Any] = {name: value for name, value in found.items() if value is not None}
    recipe = Recipe(**read, lora=_lora(adapter) if adapter else None)
    guessed = {name: getattr(recipe, name) for name in found if name not in read}
    if recipe.lora:
        described = {
            "rank": recipe.lora.rank,
            "alpha": recipe.lora.alpha,
            "targets": _named(adapter.get("target_modules")),
        }
        (read if adapter.get("peft_type") == "LORA" else guessed).update(described)
    if (arguments.get("bf16") or arguments.get("fp16")) and has_fast_bfloat16():
        recipe = replace(recipe, precision="bf16-mixed")
    return TracedRecipe(recipe, read, guessed)


def _named(targets: Any) -> str:
    return (
        "/".join(sorted({name.rpartition(".")[2] for name in targets}))
        if isinstance(targets, list)
        else targets or "query and value"
    )


def _lora(config: dict[str, Any]) -> Lora:
    if config.get("peft_type") != "LORA":
        return Lora()
    targets = config.get("target_modules")
    if isinstance(targets, list):
        targets = rf"(.*\.)?({'|'.join(map(re.escape, sorted(targets)))})"
    options = {name: config[name] for name in LORA_OPTIONS if config.get(name)}
    return Lora(config["r"], config["lora_alpha"], config.get("lora_dropout") or 0.0, targets, options or None)
