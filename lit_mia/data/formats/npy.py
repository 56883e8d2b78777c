"""Pickled .npy files, read without running their code.

The pickle never reaches numpy's own constructors, which trust what they are told about memory. It builds the stand-ins
below, and they give numpy plain numbers only.
"""

import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from lit_mia.errors import InputError


def read_npy(path: Path) -> list[dict[str, Any]]:
    """The rows of an array of dicts. Arrays inside them can be indexed, iterated and given to `numpy.asarray`."""
    try:
        with path.open("rb") as file:
            first_version = npy_format.read_magic(file) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
            if not read_header(file)[2].hasobject:
                raise ValueError("it holds numbers, not rows")
            rows = list(_Unpickler(file).load())
    except Exception as error:  # a damaged pickle may raise anything
        raise InputError(f"{path}: cannot be read as an imdb file ({error}); download it again") from error
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{path}: its rows are not dicts; give an imdb file")
    return rows


class _Dtype:
    def __init__(self, code: str, *_flags: object) -> None:
        if not re.fullmatch(r"[biufUO]\d+", code):
            raise pickle.UnpicklingError(f"arrays of type {code!r} are not read")
        self.code, self.order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"

    def values(self, data: Any) -> np.ndarray:
        if self.code.startswith("O"):
            return np.fromiter(data, object, len(data))
        return np.frombuffer(data, self.order + self.code)


class _Array:
    def __init__(self, *_placeholders: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, dtype, fortran, data = state
        self.values = _Dtype.values(dtype, data).reshape(shape, order="F" if fortran else "C")

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, index: int) -> Any:
        return self.values[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return _Dtype.values(dtype, data).item() if data else ""


def _bytes(text: str = "", _encoding: str = "latin1") -> bytes:
    """How pickles of protocol 2 hold bytes."""
    return text.encode("latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return _Array
            case "numpy", "dtype":
                return _Dtype
            case "numpy.core.multiarray", "scalar":
                return _scalar
            case ("_codecs", "encode") | ("__builtin__", "bytes"):
                return _bytes
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not allowed")
