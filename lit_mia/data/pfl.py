"""PFL-DocVQA (Tito et al. 2024): invoices of several pages, grouped by provider."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from lit_mia.data.base import SampleDataModule
from lit_mia.data.documents import Documents, Download, add_imdb_row, document_of, imdb_rows
from lit_mia.data.formats.cells import text_of
from lit_mia.data.formats.rows import Row, faults_at, read_json
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.sample import Sample

TRAIN = ("imdb_train_client_*.npy", "blue_train_client_*.npy", "imdb_train.npy", "blue_train.npy", "train.npy")
VALIDATION = ("imdb_val.npy", "blue_valid.npy", "blue_val.npy", "valid.npy")
RED = ("red_test.npy", "red_test_*tive.npy")
BROKEN_PAGE = "042e71e9638024a37aa9eb8f_3"
"""Its image is damaged in the release."""

HeldOut = Literal["red_negative", "red_positive", "val"]


class PFLDocVQA(SampleDataModule):
    """PFL-DocVQA. Members are training documents; Red's positives are not, though their providers are trained on."""

    def __init__(
        self,
        path: str | Path,
        images: str | Path | None = None,
        clients: list[int] | None = None,
        held_out: HeldOut | None = None,
        **kwargs: Any,
    ) -> None:
        """Read the training files as members, and a held-out part as non-members.

        Args:
            path: The folder of the download.
            images: The folder of pages, if it is not under `path`.
            clients: The clients that are trained on; by default all.
            held_out: The non-members: red_negative (unseen providers, as in the paper), red_positive (unseen
                documents of seen providers) or val. By default red_negative, or val if there are no Red files.
        """
        super().__init__(**kwargs)
        self.path = Path(path).expanduser().absolute()
        self.images = Path(images).expanduser().absolute() if images else None
        self.clients, self.held_out = clients, held_out

    @property
    def title(self) -> str:
        return "PFL-DocVQA"

    def read(self) -> Source:
        source = Source()
        invoices = InvoiceFiles(Download(self.path, self.images), source)
        red_files = invoices.download.matching(*RED)
        held_out = self.held_out or ("red_negative" if red_files else "val")
        red = invoices.parts(red_files, _red_side) if held_out != "val" else {}
        # The paper's members come from the providers of Red's positives.
        seen = {sample.group for sample in red.get("red_positive", ())} - {None}

        def use(row: Row, _file: Path, provider: str | None) -> str | None:
            return "members" if not seen or provider in seen else None if self.unaudited_members == 0 else "unaudited"

        train = invoices.parts(self._train_files(invoices.download), use)
        wanted = held_out == "val" or self.validation
        val = invoices.parts(invoices.download.matching(*VALIDATION) if wanted else [], lambda *_: "val")
        members, source.unaudited = train.get("members", []), train.get("unaudited", [])
        trained = {sample.id for sample in [*members, *source.unaudited]}
        candidates = {**red, **val}.get(held_out, [])
        others = [sample for sample in candidates if sample.id not in trained]
        if both := len(candidates) - len(others):
            source.notes.append(f"Documents of {held_out} that are trained on too, and so are no non-members: {both}.")
        if not others:
            source.problems.append(f"{self.path}: found no {held_out} documents; add their file or change `held_out`")
        if not members:
            source.problems.append(f"{self.path}: no training document has a Red provider; add doc2provider.json")
        if held_out != "val":
            source.validation = [sample for sample in val.get("val", ()) if sample.id not in trained]
        source.samples = [*members, *others]
        source.membership = {sample.id: sample.id in trained for sample in source.samples}
        source.notes.append(f"The non-members are PFL-DocVQA's {held_out} documents.")
        if held_out == "red_negative":
            by_provider(source)
        return source

    def _train_files(self, download: Download) -> list[Path]:
        files = download.matching(*TRAIN)
        if not files:
            raise InputError(f"{self.path}: found none of {', '.join(TRAIN)}; give the folder of PFL-DocVQA")
        if self.clients is None:
            return files
        by_client = {_client(file): file for file in files}
        if missing := [number for number in self.clients if f"client_{number}" not in by_client]:
            raise InputError(f"{self.path}: found no file for the clients {missing}; change `clients`")
        return [by_client[f"client_{number}"] for number in self.clients]


def by_provider(source: Source) -> None:
    """Have the statistics treat a provider's documents as one draw, if the providers are known."""
    source.by_group = all(sample.group for sample in source.samples)
    if not source.by_group:
        source.notes.append("Some providers are unknown, so documents count as independent: intervals are too narrow.")


class InvoiceFiles:
    """Reads imdb files into documents, with providers from whichever side files the download has."""

    def __init__(self, download: Download, source: Source) -> None:
        self.download, self.source = download, source
        self.by_document: dict[str, str] = {}
        self.by_row: dict[tuple[str | None, int], str] = {}
        for name in ("doc2provider", "red_doc2provider", "provider2docs", "data_points", "centralized_data_points"):
            for file in download.files.get(f"{name}.json", ()):
                with faults_at(file, source.problems):
                    for key, value in read_json(file).items():
                        self._learn(name, key, value)

    def _learn(self, name: str, key: str, value: Any) -> None:
        if name == "provider2docs":
            self.by_document.update(dict.fromkeys(value, key))
        elif name.endswith("doc2provider"):
            self.by_document[key] = value.get("provider", next(iter(value))) if isinstance(value, dict) else value
        elif isinstance(value, dict):  # row numbers count the header as 0
            self.by_row.update({(key, int(row)): provider for provider, rows in value.items() for row in rows})
        else:
            self.by_row.update({(None, int(row)): key for row in value})

    def provider(self, row: Row) -> str | None:
        return text_of(row.get("provider")) or self.by_document.get(document_of(row["image_name"]))

    def add(self, documents: Documents, row: Row, provider: str | None) -> None:
        note = f"The questions on page {BROKEN_PAGE} were left out, as its image is damaged in the release."
        if row["image_name"] != BROKEN_PAGE:
            add_imdb_row(documents, row, self.download, document_of(row["image_name"]), provider)
        elif note not in self.source.notes:
            self.source.notes.append(note)

    def parts(
        self, files: Iterable[Path], part_of: Callable[[Row, Path, str | None], str | None]
    ) -> dict[str, list[Sample]]:
        """The documents of these files, sorted into parts by each row, its file and its provider. None skips a row."""
        parts: dict[str, Documents] = {}
        for file in files:
            numbered, client = any(map(file.match, TRAIN)), _client(file)
            for place, index, row in imdb_rows(file):
                with faults_at(place, self.source.problems):
                    provider = self.provider(row) or (self.by_row.get((client, index)) if numbered else None)
                    if part := part_of(row, file, provider):
                        self.add(parts.setdefault(part, Documents()), row, provider)
        return {part: documents.samples(self.source, part) for part, documents in parts.items()}


def _client(file: Path) -> str | None:
    found = re.search(r"client_\d+", file.name)
    return found[0] if found else None


def _red_side(row: Row, file: Path, _provider: str | None) -> str:
    side = re.search("positive|negative", f"{row.get('set_name')} {file.name}")
    if not side:
        raise ValueError("set_name is neither red_test_positive nor red_test_negative; give the released Red file")
    return f"red_{side[0]}"
