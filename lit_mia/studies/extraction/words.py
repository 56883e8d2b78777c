"""Which words of a record are its own: not to be copied from what the model is shown, and not part of a template."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio

from lit_mia.data.templates import TEMPLATE_SHARE
from lit_mia.hashing import seed_for
from lit_mia.sample import Sample
from lit_mia.signals.redaction import CLOSE_MATCH

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|\d+(?:[.,:/-]\d+)+|[^\W_{_UNSPACED}]+")
_NOT_WORD = re.compile(r"[\W_]+")
PAIR_SHARE = 0.005
"""Two words that follow each other in this share of the other non-members, and in two at least, are a template."""
MOST_COMPARED = 2000
SHORTEST_INSIDE, SHORTEST_INEXACT = 4, 7
"""From these lengths on, a word can be copied from inside another, and from a page in spite of faults in its OCR."""


class Word(NamedTuple):
    key: str
    start: int
    end: int


def words_of(text: str) -> list[Word]:
    """
    >>> [word.key for word in words_of("Total_due: $1,234.50")]
    ['total', 'due', '123450']
    """
    return [Word(_bare(found[0]), *found.span()) for found in _WORD.finditer(text)]


def _bare(text: str) -> str:
    return text.casefold() if text.isalnum() else _NOT_WORD.sub("", text).casefold()


class Shown:
    """All that a model could copy from, as it reads a record's words in turn."""

    def __init__(self, words: Sequence[Word], prompt: str, page: str) -> None:
        self._words, self._page = words, _bare(page)
        self._first = {word.key: place for place, word in reversed(list(enumerate(words)))}
        self._first |= {word.key: -1 for word in words_of(f"{prompt} {page}")}
        self._text = _bare(prompt) + self._page
        self._starts = []
        for word in words:
            self._starts.append(len(self._text))
            self._text += word.key

    def holds(self, place: int) -> bool:
        key = self._words[place].key
        if self._first[key] < place or (
            len(key) >= SHORTEST_INSIDE and self._text.find(key, 0, self._starts[place]) >= 0
        ):
            return True
        return SHORTEST_INEXACT <= len(key) <= len(self._page) and partial_ratio(key, self._page) >= CLOSE_MATCH


class Corpus:
    """The audited records' words. What non-members have too, the model need not have taken from any one record."""

    def __init__(self, samples: Sequence[Sample], membership: Mapping[str, bool]) -> None:
        self._samples = {sample.id: sample for sample in samples}
        others = (sample.id for sample in samples if membership.get(sample.id) is False)
        self._compared = set(sorted(others, key=seed_for)[:MOST_COMPARED])
        self._holders: dict[frozenset[str], frozenset[str]] = {}

    def _keys(self, sample_id: str) -> list[str]:
        return [word.key for query in self._samples[sample_id].queries for word in words_of(query.whole_text)]

    @cached_property
    def _index(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for sample_id in self._samples:
            for key in self._keys(sample_id):
                index[key].add(sample_id)
        return index

    @cached_property
    def _uses(self) -> Counter[object]:
        return Counter(part for keys in map(self._keys, self._compared) for part in {*keys, *pairwise(keys)})

    def holders(self, keys: frozenset[str]) -> frozenset[str]:
        """The records that have all these words."""
        if keys not in self._holders:
            first, *others = sorted((self._index.get(key, set()) for key in keys), key=len)
            self._holders[keys] = frozenset(first.intersection(*others))
        return self._holders[keys]

    def is_common(self, sample_id: str, words: Sequence[Word], place: int, *, in_pairs: bool) -> bool:
        itself, compared = sample_id in self._compared, len(self._compared)
        if self._uses[words[place].key] - itself >= max(3, TEMPLATE_SHARE * compared):
            return True
        pairs = pairwise(word.key for word in words[max(place - 1, 0) : place + 2])
        return in_pairs and any(self._uses[pair] - itself >= max(2, PAIR_SHARE * compared) for pair in pairs)
