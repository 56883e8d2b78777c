from dataclasses import replace

import numpy as np
import pytest

from lit_mia.data.invoices import Invoices, write_invoices
from lit_mia.data.media import load_image
from lit_mia.errors import InputError
from tests.layouts import write


def test_answers_are_on_the_page_and_boxes_cover_all_its_ink(tmp_path):
    split = Invoices(tmp_path, 20, questions=5).split
    assert sum(split.membership.values()) == 10 and len({sample.group for sample in split.audited}) > 15
    for sample in split.audited:
        [page], [ocr] = sample.media, sample.ocr
        assert all(question.answers[0] in " ".join(ocr.words) for question in sample.questions)
        assert np.asarray(load_image(page)).min() == 0 and np.max(ocr.boxes) < 1
        assert np.asarray(load_image(replace(page, blanked=ocr.boxes))).min() > 128


def test_writing_again_changes_nothing_and_restores_what_is_missing(tmp_path):
    path = write_invoices(tmp_path, 4, seed=1)
    lost, *kept = sorted(tmp_path.glob("pages/*"))
    content, written = lost.read_bytes(), [file.stat().st_mtime_ns for file in (path, *kept)]
    lost.unlink()
    write_invoices(tmp_path, 4, seed=1)
    assert lost.read_bytes() == content and [file.stat().st_mtime_ns for file in (path, *kept)] == written
    assert path.read_text() != write_invoices(tmp_path, 4, seed=2).read_text()


def test_a_users_own_documents_are_not_overwritten(tmp_path):
    write(tmp_path / "documents.jsonl", '{"id": "mine"}\n')
    with pytest.raises(InputError, match="holds other data"):
        write_invoices(tmp_path, 4)
