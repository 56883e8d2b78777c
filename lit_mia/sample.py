"""What is audited. Membership is kept apart: an item can be a member of one model and not of another."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from lit_mia.hashing import digest, file_digest

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 as fractions of the upright page."""

MediaKind = Literal["image", "audio", "video"]


@dataclass(frozen=True)
class Media:
    """One page, recording or clip. Edits are applied when it is decoded; the file is never changed."""

    kind: MediaKind
    path: Path
    frame: int = 0
    """Which page of a multi-page file."""
    blanked: tuple[Box, ...] = ()
    """Regions painted over."""
    jitter: int | None = None
    """The seed of a small random perturbation."""

    @property
    def digest(self) -> str:
        return digest(self.kind, file_digest(self.path), self.frame, self.blanked, self.jitter)


@dataclass(frozen=True)
class Ocr:
    """The words of one page, in reading order."""

    words: tuple[str, ...]
    boxes: tuple[Box, ...]

    @cached_property
    def digest(self) -> str:
        return digest(self.words, self.boxes)


@dataclass(frozen=True)
class Question:
    """A prompt and its accepted answers. Plain text is an empty prompt whose answer is the text."""

    text: str
    answers: tuple[str, ...]
    page: int | None = None
    """The one page that the model is shown for this question; by default all media."""
    options: tuple[str, ...] = ()
    """For multiple choice, the options' texts as they stand in the prompt, in order."""


@dataclass(frozen=True)
class Query:
    """One question with all that a model is shown for it: the unit that is measured and stored."""

    id: str
    prompt: str
    answers: tuple[str, ...]
    media: tuple[Media, ...] = ()
    ocr: tuple[Ocr, ...] = ()
    options: tuple[str, ...] = ()

    @property
    def answer(self) -> str:
        """The answer that losses are taken on."""
        return self.answers[0]

    @property
    def is_plain_text(self) -> bool:
        """Whether it asks nothing, and its answer is a text that may have been trained on."""
        return not self.prompt and not self.media

    @cached_property
    def digest(self) -> str:
        return digest(self.id, self.prompt, self.answers, self.options, _shown(self.media, self.ocr))


@dataclass(frozen=True)
class Sample:
    """A document or benchmark item: the unit of membership."""

    id: str
    questions: tuple[Question, ...]
    media: tuple[Media, ...] = ()
    ocr: tuple[Ocr, ...] = ()
    """One entry for each page, or none at all."""
    group: str | None = None
    """Its provider, speaker or other source."""

    @cached_property
    def queries(self) -> tuple[Query, ...]:
        def ask(question: Question) -> Query:
            shown = slice(None) if question.page is None else slice(question.page, question.page + 1)
            return Query(self.id, question.text, question.answers, self.media[shown], self.ocr[shown], question.options)

        return tuple(map(ask, self.questions))

    @cached_property
    def digest(self) -> str:
        return digest([query.digest for query in self.queries])

    def with_at_most(self, count: int) -> "Sample":
        """Keep `count` questions, those whose answer occurs in the OCR first."""
        if len(self.questions) <= count:
            return self
        text = " ".join(word for page in self.ocr for word in page.words).lower()
        ranked = sorted(
            self.questions,
            key=lambda question: (question.answers[0].lower() not in text, digest(self.id, question.text)),
        )
        return replace(self, questions=tuple(ranked[:count]))


def _shown(media: tuple[Media, ...], ocr: tuple[Ocr, ...]) -> list[str]:
    return [*(item.digest for item in media), *(page.digest for page in ocr)]
