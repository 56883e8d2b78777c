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
        questions = self._on_own_pages(sample_id, questions, shared)
        for question in questions:
            key = replace(question, answers=()) if question.text and not question.transcript else question
            asked.setdefault(key, {}).update(dict.fromkeys(question.answers))
        for name, value in shared.items():
            if value not in (None, (), "") and known.setdefault(name, value) != value:
                raise ValueError(f"the id {sample_id!r} is repeated with other {name}; make its rows agree")

    def _on_own_pages(self, sample_id: str, questions: list[Question], shared: dict[str, Any]) -> list[Question]:
        """Rows of one id that each name one image are pages of one document, and each asks about its own."""
        known, media = self.shared[sample_id], shared.get("media", ())
        pages = known.get("media", ())
        if len(media) != 1 or pages in ((), media) or {item.kind for item in (*pages, *media)} != {"image"}:
            return questions
        if len(pages) == 1:
            earlier = self.questions[sample_id].copy()
            self.questions[sample_id].clear()
            self.questions[sample_id].update({replace(key, page=0): given for key, given in earlier.items()})
        if media[0] not in pages:
            known["media"], known["ocr"] = pages + media, known.get("ocr", ()) + shared.get("ocr", ())
        shared["media"], shared["ocr"] = known["media"], known.get("ocr", ())
        return [replace(question, page=known["media"].index(media[0])) for question in questions]

    def fill(self, source: Source) -> Source:
        for sample_id, shared in self.shared.items():
            if "member" in shared:
                source.membership[sample_id] = shared.pop("member")
            questions = tuple(replace(key, answers=tuple(given)) for key, given in self.questions[sample_id].items())
            source.samples.append(Sample(sample_id, questions, **shared))
        return source
