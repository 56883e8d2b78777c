"""A copy of the target that lies part of the way from its base, and what fine-tuning changed in each linear layer."""

import re
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lit_mia.hashing import seed_for
from lit_mia.models.checkpoints import adapters
from lit_mia.models.local import LocalModel
from lit_mia.models.tensors import at_least_single, linear_shape

WIDEST = 768
"""A layer's inputs and outputs are sampled down to this many, which bounds the cost of whitening."""
MOST_WEIGHTS = 4_000_000
"""They are sampled further until all layers together have no more weights than this."""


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
    heads = set(model.layer("head").modules())
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if linear_shape(layer)
        and layer not in heads
        and (re.search(r"\.lora_B\.\w+$", name) if is_lora else _has_moved(layer.weight, start.get(f"{name}.weight")))
    }
    side = _side([layer.weight.shape for layer in layers.values()])
    changes = {layer: _change(name, layer, start.get(f"{name}.weight"), side) for name, layer in layers.items()}
    for name, weight in network.named_parameters():
        if ".lora_B." in name:
            weight.mul_(share)
        elif _has_moved(weight, start.get(name)):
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


def _side(shapes: list[torch.Size]) -> int:
    sides = range(WIDEST, 8, -8)
    return next((n for n in sides if sum(min(a, n) * min(b, n) for a, b in shapes) <= MOST_WEIGHTS), 8)


def _change(name: str, layer: nn.Module, start: Tensor | None, side: int) -> Change:
    """LoRA's B starts at zero, so it is its own change."""
    values = at_least_single(layer.weight)  # type: ignore[arg-type]
    values = values if start is None else values - start.to(values)
    values = values if isinstance(layer, nn.Linear) else values.T  # GPT-2 keeps its weights transposed
    random = torch.Generator().manual_seed(seed_for("weight change", name))
    outputs, inputs = (torch.randperm(n, generator=random)[:side].sort().values.to(values.device) for n in values.shape)
    return Change(values[outputs][:, inputs], outputs, inputs)
