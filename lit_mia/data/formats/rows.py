"""Rows of JSON Lines, CSV and parquet files, each with the place that a message names."""

import codecs
import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

lazy import ijson
lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile

from lit_mia.data.formats.tables import TITLE_LINES, checked_header, column_name, is_header, no_header, workbook_rows
from lit_mia.data.limits import MAX_FILE_BYTES, MAX_LINE
from lit_mia.errors import InputError

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]

JSON_LINES = (".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*JSON_LINES, ".json", *DELIMITED, ".parquet", *WORKBOOKS)
Header = Collection[str | frozenset[str]]


class Number(str):
    """A JSON number as it was written, so that the answer 9.00 is not read as 9.0."""


VERBATIM = json.JSONDecoder(parse_float=Number, parse_int=Number)
_HALF_CHARACTER = re.compile(r"\\ud[89a-f]", re.IGNORECASE)


def with_numbers(value: Any) -> Any:
    """With JSON's numbers as numbers again."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return json.loads(value) if isinstance(value, Number) else value


def read_rows(path: Path, header: Header, problems: list[str]) -> Rows:
    """The rows that can be read; the others are added to `problems`. `header` names columns that a table has."""
    suffix = path.suffix.lower()
    if path.is_dir():
        files = sorted(file.name for file in path.iterdir() if file.suffix.lower() in SUFFIXES)
        raise InputError(
            f"{path}: is a folder. Name a file in it{f', such as {files[0]}' if files else ''}, or write a CSV with "
            "the columns image, question, answer and member. A public dataset needs its prefix, such as sroie:."
        )
    if suffix in (*JSON_LINES, ".json"):
        return _array_rows(path, problems) if _is_array(path) else json_rows(path, problems)
    if suffix in WORKBOOKS:
        return workbook_rows(path, header)
    if suffix in DELIMITED:
        return _delimited_rows(path, header, problems)
    if suffix == ".parquet":
        return parquet_rows(path)
    raise InputError(f"{path}: expected a file that ends in {', '.join(SUFFIXES)}; a public dataset needs its prefix")


def named(cells: Row) -> Row:
    return {column_name(name): cell for name, cell in cells.items()}


def lines(path: Path) -> Iterator[str]:
    with _reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise InputError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters; shorten it")
            yield line


def read_json(path: Path) -> Any:
    """A whole JSON file, with its numbers as text."""
    with _reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES >> 30} GiB; split it")
        text = path.read_text("utf-8-sig")
    try:
        return VERBATIM.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}); correct it or copy it again") from error


def json_rows(path: Path, problems: list[str]) -> Rows:
    for number, line in enumerate(lines(path), 1):
        if not line.strip():
            continue
        if number == 1 and line.startswith("["):
            raise InputError(f"{path}: holds a JSON array; write one object a line, with no brackets round them")
        place = f"{path}, line {number}"
        try:
            row = VERBATIM.decode(line)
        except (ValueError, RecursionError) as error:
            problems.append(f"{place}: not valid JSON ({getattr(error, 'msg', error)}); write one whole object a line")
            continue
        if _HALF_CHARACTER.search(line) and re.search("[\ud800-\udfff]", json.dumps(row, ensure_ascii=False)):
            problems.append(
                f"{place}: holds half of a character, such as an emoji that was cut; remove its \\ud escape"
            )
        elif isinstance(row, dict):
            yield place, row
        else:
            problems.append(f"{place}: not a JSON object; write one object a line")


def _is_array(path: Path) -> bool:
    with _reading(path), path.open(encoding="utf-8-sig") as file:
        return file.read(4096).lstrip().startswith("[")


def _array_rows(path: Path, problems: list[str]) -> Rows:
    """Streamed, since a training set is often one large array."""

    def verbatim(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: verbatim(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(verbatim, value))
        return Number(value) if isinstance(value, Decimal | int) and not isinstance(value, bool) else value

    number = 0
    with _reading(path), path.open("rb") as file:
        file.seek(3 * (file.read(3) == codecs.BOM_UTF8))
        try:
            for number, row in enumerate(ijson.items(file, "item"), 1):
                if isinstance(row, dict):
                    yield f"{path}, item {number}", verbatim(row)
                else:
                    problems.append(f"{path}, item {number}: not a JSON object; write an array of objects")
        except ijson.JSONError as error:
            reason = str(error).partition("\n")[0][:80]
            raise InputError(f"{path}, after item {number}: not valid JSON ({reason}); correct it") from error


def parquet_rows(path: Path) -> Rows:
    """Streamed in small batches, since cells may hold whole pages."""
    try:
        with _reading(path), ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            rows = chain.from_iterable(batch.to_pylist() for batch in file.iter_batches(64, use_threads=False))
            yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except pyarrow.ArrowException as error:
        raise InputError(f"{path}: not a whole parquet file ({error}); copy it again") from error


@contextmanager
def faults_at(place: object, problems: list[str]) -> Iterator[None]:
    """Record what is wrong with one row or file, so that reading can go on to the next."""
    try:
        yield
    except InputError as error:
        problems += error.problems
    except KeyError as error:
        problems.append(f"{place}: the field {error} is missing; add it")
    except ValueError as error:
        problems.append(f"{place}: {error}")
    except (TypeError, AttributeError, IndexError) as error:
        problems.append(f"{place}: a field has the wrong form ({error}); compare it with docs/data.md")


def _delimited_rows(path: Path, header: Header, problems: list[str]) -> Rows:
    csv.field_size_limit(MAX_LINE)
    skipped, delimiter, names = _header(path, header)
    reader = csv.reader(islice(lines(path), skipped, None), delimiter=delimiter, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            place, start = f"{path}, line {start}", skipped + reader.line_num + 1
            if not any(map(str.strip, cells)) or list(map(column_name, cells)) == names:
                continue
            if len(cells) > len(names):
                problems.append(f"{place}: more cells than the header has; put text that holds {delimiter!r} in quotes")
            else:
                yield place, dict(zip(names, cells + [""] * len(names), strict=False))
    except csv.Error as error:
        problems.append(f"{path}, line {start}: {error}; close the quote, and double any quote inside a quoted cell")


def _header(path: Path, wanted: Header) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter that splits it into the wanted columns, and the columns' names."""
    for number, line in enumerate(islice(lines(path), TITLE_LINES), 1):
        for delimiter in ",;\t|":
            names = list(map(column_name, next(csv.reader([line], delimiter=delimiter), [])))
            if is_header(names, wanted):
                return number, delimiter, checked_header(f"{path}, line {number}", names)
    raise no_header(path, wanted)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error
