"""The papers' own checkpoints, several GB in all: `pytest -m released`."""

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from lit_mia.models.donut import Donut
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.models.vt5 import VT5
from lit_mia.sample import Media, Ocr, Query
from tests.transformers_reference import reference_answer, reference_loss

pytestmark = pytest.mark.released
QUESTION = "What is the invoice number?"


@pytest.fixture
def invoices(tmp_path):
    """Two invoices that differ in their number alone."""
    queries, font = [], ImageFont.load_default(48)
    for number in ("48213", "90577"):
        page = Image.new("RGB", (960, 1280), "white")
        draw, words, boxes = ImageDraw.Draw(page), [], []
        for row, line in enumerate(["Acme Trading", f"Invoice number: {number}", "Date: 3 May 1998", "Total: $120.00"]):
            corner = (80, 120 + 110 * row)
            for word in line.split():
                draw.text(corner, word, "black", font)
                left, top, right, bottom = draw.textbbox(corner, word, font)
                words.append(word)
                boxes.append((left / page.width, top / page.height, right / page.width, bottom / page.height))
                corner = (right + 16, corner[1])
        page.save(tmp_path / f"{number}.png")
        media, ocr = Media("image", tmp_path / f"{number}.png"), Ocr(tuple(words), tuple(boxes))
        queries.append(Query(number, QUESTION, (number,), (media,), (ocr,)))
    return queries


@pytest.mark.parametrize(
    ("family", "path"),
    [
        (Donut, "naver-clova-ix/donut-base-finetuned-docvqa"),
        (Pix2Struct, "google/pix2struct-docvqa-base"),
        (Pix2Struct, "google/pix2struct-docvqa-large"),
        (VT5, "rubentito/vt5-base-spdocvqa"),
    ],
)
@torch.no_grad()
def test_it_loads_whole_and_reads_the_page(family, path, invoices):
    model = family(path)
    assert model.problems(invoices) == []
    assert model.answer(invoices) == ["48213", "90577"]
    if family is not VT5:
        assert reference_answer(model, invoices[0]) == "48213"
        assert model.losses(invoices)[0].item() == pytest.approx(reference_loss(model, invoices[0]), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "path", "settings"),
    [(Donut, "naver-clova-ix/donut-base", {"page_size": (1280, 960)}), (Pix2Struct, "google/pix2struct-base", {})],
)
@torch.no_grad()
def test_a_pretrained_checkpoint_gives_the_loss_of_transformers(family, path, settings, invoices):
    model = family(path, **settings)
    assert model.losses(invoices[:1]).item() == pytest.approx(reference_loss(model, invoices[0]), rel=1e-3)
