"""A model that the caller holds in memory. It is audited through a copy on disk, and so is left as it was found."""

import copy
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy from peft import get_peft_model_state_dict
lazy from safetensors.torch import save_file

from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.models.checkpoints import adapters
from lit_mia.models.feature_cache import weights_digest
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.store import Store, written_whole


def from_memory(network: Any, processor: Any, store: Store, trust_remote_code: bool = False) -> LocalModel:
    """`network` is a transformers or PEFT model, bare or under `torch.compile` or Opacus."""
    network = getattr(network, "_orig_mod", None) or getattr(network, "_module", network)
    if not hasattr(network, "save_pretrained"):
        raise InputError(f"a {type(network).__name__} cannot be audited. Give a transformers or PEFT model, or a path.")
    if processor is None:
        raise InputError("a model in memory needs its tokenizer or processor. Give it as `processor`.")
    is_adapted = hasattr(network, "get_base_model")
    base = network.get_base_model() if is_adapted else network
    if not is_adapted and any(".lora_" in name for name in base.state_dict()):
        raise InputError(
            "this model holds an adapter outside a PeftModel. Give the PeftModel, or save it and give the folder."
        )
    weights = _without_adapter(base.state_dict())
    tokenizer = getattr(processor, "tokenizer", processor)
    texts = processor.chat_template, tokenizer.get_vocab(), processor.to_dict() if tokenizer is not processor else None
    folder = store.model_folder(
        f"{type(base).__name__}-{digest(weights_digest(weights), base.config.to_json_string(), texts)[:16]}"
    )
    if not folder.exists():
        _save(base, weights, processor, folder)
    if is_adapted:
        folder = _saved_adapter(network, folder)
    model = open_local(str(folder), trust_remote_code=trust_remote_code)
    return replace(model, dtype=str(base.dtype).removeprefix("torch."))  # type: ignore[arg-type]


def _without_adapter(weights: dict[str, Any]) -> dict[str, Any]:
    own = {
        name: value
        for name, value in weights.items()
        if not {"default", "modules_to_save"} & set(name.split(".")) and ".lora_" not in name
    }
    return {name.replace(".base_layer", "").replace(".original_module", ""): value for name, value in own.items()}


def _save(network: Any, weights: dict[str, Any], processor: Any, folder: Path) -> None:
    # Saving writes into the configs, so it is done on a shallow copy that has its own.
    shell = copy.copy(network)
    shell.config, shell.generation_config = copy.deepcopy((network.config, network.generation_config))
    with written_whole(folder) as draft:
        shell.save_pretrained(draft, state_dict=weights)
        processor.save_pretrained(draft)


def _saved_adapter(network: Any, base: Path) -> Path:
    config = copy.deepcopy(network.active_peft_config)
    config.base_model_name_or_path = str(base.resolve())
    weights = get_peft_model_state_dict(network, adapter_name=network.active_adapter, save_embedding_layers=False)
    settings = {name: sorted(value) if isinstance(value, set) else value for name, value in config.to_dict().items()}
    folder = base.with_name(f"{base.name}-adapter-{digest(weights_digest(weights), settings)[:16]}")
    if not folder.exists():
        with written_whole(folder) as draft:
            draft.mkdir()
            (draft / adapters.CONFIG).write_text(json.dumps(settings))
            save_file(
                {name: value.detach().cpu().contiguous().clone() for name, value in weights.items()},
                draft / adapters.WEIGHTS,
            )
    return folder
