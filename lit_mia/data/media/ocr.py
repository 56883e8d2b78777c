"""OCR in this package's form, from other units and from Tesseract."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from tqdm import tqdm
lazy import pytesseract

from lit_mia.data.media.cache import cache_folder, write_whole
from lit_mia.data.media.images import load_image
from lit_mia.errors import InputError
from lit_mia.sample import Media, Ocr, Sample

BoxUnit = Literal["fractions", "thousandths", "pixels"]
OVERHANG = 0.05
"""How far past the page's edge an OCR engine may put a box."""


def scaled_ocr(words: Iterable[Any], boxes: Any, size: tuple[float, float] = (1, 1), strict: bool = False) -> Ocr:
    """OCR from boxes of two or four corners on a page of this size. Boxes are cut to the page, or refused if strict."""
    texts = tuple(map(str, words))
    if len(texts) != len(boxes):
        raise ValueError(f"the OCR has {len(texts)} words and {len(boxes)} boxes; give one box for each word")
    if not texts:
        return Ocr((), ())
    try:
        numbers = np.asarray(boxes, dtype=float)
    except TypeError, ValueError:
        numbers = np.empty(0)
    if numbers.shape[1:] not in ((4,), (8,)) or not np.isfinite(numbers).all():
        raise ValueError("each OCR box must be four numbers: x0, y0, x1, y1")
    corners = numbers.reshape(len(texts), -1, 2) / size
    if strict and (corners.max() > 1 + OVERHANG or corners.min() < -OVERHANG):
        raise ValueError(
            f"OCR boxes run from {numbers.min():g} to {numbers.max():g}, off a page of {size[0]:g} by {size[1]:g}; "
            'give them in 0..1, or name their unit in the OCR: "unit": "pixels", or "unit": "thousandths" for 0..1000'
        )
    if strict and corners.shape[1] == 2 and (corners[:, 1] < corners[:, 0]).any():
        raise ValueError("an OCR box ends before it starts; give x0, y0, x1, y1, not x, y, width, height")
    fitted = np.hstack([corners.min(1), corners.max(1)]).clip(0, 1)
    return Ocr(texts, tuple(map(tuple, fitted.tolist())))


def with_ocr(samples: Sequence[Sample]) -> list[Sample]:
    """Have Tesseract read the pages that have no words. Without Tesseract the samples are returned as they are."""
    if not shutil.which("tesseract"):
        return list(samples)
    return [_completed(sample) for sample in tqdm(samples, "Measurement pages", delay=2, leave=False, disable=None)]


def _completed(sample: Sample) -> Sample:
    if {media.kind for media in sample.media} != {"image"}:
        return sample
    given = sample.ocr or [Ocr((), ())] * len(sample.media)
    pages = zip(sample.media, given, strict=True)
    return replace(sample, ocr=tuple(page if page.words else _recognised(media) for media, page in pages))


def _recognised(media: Media) -> Ocr:
    """Kept on disk, since a page takes about a second and every rerun asks again."""
    kept = cache_folder(f"tesseract-{_version()}") / f"{media.digest}.tsv"
    if not kept.exists():
        try:
            write_whole(kept, pytesseract.image_to_data(load_image(media)).encode())
        except pytesseract.TesseractError as error:
            raise InputError(f"{media.path}: Tesseract failed ({error.message}); supply this page's OCR") from error
    page, *rows = (line.split("\t")[6:] for line in kept.read_text("utf-8").splitlines()[1:])
    words = [row for row in rows if len(row) == 6 and row[5].strip()]
    boxes = np.array([row[:4] for row in words], dtype=float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return scaled_ocr((row[5] for row in words), boxes, (int(page[2]), int(page[3])))


@lru_cache
def _version() -> str:
    return str(pytesseract.get_tesseract_version())
