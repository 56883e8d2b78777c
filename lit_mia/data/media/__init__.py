"""Pages, recordings and clips: checking them, and decoding them."""

from lit_mia.data.media.checks import media_problems
from lit_mia.data.media.clips import load_audio, load_video
from lit_mia.data.media.images import joined_ocr, joined_page, load_image
from lit_mia.data.media.ocr import with_ocr

__all__ = ["joined_ocr", "joined_page", "load_audio", "load_image", "load_video", "media_problems", "with_ocr"]
