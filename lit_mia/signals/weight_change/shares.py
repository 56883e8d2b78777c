"""Telling each record's own share of the change in the weights from that of records like it."""

import numpy as np
import torch
from torch import Tensor
lazy from sklearn.linear_model import QuantileRegressor

LEVEL_QUANTILE = 0.35
"""Under the median, since the level that is sought is that of the records with no share."""
COMMON_NOISE = 0.5
"""The variance that all records have alike, as a share of the median record's own."""


def similarities(directions: Tensor) -> Tensor:
    """The cosine between each two rows."""
    gram = torch.zeros(len(directions), len(directions), device=directions.device)
    for part in map(Tensor.float, directions.split(1 << 12, dim=1)):
        gram.addmm_(part, part.T)
    lengths = gram.diagonal().sqrt().clamp_min(1e-30)
    return (gram / lengths / lengths[:, None]).cpu().double()


def own_shares(alignments: Tensor, similar: Tensor, ridge: float) -> np.ndarray:
    """Each alignment, less what the other records predict of it, in units of that prediction's error."""
    identity = torch.eye(len(similar))
    inverse = torch.linalg.inv(similar + ridge * identity)
    leaving_out = inverse / inverse.diagonal()[:, None]
    shares = leaving_out @ alignments.double()
    # A record that leans on others with large shares, such as boilerplate, inherits their errors.
    variances = (leaving_out - identity).square() @ shares.square()
    errors = (variances + COMMON_NOISE * variances.median() + 1e-12).sqrt()
    # All alignments have a level in common, and what the others leave of it is no share.
    scores, level = (shares / errors).numpy(), (leaving_out.sum(1) / errors).numpy()[:, None]
    return scores - QuantileRegressor(quantile=LEVEL_QUANTILE, alpha=0, fit_intercept=False).fit(level, scores).predict(
        level
    )
