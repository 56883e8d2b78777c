"""A lower bound on ε from one training run (Steinke, Nasr and Jagielski, arXiv 2305.08846).

Each canary is trained on or not by a fair coin. Under (ε, δ)-DP, guesses at the coins cannot be right much more often
than e^ε / (1 + e^ε).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

LEVEL = 0.05
BEYOND_REACH = 40.0
"""An ε that no number of guesses could show."""


def p_value(count: int, guesses: int, right: int, epsilon: float, delta: float) -> float:
    """At most how likely it is that so many guesses are right, if training was (ε, δ)-DP."""
    chance, short_by = expit(epsilon), np.arange(1, right + 1)
    slope = np.max(np.cumsum(binom.pmf(right - short_by, guesses, chance)) / short_by, initial=0)
    return min(1.0, float(binom.sf(right - 1, guesses, chance) + 2 * count * delta * slope))


def epsilon_lower_bound(count: int, guesses: int, right: int, delta: float, scores_tried: int = 1) -> float:
    """The largest ε that is ruled out with 95% confidence. `guesses` must have been fixed beforehand.

    >>> round(epsilon_lower_bound(100, 100, 75, delta=0), 3)
    0.702
    """

    def excess(epsilon: float) -> float:
        return p_value(count, guesses, right, epsilon, delta) - LEVEL / scores_tried

    return 0.0 if excess(0) >= 0 else float(brentq(excess, 0, BEYOND_REACH))


def right_guesses(scores: np.ndarray, included: np.ndarray, guesses: int) -> int:
    """Half the guesses call the highest scores included, and half the lowest left out. Ties go by position."""
    ranked = included[np.argsort(scores, kind="stable")]
    low = guesses // 2
    return int((~ranked[:low]).sum() + ranked[len(ranked) - (guesses - low) :].sum())


def one_run_audit(
    scores: Mapping[str, np.ndarray], included: np.ndarray, guesses: int, delta: float, claimed_epsilon: float | None
) -> dict[str, Any]:
    """The `canaries` study, by the best of the scores, and corrected for that choice.

    The canaries' order must not depend on their coins.
    """
    rights = {name: right_guesses(own, included, guesses) for name, own in scores.items()}
    count, best = len(included), max(rights, key=rights.__getitem__)
    right = rights[best]
    bound = epsilon_lower_bound(count, guesses, right, delta, len(scores))
    return {
        "count": count,
        "ranked_by": best,
        "guesses": guesses,
        "right": right,
        "epsilon_lower_bound": bound,
        "largest_provable_epsilon": epsilon_lower_bound(count, guesses, guesses, delta, len(scores)),
        "claimed_epsilon": claimed_epsilon,
        "refuted": claimed_epsilon is not None and bound > claimed_epsilon,
    }
