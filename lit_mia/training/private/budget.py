"""How much noise a budget needs, and what the steps taken so far have spent."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from opacus.accountants import create_accountant
lazy from opacus.accountants.utils import get_noise_multiplier

from lit_mia.errors import InputError
from lit_mia.training.recipe import Privacy


class Budget:
    """A privacy budget, spread evenly over a fixed number of steps."""

    def __init__(self, privacy: Privacy, sample_rate: float, steps: int) -> None:
        self.privacy = privacy
        self.sample_rate = sample_rate
        self.steps = steps
        self.noise_multiplier = _noise_for(privacy.epsilon, privacy.delta, privacy.accountant, sample_rate, steps)
        self._accountant = create_accountant(privacy.accountant)

    @property
    def steps_taken(self) -> int:
        return sum(steps for _, _, steps in self._accountant.history)

    def spend_step(self) -> None:
        self._accountant.step(noise_multiplier=self.noise_multiplier, sample_rate=self.sample_rate)

    def statement(self) -> dict[str, Any]:
        """The contents of privacy.json: `epsilon` is what has been spent."""
        error = _tolerance(self.privacy.epsilon, self.privacy.accountant)
        with _quietly():
            spent = self._accountant.get_epsilon(self.privacy.delta, eps_error=error) if self.steps_taken else 0
        return self._terms() | {"epsilon": float(spent), "steps": self.steps_taken}

    def state(self) -> dict[str, Any]:
        return {"terms": self._terms(), "steps_taken": self.steps_taken}

    def resume(self, state: dict[str, Any]) -> None:
        if state.get("terms") != self._terms():
            raise InputError(
                "the checkpoint to resume from was not trained under this budget, batch size, number of units and "
                "number of epochs, so the guarantee would not hold. Restore those settings, or start anew."
            )
        self._accountant.history = [(self.noise_multiplier, self.sample_rate, state["steps_taken"])]

    def _terms(self) -> dict[str, Any]:
        names = ("epsilon", "delta", "unit", "clip_norm", "accountant")
        mechanism = {"noise_multiplier": self.noise_multiplier, "sample_rate": self.sample_rate, "steps": self.steps}
        return {name: getattr(self.privacy, name) for name in names} | mechanism


@cache
def _noise_for(epsilon: float, delta: float, accountant: str, sample_rate: float, steps: int) -> float:
    try:
        with _quietly():
            return get_noise_multiplier(
                target_epsilon=epsilon,
                target_delta=delta,
                sample_rate=sample_rate,
                steps=steps,
                accountant=accountant,
                epsilon_tolerance=_tolerance(epsilon, accountant),
                eps_error=_tolerance(epsilon, accountant),
            )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"private training: the {accountant} accountant finds no noise for ε = {epsilon:g} and δ = {delta:g} "
            f"({error}). Raise them, or choose the other `accountant`."
        ) from error


def _tolerance(epsilon: float, accountant: str) -> float:
    """How much of ε may go unused. At a fixed tolerance, the prv accountant's grid would grow huge for a large ε."""
    return max(0.01, epsilon / 200) if accountant == "prv" else 0.01


@contextmanager
def _quietly() -> Iterator[None]:
    """Opacus warns whenever a bound that it tries is not the tightest. Each is still a bound."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="opacus")
        yield
