"""What one cell of a row means: text, answers, a label or media."""

import ast
import base64
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lit_mia.data.formats.rows import VERBATIM
from lit_mia.data.media.cache import cached_file
from lit_mia.data.media.images import pages_of
from lit_mia.sample import Media, MediaKind

KINDS: tuple[MediaKind, ...] = ("image", "audio", "video")
LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "member", "train", "training"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "non-member", "non_member", "nonmember"), False),
    **dict.fromkeys(("test", "eval", "val", "valid", "validation", "dev", "holdout", "held_out", "held-out"), False),
    "": None,
}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_QUOTED_LIST = re.compile(rf"\[(?:(?:{_QUOTED.pattern})[,\s]*)+\]")


def listed(cell: Any) -> list[Any]:
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return []
    return list(cell) if isinstance(cell, list | tuple) else [cell]


def structured(cell: Any, of: type | None = None) -> Any:
    """The list or mapping that a table's cell spells out in JSON or as Python prints it, or else the cell itself.

    With `of`, only a list of that type is taken, since other text in brackets may be meant as text.
    """
    if not (isinstance(cell, str) and cell.strip()[:1] in ("[", "{")):
        return cell
    if _QUOTED_LIST.fullmatch(cell.strip()):  # NumPy prints no commas, and Python would join the texts
        cell = f"[{', '.join(_QUOTED.findall(cell))}]"
    for parse in (VERBATIM.decode, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell.strip())
            return value if of is None or (isinstance(value, list) and all(isinstance(v, of) for v in value)) else cell
    return cell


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
        raise ValueError(
            f"member is {str(cell)[:20]!r}; write true or false, yes or no, 1 or 0, train or test, or nothing"
        ) from None


def media_of(kind: MediaKind, cell: Any, folder: Path) -> tuple[Media, ...]:
    """From a path, embedded bytes or a list of them. A file of several pages gives them all."""
    paths = [path for item in listed(cell) if (path := _file(item, folder))]
    return tuple(media for path in paths for media in (pages_of(path) if kind == "image" else [Media(kind, path)]))


def _file(item: Any, folder: Path) -> Path | None:
    if isinstance(item, dict):  # as `datasets` stores media
        item = item.get("bytes") or item["path"]
    if hasattr(item, "save"):  # a picture in memory
        item.save(file := io.BytesIO(), "PNG")
        item = file.getvalue()
    if isinstance(item, str) and item.startswith("data:"):
        item = base64.b64decode(item.partition(",")[2])
    if isinstance(item, str) and item.startswith(("http://", "https://")):
        raise ValueError("its media are on the web, and nothing is fetched; download them, and give their paths")
    if isinstance(item, bytes):
        return cached_file(item)
    name = text_of(item)
    return folder / name.removeprefix("file://").replace("\\", "/") if name else None
