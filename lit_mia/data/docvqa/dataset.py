"""DocVQA (Mathew, Karatzas and Jawahar 2021). A document is one page, and the members are the train split."""

from itertools import chain
from pathlib import Path
from typing import Any, Literal

from lit_mia.data.base import SampleDataModule
from lit_mia.data.documents import Documents, Download, imdb_pages
from lit_mia.data.docvqa.layouts import challenge_pages, due_pages, table_pages
from lit_mia.data.formats.hub import hub_splits, is_hub_id
from lit_mia.data.formats.rows import parquet_rows
from lit_mia.data.media.ocr import BoxUnit
from lit_mia.data.splits import Source
from lit_mia.errors import InputError

Layout = Literal["challenge", "imdb", "due", "parquet"]
PATTERNS: dict[Layout, tuple[str, ...]] = {
    "challenge": ("{}_v1.0_withQT.json", "{}_v1.0.json"),
    "imdb": ("new_imdb_{}.npy", "imdb_{}.npy", "{}/vqa.npy"),
    "due": ("{}/document.jsonl",),
    "parquet": ("DocVQA/{}-*.parquet", "data/{}-*.parquet", "{}-*.parquet"),
}
SPLIT_NAMES = {"train": ("train",), "val": ("val", "validation", "dev"), "test": ("test",)}


class DocVQA(SampleDataModule):
    """DocVQA in any of its layouts. The paper audits 300 members and 300 non-members."""

    def __init__(
        self,
        path: str | Path,
        images: str | Path | None = None,
        layout: Layout | None = None,
        held_out: Literal["val", "test"] = "val",
        ocr_tool: str = "microsoft_cv",
        boxes: BoxUnit | None = None,
        **kwargs: Any,
    ) -> None:
        """Read the train split as members, and a held-out split as non-members.

        Args:
            path: The folder of the download, or the hub id of a mirror such as pixparse/docvqa-single-page-questions.
            images: The folder of pages, if it is not under `path`.
            layout: Which layout to read, if the folder holds several; by default the first that is found.
            held_out: The split of non-members. The official test split has no answers.
            ocr_tool: Whose OCR to read from DUE: microsoft_cv or tesseract.
            boxes: The unit of boxes, for mirrors that do not state it.
        """
        super().__init__(**kwargs)
        self.path = str(path)
        self.images = Path(images).expanduser().absolute() if images else None
        self.layout, self.held_out, self.ocr_tool, self.boxes = layout, held_out, ocr_tool, boxes

    def read(self) -> Source:
        source = Source()
        parts = self._from_hub(source) if is_hub_id(self.path) else self._from_folder(source)
        samples = {split: documents.samples(source, split) for split, documents in parts.items()}
        if self.held_out in parts and not samples[self.held_out] and not source.problems:
            raise InputError(f"{self.path}: the {self.held_out} split has no answers; set `held_out` to one that has")
        source.notes += [
            f"The {split} split was not found, so there are no {side}."
            for split, side in (("train", "members"), (self.held_out, "non-members (see `held_out`)"))
            if split not in parts
        ]
        members, held_out = samples.get("train", []), samples.get(self.held_out, [])
        trained = {sample.id for sample in members}
        others = [sample for sample in held_out if sample.id not in trained]
        if both := len(held_out) - len(others):
            source.notes.append(f"Pages of {self.held_out} that are in train too, and so count as members: {both}.")
        source.samples = [*members, *others]
        source.membership = {sample.id: sample.id in trained for sample in source.samples}
        return source

    def _from_hub(self, source: Source) -> dict[str, Documents]:
        if self.path.lower() == "lmms-lab/docvqa":  # it holds InfographicVQA too, and its card may not list train
            names = ("train", "validation" if self.held_out == "val" else "test")
            files = {name: f"DocVQA/{name}-*.parquet" for name in names}
            splits = hub_splits(self.path, "DocVQA", data_files=files, verification_mode="no_checks")
        else:
            splits = hub_splits(self.path, None)
        return {
            split: table_pages(splits[name], self.boxes, source)
            for split in ("train", self.held_out)
            for name in SPLIT_NAMES[split]
            if name in splits
        }

    def _from_folder(self, source: Source) -> dict[str, Documents]:
        download = Download(Path(self.path).expanduser().absolute(), self.images)
        for layout in [self.layout] if self.layout else PATTERNS:
            found = {
                split: download.matching(
                    *(form.format(name) for form in PATTERNS[layout] for name in SPLIT_NAMES[split])
                )
                for split in ("train", self.held_out)
            }
            if any(found.values()):
                return {split: self._read(layout, files, download, source) for split, files in found.items() if files}
        expected = ", ".join(forms[-1].format("train") for forms in PATTERNS.values())
        raise InputError(f"{self.path}: found none of {expected}; give the folder that DocVQA was unpacked into")

    def _read(self, layout: Layout, files: list[Path], download: Download, source: Source) -> Documents:
        match layout:
            case "challenge":
                return challenge_pages(files[0], download, source)
            case "imdb":
                return imdb_pages(files, download, source)
            case "due":
                return due_pages(files[0], download, self.ocr_tool, source)
            case "parquet":
                return table_pages(chain.from_iterable(map(parquet_rows, files)), self.boxes, source)
