"""Rows of any source that `datasets` can load."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import datasets

from lit_mia.data.formats.rows import Rows
from lit_mia.errors import InputError


def is_hub_id(text: str) -> bool:
    """Whether this is `owner/name`, and not a path. A mistyped path is never sent to the hub."""
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+){1,2}", text)) and not Path(text.partition("/")[0]).exists()


def hub_splits(source: str, config: str | None, **options: Any) -> dict[str, Rows]:
    """The rows of each split, read lazily. Media cells hold the bytes as they are stored."""
    folder = Path(source).expanduser()
    if not folder.is_dir() and not is_hub_id(source):
        raise InputError(f"{source}: no such file or folder, and not a hub id of the form owner/name; check the path")
    try:
        if (folder / "state.json").exists() or (folder / "dataset_dict.json").exists():
            loaded = datasets.load_from_disk(folder)
        else:
            loaded = datasets.load_dataset(str(folder) if folder.is_dir() else source, config, **options)
    except Exception as error:  # the network, the hub and each file format have errors of their own
        raise InputError(
            f"{source}: `datasets` cannot load it ({error}); check the id, the config and your access, or give a path"
        ) from error
    splits = loaded if isinstance(loaded, dict) else {"train": loaded}
    return {str(name): dataset_rows(split, f"{source}, {name}") for name, split in splits.items()}


def chosen(splits: dict[str, Rows], name: str, source: str) -> Rows:
    if name not in splits:
        raise InputError(f"{source}: set `split_name` to one of {', '.join(splits)}")
    return splits[name]


def dataset_rows(split: Any, place: str) -> Rows:
    # As Arrow, cells are not decoded, which for audio and video would need a further library.
    rows: Iterator[Any] = (*batch.to_pylist() for batch in split.with_format("arrow").iter(64))
    for number, row in enumerate(rows, 1):
        yield f"{place}, row {number}", row
