"""From values by question to a score and a decision for each document, without labels."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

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


def made_finite(values: np.ndarray, *, member_like: int = 1) -> tuple[np.ndarray, tuple[str, ...]]:
    """Give documents with a non-finite value the least member-like finite one, and say so."""
    finite = np.isfinite(values)
    if finite.all():
        return values, ()
    worst = member_like * (member_like * values[finite]).min() if finite.any() else 0.0
    note = f"{(~finite).sum()} documents had a non-finite measurement and count as the least member-like."
    return np.where(finite, values, worst), (note,)


def ranked(values: np.ndarray) -> Scores:
    """Scores from an attack that has no decision rule of its own."""
    values, notes = made_finite(values)
    return Scores(values, notes=notes)


def above_mean(values: np.ndarray) -> Scores:
    """The threshold attacks' rule: a member scores at least the mean."""
    values, notes = made_finite(values)
    return Scores(values, (values >= values.mean())[None], notes)


def two_means(
    values: Mapping[str, Sequence[np.ndarray]], member_like: Mapping[str, int], poolings: Sequence[Pooling], seed: int
) -> Scores:
    """Pool each feature, scale to 0..1 and split in two. The score is minus the distance to the members' centre.

    `member_like` gives each feature's sign: 1 if members have more of it. The first feature tells the clusters apart,
    or else the first that differs between them.
    """
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import minmax_scale

    columns: dict[str, np.ndarray] = {}
    notes: dict[str, None] = {}
    for name, rows in values.items():
        for pooling in poolings:
            columns[f"{name}_{pooling}"], found = made_finite(pool(rows, pooling), member_like=member_like[name])
            notes |= dict.fromkeys(found)
    points = minmax_scale(np.column_stack(list(columns.values())))
    if (points == points[0]).all():
        note = "Every document has the same features, so all scores are equal and none is called a member."
        return Scores(np.zeros(len(points)), np.zeros((1, len(points)), bool), (*notes, note), columns)
    signs = np.repeat([member_like[name] for name in values], len(poolings))
    distances, decisions = [], []
    for start in range(CLUSTERING_SEEDS):
        clusters = KMeans(2, n_init=10, random_state=(seed + start) % 2**32).fit(points)
        members = max(range(2), key=lambda cluster: tuple(signs * clusters.cluster_centers_[cluster]))
        distances.append(np.linalg.norm(points - clusters.cluster_centers_[members], axis=1))
        decisions.append(clusters.labels_ == members)
    return Scores(-np.mean(distances, axis=0), np.array(decisions), tuple(notes), columns)
