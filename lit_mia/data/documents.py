"""What DocVQA's and PFL-DocVQA's readers share: finding files by name, and joining questions into documents."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from lit_mia.data.formats.cells import answers_of, text_of
from lit_mia.data.formats.npy import read_npy
from lit_mia.data.formats.rows import Row, faults_at
from lit_mia.data.media.ocr import scaled_ocr
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.sample import Media, Ocr, Question, Sample

PAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf")


class Download:
    """The files under some folders, found by name, since each release arranges them differently."""

    def __init__(self, folder: Path, images: Path | None = None) -> None:
        self.folder, self.images = folder, images
        self.files: dict[str, list[Path]] = defaultdict(list)
        for root in filter(None, (images, folder)):
            if not root.is_dir():
                raise InputError(f"{root}: no such folder; give the folder that the download was unpacked into")
            for file in _walk(root):
                self.files[file.name].append(file)

    def matching(self, *patterns: str) -> list[Path]:
        """The files of the first pattern that has any. A pattern may start with the name of the file's folder."""
        for pattern in patterns:
            folder, _, name = pattern.rpartition("/")
            names = [each for each in self.files if fnmatch(each, name)] if "*" in name else [name]
            found = {file for each in names for file in self.files.get(each, ()) if folder in ("", file.parent.name)}
            if len(found) > len({file.name for file in found}):
                raise InputError(f"{self.folder}: holds several copies of {pattern}; give the folder of just one")
            if found:
                return sorted(found)
        return []

    def page(self, stem: str) -> Media:
        """A page that is not there gets its usual path, and is reported if it is used."""
        found = (*self.files.get(stem + suffix, ()) for suffix in PAGE_SUFFIXES)
        return Media("image", next(found, (self.images or self.folder / "images") / f"{stem}.png"))


def _walk(root: Path) -> Iterator[Path]:
    visited = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = [] if real in visited else sorted(name for name in inner if not name.startswith("."))
        if real not in visited:
            yield from (Path(folder, name) for name in names if not name.startswith("."))
        visited.add(real)


@dataclass
class _Document:
    group: str | None
    pages: dict[str, tuple[Media, Ocr | None]] = field(default_factory=dict)
    questions: list[tuple[str, tuple[str, ...], str | None]] = field(default_factory=list)
    """Each with its answers, and the name of its page if it is asked of one."""


class Documents:
    """Questions, gathered into documents. Pages and questions are sorted, so the order of rows does not matter."""

    def __init__(self) -> None:
        self.documents: dict[str, _Document] = {}
        self.unanswered = 0

    def add(
        self,
        name: str,
        group: str | None,
        question: str,
        answers: tuple[str, ...],
        pages: dict[str, Callable[[], tuple[Media, Ocr | None]]],
    ) -> None:
        """`pages` are those that the question is asked of, by name; each is built only the first time."""
        if not answers:
            self.unanswered += 1
            return
        document = self.documents.setdefault(name, _Document(group))
        document.pages.update({page: build() for page, build in pages.items() if page not in document.pages})
        document.questions.append((question, answers, next(iter(pages)) if len(pages) == 1 else None))

    def samples(self, source: Source, part: str) -> list[Sample]:
        if self.unanswered:
            source.notes.append(f"Questions of {part} left out for having no answer: {self.unanswered}.")
        return [_sample(name, document) for name, document in self.documents.items() if document.questions]


def _sample(name: str, document: _Document) -> Sample:
    order = sorted(document.pages, key=lambda page: (len(page), page))  # page 2 before page 10
    places = {page: place for place, page in enumerate(order)} if len(order) > 1 else {}
    media, ocr = zip(*(document.pages[page] for page in order), strict=True)
    asked = sorted(set(document.questions), key=lambda entry: (places.get(str(entry[2]), 0), entry[:2]))
    questions = tuple(Question(text, answers, places.get(str(page))) for text, answers, page in asked)
    return Sample(name, questions, media, () if None in ocr else ocr, document.group)


def imdb_rows(path: Path) -> Iterator[tuple[str, int, Row]]:
    """Rows with their place and their index in the file. Row 0 is a header in most files, but not in all."""
    for index, row in enumerate(read_npy(path)):
        if index or "image_name" in row:
            yield f"{path}, row {index}", index, row


def add_imdb_row(documents: Documents, row: Row, download: Download, name: str, group: str | None) -> None:
    def page(stem: str, words: Iterable[str], boxes: object) -> Callable[[], tuple[Media, Ocr]]:
        return lambda: (download.page(stem), scaled_ocr(words, boxes))

    fields = row["image_name"], row["ocr_tokens"], row["ocr_normalized_boxes"]
    each = [fields] if isinstance(fields[0], str) else zip(*fields, strict=True)
    answers = row.get("answers")
    answers = answers_of(answers if isinstance(answers, str | None) else list(answers))
    documents.add(name, group, text_of(row["question"]), answers, {entry[0]: page(*entry) for entry in each})


def imdb_pages(paths: Iterable[Path], download: Download, source: Source) -> Documents:
    """DocVQA's imdb files, where a document is one page, or in the multi-page release one set of pages."""
    documents = Documents()
    for path in paths:
        for place, _, row in imdb_rows(path):
            with faults_at(place, source.problems):
                pages = row["image_name"]
                name = pages if isinstance(pages, str) else f"{pages[0]}-{digest(list(pages))[:6]}"
                add_imdb_row(documents, row, download, name, document_of(name))
    return documents


def document_of(page: str) -> str:
    """Pages are named DOCUMENT_PAGE in both datasets."""
    return page.partition("_")[0]
