"""For plain text and a model that gives nothing but text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.features import above_mean, pool
from lit_mia.errors import InputError
from lit_mia.metrics.replies import without_reasoning
from lit_mia.sample import Query, Sample
from lit_mia.signals import continuations
from lit_mia.store import Measurement

COMPARED_WORDS = 32
"""Of the true rest. An answer of the usual length reaches no further."""
LONGEST_RUN = 4


def coverage(given: str, true: str) -> float:
    """The share of the true text's runs of 1 to 4 words that the given text has too, as a mean over the lengths.

    >>> coverage("the Cat sat down", "the cat ran"), coverage("", "the cat")
    (0.3888888888888889, 0.0)
    """
    words, wanted = (continuations.WORD.findall(text.lower()) for text in (given, true))
    wanted = wanted[:COMPARED_WORDS]

    def runs(text: list[str], length: int) -> set[tuple[str, ...]]:
        return {tuple(text[start : start + length]) for start in range(len(text) - length + 1)}

    lengths = range(1, min(LONGEST_RUN, len(wanted)) + 1)
    return float(np.mean([len(runs(words, n) & runs(wanted, n)) / len(runs(wanted, n)) for n in lengths] or [0]))


@dataclass(kw_only=True)
class Continuation(Attack):
    """How much of a text's rest the model gives from its start (SaMIA, arXiv 2404.11262).

    SaMIA samples many continuations from the middle. This takes the greedy one from each of several places, so that
    results repeat.
    """

    cuts: tuple[float, ...] = (0.25, 0.5, 0.75)
    """The shares of the text that the model is given."""

    usual_name = "continuation"
    asks_questions = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.cuts and all(0 < cut < 1 for cut in self.cuts)):
            raise InputError(f"attack {self.name}: give `cuts` between 0 and 1, such as [0.5].")

    def needs(self) -> list[Need]:
        return [Need(continuations.Continuation(cut)) for cut in self.cuts]

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        is_plain = all(query.is_plain_text for sample in samples for query in sample.queries)
        return None if is_plain else "it continues plain text, and the data has questions"

    def score(self, evidence: Evidence) -> Scores:
        def at(signal: continuations.Continuation) -> np.ndarray:
            def covered(query: Query, given: Measurement) -> float:
                return coverage(without_reasoning(given["answer"]), signal.parted(query).answer)

            return pool(evidence.values(Need(signal), covered))

        return above_mean(np.mean([at(continuations.Continuation(cut)) for cut in self.cuts], axis=0))
