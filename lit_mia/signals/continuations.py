"""How a model goes on from part of a plain text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lit_mia.models.base import Generation, Model
from lit_mia.sample import Query, Transcript
from lit_mia.signals.base import Signal
from lit_mia.signals.basic import reply_fields
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\s\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
"""In a script without spaces, each character counts as a word."""


@dataclass(frozen=True)
class Continuation(Signal):
    """As `Answers`, with the start of the text for the question."""

    cut: float = 0.5
    """The share of the text's words that the model is given."""

    capability = Generation
    is_slow = True

    def parted(self, query: Query) -> Query:
        ends = [word.end() for word in WORD.finditer(query.answer)] or [0]
        end = ends[max(int(len(ends) * self.cut) - 1, 0)]
        return Query(query.id, query.answer[:end], (query.answer[end:],), transcript=Transcript("plain text"))

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        whole = {self.parted(query): query for query in queries}
        for part, text in batch.model.using(Generation).answer_each(list(whole)):
            yield whole[part], reply_fields(text)

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        return model.problems(list(map(self.parted, queries)))
