"""Terms of the trade, explained where a page first uses them."""

import re

from lit_mia.catalog import ATTACKS, BLIND
from lit_mia.report.wording import Results

TERMS = {
    "ANLS": "how close answers are to the true ones, from 0 to 1",
    "AUC": "how often a training record outscores another: 0.5 is guessing, and 1 is certainty",
    "TPR at 1% FPR": "the share of training records picked out, while 1% of the others are wrongly accused",
    "DP-SGD": "training with differential privacy",
}


class Glossary:
    """For one page. Give it the sentences in the order in which they stand."""

    def __init__(self, results: Results) -> None:
        attacks = {name: about for name in results["attacks"] if name != BLIND and (about := self.about(name))}
        self._waiting = TERMS | attacks

    def __call__(self, sentence: str) -> str:
        if not self._waiting:
            return sentence
        terms = "|".join(map(re.escape, sorted(self._waiting, key=len, reverse=True)))
        return re.sub(rf"\b(?:{terms})\b(?: attack)?", self._explained, sentence)

    def _explained(self, found: re.Match[str]) -> str:
        meaning = self._waiting.pop(found[0].removesuffix(" attack"), None)
        return f"{found[0]} [{meaning}]" if meaning else found[0]

    @staticmethod
    def about(attack: str) -> str:
        if entry := ATTACKS.get(attack):
            return entry.summary
        if entry := ATTACKS.get(attack.removesuffix("_all")):
            return f"{entry.summary}, over the whole record"
        return "the data alone, with no model" if attack == BLIND else ""
