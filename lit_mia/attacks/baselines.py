"""DocMIA's baselines that use answers, losses and gradients (Nguyen et al. 2025, Appendix B)."""

from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.features import ALL_POOLINGS, above_mean, k_means_scores, pool
from lit_mia.metrics.text import nls
from lit_mia.signals.basic import Answers, GradientNorm, TokenStatistics

ANSWERS, TOKENS, GRADIENT = Need(Answers()), Need(TokenStatistics()), Need(GradientNorm())
MEMBER_LIKE = {"utility": 1, "loss": -1, "gradient": -1}


def utilities(evidence: Evidence) -> list[np.ndarray]:
    return evidence.values(
        ANSWERS, lambda query, measurement: nls(evidence.reply(query, measurement).answer, query.answers)
    )


def losses(evidence: Evidence) -> list[np.ndarray]:
    return evidence.values(TOKENS, lambda _, measurement: -measurement["log_p"].mean())


@dataclass(kw_only=True)
class ScoreTA(Attack):
    """The mean NLS of a document's answers. A member is at or above the mean over documents."""

    usual_name = "score_ta"

    def needs(self) -> list[Need]:
        return [ANSWERS]

    def score(self, evidence: Evidence) -> Scores:
        return above_mean(pool(utilities(evidence)))


@dataclass(kw_only=True)
class ScoreUA(ScoreTA):
    """K-means (k = 2) on the mean NLS. The cluster that answers better is the members."""

    usual_name = "score_ua"

    def score(self, evidence: Evidence) -> Scores:
        return k_means_scores({"utility": utilities(evidence)}, MEMBER_LIKE, ["mean"], evidence.seed)


@dataclass(kw_only=True)
class ScoreUAAll(ScoreTA):
    """K-means (k = 2) on NLS, pooled by mean, minimum, maximum and median."""

    usual_name = "score_ua_all"

    def score(self, evidence: Evidence) -> Scores:
        return k_means_scores({"utility": utilities(evidence)}, MEMBER_LIKE, ALL_POOLINGS, evidence.seed)


@dataclass(kw_only=True)
class LossTA(Attack):
    """Minus the mean loss (Yeom et al. 2018). A member's loss is at or below the mean over documents."""

    usual_name = "loss_ta"

    def needs(self) -> list[Need]:
        return [TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        return above_mean(-pool(losses(evidence)))


@dataclass(kw_only=True)
class ScoreLossUAAll(Attack):
    """K-means (k = 2) on NLS and loss, each pooled four ways."""

    usual_name = "score_loss_ua_all"

    def needs(self) -> list[Need]:
        return [ANSWERS, TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        values = {"utility": utilities(evidence), "loss": losses(evidence)}
        return k_means_scores(values, MEMBER_LIKE, ALL_POOLINGS, evidence.seed)


@dataclass(kw_only=True)
class GradientUA(Attack):
    """K-means (k = 2) on NLS and the gradient's norm over all trainable weights, each pooled four ways."""

    usual_name = "gradient_ua"

    def needs(self) -> list[Need]:
        return [ANSWERS, GRADIENT]

    def score(self, evidence: Evidence) -> Scores:
        norms = evidence.values(GRADIENT, lambda _, measurement: measurement["norm"])
        return k_means_scores(
            {"utility": utilities(evidence), "gradient": norms}, MEMBER_LIKE, ALL_POOLINGS, evidence.seed
        )
