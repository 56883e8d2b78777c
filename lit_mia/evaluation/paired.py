"""Paired intervals for the difference and the ratio between two attacks, over one split or several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lit_mia.errors import InputError
from lit_mia.evaluation.evaluation_set import EvaluationSet, interval
from lit_mia.evaluation.metrics import Roc, class_sizes
from lit_mia.hashing import seed_for


class Split(NamedTuple):
    """Two attacks' scores on the same documents."""

    member: Sequence[bool | None]
    first: ArrayLike
    second: ArrayLike
    groups: Sequence[str | None] | None = None
    """Give them only where membership goes by group."""


def compare_attacks(splits: Sequence[Split], fpr: float | None = None, seed: int = 0) -> dict[str, Any]:
    """The mean over splits of the TPR at `fpr`, or of the AUC without one, on the documents that both attacks scored.

    Gives `first`, `second`, `difference` and `ratio`, each with its `_interval`. Splits count as independent.
    A ratio to zero is infinite, and that of two zeros is 1.
    """
    by_split = [_paired_draws(split, fpr, seed_for(seed, number)) for number, split in enumerate(splits)]
    shortest = min(draws.shape[1] for draws in by_split)
    first, second = np.mean([draws[:, :shortest] for draws in by_split], axis=0)
    ratio = np.divide(first, second, out=np.where(first > 0, np.inf, 1.0), where=second > 0)
    figures: dict[str, Any] = {}
    for name, draws in {"first": first, "second": second, "difference": first - second, "ratio": ratio}.items():
        figures |= {name: float(draws[0]), f"{name}_interval": interval(draws)}
    return figures


def shared_rocs(labelled: EvaluationSet, first: ArrayLike, second: ArrayLike) -> list[Roc]:
    """Both ROCs on the samples that both attacks scored, or none if those lack a class."""
    both = np.array([first, second], float)
    both[:, np.isnan(both).any(axis=0)] = np.nan
    return [Roc(labelled, values) for values in both] if all(class_sizes(labelled, both[0])) else []


def _paired_draws(split: Split, fpr: float | None, seed: int) -> np.ndarray:
    rocs = shared_rocs(EvaluationSet.of(split.member, split.groups, seed), split.first, split.second)
    if not rocs:
        raise InputError("A split has no member, or no non-member, that both attacks scored. Leave it out.")
    return np.array([roc.auc() if fpr is None else roc.tpr(fpr) for roc in rocs])
