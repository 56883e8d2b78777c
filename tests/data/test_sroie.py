import numpy as np

from lit_mia.data.sources import open_data
from lit_mia.data.sroie import SROIE
from tests.layouts import write, write_json, write_sroie


def test_a_lines_box_is_shared_by_length_and_commas_stay_in_the_text(tmp_path):
    write(write_sroie(tmp_path, 2) / "box/000.csv", "\ufeff0,10,100,10,100,30,0,30,NO 1,JALAN\r\n\r\n")
    receipt = open_data(f"sroie:{tmp_path}").split.audited[0]
    assert receipt.ocr[0].words == ("NO", "1,JALAN")
    assert np.allclose(receipt.ocr[0].boxes, [(0, 0.1, 0.1, 0.3), (0.15, 0.1, 0.5, 0.3)])
    assert (receipt.group, receipt.questions[3].answers) == ("SHOP 0 SDN BHD", ("9.00",))


def test_an_empty_field_is_not_asked_for(tmp_path):
    write_json(write_sroie(tmp_path, 2) / "key/000.json", {"company": "A", "date": "1/1/18", "total": ""})
    split = SROIE(tmp_path).split
    assert [len(receipt.questions) for receipt in split.audited] == [2, 4]
    assert ["no address" in split.notes[0], "no total" in split.notes[1]] == [True, True]


def test_faults_of_all_three_folders_are_listed(tmp_path, refusal):
    assert "found no img/*.jpg" in refusal(SROIE(tmp_path))
    (write_sroie(tmp_path, 3) / "img/000.jpg").unlink()
    (tmp_path / "key/001.json").unlink()
    write(tmp_path / "box/002.csv", "1,2,TEXT\n")
    message = refusal(SROIE(tmp_path))
    assert all(place in message for place in ["000.jpg", "001.json", "002.csv, line 1"])
