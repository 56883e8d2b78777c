"""DocVQA as the challenge, the hub and DUE lay it out."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from lit_mia.data.documents import Documents, Download, document_of
from lit_mia.data.formats.cells import answers_of, media_of, text_of
from lit_mia.data.formats.rows import Row, Rows, faults_at, json_rows, read_json
from lit_mia.data.media.images import page_size
from lit_mia.data.media.ocr import BoxUnit, scaled_ocr
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.sample import Media, Ocr


def challenge_pages(path: Path, download: Download, source: Source) -> Documents:
    """The challenge's JSON. Its `image` starts with documents/ even where the pages are unpacked flat."""

    def page(stem: str) -> tuple[Media, Ocr | None]:
        for file in download.files.get(f"{stem}.json", ()):
            with faults_at(file, source.problems):
                return download.page(stem), _line_ocr(read_json(file)["recognitionResults"][0], "boundingBox")
        return download.page(stem), None

    documents = Documents()
    with faults_at(path, source.problems):
        for number, row in enumerate(read_json(path)["data"], 1):
            with faults_at(f"{path}, question {number}", source.problems):
                stem = PureWindowsPath(row["image"]).stem
                question, answers = text_of(row["question"]), answers_of(row.get("answers"))
                documents.add(stem, document_of(stem), question, answers, {stem: partial(page, stem)})
    return documents


def table_pages(rows: Rows, boxes: BoxUnit | None, source: Source) -> Documents:
    """The hub's mirrors: a row for each question, with the page embedded in each."""
    documents = Documents()
    for place, row in rows:
        with faults_at(place, source.problems):
            answers = answers_of(row.get("answers"))
            origin = row.get("other_metadata") or row
            if "ucsf_document_id" in origin:
                group = origin["ucsf_document_id"]
                name = f"{group}_{origin['ucsf_document_page_no']}"
            else:
                group, name = None, _embedded(row).path.stem[:12]
            question = text_of(row["query"]["en"] if "query" in row else row["question"])
            documents.add(name, group, question, answers, {name: partial(_table_page, row, boxes)})
            note = "This mirror does not state the unit of its boxes, so its OCR is unused; set `boxes` to use it."
            if "words" in row and not boxes and note not in source.notes:
                source.notes.append(note)
    return documents


def _embedded(row: Row) -> Media:
    return media_of("image", row["image"], Path())[0]


def _table_page(row: Row, boxes: BoxUnit | None) -> tuple[Media, Ocr | None]:
    page = _embedded(row)
    if row.get("ocr_results"):
        return page, _line_ocr(row["ocr_results"], "bounding_box")
    if "words" in row and boxes:
        size = page_size(page) if boxes == "pixels" else (1000, 1000) if boxes == "thousandths" else (1, 1)
        return page, scaled_ocr(row["words"], row["bounding_boxes"], size, strict=True)
    return page, None


def _line_ocr(page: Row, box_key: str) -> Ocr:
    words = [*line["words"] for line in page["lines"]]
    size = float(page["width"]), float(page["height"])
    return scaled_ocr([word["text"] for word in words], [word[box_key] for word in words], size)


def due_pages(path: Path, download: Download, tool: str, source: Source) -> Documents:
    """DUE's document.jsonl, with the OCR in documents_content.jsonl beside it."""
    ocr: dict[str, Ocr] = {}
    if (contents := path.with_name("documents_content.jsonl")).exists():
        for place, row in json_rows(contents, source.problems):
            with faults_at(place, source.problems):
                ocr[row["name"]] = _due_ocr(row["contents"], tool)

    def page(stem: str) -> tuple[Media, Ocr | None]:
        return download.page(stem), ocr.get(stem)

    documents = Documents()
    given: list[str] = []
    for place, row in json_rows(path, source.problems):
        with faults_at(place, source.problems):
            stem = row["name"]
            for entry in row["annotations"]:
                values = [[value["value"], *value.get("value_variants", ())] for value in entry["values"]]
                answers = answers_of([*value for value in values])
                documents.add(stem, document_of(stem), text_of(entry["key"]), answers, {stem: partial(page, stem)})
                given += answers
    if set(given) == {"0"}:
        raise InputError(f'{path}: every answer is the placeholder "0"; use the dev split as non-members')
    return documents


def _due_ocr(contents: list[Row], tool: str) -> Ocr:
    by_tool: dict[str, Any] = {entry["tool_name"]: entry for entry in contents}
    if tool not in by_tool:
        raise ValueError(f"there is no OCR by {tool}; set `ocr_tool` to one of {', '.join(by_tool)}")
    layer = by_tool[tool].get("tokens_layer") or by_tool[tool]["common_format"]
    if not layer["tokens"]:
        return Ocr((), ())
    *_, width, height = layer["structures"]["pages"]["positions"][0]  # not the size of the challenge's PNG
    return scaled_ocr(layer["tokens"], layer["positions"], (float(width), float(height)))
