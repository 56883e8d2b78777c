"""What one cell of a row means: text, answers, a label or media."""

from pathlib import Path
from typing import Any

from lit_mia.data.media.cache import cached_file
from lit_mia.data.media.images import pages_of
from lit_mia.sample import Media, MediaKind

KINDS: tuple[MediaKind, ...] = ("image", "audio", "video")
LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "member"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "non-member", "non_member", "nonmember"), False),
    "": None,
}


def listed(cell: Any) -> list[Any]:
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return []
    return list(cell) if isinstance(cell, list | tuple) else [cell]


def text_of(cell: Any) -> str:
    """An empty cell is the empty string. A spreadsheet's line breaks are those of any other file."""
    if isinstance(cell, list | dict | bytes):
        raise ValueError(f"expected text but found a {type(cell).__name__}; give one string")
    if cell is None or cell != cell:  # pandas leaves NaN in an empty cell
        return ""
    return str(cell).replace("\r\n", "\n").rstrip("\0").strip()


def answers_of(cell: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(text_of, listed(cell)))))


def label_of(cell: Any) -> bool | None:
    try:
        return LABELS[text_of(cell).lower()]
    except KeyError:
        raise ValueError(f"member is {str(cell)[:20]!r}; write true or false, yes or no, 1 or 0, or nothing") from None


def media_of(kind: MediaKind, cell: Any, folder: Path) -> tuple[Media, ...]:
    """From a path, embedded bytes or a list of them. A file of several pages gives them all."""
    paths = [path for item in listed(cell) if (path := _file(item, folder))]
    return tuple(media for path in paths for media in (pages_of(path) if kind == "image" else [Media(kind, path)]))


def _file(item: Any, folder: Path) -> Path | None:
    if isinstance(item, dict):  # as `datasets` stores media
        item = item.get("bytes") or item["path"]
    if isinstance(item, bytes):
        return cached_file(item)
    name = text_of(item)
    return folder / name.replace("\\", "/") if name else None
