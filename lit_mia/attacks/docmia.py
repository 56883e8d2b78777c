"""DocMIA's optimisation attacks (Nguyen et al. 2025): a member needs less fitting than a non-member."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.features import ALL_POOLINGS, Pooling, k_means_scores
from lit_mia.errors import refuse
from lit_mia.sample import Query, Sample
from lit_mia.signals.probe.signal import Probe
from lit_mia.store import Measurement

Feature = Literal["distance", "steps", "utility"]
MEMBER_LIKE = {"distance": -1, "steps": -1, "utility": 1}
TRAJECTORIES_SHOWN = 40


@dataclass(kw_only=True)
class ProbeAttack(Attack):
    """K-means (k = 2) on the distance moved, the steps taken and the mean NLS on the way, pooled over questions.

    The cluster that moved further is the non-members. Unlike the authors' code, it needs no label to tell which.
    """

    rate: float | None = None
    """Adam's rate; by default the family's."""
    tau: float | Literal["paper"] | None = None
    """Stop when the loss changes by less than this; by default the family's, and with `paper` that of Table 7."""
    max_steps: int = 200
    features: tuple[Feature, ...] = ("distance", "steps", "utility")
    poolings: tuple[Pooling, ...] = ALL_POOLINGS
    dropout: bool = False
    """Leave dropout on, as the authors' code does. It takes the slow, general path."""
    model: Literal["target", "proxy"] | None = None
    """Which model is probed; by default the proxy if there is one."""

    remedy = "describe a `proxy` to run it"

    def __post_init__(self) -> None:
        super().__post_init__()
        faults = {
            "`rate` must be above 0": self.rate is not None and not self.rate > 0,
            "`tau` must be at least 0": isinstance(self.tau, float | int) and not self.tau >= 0,
            "`max_steps` must be at least 1": self.max_steps < 1,
            "give at least one feature and one pooling": not (self.features and self.poolings),
        }
        refuse(f"attack {self.name}: {fault}." for fault, found in faults.items() if found)

    @abstractmethod
    def probe(self) -> Probe:
        """What moves."""

    def fitted(self, *, has_proxy: bool, has_references: bool) -> Self:
        return self if self.model else replace(self, model="proxy" if has_proxy else "target")

    def needs(self) -> list[Need]:
        probe = replace(self.probe(), rate=self.rate, tau=self.tau, max_steps=self.max_steps, dropout=self.dropout)
        return [Need(probe, self.model or "target")]

    def distance(self, trajectory: Measurement) -> float:
        return trajectory["distance"][-1]

    def score(self, evidence: Evidence) -> Scores:
        (need,) = self.needs()

        def summary(_: Query, trajectory: Measurement) -> tuple[float, float, float]:
            # A loss that is not finite says nothing about how far the model had to move.
            unusable = 0.0 * trajectory["loss"][-1].item()
            return self.distance(trajectory) + unusable, len(trajectory["loss"]) - 1, trajectory["utility"].mean()

        rows = evidence.values(need, summary)
        values = {str(name): [row[:, i] for row in rows] for i, name in enumerate(MEMBER_LIKE) if name in self.features}
        scores = k_means_scores(values, MEMBER_LIKE, self.poolings, evidence.seed)
        return scores if self.ablation else replace(scores, details={"trajectories": _examples(evidence, need)})


@dataclass(kw_only=True)
class FL(ProbeAttack):
    """Fits one layer."""

    layer: str = "last_fc2"
    """A module's name, or one of last_fc1, last_fc2, last_norm, middle_fc1, middle_fc2, final_norm and head."""

    usual_name = "fl"

    def probe(self) -> Probe:
        return Probe("layer", self.layer)


@dataclass(kw_only=True)
class FLLoRA(FL):
    """Fits a low-rank adapter on one layer. The distance is over both its matrices."""

    rank: int = 8
    alpha: float = 8
    seed: int = 0

    usual_name = "fl_lora"

    def probe(self) -> Probe:
        return Probe("lora", self.layer, rank=self.rank, alpha=self.alpha, seed=self.seed)


@dataclass(kw_only=True)
class IG(ProbeAttack):
    """Fits the processed pixels."""

    gradient_sum: bool = False
    """Use the sum of the gradients' norms in place of the distance, as the authors' code does."""

    usual_name = "ig"

    def probe(self) -> Probe:
        return Probe("pixels")

    def distance(self, trajectory: Measurement) -> float:
        return trajectory["gradient_sum" if self.gradient_sum else "distance"][-1]

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        return None if all(sample.media for sample in samples) else "it moves pixels, and some samples have no media"


def _examples(evidence: Evidence, need: Need) -> dict[str, dict[str, list[float]]]:
    shown = replace(evidence, samples=evidence.samples[:: max(1, len(evidence.samples) // TRAJECTORIES_SHOWN)])
    firsts = (pairs[0] for pairs in shown.measurements(need))
    return {
        query.id: {name: trajectory[name].tolist() for name in ("loss", "distance")}
        for query, trajectory in firsts
        if np.isfinite(trajectory["loss"]).all()
    }
