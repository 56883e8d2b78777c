"""Whitening a layer's gradients, and telling each record's own share of the change from that of records like it."""

import torch
from torch import Tensor


class Whitening:
    """By Kronecker factors: the second moments of the gradients' rows, and of their columns."""

    def __init__(self, like: Tensor) -> None:
        self._moments = [like.new_zeros(size, size) for size in like.shape]

    def add(self, gradients: Tensor) -> None:
        gradients = gradients.nan_to_num()
        for moment, stacked in zip(self._moments, (gradients.mT.flatten(0, 1), gradients.flatten(0, 1)), strict=True):
            moment.addmm_(stacked.T, stacked)

    def finish(self, damping: float) -> None:
        scaled = (moment / moment.diagonal().mean().clamp_min(1e-30) for moment in self._moments)
        (left, self._left), (right, self._right) = map(torch.linalg.eigh, scaled)
        self._scale = (left.clamp_min(0)[:, None] * right.clamp_min(0) + damping).rsqrt()
        self._moments = []

    def __call__(self, values: Tensor) -> Tensor:
        return (self._right.T @ values.mT @ self._left).mT * self._scale


def own_shares(alignments: Tensor, directions: Tensor, ridge: float) -> Tensor:
    """Each alignment, less what the other records predict of it, over that prediction's error.

    `directions` has a row for each record. Similar records have similar alignments, whichever was trained on.
    """
    gram = sum(own @ own.T for own in map(Tensor.float, directions.split(1 << 14, dim=1))).double()  # type: ignore[union-attr]
    lengths = gram.diagonal().sqrt().clamp_min(1e-30)
    inverse = torch.linalg.inv(gram / lengths / lengths[:, None] + ridge * torch.eye(len(gram)))
    return inverse @ alignments.double() / inverse.diagonal().sqrt()
