"""The member and non-member splits that DocMIA's authors publish."""

from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.documents import Documents, Download, add_imdb_row, document_of, imdb_pages
from lit_mia.data.formats.cells import label_of
from lit_mia.data.formats.npy import read_npy
from lit_mia.data.formats.rows import Row, faults_at, read_json
from lit_mia.data.pfl import TRAIN, InvoiceFiles, by_provider
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.sample import Sample


class DocMIA(SampleDataModule):
    """One of the authors' folders docvqav0, docvqa or pfl, with their labels."""

    def __init__(
        self,
        path: str | Path,
        images: str | Path | None = None,
        pilot: int | None = None,
        question_tag: str = "v0",
        rephrased: bool = False,
        **kwargs: Any,
    ) -> None:
        """Read NAME_mia.json and the rows that it points to.

        Args:
            path: The folder that holds NAME_mia.json.
            images: The folder of pages, if it is not under `path`.
            pilot: The seed of one of the authors' 300 + 300 samples, under pilot/; by default the full split.
            question_tag: Which pilot300_mia_TAG.json to read in place of the pilot's own file, if it is there.
            rephrased: Whether to ask the rephrased questions that the split file holds.
        """
        super().__init__(**kwargs)
        self.path = Path(path).expanduser().absolute()
        self.images = Path(images).expanduser().absolute() if images else None
        self.pilot, self.question_tag, self.rephrased = pilot, question_tag, rephrased

    @property
    def title(self) -> str:
        return f"DocMIA {self.path.name}" + ("" if self.pilot is None else f", pilot {self.pilot}")

    def read(self) -> Source:
        source = Source()
        download = Download(self.path, self.images)
        index, rows_file = self._files()
        invoices = InvoiceFiles(download, source) if rows_file.name.startswith("pfl") else None
        rows, documents = read_npy(rows_file), Documents()
        with faults_at(index, source.problems):
            for name, entry in read_json(index).items():
                with faults_at(f"{index}, document {name}", source.problems):
                    if (label := label_of(entry["label"])) is not None:
                        source.membership[name] = label
                    for row in self._asked(name, entry, rows):
                        if invoices:
                            invoices.add(documents, row, invoices.provider(row))
                        else:
                            add_imdb_row(documents, row, download, name, document_of(name))
        source.samples = documents.samples(source, index.name)
        if invoices:
            by_provider(source)
        self._add_training(source, download, invoices)
        return source

    def _files(self) -> tuple[Path, Path]:
        folder = self.path if self.pilot is None else self.path / "pilot" / f"seed{self.pilot}"
        indexes = [*folder.glob(f"pilot300_mia_{self.question_tag}.json"), *sorted(folder.glob("[!.]*_mia.json"))]
        # DocVQA's pilots have rows of their own; PFL's point into the full file.
        rows = [*sorted(place.glob("[!.]*_mia.npy")) for place in (folder, self.path)]
        if not indexes or not rows:
            raise InputError(f"{folder}: found no NAME_mia.json and NAME_mia.npy; check `path` and `pilot`")
        return indexes[0], rows[0]

    def _asked(self, name: str, entry: Row, rows: list[Row]) -> list[Row]:
        indices = [int(index) for index in entry.get("sampled_indices") or entry["indices"]]
        pages = [rows[index]["image_name"] if 0 <= index < len(rows) else "" for index in indices]
        if not pages or any(name not in (page, document_of(page)) for page in pages):
            raise ValueError("its indices do not point at its own rows; use the .npy that was made with this file")
        if not self.rephrased:
            return [rows[index] for index in indices]
        if any(str(index) not in entry.get("rephrased", {}) for index in indices):
            raise ValueError("not all its questions are rephrased; unset `rephrased`, or change `question_tag`")
        return [{**rows[index], "question": entry["rephrased"][str(index)]} for index in indices]

    def _add_training(self, source: Source, download: Download, invoices: InvoiceFiles | None) -> None:
        """A target is trained on the whole train split, with each member's original questions."""
        files = download.matching(*TRAIN) if invoices else download.matching("train/vqa.npy")
        if not files:
            source.notes.append("The train split was not found, so training would cover the listed members only.")
            return
        train: list[Sample]
        if invoices:

            def part(row: Row, *_: object) -> str | None:
                listed = document_of(row["image_name"]) in source.membership
                return "train" if listed or self.unaudited_members != 0 else None

            train = invoices.parts(files, part).get("train", [])
        else:
            train = imdb_pages(files, download, source).samples(source, "train")
        source.trained_as = {sample.id: sample for sample in train if source.membership.get(sample.id)}
        source.unaudited = [sample for sample in train if sample.id not in source.membership]
        source.problems += [
            f"{self.path}: the non-member {sample.id} is in the train split; use files from one download"
            for sample in train
            if source.membership.get(sample.id) is False
        ]
