"""The user's own format: a sample a line, or a table with a row for each question."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from lit_mia.data.formats.cells import KINDS, answers_of, label_of, listed, media_of, text_of
from lit_mia.data.formats.gathering import Gathering
from lit_mia.data.formats.rows import Row, faults_at, named, read_rows
from lit_mia.data.limits import MAX_PAGES
from lit_mia.data.media import pdf
from lit_mia.data.media.images import UNREADABLE, page_size
from lit_mia.data.media.ocr import BoxUnit, scaled_ocr
from lit_mia.data.splits import Source
from lit_mia.sample import Media, Ocr, Question, Sample

FIELDS = {"id", "member", "group", "ocr", "text", "questions", "question", "answer", "answers", "page", "options"}


def read_own(path: Path, boxes: BoxUnit = "fractions") -> Source:
    source, gathering = Source(), Gathering()
    columns: set[str] = set()
    folder = path.absolute().parent
    for place, cells in read_rows(path, ["id"], source.problems):
        with faults_at(place, source.problems):
            row = named(cells)
            columns.update(row)
            _add(row, gathering, folder, boxes)
    if unused := sorted(columns - FIELDS - {*KINDS, ""}):
        source.notes.append(f"These columns of {path.name} were not used: {', '.join(unused)}.")
    source.samples = [_paged(sample, path, source.problems) for sample in gathering.fill(source).samples]
    return source


def _add(row: Row, gathering: Gathering, folder: Path, unit: BoxUnit) -> None:
    sample_id = text_of(row.get("id"))
    if not sample_id:
        raise ValueError("there is no id; give each sample one")
    by_question = "question" in row or "answer" in row or "answers" in row
    if sample_id in gathering.shared and not by_question:
        raise ValueError(f"the id {sample_id!r} is repeated; give each sample its own")
    media = tuple(media for kind in KINDS for media in media_of(kind, row.get(kind), folder))
    questions = [_question(named(entry)) for entry in listed(row.get("questions"))]
    if by_question and ((question := _question(row)).text or question.answers):
        questions.append(question)
    if not all(question.text for question in questions):
        raise ValueError("there is an answer with no question; add the question, or give plain text as `text`")
    if not questions and (text := text_of(row.get("text"))):
        questions.append(Question("", (text,)))
    gathering.add(sample_id, questions, media=media, group=text_of(row.get("group")))
    gathering.add(sample_id, [], member=label_of(row.get("member")), ocr=_ocr(listed(row.get("ocr")), media, unit))


def _question(entry: Row) -> Question:
    page = text_of(entry.get("page")).removesuffix(".0")  # pandas keeps a column with gaps as floats
    if page and not page.isdecimal():
        raise ValueError(f"page is {page[:20]!r}; give a whole number, counting from 1")
    answers = answers_of(entry.get("answers")) or answers_of(entry.get("answer"))
    options = entry.get("options") if isinstance(entry.get("options"), list) else None
    text = text_of(entry.get("question"))
    return Question(text, answers, int(page) - 1 if page else None, tuple(map(text_of, options or ())))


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


def _paged(sample: Sample, path: Path, problems: list[str]) -> Sample:
    """Check the pages that questions name, and take missing OCR from the text layer of PDFs."""
    count = len(sample.media)
    if any(question.page is not None and not 0 <= question.page < count for question in sample.questions):
        problems.append(f"{path}: sample {sample.id!r} asks about a page outside 1..{count}; correct its `page`")
    files = {media.path for media in sample.media if pdf.is_pdf(media.path) and count <= MAX_PAGES}
    if sample.ocr or not files:
        return sample
    try:
        layers = {file: pdf.text_layer(file) for file in files}
    except UNREADABLE:  # reported with the other faults of the media
        return sample
    ocr = tuple(layers[media.path][media.frame] if media.path in layers else Ocr((), ()) for media in sample.media)
    return replace(sample, ocr=ocr) if any(page.words for page in ocr) else sample
