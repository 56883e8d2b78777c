import datasets
import numpy as np
import pytest

from lit_mia.data.docvqa import DocVQA
from lit_mia.data.sources import open_data
from tests.layouts import BOXES, page_bytes, words_of, write, write_docvqa, write_npy


def check(split, with_ocr=True):
    assert split.membership == {"trxy0000_1": True, "trxy0000_2": True, "vaxy0000_1": False, "vaxy0000_2": False}
    for sample in split.audited:
        label, total = words = words_of(sample.id)
        assert [question.answers for question in sample.questions] == [(label,), (total, f"${total}")]
        assert (sample.media[0].path.read_bytes(), sample.group) == (page_bytes(sample.id), sample.id[:8])
        assert [list(page.words) for page in sample.ocr] == [words] * with_ocr
        assert all(np.allclose(page.boxes, BOXES) for page in sample.ocr)


@pytest.mark.parametrize("layout", ["challenge", "challenge2020", "imdb", "due", "lmms", "pixparse"])
def test_every_layout_gives_the_same_samples(tmp_path, layout):
    check(open_data(f"docvqa:{write_docvqa(tmp_path, 2, layout)}").split, with_ocr=layout != "lmms")


@pytest.mark.parametrize(
    ("hub_id", "layout"), [("lmms-lab/DocVQA", "lmms"), ("pixparse/docvqa-single-page-questions", "pixparse")]
)
def test_mirrors_are_read_through_datasets(tmp_path, monkeypatch, hub_id, layout):
    copies, load = {hub_id: str(write_docvqa(tmp_path, 2, layout))}, datasets.load_dataset
    monkeypatch.setattr(datasets, "load_dataset", lambda name, *args, **more: load(copies[name], *args, **more))
    check(DocVQA(hub_id).split, with_ocr=layout != "lmms")


def test_a_mirror_without_ids_is_grouped_by_page_and_its_boxes_need_a_unit(tmp_path):
    split = DocVQA(write_docvqa(tmp_path, 2, "nielsr"), held_out="test").split
    assert [(len(sample.questions), sample.ocr) for sample in split.audited] == [(2, ())] * 4
    assert "set `boxes`" in split.notes[0]
    assert np.allclose(DocVQA(tmp_path, boxes="pixels").split.audited[0].ocr[0].boxes, BOXES)


@pytest.mark.parametrize("layout", ["challenge", "imdb", "due", "lmms"])
def test_the_test_split_cannot_give_non_members(tmp_path, refusal, layout):
    message = refusal(DocVQA(write_docvqa(tmp_path, 2, layout), held_out="test"))
    assert ("placeholder" if layout == "due" else "no answers") in message


def test_sampling_audits_a_part_and_trains_on_the_whole_train_split(tmp_path):
    split = DocVQA(write_docvqa(tmp_path, 6, "imdb"), members=3, non_members=3, validation=2).split
    assert [sample.id[:2] for sample in split.audited] == ["tr"] * 3 + ["va"] * 3
    assert [sample.id[:2] for sample in split.training + split.validation] == ["tr"] * 6 + ["va"] * 2


def test_a_page_in_both_splits_is_a_member(tmp_path):
    folder = write_docvqa(tmp_path, 2, "imdb") / "imdb"
    write(folder / "imdb_val.npy", (folder / "imdb_train.npy").read_bytes())
    split = DocVQA(tmp_path).split
    assert list(split.membership.values()) == [True, True] and "count as members: 2" in split.notes[0]


def test_multi_page_rows_keep_all_their_pages(tmp_path):
    pages = ["trxy0000_1", "trxy0000_2"]
    ocr = {"ocr_tokens": [["a", "b"], []], "ocr_normalized_boxes": [np.array(BOXES), np.zeros((0, 4))]}
    row = {"question": "?", "answers": ["a"], "image_name": pages, **ocr}
    write_npy(write_docvqa(tmp_path, 2, "imdb") / "imdb/imdb_train.npy", [row])
    [query] = DocVQA(tmp_path).split.training[0].queries
    assert [media.path.stem for media in query.media] == pages and len(query.ocr) == 2


def test_a_wrong_folder_says_what_was_expected(tmp_path, refusal):
    assert "train_v1.0.json" in refusal(DocVQA(tmp_path))
    assert "no such folder" in refusal(DocVQA(tmp_path / "gone"))
