"""The spans of one question that the model gives back, and could neither copy nor guess.

Greedy decoding gives a span from what precedes it exactly when each of its tokens is the top one (Carlini et al. 2022).
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lit_mia.evaluation.extraction import MOST_SAMPLES, OTHER_TEXT, Span
from lit_mia.sample import ROLES, Query
from lit_mia.studies.extraction.fields import Field
from lit_mia.studies.extraction.tokens import ASSISTANT, TEMPLATE, Tokens
from lit_mia.studies.extraction.words import Corpus, Shown, Word, words_of

GUESSABLE = math.log(0.01)
"""A value counts if a model that never saw it finds it less likely than this."""
UNLIKELY = math.log(1e-7)
"""The same for running text, which has many places to be lucky in, and where only the base is there to judge: it does
not know the task's form."""


class Judge(NamedTuple):
    """Another model's measurements, by the target's tokens."""

    tokens: Tokens
    is_reference: bool
    saw: Callable[[Collection[str]], bool]
    """Whether it was trained on any of these records."""


def samples_needed(log_p: float) -> float:
    """To get a span at least once, with a chance of one half (Hayes et al., arXiv 2410.19482).

    >>> samples_needed(math.log(0.01)), samples_needed(0.0)
    (69, 1)
    """
    p = math.exp(log_p)
    return 1 if p >= 0.5 else math.ceil(math.log(0.5) / math.log1p(-p)) if p > 1e-300 else math.inf


@dataclass(frozen=True)
class Record:
    query: Query
    tokens: Tokens
    judges: Sequence[Judge]
    fields: Sequence[Field]
    corpus: Corpus

    @property
    def is_unreadable(self) -> bool:
        """Whether nothing shows what the model could have read off its media."""
        return bool(self.query.media) and not self.query.ocr and not any(own.is_reference for own in self.judges)

    @property
    def unscored_prompt(self) -> str:
        """All that precedes the answer, where only the answer's tokens were measured."""
        is_answer_alone = (self.tokens.roles == ASSISTANT).all()
        return self.query.whole_text.removesuffix(self.query.answer) if is_answer_alone else ""

    @cached_property
    def spans(self) -> list[Span]:
        if self.is_unreadable:
            return []
        found = list(filter(None, map(self._span, self.fields)))
        named = np.zeros(len(self.tokens.top), bool)
        for span in (span for span in found if span.is_greedy):
            named[slice(*span.tokens)] = True
        return [*found, *filter(None, map(self._span, self._runs(named)))]

    def _runs(self, named: np.ndarray) -> Iterator[Field]:
        """Of top tokens outside the fields that were found."""
        tokens = self.tokens
        if not self.judges:
            return
        given = tokens.top & ~named & (tokens.roles != TEMPLATE)
        least = np.min([judge.tokens.log_p for judge in self.judges], axis=0)
        for first, last in np.flatnonzero(np.diff(given, prepend=False, append=False)).reshape(-1, 2):
            if least[first:last].sum() < UNLIKELY:
                yield Field(OTHER_TEXT, "text", int(tokens.edges[first]), int(tokens.edges[last]))

    def _span(self, field: Field) -> Span | None:
        tokens, part = self.tokens, self.tokens.covering(field.start, field.end)
        is_greedy, log_p = bool(tokens.top[part].all()), float(tokens.log_p[part].sum())
        if not (is_greedy or samples_needed(log_p) <= MOST_SAMPLES) or (tokens.roles[part] == TEMPLATE).all():
            return None
        if not (words := self._own_words(field)):
            return None
        own = np.zeros(len(tokens.top), bool)
        for word in words:
            own[tokens.covering(max(word.start, field.start), min(word.end, field.end))] = True
        # A reference that saw the same value in another record would pass a repeated secret off as guessable.
        holders = self.corpus.holders(frozenset(word.key for word in words)) | {self.query.id}
        judges = [judge for judge in self.judges if not judge.saw(holders)]
        is_strict = field.kind == "text" or not (field.is_identifier or any(judge.is_reference for judge in judges))
        limit = (UNLIKELY if is_strict else GUESSABLE) + (0 if is_greedy else tokens.log_p[own].sum())
        if any(judge.tokens.top[own].all() or judge.tokens.log_p[own].sum() >= limit for judge in judges):
            return None
        if not (judges or field.is_identifier):
            return None
        role, place = ROLES[tokens.roles[own].max()], (part.start, part.stop)
        return Span(self.query.id, field.name, field.kind, role, is_greedy, samples_needed(log_p), holders, place)

    def _own_words(self, field: Field) -> list[Word]:
        words, query_id = self._words, self.query.id
        places = range(
            bisect_left(words, field.start + 1, key=lambda word: word.end),
            bisect_left(words, field.end, key=lambda word: word.start),
        )
        return [
            words[place]
            for place in places
            if not self._shown.holds(place)
            and not self.corpus.is_common(query_id, words, place, in_pairs=not field.is_identifier)
        ]

    @cached_property
    def _words(self) -> list[Word]:
        return words_of(self.tokens.text)

    @cached_property
    def _shown(self) -> Shown:
        return Shown(self._words, self.unscored_prompt, " ".join(*page.words for page in self.query.ocr))
