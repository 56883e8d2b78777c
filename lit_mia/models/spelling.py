"""The text that each token stands for."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

PART_OF_A_CHARACTER = "\ufffd"


class Spelling:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # After another token, since a tokenizer may drop the space before the first.
        self._before = tokenizer("x", add_special_tokens=False).input_ids[-1:]
        self._known: dict[int, str] = {}

    def __call__(self, tokens: Sequence[int]) -> list[str]:
        """Where characters are split over tokens, each goes to the token that completes it."""
        self._known.update({token: self._text([token]) for token in set(tokens) - self._known.keys()})
        pieces: list[str] = []
        for is_split, run in groupby(tokens, lambda token: PART_OF_A_CHARACTER in self._known[token]):
            waiting: list[int] = []
            for token in run:
                waiting.append(token)
                text = self._text(waiting) if is_split else self._known[token]
                is_whole = not text.endswith(PART_OF_A_CHARACTER) or len(waiting) > 8
                pieces.append(text if is_whole else "")
                waiting = [] if is_whole else waiting
        return pieces

    def _text(self, tokens: list[int]) -> str:
        before, both = (
            self._tokenizer.decode(own, clean_up_tokenization_spaces=False)
            for own in (self._before, self._before + tokens)
        )
        return both[len(before) :]
