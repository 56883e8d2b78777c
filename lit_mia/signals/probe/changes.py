"""What a probe moves. Each is held apart from the model as a change, so the model's weights are never written."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lit_mia.models.tensors import at_least_single, linear_shape


@dataclass
class Shift:
    """Tensors that start at zero and are added to weights or pixels."""

    tensors: list[Tensor]

    @classmethod
    def like(cls, *originals: Tensor) -> Shift:
        return cls([_movable(torch.zeros_like(original)) for original in originals])

    def distance(self) -> Tensor:
        return _length(self.tensors)

    def __call__(self, inputs: Tensor) -> Tensor:
        """The change in a linear layer's output, where the one tensor is [inputs, outputs]."""
        return inputs.to(self.tensors[0].dtype) @ self.tensors[0]


class LowRank:
    """LoRA on one linear layer: a Kaiming-uniform A and a zero B."""

    def __init__(self, layer: nn.Module, rank: int, alpha: float, seed: int) -> None:
        inputs, outputs = linear_shape(layer) or (0, 0)
        start = nn.init.kaiming_uniform_(
            torch.empty(rank, inputs), 5**0.5, generator=torch.Generator().manual_seed(seed)
        )
        weight = next(layer.parameters())
        like = weight if weight.is_floating_point() else weight.new_zeros(1, dtype=torch.float32)  # it may be quantised
        down, up = (_movable(tensor.to(like)) for tensor in (start, torch.zeros(outputs, rank)))
        self.tensors = [down, up]
        self.start = down.detach().clone()
        self.scale = alpha / rank

    def distance(self) -> Tensor:
        return _length([self.tensors[0] - self.start, self.tensors[1]])

    def __call__(self, inputs: Tensor) -> Tensor:
        down, up = self.tensors
        return (inputs.to(down.dtype) @ down.T * self.scale) @ up.T


def _movable(tensor: Tensor) -> Tensor:
    # Adam's small steps would vanish in half precision.
    return at_least_single(tensor).detach().contiguous().requires_grad_()


def _length(tensors: list[Tensor]) -> Tensor:
    norms = [torch.linalg.vector_norm(tensor) for tensor in tensors]
    return norms[0] if len(norms) == 1 else torch.linalg.vector_norm(torch.stack(norms))
