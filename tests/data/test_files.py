import json

import pytest

from lit_mia.data.files import Files
from lit_mia.data.limits import MAX_LINE
from lit_mia.data.sources import open_data
from lit_mia.sample import Question
from tests.layouts import page_bytes, write, write_jsonl, write_parquet

TABLE = """id,image,question,answer,member
007,pages/7.png,"Total, in euros?",9.00,true
007,pages/7.png,Which café?,NA,true
8,pages/8.png,Code?,007,false
"""
AS_SAVED = {
    "semicolons": TABLE.replace(",", ";").replace("Total;", "Total,"),
    "tabs": TABLE.replace(",", "\t").replace("Total\t", "Total,"),
    "byte-order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "letter case": TABLE.replace("id,image", " ID ,Image").replace("true", "TRUE").replace("false", "No"),
    "digits": TABLE.replace("true", "1").replace("false", "0"),
    "empty rows": TABLE.replace("\n", "\n,,,,\n\n"),
    "title": "Audit of March\n\n" + TABLE,
    "Windows paths": TABLE.replace("/", "\\"),
    "said once": TABLE.replace("pages/7.png,Which café?,NA,true", ",Which café?,NA,"),
}


@pytest.fixture
def folder(tmp_path):
    for name in "78":
        write(tmp_path / f"pages/{name}.png", page_bytes(name))
    return tmp_path


def contents(path):
    split = Files(path).split
    return split.audited, split.membership


def with_boxes(folder, boxes, **more):
    row = {"id": "a", "image": "pages/7.png", "question": "?", "answer": "x"}
    return write_jsonl(folder / "a.jsonl", [{**row, "ocr": {"words": ["x"], "boxes": boxes, **more}}])


def test_three_formats_give_the_same_samples_and_text_stays_text(folder):
    samples, membership = contents(write(folder / "a.csv", TABLE))
    assert membership == {"007": True, "8": False}
    assert samples[0].questions == (Question("Total, in euros?", ("9.00",)), Question("Which café?", ("NA",)))
    lines, rows = [], []
    for sample in samples:
        shared = {"id": sample.id, "image": f"pages/{int(sample.id)}.png", "member": membership[sample.id]}
        lines.append({**shared, "questions": [{"question": q.text, "answers": q.answers} for q in sample.questions]})
        rows += [{**shared, "question": q.text, "answer": q.answers[0]} for q in sample.questions]
    unquoted = "\n".join(map(json.dumps, lines)).replace('"9.00"', "9.00").replace('"8"', "8")
    assert contents(write(folder / "a.jsonl", unquoted)) == (samples, membership)
    assert contents(write_parquet(folder / "a.parquet", rows)) == (samples, membership)


@pytest.mark.parametrize("form", AS_SAVED)
def test_tables_as_spreadsheets_save_them(folder, form):
    assert contents(write(folder / "b.csv", AS_SAVED[form])) == contents(write(folder / "a.csv", TABLE))


def test_plain_text_partial_labels_and_unused_columns(folder):
    split = open_data(str(write(folder / "a.csv", "id,text,member,is_old\na,One.,no,1\nb,Two.,,0\n"))).split
    assert [sample.questions for sample in split.audited] == [(Question("", ("One.",)),), (Question("", ("Two.",)),)]
    assert split.membership == {"a": False}
    assert "is_old" in split.notes[0]


def test_a_question_asked_again_adds_an_accepted_answer(folder):
    [sample], _ = contents(write(folder / "a.csv", "id,question,answer\na,Total?,9\na,Total?,nine\n"))
    assert sample.questions == (Question("Total?", ("9", "nine")),)


def test_a_question_may_name_its_page(folder, refusal):
    row = {"id": "a", "image": ["pages/7.png", "pages/8.png"], "question": "?", "answer": "x"}
    [sample], _ = contents(write_jsonl(folder / "a.jsonl", [{**row, "page": 2}]))
    assert [media.path.name for media in sample.queries[0].media] == ["8.png"]
    assert "outside 1..2" in refusal(Files(write_jsonl(folder / "a.jsonl", [{**row, "page": 0}])))


def test_boxes_are_converted_from_a_named_unit(folder):
    expected = pytest.approx((0.1, 0.2, 0.5, 0.4))
    assert contents(with_boxes(folder, [[20, 20, 100, 40]], unit="pixels"))[0][0].ocr[0].boxes[0] == expected
    assert Files(with_boxes(folder, [[100, 200, 500, 400]]), "thousandths").split.audited[0].ocr[0].boxes[0] == expected


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([[20, 20, 100, 40]], '"unit": "pixels"'),
        ([[0.5, 0.5, 0.1, 0.1]], "not x, y, width, height"),
        ([[0.1, 0.2, None, 0.4]], "four numbers"),
        ([], "1 words and 0 boxes"),
    ],
)
def test_doubtful_boxes_are_refused_by_name(folder, refusal, boxes, cause):
    assert cause in refusal(Files(with_boxes(folder, boxes)))


def test_all_faults_are_listed_at_once(folder, refusal):
    write(folder / "broken.png", "not a picture")
    rows = [
        {"id": "a", "text": "x", "image": "gone.png"},
        {"id": "a", "text": "y"},
        {"id": "b", "text": "x", "image": "broken.png"},
        {"id": "c"},
        {"id": "d", "text": "x", "member": "perhaps"},
        {"text": "x"},
        {"id": "e", "questions": [{"question": "?"}]},
        {"id": "f", "answer": "x"},
        {"id": "g", "questions": [3]},
    ]
    message = refusal(Files(write(folder / "a.jsonl", "\n".join(map(json.dumps, rows)) + '\n{"id": "h", ')))
    for fault in [
        "gone.png, the image of sample 'a', is missing",
        "line 2: the id 'a' is repeated",
        "broken.png, the image of sample 'b', is broken",
        "'c' has no questions",
        "line 5: member is 'perhaps'",
        "line 8: there is an answer with no question",
        "line 9: a field has the wrong form",
        "line 10: not valid JSON",
    ]:
        assert fault in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", TABLE.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", TABLE.replace('euros?"', "euros?"), "line 2: unexpected end of data; close the quote"),
        ("a.csv", TABLE.replace('"', ""), "line 2: more cells"),
        ("a.csv", TABLE.replace("NA,true", "NA,false"), "line 3: the id '007' is repeated with other member"),
        ("a.csv", "name,asked,reply\n1,2,3", "no header with"),
        ("a.csv", "id,question,answer\n", "no sample"),
        ("a.xlsx", "", "not a workbook"),
        ("a.jsonl", "x" * (MAX_LINE + 1), "line 1: over the limit"),
        ("a.parquet", "PAR1", "not a whole parquet file"),
        ("a.doc", "", "expected a file that ends in"),
    ],
    ids=range(10),
)
def test_unreadable_files_name_the_cause(folder, refusal, name, content, cause):
    assert cause in refusal(Files(write(folder / name, content)))
