"""The user's own data: a record or a sample a line, or a table with a row for each question."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from lit_mia.data.formats import conversations
from lit_mia.data.formats.cells import KINDS, LABELS, answers_of, label_of, listed, media_of, structured, text_of
from lit_mia.data.formats.gathering import Gathering
from lit_mia.data.formats.rows import Row, Rows, faults_at, named
from lit_mia.data.formats.tables import Unformatted
from lit_mia.data.limits import MAX_PAGES
from lit_mia.data.media import pdf
from lit_mia.data.media.images import UNREADABLE, page_size
from lit_mia.data.media.ocr import BoxUnit, scaled_ocr
from lit_mia.data.splits import Source
from lit_mia.sample import Media, Ocr, Question, Sample

HEADER = [frozenset({"id", "question", "questions", "text", "messages", "conversations", "prompt", "instruction"})]
FIELDS = {
    "id",
    "member",
    "split",
    "group",
    "ocr",
    "text",
    "questions",
    "question",
    "answer",
    "answers",
    "page",
    "options",
}
OTHER_NAMES = {
    **{f"{kind}{ending}": kind for kind in KINDS for ending in ("s", "_path", "_paths", "_file", "_filepath")},
    **dict.fromkeys(("is_member", "membership"), "member"),
    **dict.fromkeys(("sentence", "transcript", "transcription", "caption"), "text"),
}
LIKE_LABELS = {
    "label",
    "labels",
    "set",
    "subset",
    "partition",
    "in_train",
    "in_training",
    "is_train",
    "trained",
    "seen",
}
LIKE_MEDIA = re.compile(
    r"\.(png|jpe?g|tiff?|webp|bmp|gif|pdf|wav|flac|mp3|ogg|m4a|mp4|mkv|webm|mov|avi)$", re.IGNORECASE
)


class Reader:
    """Reads the rows of one file, or of one table in memory."""

    def __init__(self, name: str, folder: Path, boxes: BoxUnit = "fractions", ignore: tuple[str, ...] = ()) -> None:
        self.name, self.folder, self.boxes = name, folder, boxes
        self.known = {*FIELDS, *KINDS, "", *(column.lower() for column in ignore)}
        self.source, self.gathering = Source(), Gathering()
        self.unused: dict[str, str | None] = {}
        """By column, what it seems to hold, if that matters."""
        self.counts: Counter[str] = Counter()

    def read(self, rows: Rows) -> Source:
        source = self.source
        for place, cells in rows:
            with faults_at(place, source.problems):
                self._add(_with_usual_names(named(cells)), place)
        source.samples = [_paged(sample, self.name, source.problems) for sample in self.gathering.fill(source).samples]
        source.notes += [f"Rows of {self.name} {fate}: {count}." for fate, count in sorted(self.counts.items())]
        if self.unused:
            source.notes.append(f"These columns of {self.name} were not used: {', '.join(sorted(self.unused))}.")
        remedies = {"media": "`image`, `audio` or `video`", "labels": "`member`"}
        has = {"media": any(sample.media for sample in source.samples), "labels": bool(source.membership)}
        source.problems += [
            f"{self.name}: the column {column!r} seems to hold {kind}, and would not be used. Rename it "
            f"{remedies[kind]}, "
            "or list it in the data's `ignore`."
            for column, kind in self.unused.items()
            if kind and not has[kind]
        ]
        return source

    def id_of(self, row: Row, place: str) -> str:
        """Without an id, a record goes by its file and its line."""
        return text_of(row["id"]) if "id" in row else f"{self.name}:{place.rpartition(' ')[2]}"

    def _add(self, row: Row, place: str) -> None:
        if not (sample_id := self.id_of(row, place)):
            raise ValueError("there is no id; give each sample one, or none")
        by_question = "question" in row or "answer" in row or "answers" in row
        if sample_id in self.gathering.shared and not by_question:
            raise ValueError(f"the id {sample_id!r} is repeated; give each sample its own")
        media = tuple(*media_of(kind, structured(row.get(kind)), self.folder) for kind in KINDS)
        is_record = conversations.is_record(row) and not by_question
        self._note_unused(row, conversations.FIELDS if is_record else set())
        if is_record:
            question, media = conversations.read_record(row, media, self.folder)
            questions = [question or Question("?", ())]
        else:
            questions = _questions(row, by_question)
        answered = [question for question in questions if question.answers]
        self.counts += {"left out for having no answer": len(questions) - len(answered)}
        self.counts += {
            "whose answer is a number or a date, which was read without its cell's format": isinstance(
                row.get("answer"), Unformatted
            )
        }
        if questions and not answered:
            return
        if not questions:
            raise ValueError(
                f"sample {sample_id!r} has no questions; give it `messages`, a question with an answer, or `text`"
            )
        group = unicodedata.normalize("NFC", text_of(row.get("group")))
        ocr = _ocr(listed(structured(row.get("ocr"))), media, self.boxes)
        self.gathering.add(sample_id, answered, media=media, ocr=ocr, group=group, member=_label(row))

    def _note_unused(self, row: Row, also_known: set[str]) -> None:
        for column in row.keys() - self.known - also_known:
            first = next(iter(listed(row[column])), "")
            is_media = (
                bool(LIKE_MEDIA.search(first[-9:]))
                if isinstance(first, str)
                else "bytes" in first
                if isinstance(first, dict)
                else hasattr(first, "save")
            )
            is_label = column in LIKE_LABELS and str(first).strip().lower() in LABELS
            self.unused[column] = self.unused.get(column) or (
                "media" if is_media else "labels" if is_label and first != "" else None
            )


def _with_usual_names(row: Row) -> Row:
    others = {name: usual for name, usual in OTHER_NAMES.items() if name in row and not listed(row.get(usual))}
    return {name: cell for name, cell in row.items() if name not in others} | {
        others[name]: row[name] for name in others
    }


def _label(row: Row) -> bool | None:
    return label_of(row["member"]) if "member" in row else label_of(row.get("split"))


def _questions(row: Row, by_question: bool) -> list[Question]:
    questions = [_question(named(entry)) for entry in listed(structured(row.get("questions")))]
    if by_question and ((question := _question(row)).text or question.answers):
        questions.append(question)
    if not all(question.text for question in questions):
        raise ValueError("there is an answer with no question; add the question, or give plain text as `text`")
    if not questions and "text" in row:
        questions.append(Question("", answers_of(row["text"])))
    return questions


def _question(entry: Row) -> Question:
    page = text_of(entry.get("page")).removesuffix(".0")  # pandas keeps a column with gaps as floats
    if page and not page.isdecimal():
        raise ValueError(f"page is {page[:20]!r}; give a whole number, counting from 1")
    answers = answers_of(structured(entry.get("answers"), of=str)) or answers_of(entry.get("answer"))
    options = structured(entry.get("options"), of=str)
    if listed(options) and not isinstance(options, list):
        raise ValueError('options must be a list, such as ["x", "y"]')
    return Question(
        text_of(entry.get("question")), answers, int(page) - 1 if page else None, tuple(map(text_of, listed(options)))
    )


def _ocr(pages: list[Any], media: tuple[Media, ...], default: BoxUnit) -> tuple[Ocr, ...]:
    def read(index: int, page: Row) -> Ocr:
        unit = page.get("unit") or default
        if unit not in get_args(BoxUnit):
            raise ValueError(f"the OCR's unit is {unit!r}; choose from {', '.join(get_args(BoxUnit))}")
        size = (1, 1) if unit == "fractions" else (1000, 1000)
        if unit == "pixels":
            if index >= len(media) or pdf.is_pdf(media[index].path):
                raise ValueError("OCR boxes in pixels need an image that is not a PDF; give them in 0..1")
            try:
                size = page_size(media[index])
            except UNREADABLE:  # reported with the other faults of the media
                return Ocr((), ())
        return scaled_ocr(listed(page["words"]), listed(page["boxes"]), size, strict=True)

    if not all(isinstance(page, dict) for page in pages):
        raise ValueError('ocr must be {"words": [...], "boxes": [...]}, which needs JSON Lines or parquet')
    return tuple(read(index, named(page)) for index, page in enumerate(pages))


def _paged(sample: Sample, name: str, problems: list[str]) -> Sample:
    """Check the pages that questions name, and take missing OCR from the text layer of PDFs."""
    count = len(sample.media)
    if any(question.page is not None and not 0 <= question.page < count for question in sample.questions):
        problems.append(f"{name}: sample {sample.id!r} asks about a page outside 1..{count}; correct its `page`")
    files = {media.path for media in sample.media if pdf.is_pdf(media.path) and count <= MAX_PAGES}
    if sample.ocr or not files:
        return sample
    try:
        layers = {file: pdf.text_layer(file) for file in files}
    except UNREADABLE:  # reported with the other faults of the media
        return sample
    ocr = tuple(layers[media.path][media.frame] if media.path in layers else Ocr((), ()) for media in sample.media)
    return replace(sample, ocr=ocr) if any(page.words for page in ocr) else sample
