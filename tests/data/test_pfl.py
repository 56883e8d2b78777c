import json

import numpy as np
import pytest

from lit_mia.data.docmia import DocMIA
from lit_mia.data.pfl import BROKEN_PAGE, PFLDocVQA
from lit_mia.data.sources import open_data
from tests.layouts import words_of, write_docmia, write_json, write_npy, write_pfl


def providers(split, member):
    return sorted(sample.group for sample in split.audited if split.membership[sample.id] is member)


def test_members_are_trained_documents_and_never_red_positives(tmp_path):
    split = open_data(f"pfl:{write_pfl(tmp_path, 4)}", validation=2).split
    assert providers(split, True) == ["seen 0", "seen 0", "seen 1", "seen 1"]
    assert providers(split, False) == ["unseen 0", "unseen 0", "unseen 1", "unseen 1"]
    assert split.by_group and (len(split.training), len(split.validation)) == (6, 2)
    positives = PFLDocVQA(tmp_path, held_out="red_positive").split
    assert providers(positives, False) == providers(positives, True) and not positives.by_group
    assert positives.training == split.training
    assert not {key for key, member in positives.membership.items() if not member} & set(split.membership)


def test_each_question_is_asked_of_its_own_page(tmp_path):
    sample = PFLDocVQA(write_pfl(tmp_path, 2)).split.audited[0]
    assert len(sample.media) == 2 and len(sample.queries) == 4
    for query in sample.queries:
        [page], [ocr] = query.media, query.ocr
        assert list(ocr.words) == words_of(page.path.stem) and query.answer in ocr.words


def test_the_competitions_files_by_client(tmp_path, refusal):
    split = PFLDocVQA(write_pfl(tmp_path, 4, red=False), clients=[1]).split
    assert providers(split, True) == ["other", "other"] and len(split.audited) == 6
    assert "clients [7]" in refusal(PFLDocVQA(tmp_path, clients=[7]))
    assert "no red_negative" in refusal(PFLDocVQA(tmp_path, held_out="red_negative"))


def test_the_releases_broken_page_is_left_out_with_a_note(tmp_path):
    path = write_pfl(tmp_path, 2) / "blue/blue_train_client_1.npy"
    _, *rows = np.load(path, allow_pickle=True)
    write_npy(path, [*rows, {**rows[0], "image_name": BROKEN_PAGE}])
    assert BROKEN_PAGE in PFLDocVQA(tmp_path).split.notes[0]


@pytest.mark.parametrize("name", ["docvqa", "docvqav0", "pfl"])
def test_docmias_splits_and_pilots(tmp_path, name):
    folder = write_docmia(tmp_path, 4, name)
    full, pilot = DocMIA(folder).split, DocMIA(folder, pilot=0).split
    assert (len(full.audited), len(pilot.audited), sum(pilot.membership.values())) == (8, 4, 2)
    assert all(sample in full.audited for sample in pilot.audited)
    assert pilot.membership.items() <= full.membership.items()
    assert pilot.training == full.training and len(full.training) == 6
    assert full.by_group == (name == "pfl")


def test_sampled_and_rephrased_questions_are_audited_but_not_trained_on(tmp_path):
    folder = write_docmia(tmp_path, 4)
    index = json.loads((folder / "pilot/seed0/docvqa_mia.json").read_text())
    cache = {name: {**entry, "sampled_indices": entry["indices"][:1]} for name, entry in index.items()}
    write_json(folder / "pilot/seed0/pilot300_mia_v0.json", cache)
    split = DocMIA(folder, pilot=0, rephrased=True).split
    assert {question.text for sample in split.audited for question in sample.questions} == {
        "Tell me: What is the total?"
    }
    assert split.training == DocMIA(folder).split.training


def test_indices_into_the_wrong_rows_are_refused(tmp_path, refusal):
    folder = write_docmia(tmp_path, 4)
    (folder / "pilot/seed0/docvqa_mia.npy").unlink()
    assert "do not point at its own rows" in refusal(DocMIA(folder, pilot=0))
