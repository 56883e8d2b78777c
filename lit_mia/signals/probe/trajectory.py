"""The probe's stop rule, for measuring and for cutting a stored trajectory short."""

import numpy as np

from lit_mia.store import Measurement


def stops(losses: np.ndarray, tau: float, max_steps: int) -> np.ndarray:
    """For each step, whether the probe would stop there.

    >>> stops(np.array([1.0, 0.5, 0.45]), tau=0.1, max_steps=200).tolist()
    [False, False, True]
    """
    with np.errstate(invalid="ignore"):
        settled = np.abs(np.diff(losses, prepend=0.0)) < tau
    return settled | ~np.isfinite(losses) | (np.arange(len(losses)) >= max_steps)


def cut(trajectory: Measurement, tau: float, max_steps: int) -> Measurement | None:
    """The trajectory up to its first stop, or None if it was stopped earlier than that."""
    (stopping,) = stops(trajectory["loss"], tau, max_steps).nonzero()
    return {name: column[: stopping[0] + 1] for name, column in trajectory.items()} if len(stopping) else None
