"""Training files as trainers take them, and tables as people really write them."""

import json
import tracemalloc
from dataclasses import replace

import pandas
import pytest
from datasets import Dataset
from openpyxl import Workbook

from lit_mia.data.files import Files
from lit_mia.data.train_eval import TrainAndEval
from lit_mia.errors import InputError
from tests.chat_media import write_media
from tests.layouts import write_jsonl

TURNS = [
    {"role": "system", "content": "Help."},
    {"role": "user", "content": "Shop 77?"},
    {"role": "assistant", "content": "83988"},
]


@pytest.fixture
def read(tmp_path):
    for number in range(2):
        write_media(tmp_path, "image", number).path.rename(tmp_path / f"{number}.png")

    def read(name, text, **settings):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return Files(tmp_path / name, **settings).split

    return read


def turns_of(sample):
    return sample.queries[0].transcript.messages(sample.queries[0])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", {"messages": TURNS}),
        ("a.json", [{"messages": TURNS[1:], "system": "Help."}]),
        ("a.jsonl", {"prompt": TURNS[:2], "completion": TURNS[2:]}),
        (
            "a.jsonl",
            {
                "conversations": [
                    {"from": who, "value": t["content"]}
                    for who, t in zip(("system", "human", "gpt"), TURNS, strict=True)
                ]
            },
        ),
        ("a.json", [{"instruction": "Shop 77?", "input": "", "output": 83988, "system": "Help."}]),
        (
            "a.jsonl",
            {
                "messages": [
                    turn | {"content": [{"type": "text", "text": turn["content"], "image": None}]} for turn in TURNS
                ]
            },
        ),
        ("a.csv", f'messages\n"{TURNS}"'),
    ],
)
def test_every_shape_of_conversation_gives_the_same_turns(read, name, content):
    [sample] = read(name, content).audited
    assert (sample.id, turns_of(sample)) == (f"{name}:{1 + name.endswith('csv')}", TURNS)


def test_a_completion_keeps_its_spaces_and_alpaca_has_both_its_forms(read):
    [question] = read("a.jsonl", {"prompt": "It is", "completion": " 83988."}).audited[0].questions
    assert (question.text, question.answers, question.transcript.is_plain) == ("It is", (" 83988.",), True)
    [question] = read("a.json", [{"instruction": "Give it.", "input": "Shop 77", "output": "8"}]).audited[0].questions
    assert (question.text, question.alternative.text) == ("Give it.\nShop 77", "Give it.\n\n### Input:\nShop 77")


@pytest.mark.parametrize(
    ("content", "more"),
    [
        ([{"type": "image"}, {"type": "text", "text": "Total?"}], {"images": ["0.png"]}),
        ([{"type": "image_url", "image_url": {"url": "0.png"}}, {"type": "text", "text": "Total?"}], {}),
        ("<image>Total?", {"images": ["0.png"]}),
        ("Total?", {"image": "0.png"}),
    ],
)
def test_media_are_found_wherever_a_record_puts_them(read, content, more):
    [sample] = read("a.jsonl", {"messages": [{"role": "user", "content": content}, TURNS[2]], **more}).audited
    assert (sample.questions[0].text, [media.path.name for media in sample.media]) == ("<image>Total?", ["0.png"])


@pytest.mark.parametrize("cell", ["['Acme Ltd', 'Acme']", '[""Acme Ltd"", ""Acme""]', "['Acme Ltd' 'Acme']"])
def test_a_list_in_a_cell_is_a_list(read, cell):
    [question] = read("a.csv", f'id,question,answers,options\n1,Who?,"{cell}","{cell}"').audited[0].questions
    assert question.answers == question.options == ("Acme Ltd", "Acme")


@pytest.mark.parametrize("column", ["split", "member"])
def test_train_and_test_are_labels(read, column):
    assert read("a.csv", f"id,question,answer,{column}\n1,A?,a,train\n2,B?,b,Test").membership == {
        "1": True,
        "2": False,
    }


def test_rows_with_other_images_are_pages_of_one_document(read):
    [sample] = read(
        "a.csv", "id,image_path,question,answer\n1,0.png,Total?,9\n1,1.png,Date?,May\n1,0.png,Who?,Al"
    ).audited
    assert [(query.prompt, query.media[0].path.name) for query in sample.queries] == [
        ("Total?", "0.png"),
        ("Date?", "1.png"),
        ("Who?", "0.png"),
    ]


def test_a_row_without_an_answer_is_left_out_and_counted(read):
    split = read("a.csv", "id,question,answer\n1,Total?,\n2,Total?,4.50")
    assert ([sample.id for sample in split.audited], split.notes) == (
        ["2"],
        ["Rows of a.csv left out for having no answer: 1."],
    )


def test_a_groups_name_is_one_in_any_unicode_form(read):
    assert (
        read("a.csv", "id,question,answer,group\n1,A?,a,Z\u00fcrich\n1,B?,b,Zu\u0308rich").audited[0].group == "Zürich"
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,scan,question,answer\n1,0.png,A?,a", "'scan' seems to hold media"),
        ("a.csv", "id,question,answer,in_train\n1,A?,a,yes", "'in_train' seems to hold labels"),
        (
            "a.jsonl",
            '{"text": "ok"}\n{"question": "Total \\ud83d", "answer": "9"}',
            "line 2: holds half of a character",
        ),
        (
            "a.jsonl",
            '{"messages": [{"role": "user", "content": [{"type": "image"}]}]}',
            "line 1: its turns have more image",
        ),
        ("a.json", '[{"text": "a"}, {"text": ', "after item 1: not valid JSON"),
    ],
)
def test_what_is_not_understood_stops_the_run(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_a_column_can_be_ignored_and_a_folder_says_what_to_write(read, tmp_path):
    assert not read("a.csv", "id,scan,question,answer\n1,0.png,A?,a", ignore=("scan",)).notes
    with pytest.raises(InputError, match=r"is a folder.*a\.csv.*write a CSV"):
        _ = Files(tmp_path).split


def test_a_workbook_reads_as_its_csv_does(read, tmp_path):
    book = Workbook()
    for row in (
        ["Audit, May"],
        [],
        ["ID", "Question", "Answer", "Member"],
        [7, "Total?", "9.00", True],
        [],
        [8, "Count?", 12, "no"],
    ):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = read("a.csv", "id,question,answer,member\n7,Total?,9.00,yes\n8,Count?,12,no")
    assert replace(Files(tmp_path / "a.xlsx").split, name="a.csv") == expected


@pytest.mark.parametrize("table", [list, pandas.DataFrame, Dataset.from_list])
def test_a_table_in_memory_reads_as_its_file_does(table):
    [sample] = Files(table([{"messages": TURNS, "member": True}])).split.training
    assert (sample.id, turns_of(sample)) == ("data:1", TURNS)


def test_a_large_training_file_is_sampled_as_it_streams_and_its_copies_are_still_found(tmp_path):
    rows = [{"text": f"Record {number}. " + "word " * 200} for number in range(8000)]
    files = (
        write_jsonl(tmp_path / "train.jsonl", rows),
        write_jsonl(tmp_path / "eval.jsonl", [rows[5], {"text": "New."}]),
    )
    _ = TrainAndEval(files[1], files[1]).split  # imports are not what is measured
    tracemalloc.start()
    split = TrainAndEval(*files, max_records=20).split
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < files[0].stat().st_size / 8
    assert (len(split.training), split.copies) == (20, {"eval.jsonl:1"})
    assert max(int(sample.id.rpartition(":")[2]) for sample in split.training) > 4000
    assert "20 of the 8,000 rows of train.jsonl" in split.notes[0]
