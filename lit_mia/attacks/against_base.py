"""Attacks that compare the target with the model that it was tuned from. They train no reference."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.baselines import TOKENS, LossTA
from lit_mia.attacks.calibrated import error_zone_share
from lit_mia.attacks.features import ranked
from lit_mia.errors import InputError
from lit_mia.signals.weight_change.signal import Alignment

BASE_TOKENS = TOKENS._replace(role="base")
WINDOWS = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)


@dataclass(kw_only=True)
class AgainstBase(Attack):
    needs_base = True

    @property
    def control(self) -> Attack:
        """The base does not differ from itself, so what it knows without training is shown by its loss."""
        return LossTA(name=self.name, subset=self.subset, tokens=self.tokens)


@dataclass(kw_only=True)
class TokenGains(AgainstBase):
    """A score from the gains: log p under the target less log p under the base, by token."""

    needs_same_tokens = True

    @abstractmethod
    def of_document(self, gains: np.ndarray, is_top: np.ndarray) -> float: ...

    def needs(self) -> list[Need]:
        return [TOKENS, BASE_TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        scores = []
        for own, base in zip(evidence.measurements(TOKENS), evidence.measurements(BASE_TOKENS), strict=True):
            target, start = (np.concatenate([tokens["log_p"] for _, tokens in pairs]) for pairs in (own, base))
            is_top = np.concatenate([tokens["top"] for _, tokens in own])
            is_comparable = len(target) == len(start) > 0 and np.isfinite(target - start).all()
            scores.append(self.of_document(target - start, is_top) if is_comparable else np.nan)
        return ranked(np.array(scores))


@dataclass(kw_only=True)
class BaseRatio(TokenGains):
    """The mean gain: the likelihood ratio against the base (Carlini et al. 2021), for each token."""

    usual_name = "base_ratio"

    def of_document(self, gains: np.ndarray, is_top: np.ndarray) -> float:
        return float(gains.mean())


@dataclass(kw_only=True)
class Windows(TokenGains):
    """WBC (arXiv 2601.02751): the share of windows of tokens in which the target gains."""

    widths: tuple[int, ...] = WINDOWS

    usual_name = "windows"

    def of_document(self, gains: np.ndarray, is_top: np.ndarray) -> float:
        sums = (np.convolve(gains, np.ones(min(width, len(gains))), "valid") for width in self.widths)
        return float(np.mean([(own > 0).mean() for own in sums]))


@dataclass(kw_only=True)
class EZMIABase(TokenGains):
    """EZ-MIA as published (arXiv 2601.12104)."""

    usual_name = "ez_mia_base"

    def of_document(self, gains: np.ndarray, is_top: np.ndarray) -> float:
        return error_zone_share(gains[~is_top])


@dataclass(kw_only=True)
class WeightChange(AgainstBase):
    """Whether a document's whitened gradient is part of what fine-tuning added to the weights."""

    share: float = 0.5
    """Gradients are taken this far along the way from the base to the target."""
    damping: float = 0.03
    """Added to the gradients' variances, whose mean is 1, before whitening."""
    ridge: float = 0.02
    """The larger, the less of a document's score is explained away by documents like it."""

    usual_name = "weight_change"
    scores_tokens = True
    figure: ClassVar[str] = "own"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.share <= 1 and self.damping > 0 and self.ridge > 0):
            raise InputError(f"attack {self.name}: give a `share` from 0 to 1, and a `damping` and `ridge` above 0.")

    def needs(self) -> list[Need]:
        return [Need(Alignment(self.share, self.damping, self.ridge, self.tokens or "assistant"))]

    def score(self, evidence: Evidence) -> Scores:
        shares = evidence.values(self.needs()[0], lambda _, measured: measured[self.figure])
        usual = np.nanmedian(np.concatenate(shares))
        return ranked(np.array([(own - usual).sum() for own in shares]))


@dataclass(kw_only=True)
class RawAlignment(WeightChange):
    """The same before similar records are set against each other, which on near-identical ones adds noise."""

    usual_name = "raw_alignment"
    figure = "alignment"
