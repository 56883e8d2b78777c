import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from lit_mia.data.files import Files
from lit_mia.data.media import joined_ocr, joined_page, load_image, media_problems, with_ocr
from lit_mia.data.media.images import page_size, pages_of
from lit_mia.sample import Media, Ocr, Query, Sample
from tests.layouts import write, write_jsonl


def page():
    """White, with a black top left corner."""
    image = Image.new("L", (64, 32), 255)
    image.paste(0, (0, 0, 16, 16))
    return image


def pixels(path, **edits):
    return np.asarray(load_image(Media("image", path, **edits))).astype(int)


def problems(*paths):
    return media_problems(Sample("s", (), pages_of(path)) for path in paths)


def pdf_bytes(*texts, rotate=0, size=(400, 200)):
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(texts)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(texts)}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for index, text in enumerate(texts):
        stream = f"BT /F 30 Tf 40 150 Td ({text}) Tj ET"
        box = f"/MediaBox[0 0 {size[0]} {size[1]}]/Rotate {rotate}"
        objects.append(f"<</Type/Page/Parent 2 0 R{box}/Contents {5 + 2 * index} 0 R/Resources<</Font<</F 3 0 R>>>>>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def sample_of(path):
    row = {"id": "a", "image": path.name, "question": "Total?", "answer": "9.00"}
    return Files(write_jsonl(path.with_name("data.jsonl"), [row])).split.audited[0]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("1", "png"), ("1", "tif"), ("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "webp"), ("L", "bmp")],
)
def test_modes_give_the_same_page(tmp_path, mode, suffix):
    page().convert(mode).save(path := tmp_path / f"page.{suffix}", lossless=True)
    assert not problems(path)
    assert np.abs(pixels(path) - np.asarray(page().convert("RGB"))).max() <= 2


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_grey_is_scaled_rather_than_clipped(tmp_path, suffix):
    Image.fromarray(np.array([[0, 128 * 257, 65535]], np.uint16)).save(path := tmp_path / f"page.{suffix}")
    assert pixels(path)[0, :, 0].tolist() == [0, 128, 255]


def test_transparency_lies_on_white(tmp_path):
    ink = Image.new("RGBA", page().size)
    ink.putalpha(page().point(lambda level: 255 - level))
    ink.save(path := tmp_path / "page.png")
    assert (pixels(path) == np.asarray(page().convert("RGB"))).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_undone(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    page().rotate(90, expand=True).save(path := tmp_path / f"page.{suffix}", exif=exif)
    assert np.abs(pixels(path)[..., 0] - np.asarray(page())).max() <= 2
    assert page_size(Media("image", path)) == (64, 32)


def test_blanking_and_jitter(tmp_path):
    page().save(path := tmp_path / "page.png")
    assert pixels(path, blanked=((0, 0, 0.25, 0.5),)).min() == 255
    assert (pixels(path, jitter=1) == pixels(path, jitter=1)).all()
    assert 0 < np.abs(pixels(path, jitter=1) - pixels(path, jitter=2)).mean() < 80


def test_every_page_of_a_tiff_is_read(tmp_path):
    page().save(path := tmp_path / "scan.TIF", save_all=True, append_images=[Image.new("L", (8, 8), 77)])
    first, second = sample_of(path).media
    assert load_image(first).size == (64, 32)
    assert load_image(second).getpixel((0, 0)) == (77, 77, 77)
    assert "holds 2 pictures" in problems(path.rename(tmp_path / "scan.png"))[0]


@pytest.mark.parametrize("rotate", [0, 90, 180])
def test_a_pdfs_text_layer_is_its_ocr_and_covers_the_ink(tmp_path, rotate):
    sample = sample_of(write(tmp_path / "bill.pdf", pdf_bytes("Total 9.00", "Thanks", rotate=rotate)))
    assert [ocr.words for ocr in sample.ocr] == [("Total", "9.00"), ("Thanks",)]
    media, boxes = sample.media[0], sample.ocr[0].boxes
    assert np.asarray(load_image(replace(media, blanked=boxes[:1]))).min() == 0
    assert np.asarray(load_image(replace(media, blanked=boxes))).min() > 200
    assert all((x1 - x0) * (y1 - y0) < 0.05 for x0, y0, x1, y1 in boxes)


def test_joined_boxes_lie_on_the_joined_page(tmp_path):
    page().save(tmp_path / "a.png")
    page().resize((128, 96), Image.Resampling.NEAREST).save(tmp_path / "b.png")
    media = tuple(Media("image", tmp_path / name) for name in ("a.png", "b.png"))
    query = Query("a", "?", ("x",), media, (Ocr(("ink",), ((0, 0, 0.25, 0.5),)),) * 2)
    assert joined_ocr(query).boxes == ((0, 0, 0.25, 0.25), (0, 0.5, 0.25, 0.75))
    joined = np.asarray(joined_page(query))
    assert joined.shape == (64, 64, 3)
    assert joined[2:14, :14].max() == joined[34:46, :14].max() == 0
    assert joined[18:30].min() == 255


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp", "pdf"])
def test_a_file_that_is_cut_short_is_reported_once(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / f"page.{suffix}")
    assert not problems(path)
    write(path, path.read_bytes()[: path.stat().st_size * 2 // 3])
    [problem] = problems(path, path)
    assert str(path) in problem and "cut short" in problem


@pytest.mark.parametrize("side", [9_000, 14_000])
def test_oversized_pages_are_refused_from_their_header(tmp_path, side):
    image = write(tmp_path / "page.pgm", f"P5 {side} {side} 255 ")
    poster = write(tmp_path / "page.pdf", pdf_bytes("x", size=(side, side)))
    assert ["limit of 80,000,000 pixels" in problem for problem in problems(image, poster)] == [True, True]


def test_too_many_pages_are_refused(tmp_path):
    assert "limit of 500 pages" in problems(write(tmp_path / "book.pdf", pdf_bytes(*"x" * 501)))[0]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_tesseract_supplies_missing_ocr_once(tmp_path, monkeypatch):
    image = Image.new("L", (600, 200), 255)
    ImageDraw.Draw(image).text((60, 100), "Total 42.50", 0, ImageFont.load_default(48))
    image.save(tmp_path / "page.png")
    bare = sample_of(tmp_path / "page.png")
    given = replace(bare, ocr=(Ocr(("mine",), ((0, 0, 1, 1),)),))
    read, kept = with_ocr([bare, given])
    assert read.ocr[0].words == ("Total", "42.50") and kept == given
    assert read.ocr[0].boxes[0] == pytest.approx((0.1, 0.55, 0.28, 0.74), abs=0.03)
    monkeypatch.delattr("pytesseract.image_to_data")
    assert with_ocr([bare]) == [read]


def test_without_tesseract_samples_are_unchanged(tmp_path, monkeypatch):
    page().save(tmp_path / "page.png")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert with_ocr([sample := sample_of(tmp_path / "page.png")]) == [sample]
