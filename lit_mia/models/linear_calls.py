"""What linear layers saw in one pass. A query's gradient is its output's gradient times its input, over its own row."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lit_mia.models.tensors import BATCH_ROWS


class Call(NamedTuple):
    layer: nn.Module
    given: Tensor
    output_gradient: Tensor
    rows: Sequence[int]
    """The queries that its rows belong to, if the layer keeps them apart."""


def linear_calls(layers: Iterable[nn.Module], losses: Callable[[], Tensor], shares: Sequence[float]) -> list[Call]:
    """Run `losses`, which gives one for each query, and differentiate their sum with these shares."""
    seen: list[tuple[nn.Module, Tensor, Sequence[int]]] = []
    outputs: list[Tensor] = []

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if output.requires_grad:
            seen.append((layer, inputs[0].detach(), BATCH_ROWS.get() or range(len(shares))))
            outputs.append(output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        own = losses()
    gradients = torch.autograd.grad(own, outputs, own.new_tensor(shares), materialize_grads=True) if outputs else ()
    return [Call(layer, given, back, rows) for (layer, given, rows), back in zip(seen, gradients, strict=True)]
