"""PEFT adapters on a loaded network, with the output that peft itself gives."""

import re
from collections import Counter
from typing import Any

from torch import nn
lazy from peft import PeftConfig, PeftModel, load_peft_weights, set_peft_model_state_dict

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
PREFIX = "base_model.model."
OLDER_NAMES = {r"^visual": "model.visual", r"^model(?!\.(language_model|visual))": "model.language_model"}
"""Qwen-VL's layers, before transformers moved them."""


def adapts_embeddings(adapter: str) -> bool:
    targets = folders.read_json(folders.local_folder(adapter) / CONFIG).get("target_modules")
    return bool(re.search("embed|lm_head|wte|shared", str(targets)))


def is_lora(adapter: str) -> bool:
    return folders.read_json(folders.local_folder(adapter) / CONFIG).get("peft_type") == "LORA"


def vocabulary_size(adapter: str) -> int | None:
    """The number of tokens, if the adapter holds embeddings or a change to them."""
    for name, shape in folders.weight_shapes(adapter).items():
        if re.search(
            r"(embed_tokens|embed_in|wte|shared|word_embeddings|lm_head)\.(base_layer\.|lora_B\.)?weight$", name
        ):
            return shape[0]
        if name.endswith("lora_embedding_A"):
            return shape[1]
    return None


def adapted(network: nn.Module, adapter: str, *, merge: bool) -> nn.Module:
    """The network with the adapter in it. Only the network's own weights are left trainable."""
    folder = str(folders.local_folder(adapter))
    frozen = {name for name, weight in network.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    try:
        config, weights = PeftConfig.from_pretrained(folder), load_peft_weights(folder, device="cpu")
        weights = _renamed(weights, config, network)
        wrapped = PeftModel(network, config)
        loaded = set_peft_model_state_dict(wrapped, weights)
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        raise InputError(f"{adapter}: does not load onto its base model ({reason}). Check both.") from error
    if wrapped.active_peft_config.is_prompt_learning:
        raise InputError(f"{adapter}: learns a prompt and not weights, which cannot be audited. Give a LoRA adapter.")
    missing = [name for name in loaded.missing_keys if ".default" in name and "modules_to_save" not in name]
    folders.refuse_wrong_weights(adapter, missing, loaded.unexpected_keys)
    if merge:
        _untie_adapted_layers(network)
    network = wrapped.merge_and_unload() if merge else wrapped.get_base_model()
    for name, weight in network.named_parameters():
        weight.requires_grad_(
            weight.is_floating_point() and ".default" not in name and name.replace(".base_layer", "") not in frozen
        )
    return network


def _renamed(weights: dict[str, Any], config: Any, network: nn.Module) -> dict[str, Any]:
    """Without Opacus's prefix, and with older names of layers brought up to date, in `config` too."""
    weights = {name.removeprefix("_module."): value for name, value in weights.items()}
    modules = dict(network.named_modules())
    layers = {name: re.sub(r"\.lora_.*", "", name.removeprefix(PREFIX)) for name in weights if ".lora_" in name}
    if all(layer in modules for layer in layers.values()):
        return weights

    def now(name: str) -> str:
        return next((re.sub(old, new, name) for old, new in OLDER_NAMES.items() if re.search(old, name)), name)

    if not all(now(layer) in modules for layer in layers.values()):
        return weights  # peft knows other renamings, and names what it cannot place
    config.target_modules = set(map(now, layers.values()))
    return {PREFIX + now(name.removeprefix(PREFIX)): value for name, value in weights.items()}


def _untie_adapted_layers(network: nn.Module) -> None:
    """A change that is merged into a tied weight would also reach the layer that it is tied to."""
    uses = Counter(id(weight) for module in network.modules() for weight in module.parameters(recurse=False))
    for module in network.modules():
        layer = getattr(module, "base_layer", None)
        if layer is not None and uses[id(getattr(layer, "weight", None))] > 1:
            layer.weight = nn.Parameter(layer.weight.detach().clone())
            for owner in network.modules():  # so that a saved copy stays untied
                if hasattr(getattr(owner, "config", None), "tie_word_embeddings"):
                    owner.config.tie_word_embeddings = False  # type: ignore[union-attr]
