"""A private folder for media that come embedded in tables, and for Tesseract's results."""

import os
from pathlib import Path

import platformdirs
import xxhash

from lit_mia.store import written_whole


def cache_folder(name: str) -> Path:
    """A folder under $LIT_MIA_CACHE, or else under the user's cache, that only the user can open."""
    root = Path(os.environ.get("LIT_MIA_CACHE") or platformdirs.user_cache_path("lit-mia"))
    folder = root.expanduser().absolute() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached_file(content: bytes) -> Path:
    """The file that holds these bytes, written if it is missing or was cut short."""
    paged = {b"%PDF": ".pdf", b"II*\0": ".tif", b"MM\0*": ".tif"}  # a file's name says whether it may have pages
    path = cache_folder("media") / (xxhash.xxh3_128_hexdigest(content) + paged.get(content[:4], ""))
    if not path.exists() or path.stat().st_size != len(content):
        write_whole(path, content)
    return path


def write_whole(path: Path, content: bytes) -> None:
    """Write by rename, so that no reader ever sees a part."""
    with written_whole(path) as draft:
        draft.write_bytes(content)
