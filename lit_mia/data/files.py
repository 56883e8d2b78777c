"""The user's own data."""

from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.formats.own import read_own
from lit_mia.data.media.ocr import BoxUnit
from lit_mia.data.splits import Source


class Files(SampleDataModule):
    """Your own JSON Lines, CSV or parquet file."""

    def __init__(self, path: str | Path, boxes: BoxUnit = "fractions", by_group: bool = False, **kwargs: Any) -> None:
        """Read a file in the format of docs/data.md.

        Args:
            path: The file. Paths inside it are relative to it.
            boxes: The unit of OCR boxes, where the OCR does not name its own.
            by_group: Whether whole groups, such as providers, were assigned to training or held out.
        """
        super().__init__(**kwargs)
        self.path = Path(path).expanduser()
        self.boxes = boxes
        self.by_group = by_group

    @property
    def title(self) -> str:
        return self.path.name

    def read(self) -> Source:
        source = read_own(self.path, self.boxes)
        source.by_group = self.by_group
        return source
