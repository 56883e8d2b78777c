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
        (left, self._left), (right, self._right) = map(_spectrum, self._moments)
        self._scale = (left[:, None] * right + damping).rsqrt()
        self._moments = []

    def __call__(self, values: Tensor) -> Tensor:
        return (self._right.T @ values.mT @ self._left).mT * self._scale


def _spectrum(moment: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, scaled to a mean of 1, and eigenvectors."""
    exact = moment.cpu().double()
    # Units that never fire leave many eigenvalues at 0, on which the solver fails in float32 or without the shift.
    values, vectors = torch.linalg.eigh(exact / exact.diagonal().mean().clamp_min(1e-300) + torch.eye(len(exact)))
    return (values - 1).clamp_min(0).to(moment), vectors.to(moment)


def own_shares(alignments: Tensor, directions: Tensor, ridge: float) -> Tensor:
    """Each alignment, less what the other records predict of it, over that prediction's error.

    `directions` has a row for each record. Similar records have similar alignments, whichever was trained on.
    """
    gram = sum(own @ own.T for own in map(Tensor.float, directions.split(1 << 14, dim=1))).double()  # type: ignore[union-attr]
    lengths = gram.diagonal().sqrt().clamp_min(1e-30)
    inverse = torch.linalg.inv(gram / lengths / lengths[:, None] + ridge * torch.eye(len(gram)))
    return inverse @ alignments.double() / inverse.diagonal().sqrt()
