"""The samples whose labels are compared, and the random reweightings of them that give every interval."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lit_mia.hashing import seed_for

CONFIDENCE = 0.95
PRIOR_MEMBER = np.array([True, True, False, False])
PRIOR_ON_TOP = np.array([True, False, True, False])


@dataclass(frozen=True)
class EvaluationSet:
    rows: np.ndarray
    """Where its samples stand among all the audited ones."""
    member: np.ndarray
    unit: np.ndarray
    """For each sample, the number of the document or group that it is permuted and reweighted with."""
    seed: int = 0

    @classmethod
    def of(cls, labels: Sequence[bool | None], groups: Sequence[Hashable] | None = None, seed: int = 0) -> Self:
        """Those with a label. A group that holds both labels makes two units."""
        rows = [row for row, label in enumerate(labels) if label is not None]
        keys = [row if groups is None or groups[row] is None else (groups[row], labels[row]) for row in rows]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        member = np.array([labels[row] for row in rows], bool)
        return cls(np.array(rows, int), member, np.array([numbers[key] for key in keys], int), seed)

    @property
    def has_both(self) -> bool:
        return bool(self.member.any() and not self.member.all())

    @cached_property
    def unit_member(self) -> np.ndarray:
        return np.bincount(self.unit, self.member) > 0

    @cached_property
    def permutations(self) -> list[np.ndarray]:
        """The units' labels in random orders, in blocks of 200."""
        random, blocks = (
            np.random.default_rng(seed_for(self.seed, "permutation")),
            10 if len(self.unit_member) <= 10_000 else 5,
        )
        return [random.permuted(np.tile(self.unit_member, (200, 1)), axis=1) for _ in range(blocks)]

    @cached_property
    def weights(self) -> np.ndarray:
        """[1 + draws, samples + 4]: first the data as it is, then draws of a Bayesian bootstrap over units.

        The last four columns are Jeffreys' prior: half a unit of each class above all scores and half a unit below.
        Without them, no draw could hold a non-member higher than the highest seen, and low FPRs would look too sure.
        """
        random = np.random.default_rng(seed_for(self.seed, "bootstrap"))
        size = len(self.rows)
        draws = int(np.clip(4_000_000 // size, 200, 1000))
        weights = np.zeros((1 + draws, size + len(PRIOR_MEMBER)), np.float32)
        weights[0, :size] = 1
        weights[1:, :size] = random.standard_exponential((draws, len(self.unit_member)), np.float32)[:, self.unit]
        unit_sizes = [(self.member == side).sum() / (self.unit_member == side).sum() for side in PRIOR_MEMBER]
        weights[1:, size:] = random.standard_gamma(0.5, (draws, len(PRIOR_MEMBER))) * unit_sizes
        return weights


def interval(draws: np.ndarray) -> list[float]:
    """The central interval of draws whose first is the estimate itself, which it always holds."""
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(draws[1:], [tail, 1 - tail], method="inverted_cdf")
    return [float(min(low, draws[0])), float(max(high, draws[0]))]
