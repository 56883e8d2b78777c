import json
from dataclasses import replace

import pytest

from lit_mia.errors import InputError
from lit_mia.models.recorded import Recorded, export_questions
from lit_mia.sample import Media, Query, Question, Sample


def recorded(tmp_path, *lines):
    (tmp_path / "answers.jsonl").write_text("\n".join(lines), encoding="utf-8")
    return Recorded(str(tmp_path / "answers.jsonl"))


@pytest.fixture
def invoice(tmp_path):
    """The same question is asked of each of its two pages."""
    for page in "12":
        (tmp_path / f"{page}.png").write_text(page)
    questions = (Question("Total?", ("9.00",), page=0), Question("Total?", ("4.50",), page=1))
    return Sample("007", questions, tuple(Media("image", tmp_path / f"{page}.png") for page in "12"))


def test_exported_questions_with_answers_filled_in_are_a_recorded_file(tmp_path, invoice):
    path = tmp_path / "questions.jsonl"
    assert export_questions([invoice], path) == 2
    assert "4.50" not in path.read_text()
    assert "has no answer" in Recorded(str(path)).problems(invoice.queries)[0]
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    filled = [json.dumps(line | {"answer": line["media"][0]["image"][-5:]}) for line in reversed(lines)]
    assert recorded(tmp_path, *filled).answer(invoice.queries) == ["1.png", "2.png"]
    with pytest.raises(InputError, match="exists already"):
        export_questions([invoice], path)


def test_lines_are_read_as_people_write_them(tmp_path):
    target = recorded(
        tmp_path,
        '\ufeff{"id": 7, "question": "Total? ", "answer": 9.00}\r',
        "",
        '{"ID": "007", "Question": "Cafe\u0301?", "Answer": ""}',
        '{"id": "7", "question": "Total?", "answer": "9.00"}',
    )
    assert target.answer([Query("7", "Total?", ("x",)), Query("007", "Caf\u00e9?", ("x",))]) == ["9.00", ""]


def test_all_faults_are_listed_at_once(tmp_path):
    target = recorded(
        tmp_path,
        '{"id": "a", "question": "Total?", "answer": "1"}',
        '{"id": "a", "question": "Total?", "answer": "2"}',
        '{"id": "b", "question": "Total?", "answer": ["1"]}',
        '{"id": "c", "question": "Total?"}',
        '{"id": "d", "quest',
    )
    queries = [Query("a", "Total?", ("x",)), Query("a", "Date?", ("x",))]
    causes = [
        "line 2: an earlier line",
        "line 3: `answer`",
        "line 4: the field",
        "line 5: not valid",
        "to question 'Date?'",
    ]
    for cause, problem in zip(causes, target.problems(queries), strict=True):
        assert cause in problem
    with pytest.raises(InputError, match="5 problems"):
        target.answer(queries)


def test_one_line_does_not_answer_for_another_page_or_a_redacted_one(tmp_path, invoice):
    target, first = recorded(tmp_path, '{"id": "007", "question": "Total?", "answer": "9"}'), invoice.queries[0]
    assert target.answer([first]) == ["9"]
    assert "several pages" in target.problems(invoice.queries)[0]
    redacted = replace(first, media=(replace(first.media[0], blanked=((0, 0, 1, 1),)),))
    assert "has no answer" in target.problems([redacted])[0]


def test_the_fingerprint_follows_the_file(tmp_path):
    assert recorded(tmp_path, "a").fingerprint != recorded(tmp_path, "bb").fingerprint
    with pytest.raises(InputError, match="no such file"):
        _ = Recorded(str(tmp_path / "none.jsonl")).fingerprint
