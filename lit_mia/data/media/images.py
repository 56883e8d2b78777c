"""Pages as scanners and phones save them, decoded to upright RGB."""

import math
import random
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageEnhance, ImageFile, ImageOps

from lit_mia.data.limits import MAX_PAGES, MAX_PIXELS
from lit_mia.data.media import pdf
from lit_mia.sample import Media, Ocr, Query

FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "JPEG2000")
"""Named, because Pillow would hand some other formats to an outside program."""
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, TypeError)
"""What Pillow raises for a damaged file."""
PAGED = (".pdf", ".tif", ".tiff")
WHITE = (255, 255, 255)
TOO_LARGE = f"is over the limit of {MAX_PIXELS:,} pixels; scale it down"


def load_image(media: Media) -> Image.Image:
    """The page as a person sees it, with the media's edits applied."""
    if pdf.is_pdf(media.path):
        return edited(pdf.render(media.path, media.frame), media)
    with _open(media.path) as image:
        image.seek(media.frame)
        return edited(_rgb(ImageOps.exif_transpose(image)), media)


def edited(image: Image.Image, media: Media) -> Image.Image:
    """Paint over the blanked regions; then, for a neighbour, turn, shift and brighten a little."""
    width, height = image.size
    for x0, y0, x1, y1 in media.blanked:
        image.paste(WHITE, (int(x0 * width), int(y0 * height), math.ceil(x1 * width), math.ceil(y1 * height)))
    if media.jitter is None:
        return image
    draw = random.Random(media.jitter).uniform
    shift = (round(draw(-0.03, 0.03) * width), round(draw(-0.03, 0.03) * height))
    moved = image.rotate(draw(-5, 5), Image.Resampling.BILINEAR, translate=shift, fillcolor=WHITE)
    return ImageEnhance.Brightness(moved).enhance(draw(0.85, 1.15))


def joined_page(query: Query) -> Image.Image:
    """All pages from top to bottom, each at the size of the first, for models that take one page."""
    pages = [media for media in query.media if media.kind == "image"]
    first = load_image(pages[0])
    if len(pages) == 1:
        return first
    shrink = min(1.0, math.sqrt(MAX_PIXELS / (first.width * first.height * len(pages))))
    width, height = max(1, int(first.width * shrink)), max(1, int(first.height * shrink))
    joined = Image.new("RGB", (width, height * len(pages)))
    for index, media in enumerate(pages):
        joined.paste((load_image(media) if index else first).resize((width, height)), (0, index * height))
    return joined


def joined_ocr(query: Query) -> Ocr:
    """The words of all pages, with their boxes on `joined_page`."""
    count = len(query.ocr)
    if count == 1:
        return query.ocr[0]
    return Ocr(
        tuple(*page.words for page in query.ocr),
        tuple(
            (x0, (index + y0) / count, x1, (index + y1) / count)
            for index, page in enumerate(query.ocr)
            for x0, y0, x1, y1 in page.boxes
        ),
    )


def pages_of(path: Path) -> tuple[Media, ...]:
    """One entry for each page. A file that cannot be read counts as one page, and `image_problem` reports it."""
    count = 1
    if path.suffix.lower() in PAGED:
        try:
            count = min(_page_count(path), MAX_PAGES + 1)
        except UNREADABLE:
            count = 1
    return tuple(Media("image", path, frame) for frame in range(max(count, 1)))


def page_size(media: Media) -> tuple[int, int]:
    """Width and height of the upright page, without decoding it."""
    if pdf.is_pdf(media.path):
        return pdf.page_sizes(media.path)[media.frame]
    with _open(media.path) as image:
        image.seek(media.frame)
        # Pillow turns a TIFF by itself. The base class's getexif reads the header alone, where PNG's would decode.
        turned = image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def image_problem(path: Path, frames: Collection[int]) -> str | None:
    """Why these pages of a file cannot be used, if they cannot."""
    try:
        count = _page_count(path)
        if count > MAX_PAGES:
            return f"has more than the limit of {MAX_PAGES} pages; split it"
        if count > 1 and path.suffix.lower() not in PAGED:
            return f"holds {count} pictures; name a TIFF .tif, and give an animation as a video"
        if max(frames) >= count:
            return f"has no page {max(frames) + 1}"
        if pdf.is_pdf(path):
            return TOO_LARGE if max(map(math.prod, pdf.page_sizes(path))) > MAX_PIXELS else None
        return _pixel_problem(path, frames)
    except UNREADABLE as error:
        if isinstance(error.__cause__, Image.DecompressionBombError):
            return TOO_LARGE
        return f"is broken, cut short or not an image ({error}); save it again as PNG, JPEG, TIFF or PDF"


def _pixel_problem(path: Path, frames: Collection[int]) -> str | None:
    with _open(path) as image:
        for frame in sorted(frames):
            image.seek(frame)
            if image.width * image.height > MAX_PIXELS:
                return TOO_LARGE
            if image.format == "PNG":
                image.verify()  # checksums cover every byte, so there is no need to inflate
            else:
                image.draft(None, (1, 1))  # a JPEG is read to its end, at an eighth of its size
                image.load()
    return None


@contextmanager
def _open(path: Path) -> Iterator[ImageFile.ImageFile]:
    # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is turned.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            yield Image.open(file, formats=FORMATS)
        except Image.UnidentifiedImageError as error:
            raise OSError("its format is not recognised") from error
        except Image.DecompressionBombError as error:
            raise OSError(TOO_LARGE) from error


def _page_count(path: Path) -> int:
    if pdf.is_pdf(path):
        return len(pdf.page_sizes(path))
    with _open(path) as image:
        # A phone's JPEG may carry a preview or a depth map as a second picture.
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip deep grey at 255, leaving a white page
        levels = np.asarray(image, dtype=np.float32)
        white = next((top for top in (1, 255, 65535) if levels.max() <= top), levels.max())
        scale = 255 / (65535 if image.mode.startswith("I;16") else white)
        image = Image.fromarray((levels * scale).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, WHITE), image.convert("RGBA"))
    return image.convert("RGB")
