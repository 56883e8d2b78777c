import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pyarrow.ipc
import pytest
from safetensors.numpy import load, save

from lit_mia.store import Store, measurements, written_whole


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


def test_a_file_cut_at_any_length_keeps_its_whole_rows_and_can_be_added_to(tmp_path):
    store = Store(tmp_path)
    store.write("cache", "first", {"values": np.arange(4.0)})
    (file,) = tmp_path.rglob("*.arrows")
    first_ends = file.stat().st_size
    store.write("cache", "second", {"values": 2})
    whole = file.read_bytes()
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        assert [Store(tmp_path).read("cache", key) is not None for key in ("first", "second")] == [
            length >= first_ends,
            False,
        ]
    Store(tmp_path).write("cache", "second", {"values": 3})
    assert Store(tmp_path).read("cache", "second") == {"values": 3}


def test_a_damaged_byte_never_gives_a_wrong_value(tmp_path):
    Store(tmp_path).write("cache", "key", {"number": 0.5})
    (file,) = tmp_path.rglob("*.arrows")
    whole = file.read_bytes()
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        assert Store(tmp_path).read("cache", "key") in (None, {"number": 0.5})


def test_the_latest_value_counts_whoever_wrote_it(tmp_path):
    first, second = Store(tmp_path), Store(tmp_path)
    for number, store in enumerate([first, second, first, second]):
        store.write("cache", "key", {"number": number})
        assert store.read("cache", "key") == {"number": number}
    first.refresh()
    assert first.read("cache", "key") == Store(tmp_path).read("cache", "key") == {"number": 3}


def test_what_fits_in_memory_is_read_once_and_no_reader_can_change_it(tmp_path, monkeypatch):
    monkeypatch.setattr(measurements, "KEPT_BYTES", 1500)
    monkeypatch.setattr(measurements, "load", decode := Mock(wraps=load))
    store, keys = Store(tmp_path), ("fits", "finds no room")
    for key in keys:
        store.write("cache", key, {"values": np.ones(100)})
    for key in keys * 3:
        values = store.read("cache", key)["values"]
        assert values.sum() == 100
        values *= 0
    assert decode.call_count == 1 + 3


WRITER = """
import itertools, sys
from lit_mia.store import Store
store = Store(sys.argv[1])
for number in itertools.count():
    store.write("cache", f"{sys.argv[2]}-{number}", {"values": [number] * 5000})
    print(number, flush=True)
"""


def test_processes_that_write_at_once_and_are_killed_lose_nothing(tmp_path):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, name], stdout=subprocess.PIPE) for name in "abc"
    ]
    store = Store(tmp_path)
    for name, writer in zip("abc", writers, strict=True):
        while (number := int(writer.stdout.readline())) < 100:
            assert store.holds("cache", f"{name}-{number}")
    for name, writer in zip("abc", writers, strict=True):
        writer.kill()
        last = int([100, *writer.communicate()[0].split()][-1])
        assert all(store.read("cache", f"{name}-{n}")["values"][-1] == n for n in range(last + 1))
    assert len(list(tmp_path.rglob("*.arrows"))) == 3


def test_pyarrow_and_safetensors_read_it(tmp_path):
    store = Store(tmp_path)
    for number in range(3):
        store.write("cache", str(number), {"number": number})
    (file,) = tmp_path.rglob("*.arrows")
    rows = pyarrow.ipc.open_stream(file).read_all().to_pylist()
    assert {row["key"]: load(row["value"])["number"] for row in rows} == {"0": 0, "1": 1, "2": 2}


def test_version_1_is_migrated_and_survives_a_failed_attempt(tmp_path, monkeypatch):
    old = tmp_path / "v1" / "cache"
    old.mkdir(parents=True)
    (old / "key").write_bytes(save({"answer:text": np.frombuffer(b"yes", np.uint8)}))
    (old / "cut").write_bytes(b"short")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os, "fsync", Mock(side_effect=OSError("full")))
        Store(tmp_path).read("cache", "key")
    for _ in range(2):
        assert [Store(tmp_path).read("cache", key) for key in ("key", "cut")] == [{"answer": "yes"}, None]
    assert not old.exists()


def test_only_its_owner_can_open_a_new_store(tmp_path):
    Store(tmp_path / "store").write("cache", "key", {"answer": "private"})
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), written_whole(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]
