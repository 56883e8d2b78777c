"""Bytes by key, in a folder of Arrow streams.

Each process appends to a file of its own, so nothing is locked, and a kill can spoil only the last row of one file.
"""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import xxhash

from lit_mia.store.files import written_whole

SCHEMA = pa.schema({"key": pa.string(), "version": pa.uint32(), "checksum": pa.uint64(), "value": pa.large_binary()})
"""Of the rows with one key, that with the highest version counts."""
SUFFIX = ".arrows"
_HEADER = SCHEMA.serialize().to_pybytes()


class Place(NamedTuple):
    version: int
    file: str
    start: int
    length: int
    checksum: int


class Logs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[str, Place] = {}
        self._read_to: dict[str, int] = {}
        self._own: dict[int, str] = {}
        """By process, since a loader's workers inherit this object."""

    def holds(self, key: str) -> bool:
        if key not in self._places:
            self.refresh()
        return key in self._places

    def read(self, key: str) -> bytes | None:
        if (value := self._at_known_place(key)) is None:
            self.refresh()
            value = self._at_known_place(key)
        return value

    def write(self, key: str, value: bytes) -> None:
        self.refresh()
        version = self._places[key].version + 1 if key in self._places else 1
        # The name is put back only after a whole write: nothing may follow a row that was cut short.
        name = self._own.pop(os.getpid(), None) or _new_name()
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open("ab") as file:  # on closing, a network file system shows it to other nodes
            file.write(_HEADER * (not file.tell()) + _row(key, version, value))
        self._own[os.getpid()] = name
        self._scan(name)

    def adopt(self, values: Iterable[tuple[str, bytes]]) -> None:
        """Add many at once, under any that are written later."""
        with written_whole(self.folder / _new_name()) as draft, draft.open("wb") as file:
            file.write(_HEADER)
            file.writelines(_row(key, 0, value) for key, value in values)
            file.flush()
            os.fsync(file.fileno())

    def refresh(self) -> None:
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                if entry.name.endswith(SUFFIX):
                    self._scan(entry.name)

    def _scan(self, name: str) -> None:
        """Note where the file's new rows lie, as far as they are whole. Their values are not read."""
        start = self._read_to.get(name, len(_HEADER))
        with pa.memory_map(os.path.join(self.folder, name)) as file:  # noqa: PTH118  # it runs for each measurement
            if file.size() <= start:
                return
            whole = file.read_buffer()
        rows = pa.BufferReader(whole)
        rows.seek(start)
        with suppress(pa.ArrowException, OSError, EOFError, UnicodeDecodeError):
            while rows.tell() < len(whole):
                row = pa.ipc.read_record_batch(pa.ipc.read_message(rows), SCHEMA)
                row.validate(full=True)
                key, version, checksum = (row[column][0].as_py() for column in range(3))
                _, ends, value = row[3].buffers()
                length = int.from_bytes(ends[8:16], "little")
                place = Place(version, name, value.address - whole.address, length, checksum)
                self._places[key] = max(place, self._places.get(key, place))
                self._read_to[name] = rows.tell()

    def _at_known_place(self, key: str) -> bytes | None:
        if (place := self._places.get(key)) is None or place.start < 0:
            return None
        with suppress(FileNotFoundError), (self.folder / place.file).open("rb") as file:
            file.seek(place.start)
            value = file.read(place.length)
            return value if _checksum(key, value) == place.checksum else None
        return None


def _new_name() -> str:
    return uuid.uuid4().hex + SUFFIX


def _checksum(key: str, value: bytes) -> int:
    return xxhash.xxh3_64_intdigest(value, seed=xxhash.xxh3_64_intdigest(key.encode()))


def _row(key: str, version: int, value: bytes) -> bytes:
    return pa.record_batch([[key], [version], [_checksum(key, value)], [value]], schema=SCHEMA).serialize().to_pybytes()
