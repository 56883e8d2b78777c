"""Made-up invoices with page images and OCR, for the demo."""

import io
import json
import random
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from lit_mia.data.files import Files
from lit_mia.data.formats.rows import lines
from lit_mia.data.media.cache import write_whole
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.hashing import digest, seed_for

QUESTIONS = {
    "total": "What is the total?",
    "order": "What is the order number?",
    "supplier": "Who is the supplier?",
    "date": "What is the date?",
    "address": "What is the address?",
}
"""The total can be copied from beside its label. Which reference is the order is each supplier's own habit, so a model
with few examples of a supplier can only memorise it."""

SIDE = 512
FONT_SIZE = 32
LINE_HEIGHT = 42
COLOURS = ["amber", "blue", "copper", "golden", "green", "iron", "north", "red", "silver", "south", "west", "white"]
PLACES = ["bay", "bridge", "creek", "field", "forest", "harbor", "hill", "lake", "mill", "ridge", "river", "valley"]
TRADES = ["bakery", "electric", "farms", "freight", "glass", "hardware", "paper", "print", "steel", "timber", "tools"]
STREETS = ["avenue", "lane", "road", "street"]
MONTHS = ["jan", "march", "april", "may", "june", "july", "august", "oct", "nov", "dec"]
GOODS = ["boxes", "cable", "filters", "labels", "paint", "panels", "parts", "repair", "sheets", "tape", "transport"]
REFERENCES = ["batch", "case", "code", "entry", "file", "job", "lot", "note", "record", "slip", "tag", "ticket"]
TOTALS = ["total", "total due", "grand total"]

Word = tuple[str, int, int]
"""Its text, and the pixel at its top left."""


class Invoices(Files):
    """Generated invoices, half of them members."""

    def __init__(self, folder: str | Path, count: int = 200, questions: int = 2, **kwargs: Any) -> None:
        """Write the invoices when they are first needed.

        Args:
            folder: Where documents.jsonl and its pages are written.
            count: How many invoices.
            questions: How many of the total, the order number, the supplier, the date and the address are asked for.
        """
        super().__init__(path=Path(folder) / "documents.jsonl", **kwargs)
        self.folder = folder
        self.count = count
        self.questions = questions

    @property
    def title(self) -> str:
        return "generated invoices"

    def read(self) -> Source:
        write_invoices(self.path.parent, self.count, self.seed, self.questions)
        return super().read()


def write_invoices(folder: str | Path, count: int, seed: int = 0, questions: int = 2) -> Path:
    """Write `folder/documents.jsonl` and the pages that it names, unless they are there already."""
    if count < 1 or not 1 <= questions <= len(QUESTIONS):
        raise InputError(f"invoices need a `count` of at least 1, and from 1 to {len(QUESTIONS)} `questions`")
    path = Path(folder) / "documents.jsonl"
    if path.exists() and not next(lines(path), "").startswith('{"id": "invoice-'):
        raise InputError(f"{path} holds other data, which would be overwritten; choose another folder")
    (path.parent / "pages").mkdir(parents=True, exist_ok=True)
    members = set(random.Random(seed_for("members", seed)).sample(range(count), count // 2))
    records = []
    for index in range(count):
        words, fields = _invoice(random.Random(seed_for("invoice", seed, index)), seed)
        image = f"pages/{index:04}-{digest(words)[:8]}.png"  # named by content, so no older page is taken for it
        if not (path.parent / image).exists():
            write_whole(path.parent / image, _drawn(words))
        asked = [{"question": text, "answers": [fields[field]]} for field, text in QUESTIONS.items()][:questions]
        record = {"id": f"invoice-{index:04}", "image": image, "member": index in members, "group": fields["supplier"]}
        records.append(json.dumps({**record, "ocr": _ocr(words), "questions": asked}) + "\n")
    content = "".join(records).encode()
    if not path.exists() or path.read_bytes() != content:
        write_whole(path, content)
    return path


def _invoice(draw: random.Random, seed: int) -> tuple[list[Word], dict[str, str]]:
    supplier = f"{draw.choice(COLOURS)} {draw.choice(PLACES)} {draw.choice(TRADES)}"
    habit = random.Random(seed_for("supplier", seed, supplier))
    labels = habit.sample(REFERENCES, 4)
    numbers = [str(number) for number in draw.sample(range(10_000, 100_000), len(labels))]
    references = [f"{label} {number}" for label, number in zip(labels, numbers, strict=True)]
    draw.shuffle(references)
    cents = {good: draw.randrange(100, 9_000) for good in draw.sample(GOODS, 2)}
    fields = {
        "total": f"{sum(cents.values()) / 100:.2f}",
        "order": numbers[0],
        "supplier": supplier,
        "date": f"{draw.randint(1, 28)} {draw.choice(MONTHS)} {draw.randint(2012, 2021)}",
        "address": f"{habit.randint(2, 99)} {habit.choice(PLACES)} {habit.choice(STREETS)}",
    }
    charges = [[good, f"{price / 100:.2f}"] for good, price in cents.items()]
    blocks = [
        [["invoice", fields["date"]]],
        [references[:2], references[2:]],
        [*charges, [habit.choice(TOTALS), fields["total"]]],
    ]
    habit.shuffle(blocks)
    return list(_laid_out([[[supplier], [fields["address"]]], *blocks], habit)), fields


def _laid_out(blocks: list[list[list[str]]], habit: random.Random) -> Iterator[Word]:
    columns, top = (habit.randint(12, 36), habit.randint(248, 264)), habit.randint(12, 48)
    for block in blocks:
        for row in block:
            for left, cell in zip(columns, row, strict=False):
                for word in cell.split():
                    yield word, left, top
                    left += round(_font().getlength(word + " ")) + 2
            top += LINE_HEIGHT
        top += habit.randint(16, 36)


def _ocr(words: list[Word]) -> dict[str, list[Any]]:
    boxes = [(left, top, left + _font().getlength(word), top + LINE_HEIGHT - 2) for word, left, top in words]
    return {"words": [word for word, _, _ in words], "boxes": [[round(x / SIDE, 4) for x in box] for box in boxes]}


def _drawn(words: list[Word]) -> bytes:
    page = Image.new("L", (SIDE, SIDE), 255)
    pen = ImageDraw.Draw(page)
    for word, left, top in words:
        pen.text((left, top), word, 0, _font())
    file = io.BytesIO()
    page.save(file, "PNG")
    return file.getvalue()


@lru_cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(FONT_SIZE)
