"""Measurements on disk, by cache (a model and a signal's settings) and by key (a query's content)."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lit_mia.store.logs import Logs

Measurement = dict[str, Any]
"""Named arrays, numbers and strings. Numbers come back as arrays with no dimensions."""

FORMAT_VERSION = 2
KEPT_BYTES, LARGEST_KEPT, BYTES_AN_ARRAY = 1 << 28, 1 << 17, 250
"""Every attack reads the same token statistics, so small measurements stay in memory while there is room."""
_TEXT = ":text"


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._logs: dict[str, Logs] = {}
        self._kept: dict[tuple[str, str], Measurement] = {}
        self._room = KEPT_BYTES

    def read(self, cache: str, key: str) -> Measurement | None:
        """The stored measurement. One that is damaged counts as missing, and so is measured again."""
        if (measurement := self._kept.get((cache, key))) is None:
            try:
                measurement = _decoded(value := self._of(cache).read(key) or b"")
            except SafetensorError:
                return None
            if (size := len(value) + BYTES_AN_ARRAY * len(measurement)) <= min(self._room, LARGEST_KEPT):
                self._kept[cache, key], self._room = measurement, self._room - size
        return {name: own if isinstance(own, str) else own.copy() for name, own in measurement.items()}

    def holds(self, cache: str, key: str) -> bool:
        return self._of(cache).holds(key)

    def write(self, cache: str, key: str, measurement: Measurement) -> None:
        arrays = {}
        for name, value in measurement.items():
            if isinstance(value, str):
                arrays[name + _TEXT] = np.frombuffer(value.encode(), np.uint8)
            else:
                arrays[name] = np.asarray(value, order="C")
        self._create()
        self._kept.pop((cache, key), None)
        self._of(cache).write(key, save(arrays))

    def refresh(self) -> None:
        """See what other processes have written over keys that are already known."""
        self._kept, self._room = {}, KEPT_BYTES
        for logs in self._logs.values():
            logs.refresh()

    def model_folder(self, key: str) -> Path:
        """Where a helper model, such as a reference or a proxy, is kept."""
        self._create()
        return self.folder / "models" / key

    def _create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds private text

    def _of(self, cache: str) -> Logs:
        if cache not in self._logs:
            logs = Logs(self.folder / f"v{FORMAT_VERSION}" / cache)
            _migrate(self.folder / "v1" / cache, logs)
            self._logs[cache] = logs
        return self._logs[cache]


def _decoded(value: bytes) -> Measurement:
    return {
        name.removesuffix(_TEXT): array.tobytes().decode() if name.endswith(_TEXT) else array
        for name, array in load(value).items()
    }


def _migrate(old: Path, logs: Logs) -> None:
    """Version 1 has the same bytes in a file for each key. They are removed only once their copy is on the disk."""
    with suppress(FileNotFoundError):  # there is none, or another process has just done this
        files = [file for file in old.iterdir() if not file.name.startswith(".")]
        logs.adopt((file.name, file.read_bytes()) for file in files)
        shutil.rmtree(old, ignore_errors=True)
    logs.refresh()
