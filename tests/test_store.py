import numpy as np
import pytest

from lit_mia.store import Store, written_whole


def test_arrays_numbers_and_text_come_back(tmp_path):
    table = np.arange(6.0).reshape(2, 3).T
    Store(tmp_path).write("cache", "key", {"table": table, "number": 0.5, "text": "naïve\0", "empty": ""})
    measurement = Store(tmp_path).read("cache", "key")
    assert (measurement["table"].tolist(), measurement["number"], measurement["text"], measurement["empty"]) == (
        table.tolist(),
        0.5,
        "naïve\0",
        "",
    )


def test_a_file_cut_at_any_length_counts_as_missing(tmp_path):
    store = Store(tmp_path)
    store.write("cache", "key", {"values": np.arange(4.0)})
    (file,) = tmp_path.rglob("key")
    whole = file.read_bytes()
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        assert store.read("cache", "key") is None


def test_only_its_owner_can_open_a_new_store(tmp_path):
    Store(tmp_path / "store").write("cache", "key", {"answer": "private"})
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), written_whole(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]
