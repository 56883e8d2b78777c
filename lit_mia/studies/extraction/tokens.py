"""One question's measured tokens as text, with what other models make of the same text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from rapidfuzz.distance import Indel

from lit_mia.models.base import LogProbabilities
from lit_mia.sample import ROLES, Query
from lit_mia.signals.base import Cache
from lit_mia.store import Measurement

TEMPLATE, ASSISTANT = ROLES.index("template"), ROLES.index("assistant")


@dataclass(frozen=True)
class Tokens:
    pieces: Sequence[str]
    log_p: np.ndarray
    top: np.ndarray
    roles: np.ndarray

    @classmethod
    def read(cls, cache: Cache, query: Query) -> Self | None:
        """None if they were not measured, or their text is not known."""
        measured = cache.read(query)
        pieces = measured and cache.model.using(LogProbabilities).pieces(query, measured)
        return cls._of(pieces, measured) if measured and pieces and len(pieces) == len(measured["log_p"]) else None

    @classmethod
    def _of(cls, pieces: list[str], measured: Measurement) -> Self:
        roles = measured.get("role", np.full(len(pieces), ASSISTANT))
        return cls(pieces, measured["log_p"].astype(float), measured["top"].astype(bool), roles)

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each token's text starts, and then where the last ends."""
        return np.cumsum([0, *map(len, self.pieces)])

    def covering(self, start: int, end: int) -> slice:
        """The tokens that spell these characters."""
        first = np.searchsorted(self.edges, self.edges[np.searchsorted(self.edges, start, "right") - 1])
        return slice(int(first), int(np.searchsorted(self.edges, end)))

    def last_answer(self, query: Query) -> tuple[int, int]:
        """Where its text lies. A tokenizer may have changed it, as one does that knows no capitals."""
        if (start := self.text.rfind(answer := query.answer.strip())) >= 0:
            return start, start + len(answer)
        return (0, int(self.edges[-2])) if (self.roles == ASSISTANT).all() else (0, 0)

    def along(self, other: Tokens) -> Tokens:
        """These measurements by the other's tokens. Text that these lack counts as never given."""
        if self.pieces == other.pieces:
            return self
        place, lacking = np.zeros(len(other.text) + 1), np.zeros(len(other.text))
        for block in Indel.opcodes(other.text, self.text):
            own = np.arange(block.src_start, block.src_end)
            place[own] = block.dest_start + (own - block.src_start) * (block.tag == "equal")
            place[block.src_end], lacking[own] = block.dest_end, block.tag != "equal"

        def by_token(values: np.ndarray) -> np.ndarray:
            return np.diff(np.interp(place[other.edges], self.edges, np.cumsum([0, *values])))

        lost = np.diff(np.cumsum([0, *lacking])[other.edges])
        log_p = by_token(self.log_p.clip(min=-100)) - lost * np.log(10)
        return Tokens(other.pieces, log_p, (by_token(~self.top) == 0) & (lost == 0), other.roles)
