"""One layer's gradients, whitened by Kronecker factors and set against the change in its weights."""

import math

import torch
from torch import Tensor


class Whitening:
    """`add` gradients, `finish`, and then `compare` gradients."""

    def __init__(self, change: Tensor) -> None:
        self._change = change
        self._moments = [change.new_zeros(size, size) for size in change.shape]

    def add(self, given: Tensor, back: Tensor) -> None:
        for moment, factor in zip(self._moments, (back, given), strict=True):
            rows = factor.flatten(0, 1).to(moment).nan_to_num(0, 0, 0)
            moment.addmm_(rows.T, rows)

    def finish(self, damping: float, entries: int) -> None:
        """About `entries` of each whitened gradient will be kept."""
        left, right = (_inverse_root(moment, damping) for moment in self._moments)
        whitened = left @ self._change @ right.T
        columns = min(len(right), math.isqrt(entries))
        rows = min(len(left), entries // columns)
        random = torch.Generator().manual_seed(0)
        self._left, self._right = (
            side[torch.randperm(len(side), generator=random)[:count]]
            for side, count in ((left, rows), (right, columns))
        )
        self.width = rows * columns
        # In units of chance, given that a gradient's length is read from the entries that are kept.
        self._change = left.T @ whitened @ right * (math.sqrt(self.width) / whitened.norm())
        self._moments = []

    def compare(self, given: Tensor, back: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, the whitened gradient's product with the whitened change, and its kept entries."""
        given, back = given.to(self._change), back.to(self._change)
        products = (back @ self._change * given).sum((1, 2))
        return products, ((given @ self._right.T).mT @ (back @ self._left.T)).flatten(1)


def _inverse_root(moment: Tensor, damping: float) -> Tensor:
    """W such that W M Wᵀ is the identity, for M scaled to a mean variance of 1 and damped."""
    exact = (moment if moment.is_cuda else moment.cpu()).double()  # Apple's GPUs have no float64
    identity = torch.eye(len(exact), dtype=exact.dtype, device=exact.device)
    root = torch.linalg.cholesky(exact / exact.diagonal().mean().clamp_min(1e-300) + damping * identity)
    return torch.linalg.solve_triangular(root, identity, upper=False).to(moment)
