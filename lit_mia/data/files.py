"""The user's own data."""

from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.formats.memory import memory_rows
from lit_mia.data.formats.own import HEADER, Reader
from lit_mia.data.formats.rows import Rows, read_rows
from lit_mia.data.media.ocr import BoxUnit
from lit_mia.data.splits import Source


class Files(SampleDataModule):
    """Your own JSON Lines, JSON, CSV, parquet or Excel file."""

    def __init__(
        self,
        path: str | Path,
        boxes: BoxUnit = "fractions",
        by_group: bool = False,
        ignore: tuple[str, ...] = (),
        **kwargs: Any,
    ) -> None:
        """Read a file in a format of docs/data.md.

        Args:
            path: The file. Paths inside it are relative to it. From Python, also a Dataset, a DataFrame or a list.
            boxes: The unit of OCR boxes, where the OCR does not name its own.
            by_group: Whether whole groups, such as providers, were assigned to training or held out.
            ignore: Columns to leave unread, though they look like media or labels.
        """
        super().__init__(**kwargs)
        self.path = Path(path).expanduser() if isinstance(path, str | Path) else path
        self.boxes = boxes
        self.by_group = by_group
        self.ignore = ignore

    @property
    def title(self) -> str:
        return name_of(self.path, "data")

    def read(self) -> Source:
        reader = Reader(self.title, folder_of(self.path), self.boxes, self.ignore)
        source = reader.read(rows_of(self.path, self.title, reader.source.problems))
        source.by_group = self.by_group
        return source


def name_of(table: Any, otherwise: str) -> str:
    return Path(table).name if isinstance(table, str | Path) else otherwise


def folder_of(table: Any) -> Path:
    """Where the paths of its media start from."""
    return Path(table).expanduser().absolute().parent if isinstance(table, str | Path) else Path.cwd()


def rows_of(table: Any, name: str, problems: list[str]) -> Rows:
    return (
        read_rows(Path(table).expanduser(), HEADER, problems)
        if isinstance(table, str | Path)
        else memory_rows(table, name)
    )
