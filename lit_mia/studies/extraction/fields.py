"""The parts of a record that hold one value each, under names that are no document text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lit_mia.data.templates import in_many, question_names
from lit_mia.evaluation.extraction import IDENTIFIERS, Kind
from lit_mia.sample import Query, Sample
from lit_mia.studies.extraction.identifiers import identifiers

OTHER_KEYS = "other JSON values"
_JSON_VALUE = re.compile(r'"([^"\\\n]{1,40})"\s*:\s*(?:"((?:[^"\\\n]|\\.)+)"|(-?\d[\d.]*))')


class Field(NamedTuple):
    name: str
    kind: Kind
    start: int
    end: int

    @property
    def is_identifier(self) -> bool:
        return self.kind in IDENTIFIERS


class Fields:
    def __init__(self, samples: Sequence[Sample], patterns: Mapping[str, str]) -> None:
        self.questions = question_names(samples)
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        keys = ([own[1] for query in s.queries for own in _JSON_VALUE.finditer(query.whole_text)] for s in samples)
        self._keys = in_many(keys, len(samples))

    def of(self, query: Query, text: str, answer: tuple[int, int]) -> Iterator[Field]:
        """`text` is the record as the model saw it, and `answer` where its last answer lies. Fields may overlap."""
        for name, pattern in self._patterns.items():
            spans = (found.span(min(pattern.groups, 1)) for found in pattern.finditer(text))
            yield from (Field(name, "pattern", start, end) for start, end in spans if start < end)
        yield from (Field(name, "identifier", start, end) for name, start, end in identifiers(text))
        for found in _JSON_VALUE.finditer(text):
            yield Field(found[1] if found[1] in self._keys else OTHER_KEYS, "key", *found.span(found.lastindex or 0))
        if not query.is_plain_text and answer[0] < answer[1]:
            yield Field(self.questions[query.prompt], "question", *answer)
