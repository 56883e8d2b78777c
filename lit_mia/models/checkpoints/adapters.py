"""PEFT adapters on a loaded network, with the output that peft itself gives."""

import re
from collections import Counter

from torch import nn

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders

CONFIG = "adapter_config.json"


def adapts_embeddings(adapter: str) -> bool:
    targets = folders.read_json(folders.local_folder(adapter) / CONFIG).get("target_modules")
    return bool(re.search("embed|lm_head|wte|shared", str(targets)))


def adapted(network: nn.Module, adapter: str, *, merge: bool) -> nn.Module:
    """The network with the adapter in it. Only the network's own weights are left trainable."""
    from peft import PeftModel

    folder = str(folders.local_folder(adapter))
    frozen = {name for name, weight in network.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    try:
        wrapped = PeftModel.from_pretrained(network, folder, torch_device="cpu", strict_adapter_check="error")
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        raise InputError(f"{adapter}: does not load onto its base model ({reason}). Check both.") from error
    if wrapped.active_peft_config.is_prompt_learning:
        raise InputError(f"{adapter}: learns a prompt and not weights, which cannot be audited. Give a LoRA adapter.")
    if merge:
        _untie_adapted_layers(network)
    network = wrapped.merge_and_unload() if merge else wrapped.get_base_model()
    for name, weight in network.named_parameters():
        weight.requires_grad_(".default" not in name and name.replace(".base_layer", "") not in frozen)
    return network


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
