"""What is audited. Membership is kept apart: an item can be a member of one model and not of another."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from lit_mia.hashing import digest, file_digest

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 as fractions of the upright page."""

MediaKind = Literal["image", "audio", "video"]
MEDIA_TAG = re.compile(r"<(image|audio|video)>")
"""Where a text places one of its media."""

ROLES = ("template", "system", "user", "assistant", "tool")
Scope = Literal["all", "assistant", "completion", "assistant_in_completion"]
"""Which tokens of a record count: every one, the assistant's turns, or the completion (or else the last answer)."""
_ROLE_NAMES = {"human": "user", "gpt": "assistant", "developer": "system", "observation": "tool", "ipython": "tool"}


def role_of(message: dict[str, Any]) -> str:
    role = _ROLE_NAMES.get(message["role"], message["role"])
    return role if role in ROLES else "user"


def in_scope(scope: Scope, roles: Any, in_completion: Any) -> Any:
    """A mask over a record's tokens, from arrays by token. If a cut has left the scope empty, all count."""
    everything = roles >= 0
    is_said = roles == ROLES.index("assistant")
    masks = {"all": everything, "assistant": is_said, "completion": in_completion}
    chosen = masks.get(scope, is_said & in_completion)
    return chosen.copy() if chosen.any() else everything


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
class Transcript:
    """The rest of a training record, round the question and the answer that stand for its last exchange."""

    form: str
    """How it is written out, for the report."""
    turns: str = ""
    """Its messages as JSON, with null for the question's and the answer's text. Empty for plain text."""
    prompt_turn: int | None = None
    answer_turn: int = 1
    completion_turn: int | None = None
    """Where the completion starts, in a record that has one."""
    arguments: str = "{}"
    """The chat template's further arguments as JSON, such as `tools`."""
    before: str = ""
    after: str = ""
    """In plain text, what goes round the question."""

    @property
    def is_plain(self) -> bool:
        return not self.turns

    @property
    def template_arguments(self) -> dict[str, Any]:
        return json.loads(self.arguments)

    def messages(self, query: Query) -> list[dict[str, Any]]:
        messages = json.loads(self.turns)
        for turn, text in ((self.prompt_turn, query.prompt), (self.answer_turn, query.answer)):
            if turn is not None and messages[turn].get("content", "") is None:
                messages[turn]["content"] = text
        return messages

    @property
    def history(self) -> str:
        """The text of its other turns."""
        return "\n".join(filter(None, (message.get("content") for message in json.loads(self.turns or "[]"))))


@dataclass(frozen=True)
class Question:
    """A prompt and its accepted answers. Plain text is an empty prompt whose answer is the text."""

    text: str
    answers: tuple[str, ...]
    page: int | None = None
    """The one page that the model is shown for this question; by default all media."""
    options: tuple[str, ...] = ()
    """For multiple choice, the options' texts as they stand in the prompt, in order."""
    transcript: Transcript | None = None
    alternative: Question | None = field(default=None, compare=False)
    """The same record, as other trainers write it."""


@dataclass(frozen=True)
class Query:
    """One question with all that a model is shown for it: the unit that is measured and stored."""

    id: str
    prompt: str
    answers: tuple[str, ...]
    media: tuple[Media, ...] = ()
    ocr: tuple[Ocr, ...] = ()
    options: tuple[str, ...] = ()
    transcript: Transcript | None = None

    @property
    def answer(self) -> str:
        """The answer that losses are taken on."""
        return self.answers[0]

    @property
    def is_plain_text(self) -> bool:
        """Whether it asks nothing, and its answer is a text that may have been trained on."""
        return not (self.prompt or self.media or (self.transcript and self.transcript.turns))

    @property
    def whole_text(self) -> str:
        return "\n".join(filter(None, [self.transcript.history if self.transcript else "", self.prompt, self.answer]))

    @property
    def characters(self) -> int:
        """The length of its text, by which queries are batched."""
        return len(self.prompt) + len(self.answer) + len(self.transcript.turns if self.transcript else "")

    @cached_property
    def digest(self) -> str:
        record = [vars(self.transcript)] if self.transcript else []
        return digest(self.id, self.prompt, self.answers, self.options, _shown(self.media, self.ocr), *record)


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
            return Query(
                self.id,
                question.text,
                question.answers,
                self.media[shown],
                self.ocr[shown],
                question.options,
                question.transcript,
            )

        return tuple(map(ask, self.questions))

    @cached_property
    def digest(self) -> str:
        return digest([query.digest for query in self.queries])

    def with_at_most(self, count: int) -> Sample:
        """Keep `count` questions, those whose answer occurs in the OCR first."""
        if len(self.questions) <= count:
            return self
        text = " ".join(*page.words for page in self.ocr).lower()
        ranked = sorted(
            self.questions,
            key=lambda question: (question.answers[0].lower() not in text, digest(self.id, question.text)),
        )
        return replace(self, questions=tuple(ranked[:count]))


def records_and_questions(queries: Sequence[Query]) -> tuple[list[Query], list[Query]]:
    """Those that are scored whole, as training records, and those of which only the answer is."""
    return [query for query in queries if query.transcript], [query for query in queries if not query.transcript]


def _shown(media: tuple[Media, ...], ocr: tuple[Ocr, ...]) -> list[str]:
    return [*(item.digest for item in media), *(page.digest for page in ocr)]
