"""Attacks that discount easy questions, by comparing the target with references that did and did not see a document."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.baselines import ANSWERS, TOKENS
from lit_mia.attacks.features import ranked
from lit_mia.metrics.text import is_right
from lit_mia.sample import Query
from lit_mia.store import Measurement

REFERENCE_TOKENS = TOKENS._replace(role="references")


def log_probability(_: Query, tokens: Measurement) -> float:
    """Of the whole answer."""
    return float(tokens["log_p"].sum(dtype=float))


def log_odds(_: Query, tokens: Measurement) -> float:
    """Of the whole answer. 1 - p is summed over where the first wrong token falls, which keeps its digits near 1."""
    right_so_far = np.cumsum([0.0, *tokens["log_p"]])
    return float(right_so_far[-1] - np.logaddexp.reduce(right_so_far[:-1] + tokens["log_rest"]))


def by_reference(evidence: Evidence, need: Need, value: Callable[[Query, Measurement], float]) -> list[np.ndarray]:
    """For each sample, an array [references, questions]."""
    models = [evidence.values(need, value, model) for model in range(len(evidence.caches(need)))]
    return [np.array(rows) for rows in zip(*models, strict=True)]


def balanced_weights(seen: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, with equal shares for the references that saw a document and those that did not.

    >>> balanced_weights(np.array([True, False, False])).tolist()
    [0.5, 0.25, 0.25]
    """
    weights = 1 / np.where(seen, seen.sum(), (~seen).sum())
    return weights / weights.sum()


def expected(evidence: Evidence, value: Callable[[Query, Measurement], float]) -> list[np.ndarray]:
    """For each sample's questions, the value midway between the references that saw it and those that did not."""
    references = by_reference(evidence, REFERENCE_TOKENS, value)
    return [balanced_weights(evidence.seen(s)) @ rows for s, rows in zip(evidence.samples, references, strict=True)]


@dataclass(kw_only=True)
class Calibrated(Attack):
    """The sum over questions of o - (o_in + o_out) / 2, where o is the log-odds of the whole answer.

    The references follow RMIA (Zarifzadeh et al. 2024) and the log-odds LiRA (Carlini et al. 2022). The median
    difference is taken off, so that a target surer than its references does not favour documents with many questions.
    """

    usual_name = "calibrated"

    def needs(self) -> list[Need]:
        return [TOKENS, REFERENCE_TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        pairs = zip(evidence.values(TOKENS, log_odds), expected(evidence, log_odds), strict=True)
        gains = [target - references for target, references in pairs]
        usual = np.nanmedian(np.concatenate(gains))
        return ranked(np.array([(gain - usual).sum() for gain in gains]))


@dataclass(kw_only=True)
class CalibratedAnswers(Attack):
    """The sum over questions of [the target's answer is right] - (p_in + p_out) / 2. It needs answers only."""

    usual_name = "calibrated_answers"

    def needs(self) -> list[Need]:
        return [ANSWERS, REFERENCE_TOKENS]

    def score(self, evidence: Evidence) -> Scores:
        right = evidence.values(
            ANSWERS, lambda query, measurement: is_right(evidence.reply(query, measurement).answer, query.answers)
        )
        chances = expected(evidence, lambda query, tokens: np.exp(log_probability(query, tokens)))
        return ranked(np.array([(target - chance).sum() for target, chance in zip(right, chances, strict=True)]))


def error_zone_share(gains: np.ndarray) -> float:
    """P / (P + N) for the positive and negative gains: the order of EZ-MIA's P / N, but finite.

    >>> round(error_zone_share(np.array([0.5, -0.25, 1.0])), 4), error_zone_share(np.array([]))
    (0.8571, 1.0)
    """
    if not len(gains):
        return 1.0
    return float(gains.clip(min=0).sum() / total) if (total := np.abs(gains).sum()) else 0.5


@dataclass(kw_only=True)
class EZMIA(Calibrated):
    """EZ-MIA (arXiv 2601.12104): how far the target still favours the true tokens that it gets wrong.

    The reference is the mean of those that did not see the document, where the paper uses the base model.
    """

    usual_name = "ez_mia"
    needs_same_tokens = True

    def score(self, evidence: Evidence) -> Scores:
        models = range(len(evidence.caches(REFERENCE_TOKENS)))
        streams = [evidence.measurements(TOKENS), *(evidence.measurements(REFERENCE_TOKENS, model) for model in models)]
        shares = []
        for sample, *measurements in zip(evidence.samples, *streams, strict=True):
            target, *references = (np.concatenate([tokens["log_p"] for _, tokens in pairs]) for pairs in measurements)
            wrong = ~np.concatenate([tokens["top"] for _, tokens in measurements[0]])
            shares.append(error_zone_share((target - np.array(references)[evidence.unseen(sample)].mean(0))[wrong]))
        return ranked(np.array(shares))
