"""Rows of a table that has a header somewhere near its top."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from lit_mia.errors import InputError

TITLE_LINES = 20
"""How far down a table's header may stand."""


def column_name(name: str) -> str:
    return name.strip().lower()


def is_header(names: Sequence[str], wanted: Collection[str | frozenset[str]]) -> bool:
    """Each of `wanted` is a column that it must have, or a set of columns of which it must have one."""
    return all(one & set(names) if isinstance(one, frozenset) else column_name(one) in names for one in wanted)


def checked_header(place: str, names: list[str]) -> list[str]:
    if repeated := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{place}: the column {repeated[0]!r} is repeated; rename one")
    return names


def no_header(path: Path, wanted: Collection[str | frozenset[str]]) -> InputError:
    names = [" or ".join(map(repr, sorted(one))) if isinstance(one, frozenset) else repr(one) for one in wanted]
    return InputError(f"{path}: found no header with {', '.join(names)}; name the columns in the first row")


def workbook_rows(path: Path, wanted: Collection[str | frozenset[str]]) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error}); save it again, or as CSV") from error
    tops = {name: top for name, rows in sheets.items() if (top := _header_row(rows[:TITLE_LINES], wanted)) is not None}
    if not tops:
        raise no_header(path, wanted)
    if len(tops) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tops)} all hold samples; join them, or keep one")
    ((sheet, top),) = tops.items()
    names = checked_header(f"{path}, row {top + 1}", _names(sheets[sheet][top]))
    for number, cells in enumerate(sheets[sheet][top + 1 :], top + 2):
        if any(texts := list(map(_as_typed, cells))) and _names(cells) != names:
            yield f"{path}, row {number}", dict(zip(names, texts, strict=True))


def _names(cells: Iterable[Any]) -> list[str]:
    return [column_name(str(cell)) for cell in cells]


def _header_row(rows: Sequence[Sequence[Any]], wanted: Collection[str | frozenset[str]]) -> int | None:
    return next((number for number, cells in enumerate(rows) if is_header(_names(cells), wanted)), None)


class Unformatted(str):
    """A date or a fraction of a workbook. Its digits are known, but not how the sheet shows them."""


def _as_typed(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else Unformatted(cell)
    return Unformatted(cell) if isinstance(cell, date | datetime | time) else str(cell).strip()
