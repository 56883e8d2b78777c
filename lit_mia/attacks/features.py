"""From values by question to a score and a decision for each document, without labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from sklearn.preprocessing import minmax_scale

from lit_mia.attacks.base import Scores

Pooling = Literal["mean", "min", "max", "median"]
ALL_POOLINGS: tuple[Pooling, ...] = ("mean", "min", "max", "median")
CLUSTERING_SEEDS = 5


def pool(values: Sequence[np.ndarray], pooling: Pooling = "mean") -> np.ndarray:
    """One number for each document, from its questions' values."""
    counts = np.array([len(row) for row in values])
    pooled = np.empty(len(values))
    for count in np.unique(counts):
        (documents,) = (counts == count).nonzero()
        pooled[documents] = getattr(np, pooling)([values[index] for index in documents], axis=1)
    return pooled


def ranked(values: np.ndarray, threshold: float | None = None) -> Scores:
    """Scores, with decisions if there is a threshold. A value that is not finite is no score, and is counted."""
    finite = np.isfinite(values)
    decisions = None if threshold is None else (finite & (values >= threshold))[None]
    return Scores(np.where(finite, values, np.nan), decisions, non_finite=int((~finite).sum()))


def above_mean(values: np.ndarray) -> Scores:
    """The threshold attacks' rule: a member scores at least the mean."""
    finite = values[np.isfinite(values)]
    return ranked(values, finite.mean() if len(finite) else 0.0)


def k_means_scores(
    values: Mapping[str, Sequence[np.ndarray]], member_like: Mapping[str, int], poolings: Sequence[Pooling], seed: int
) -> Scores:
    """Pool each feature, scale to 0..1 and split in two. The score is minus the distance to the members' centre.

    `member_like` gives each feature's sign: 1 if members have more of it. The first feature tells the clusters apart,
    or else the first that differs between them.
    """
    columns = {f"{name}_{pooling}": pool(rows, pooling) for name, rows in values.items() for pooling in poolings}
    table = np.column_stack(list(columns.values()))
    finite = np.isfinite(table).all(axis=1)
    scores = _clustered(table[finite], np.repeat([member_like[name] for name in values], len(poolings)), seed)
    return replace(scores.spread(finite.tolist()), features=columns, non_finite=int((~finite).sum()))


def _clustered(table: np.ndarray, signs: np.ndarray, seed: int) -> Scores:
    points = minmax_scale(table) if len(table) else table
    if (points == points[:1]).all():
        return Scores(np.zeros(len(points)), np.zeros((1, len(points)), bool))
    distances, decisions = [], []
    for start in range(CLUSTERING_SEEDS):
        clusters = KMeans(2, n_init=10, random_state=(seed + start) % 2**32).fit(points)
        members = max(range(2), key=lambda cluster: tuple(signs * clusters.cluster_centers_[cluster]))
        distances.append(np.linalg.norm(points - clusters.cluster_centers_[members], axis=1))
        decisions.append(clusters.labels_ == members)
    return Scores(-np.mean(distances, axis=0), np.array(decisions))
