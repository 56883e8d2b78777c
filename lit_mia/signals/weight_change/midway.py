"""A copy of the target that lies part of the way from its base, and what fine-tuning changed in each linear layer."""

import math
import re
import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lit_mia.hashing import seed_for
from lit_mia.models.checkpoints import adapters
from lit_mia.models.local import LocalModel
from lit_mia.models.tensors import at_least_single, linear_shape

WIDEST = 1024
"""A layer's inputs and outputs are sampled down to this many, which bounds the cost of whitening."""
MOST_LAYERS = 40
"""Layers tell much the same, so a few wide ones are worth more than many narrow ones."""
MOST_WEIGHTS = 12_000_000


class Change(NamedTuple):
    values: Tensor
    """[outputs, inputs], at the sampled ones."""
    outputs: Tensor
    inputs: Tensor


@torch.no_grad()
def midway(target: LocalModel, base: LocalModel, share: float) -> tuple[LocalModel, dict[nn.Module, Change]]:
    """The target itself is left alone. Only the changed layers of the copy take gradients."""
    model = replace(target)
    model.feature_cache.store = target.feature_cache.store
    model.to(target.device)
    is_lora = bool(target.adapter and adapters.is_lora(target.adapter))
    model.network = network = model.loaded(merge=not is_lora)
    start = {} if is_lora else _weights_of(base)
    moved = {name for name, weight in network.named_parameters() if _has_moved(weight, start.get(name))}
    heads = set(model.layer("head").modules())
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if linear_shape(layer)
        and layer not in heads
        and (re.search(r"\.lora_B\.\w+$", name) and layer.weight.any() if is_lora else f"{name}.weight" in moved)
    }
    changes = {layers[name]: _change(name, layers[name], start.get(f"{name}.weight")) for name in _chosen(layers)}
    for name, weight in network.named_parameters():
        if ".lora_B." in name:
            weight.mul_(share)
        elif name in moved:
            weight.lerp_(start[name].to(weight), 1 - share)
    changes = {layer: change for layer, change in changes.items() if change.values.any()}
    network.requires_grad_(False)
    for layer in changes:
        layer.requires_grad_(True)
    return model, changes


def _weights_of(base: LocalModel) -> dict[str, Tensor]:
    return dict(replace(base).network.named_parameters(remove_duplicate=False))


def _has_moved(weight: Tensor, start: Tensor | None) -> bool:
    is_comparable = start is not None and start.shape == weight.shape and weight.is_floating_point()
    return is_comparable and not torch.equal(weight, start.to(weight))  # type: ignore[union-attr]


def _chosen(layers: dict[str, nn.Module]) -> list[str]:
    """The larger layers, evenly through the network."""
    sizes = {name: math.prod(min(n, WIDEST) for n in linear_shape(layer) or ()) for name, layer in layers.items()}
    if len(sizes) <= MOST_LAYERS and sum(sizes.values()) <= MOST_WEIGHTS:
        return list(sizes)
    usual = statistics.median_low(sizes.values())
    large = [name for name, size in sizes.items() if size >= usual]
    count = min(len(large), MOST_LAYERS, MOST_WEIGHTS // max(sizes.values()))
    return [large[round(place)] for place in np.linspace(0, len(large) - 1, count)]


def _change(name: str, layer: nn.Module, start: Tensor | None) -> Change:
    """LoRA's B starts at zero, so it is its own change."""
    values = at_least_single(layer.weight)  # type: ignore[arg-type]
    values = values if start is None else values - start.to(values)
    values = values if isinstance(layer, nn.Linear) else values.T  # GPT-2 keeps its weights transposed
    random = torch.Generator().manual_seed(seed_for("weight change", name))
    outputs, inputs = (
        torch.randperm(n, generator=random)[:WIDEST].sort().values.to(values.device) for n in values.shape
    )
    return Change(values[outputs][:, inputs], outputs, inputs)
