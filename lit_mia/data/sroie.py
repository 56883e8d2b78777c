"""SROIE: scanned receipts with their text lines and four fields (ICDAR 2019, Huang et al.)."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.formats.cells import answers_of, text_of
from lit_mia.data.formats.rows import faults_at, lines, read_json
from lit_mia.data.media.images import UNREADABLE, page_size
from lit_mia.data.media.ocr import scaled_ocr
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.sample import Media, Ocr, Question, Sample

QUESTIONS = {
    "company": "What is the name of the company?",
    "date": "What is the date of the receipt?",
    "address": "What is the address of the company?",
    "total": "What is the total amount?",
}


class SROIE(SampleDataModule):
    """Receipts, with one question for each field. A receipt's group is its company."""

    def __init__(self, path: str | Path, **kwargs: Any) -> None:
        """Read SROIE. It has no labels, so set `members` to split it at random.

        Args:
            path: The folder that holds img/N.jpg, box/N.csv and key/N.json.
        """
        super().__init__(**kwargs)
        self.path = Path(path).expanduser().absolute()

    def read(self) -> Source:
        parts = ("img/*.jpg", "box/*.csv", "key/*.json")
        ids = sorted({file.stem for part in parts for file in self.path.glob(part) if not file.name.startswith(".")})
        if not ids:
            raise InputError(
                f"{self.path}: found no {', '.join(parts)}; give the data/ of github.com/zzzDavid/ICDAR-2019-SROIE"
            )
        source = Source()
        for receipt in ids:
            with faults_at(self.path / "key" / f"{receipt}.json", source.problems):
                source.samples.append(self._receipt(receipt))
        asked = Counter(question.text for sample in source.samples for question in sample.questions)
        source.notes = [
            f"Receipts with no {field}, which are not asked for it: {len(ids) - asked[question]}."
            for field, question in QUESTIONS.items()
            if asked[question] < len(ids)
        ]
        return source

    def _receipt(self, receipt: str) -> Sample:
        fields = read_json(self.path / "key" / f"{receipt}.json")
        questions = (Question(text, answers_of(fields.get(field))) for field, text in QUESTIONS.items())
        page = Media("image", self.path / "img" / f"{receipt}.jpg")
        ocr = _ocr(self.path / "box" / f"{receipt}.csv", page)
        company = text_of(fields.get("company")) or None
        return Sample(receipt, tuple(question for question in questions if question.answers), (page,), (ocr,), company)


def _ocr(path: Path, page: Media) -> Ocr:
    """A line's box is shared among its words by their length."""
    words, boxes = [], []
    for number, line in enumerate(lines(path), 1):
        if not line.strip():
            continue
        *corners, text = line.strip().split(",", 8)  # the text is not quoted, and may hold commas
        if len(corners) != 8 or not all(re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", corner) for corner in corners):
            raise InputError(f"{path}, line {number}: expected eight numbers and then text, separated by commas")
        xs, ys, text = list(map(float, corners[::2])), list(map(float, corners[1::2])), text.strip()
        left, width = min(xs), max(xs) - min(xs)
        for word in re.finditer(r"\S+", text):
            start, end = (left + width * place / len(text) for place in word.span())
            words.append(word[0])
            boxes.append((start, min(ys), end, max(ys)))
    try:
        return scaled_ocr(words, boxes, page_size(page))
    except UNREADABLE:  # reported with the other faults of the media
        return Ocr((), ())
