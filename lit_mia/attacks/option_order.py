"""MM-Detect's test of sensitivity to the order of options. It needs answers only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.errors import InputError
from lit_mia.sample import Sample
from lit_mia.signals.basic import Answers
from lit_mia.signals.options import ShuffledAnswers, choices


@dataclass(kw_only=True)
class OptionOrder(Attack):
    """[right as asked] less the share right with the options shuffled (Song et al., arXiv 2411.03823).

    A model that has learnt an answer's letter fails when the right option moves. The paper shuffles once, and counts
    the questions that go from right to wrong: that share is `instance_leakage`.
    """

    shuffles: int = 1
    """How many other orders each question is asked in."""
    seed: int = 0

    usual_name = "option_order"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffles < 1:
            raise InputError(f"attack {self.name}: `shuffles` is {self.shuffles}. Give at least 1.")

    def needs(self) -> list[Need]:
        return [Need(Answers()), Need(ShuffledAnswers(self.shuffles, self.seed))]

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        if any(choices(query) for sample in samples for query in sample.queries):
            return None
        return "no question is multiple choice, with its `options` in its prompt and its answer among them"

    def score(self, evidence: Evidence) -> Scores:
        asked, shuffled = map(evidence.measurements, self.needs())
        by_sample = [
            [
                (found.is_right(first["answer"]), second["right"].mean())
                for (query, first), (_, second) in zip(firsts, seconds, strict=True)
                if (found := choices(query))
            ]
            for firsts, seconds in zip(asked, shuffled, strict=True)
        ]
        values = np.array([np.mean([before - after for before, after in rows] or [0]) for rows in by_sample])
        before, after = np.array([*rows for rows in by_sample] or [(False, 0)], float).T
        details = {
            "correct_rate": before.mean(),
            "shuffled_correct_rate": after.mean(),
            "instance_leakage": (before * (1 - after)).mean(),
        }
        without = sum(not rows for rows in by_sample)
        notes = (f"{without} samples have no multiple-choice question, and score 0.",) if without else ()
        return Scores(values, (values > 0)[None], notes, details={name: float(rate) for name, rate in details.items()})
