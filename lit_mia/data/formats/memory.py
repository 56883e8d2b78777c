"""Rows of a `datasets.Dataset`, a pandas DataFrame or a list."""

from collections.abc import Iterable, Mapping
from typing import Any

from lit_mia.data.formats.hub import dataset_rows
from lit_mia.data.formats.rows import Rows
from lit_mia.errors import InputError


def memory_rows(table: Any, name: str) -> Rows:
    if hasattr(table, "with_format") and not isinstance(table, Mapping):
        yield from dataset_rows(table, name)
        return
    if hasattr(table, "itertuples"):
        columns = list(map(str, table.columns))
        rows = table.astype(object).where(table.notna(), None).itertuples(index=False, name=None)
        table = (dict(zip(columns, row, strict=True)) for row in rows)
    if isinstance(table, Mapping) or not isinstance(table, Iterable):
        raise InputError(
            f"{name}: a {type(table).__name__} is not a table. Give a path, one Dataset, a DataFrame or a list."
        )
    for number, row in enumerate(table, 1):
        # A bare text is plain text, and a bare list is a conversation's turns.
        yield (
            f"{name}, row {number}",
            _plain(row if isinstance(row, Mapping) else {"text" if isinstance(row, str) else "messages": row}),
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
