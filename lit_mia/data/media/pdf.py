"""PDF pages as pictures, and their text layer as OCR."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
lazy import pypdfium2
lazy from pypdfium2 import PdfPosConv, raw

from lit_mia.sample import Box, Ocr

SCALE = 200 / 72
"""Pixels for each point: pages are drawn at 200 dpi."""


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with pypdfium2.PdfDocument(path) as document:
            document.init_forms()  # or filled-in fields are not drawn
            yield document
    except pypdfium2.PdfiumError as error:
        raise OSError(str(error)) from error


def page_sizes(path: Path) -> list[tuple[int, int]]:
    with _open(path) as document:
        sizes = map(document.get_page_size, range(len(document)))
        return [(round(width * SCALE), round(height * SCALE)) for width, height in sizes]


def render(path: Path, index: int) -> Image.Image:
    with _open(path) as document:
        return document[index].render(SCALE).to_pil().convert("RGB")


def text_layer(path: Path) -> tuple[Ocr, ...]:
    """The words of each page; a scanned page has none."""
    with _open(path) as document:
        return tuple(map(_words, document))


def _words(page: Any) -> Ocr:
    layer = page.get_textpage()
    # One character for each index, which the text of a whole range does not promise.
    text = "".join(chr(raw.FPDFText_GetUnicode(layer, index)) for index in range(layer.count_chars()))
    grid = 10_000
    upright = PdfPosConv(page, (0, 0, grid, grid, 0))

    def box(first: int, last: int) -> Box:
        ends = layer.get_charbox(first, loose=True), layer.get_charbox(last, loose=True)
        xs, ys = zip(*(upright.to_bitmap(*corner) for end in ends for corner in (end[:2], end[2:])), strict=True)
        x0, y0, x1, y1 = (min(max(value / grid, 0.0), 1.0) for value in (min(xs), min(ys), max(xs), max(ys)))
        return x0, y0, x1, y1

    words = list(re.finditer(r"[^\s\x00-\x1f\ufffe]+", text))
    return Ocr(
        tuple(word[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace") for word in words),
        tuple(box(word.start(), word.end() - 1) for word in words),
    )
