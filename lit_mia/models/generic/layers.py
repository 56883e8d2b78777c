"""The roles of a network's layers, told from their shapes and their order."""

import re
from typing import Any

from torch import nn

from lit_mia.models.tensors import linear_shape

_QUERY_OR_VALUE = r"q_proj|v_proj|q|v|query|value|c_attn|qkv_proj|query_key_value|Wqkv"


def roles(network: Any) -> dict[str, str]:
    names = {module: name for name, module in network.named_modules()}
    blocks = _blocks(network)
    found: dict[str, Any] = {}
    for place, block in (("last", blocks[-1]), ("middle", blocks[(len(blocks) - 1) // 2])):
        linear = _linear_layers(block)
        narrowing = [layer for layer, (inputs, outputs) in linear.items() if inputs > outputs >= _width(network)]
        second = (narrowing or list(linear))[-1]
        first = next((layer for layer, (_, outputs) in linear.items() if outputs == linear[second][0]), second)
        found |= {f"{place}_fc1": first, f"{place}_fc2": second}
    within = {*block.modules() for block in blocks}
    found["last_norm"] = _last_norm(list(blocks[-1].modules()))
    found["final_norm"] = _last_norm([part for part in network.get_decoder().modules() if part not in within])
    found["head"] = network.get_output_embeddings()
    return {role: names[layer] for role, layer in found.items() if layer is not None}


def lora_pattern(network: Any) -> str:
    """The decoder's query and value projections or, if it has none by a usual name, all its linear layers."""
    layers = {*_linear_layers(block) for block in _blocks(network)}
    names = [name for name, module in network.named_modules() if module in layers]
    chosen = [name for name in names if re.fullmatch(_QUERY_OR_VALUE, name.rpartition(".")[2])] or names
    return "|".join(dict.fromkeys(re.sub(r"\\\.\d+\\\.", r"\\.\\d+\\.", re.escape(name)) for name in chosen))


def _blocks(network: Any) -> nn.ModuleList:
    """The decoder's last list of blocks that lies within no other."""
    lists = [
        part for part in network.get_decoder().modules() if isinstance(part, nn.ModuleList) and _linear_layers(part)
    ]
    return [own for own in lists if not any(own is not other and own in set(other.modules()) for other in lists)][-1]


def _linear_layers(module: nn.Module) -> dict[nn.Module, tuple[int, int]]:
    if shape := linear_shape(module):
        return {module: shape}
    return {layer: shape for child in module.children() for layer, shape in _linear_layers(child).items()}


def _width(network: Any) -> int:
    return min(linear_shape(network.get_output_embeddings()) or (1,))


def _last_norm(modules: list[nn.Module]) -> nn.Module | None:
    norms = [part for part in modules if "norm" in type(part).__name__.lower() and list(part.parameters(recurse=False))]
    return norms[-1] if norms else None
