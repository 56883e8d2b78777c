"""Opacus's optimizer, fed with whole gradients of units.

Opacus's own hooks are not used: on these models they crash, or are silently wrong when the batch size equals a
sequence length. They also know nothing of a document with several questions.
"""

import secrets
from collections.abc import Callable

import numpy as np
import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor, distributed
from torch.optim import Optimizer

from lit_mia.models.hardware import unrounded

PIECE = 1 << 20
"""Values in a piece of the flat gradient. Over many more, a float32 norm comes out too small, and clips too little."""


class UnitOptimizer(DPOptimizer):
    """Call `add` with the gradients of the batch's units, and then `step`, also for a batch with none.

    Opacus loops over parameters, so it is shown a few long pieces of all the weights in place of the weights.
    """

    def __init__(self, optimizer: Optimizer, *, noise_multiplier: float, clip_norm: float, batch_size: int) -> None:
        self.weights: list[Tensor] = [*group["params"] for group in optimizer.param_groups]
        self._sizes = [weight.numel() for weight in self.weights]
        first = self.weights[0]
        zero = first.new_zeros(1, dtype=torch.promote_types(first.dtype, torch.float32))
        self._no_rows = zero.expand(0, sum(self._sizes))
        self._pieces = list(zero.expand(sum(self._sizes)).split(PIECE))
        super().__init__(
            optimizer, noise_multiplier=noise_multiplier, max_grad_norm=clip_norm, expected_batch_size=batch_size
        )

    @property
    def params(self) -> list[Tensor]:
        return self._pieces

    def add(self, gradients: Tensor) -> None:
        """Clip and sum the rows of [units, all weights], which it may overwrite."""
        # A unit that is not finite counts as zero. An error or a warning would show that it is in the data.
        gradients.masked_fill_(~gradients.sum(1, keepdim=True).isfinite(), 0)
        self._hand_over(gradients)
        self.clip_and_accumulate()

    def clip_and_accumulate(self) -> None:
        with unrounded(self._no_rows.device):  # rounding could pass the clip norm
            super().clip_and_accumulate()

    def add_noise(self) -> None:
        """The first process adds all the noise, and every process ends with the same sum."""
        several = distributed.is_initialized()
        for piece in self._pieces:
            total = piece.summed_grad  # type: ignore[attr-defined]
            if not several or distributed.get_rank() == 0:
                total.add_(_secret_noise(total), alpha=self.noise_multiplier * self.max_grad_norm)
            if several:
                distributed.all_reduce(total)
            piece.grad = total

    def pre_step(self, closure: Callable[[], float] | None = None) -> bool:
        self._hand_over(self._no_rows)
        super().pre_step()
        noised = torch.cat([piece.grad for piece in self._pieces])  # type: ignore[misc]
        for weight, gradient in zip(self.weights, noised.split(self._sizes), strict=True):
            weight.grad = gradient.view_as(weight).to(weight.dtype)
        for piece in self._pieces:
            piece.grad = piece.summed_grad = None  # type: ignore[attr-defined]
        return True

    def _hand_over(self, gradients: Tensor) -> None:
        for piece, rows in zip(self._pieces, gradients.split(PIECE, dim=1), strict=True):
            piece.grad_sample = rows  # type: ignore[attr-defined]


def _secret_noise(like: Tensor) -> Tensor:
    """Each call takes over 120 new bits from the operating system."""
    if not like.is_cuda:  # torch's CPU generator keeps only 32 bits of a seed
        return torch.from_numpy(np.random.default_rng().standard_normal(len(like), np.float32)).to(like)
    generator = torch.Generator(like.device).manual_seed(secrets.randbits(64))
    generator.set_offset(4 * secrets.randbits(60))
    return torch.randn(len(like), generator=generator, device=like.device).to(like)
