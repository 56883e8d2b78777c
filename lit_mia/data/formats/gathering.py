"""Samples from rows that each hold one question."""

from dataclasses import replace
from typing import Any

from lit_mia.data.splits import Source
from lit_mia.sample import Question, Sample


class Gathering:
    """Joins the rows of each id into one sample. A cell that is left empty agrees with the id's other rows."""

    def __init__(self) -> None:
        self.shared: dict[str, dict[str, Any]] = {}
        self.questions: dict[str, dict[Question, dict[str, None]]] = {}

    def add(self, sample_id: str, questions: list[Question], **shared: Any) -> None:
        """`shared` holds any of media, ocr, group and member. A question asked again adds accepted answers."""
        known, asked = self.shared.setdefault(sample_id, {}), self.questions.setdefault(sample_id, {})
        for question in questions:
            key = replace(question, answers=()) if question.text else question
            asked.setdefault(key, {}).update(dict.fromkeys(question.answers))
        for name, value in shared.items():
            if value not in (None, (), "") and known.setdefault(name, value) != value:
                raise ValueError(f"the id {sample_id!r} is repeated with other {name}; make its rows agree")

    def fill(self, source: Source) -> Source:
        for sample_id, shared in self.shared.items():
            if "member" in shared:
                source.membership[sample_id] = shared.pop("member")
            questions = tuple(replace(key, answers=tuple(given)) for key, given in self.questions[sample_id].items())
            source.samples.append(Sample(sample_id, questions, **shared))
        return source
