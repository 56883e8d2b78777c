"""Measurements on disk: one safetensors file for each signal and query, written by rename."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

Measurement = dict[str, Any]
"""Named arrays, numbers and strings. Numbers come back as arrays with no dimensions."""

FORMAT_VERSION = 1
_TEXT = ":text"


class Store:
    """Measurements by cache (a model and a signal's settings) and by key (a query's content)."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._root = self.folder / f"v{FORMAT_VERSION}"

    def read(self, cache: str, key: str) -> Measurement | None:
        """The stored measurement. One that is cut short counts as missing, and so is measured again."""
        try:
            arrays = load(self._root.joinpath(cache, key).read_bytes())
        except (FileNotFoundError, SafetensorError):
            return None
        return {
            name.removesuffix(_TEXT): array.tobytes().decode() if name.endswith(_TEXT) else array
            for name, array in arrays.items()
        }

    def holds(self, cache: str, key: str) -> bool:
        return self._root.joinpath(cache, key).exists()

    def write(self, cache: str, key: str, measurement: Measurement) -> None:
        arrays = {}
        for name, value in measurement.items():
            if isinstance(value, str):
                arrays[name + _TEXT] = np.frombuffer(value.encode(), np.uint8)
            else:
                arrays[name] = np.asarray(value, order="C")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds private text
        with written_whole(self._root / cache / key) as draft:
            draft.write_bytes(save(arrays))

    def model_folder(self, key: str) -> Path:
        """Where a helper model, such as a reference or a proxy, is kept."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder / "models" / key


def clear_drafts(folder: Path) -> None:
    """Remove what killed runs left of a folder. The caller must be the only one to write it."""
    for draft in folder.parent.glob(f".{glob.escape(folder.name)}.draft-*"):
        shutil.rmtree(draft)


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a draft path, for a file or a new folder, that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft-{uuid.uuid4().hex}")
    try:
        yield draft
        os.replace(draft, path)  # noqa: PTH105
    except BaseException:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        raise
