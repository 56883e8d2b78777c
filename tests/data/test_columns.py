import datasets
import pytest

from lit_mia.data.columns import Columns
from lit_mia.errors import InputError
from lit_mia.sample import Question
from tests.layouts import page_bytes, write, write_jsonl, write_parquet, write_table


@pytest.mark.parametrize(
    ("like", "columns", "expected"),
    [
        (
            "scienceqa",
            {"question": "question", "options": "choices", "answer_is_index": True},
            Question("<image>\nWhich number follows 0?\nA. 0\nB. 1", ("B",), options=("0", "1")),
        ),
        (
            "mmstar",
            {"id": "index", "prompt": "{question}\n<image> Give the letter."},
            Question("Which number follows 0?\nOptions: A: 0, B: 1\n<image> Give the letter.", ("B",)),
        ),
        ("coco", {"prompt": "Caption this."}, Question("<image>\nCaption this.", ("The number 0.", "A page."))),
    ],
)
def test_english_benchmarks(tmp_path, like, columns, expected):
    [sample] = Columns(write_table(tmp_path, 1, like), answer="answer", image="image", **columns).split.audited
    assert sample.questions == (expected,) and sample.media[0].path.read_bytes() == page_bytes("item 0")


def test_labelled_text_from_one_of_several_splits(tmp_path, refusal):
    write_table(write_table(tmp_path, 4, "wikimia", "train"), 2, "wikimia", "test")
    split = Columns(tmp_path, split_name="train", text="input", member="label").split
    assert sorted(sample.questions[0].answers[0][13] for sample in split.training) == ["1", "3"]
    assert "set `split_name` to one of train, test" in refusal(Columns(tmp_path, text="input"))


def test_a_saved_dataset_with_nested_columns_and_rows_that_share_an_id(tmp_path):
    rows = [{"n": 1, "sentences": {"raw": caption}} for caption in ("A cat.", "A pet.")]
    datasets.Dataset.from_list(rows).save_to_disk(tmp_path)
    [sample] = Columns(tmp_path, id="n", prompt="Caption.", answer="sentences.raw").split.audited
    assert sample.questions == (Question("Caption.", ("A cat.", "A pet.")),)


def test_rows_without_an_answer_or_media_are_counted(tmp_path):
    write(tmp_path / "a.png", page_bytes("a"))
    rows = [{"q": "<image1> or<image2>?", "a": a, "p": p} for a, p in [("1", "a.png"), ("", "a.png"), ("2", None)]]
    split = Columns(
        write_jsonl(tmp_path / "a.jsonl", rows), question="q", answer="a", image="p", require_media=True
    ).split
    assert [sample.questions[0].text for sample in split.audited] == ["<image> or?"]
    assert split.notes == ["Rows left out for having no answer or text: 1.", "Rows left out for having no media: 1."]


def test_made_up_ids_do_not_depend_on_row_order(tmp_path):
    rows = [{"input": f"text {n}"} for n in range(9)]
    first, second = (
        Columns(write_parquet(tmp_path / f"{n}.parquet", rows[::n]), text="input", members=4) for n in (1, -1)
    )
    assert first.split.training == second.split.training


def test_wrong_names_are_refused(tmp_path, refusal):
    path = write_jsonl(tmp_path / "a.jsonl", [{"input": "x", "label": 1}])
    assert "no column 'member'; choose from input, label" in refusal(Columns(path, text="input", member="member"))
    assert "no such file or folder" in refusal(Columns(tmp_path / "gone", text="input"))
    with pytest.raises(InputError, match="`answer` with `question`"):
        Columns(path, answer="input")
