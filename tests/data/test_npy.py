import pickle

import numpy as np
import pytest

from lit_mia.data.formats.npy import read_npy
from lit_mia.errors import InputError
from tests.layouts import write, write_npy

ROW = {
    "boxes": np.arange(8, dtype=np.float32).reshape(2, 4),
    "turned": np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)),
    "none": np.zeros((0, 4), np.float32),
    "words": np.array(["é", "total"]),
    "ragged": np.array([[1], "x"], object)[1:],
    "width": np.int64(7),
    "name": np.str_("page"),
}


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_rows_equal_those_that_numpy_saved(tmp_path, protocol):
    with (path := tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (1,)})
        content = pickle.dumps(np.array([ROW]), protocol)
        file.write(content.replace(b"numpy._core", b"numpy.core") if protocol < 4 else content)  # as numpy 1 wrote
    [row] = read_npy(path)
    assert all(np.array_equal(np.asarray(row[key]), value) for key, value in ROW.items())


def test_a_pickle_cannot_run_code(tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(InputError, match=r"io\.open, which is not allowed"):
        read_npy(write_npy(tmp_path / "a.npy", [{"question": Opens()}]))
    assert not (tmp_path / "made").exists()


def test_a_part_of_a_file_is_refused(tmp_path):
    path = write_npy(tmp_path / "a.npy", [ROW])
    with pytest.raises(InputError, match="download it again"):
        read_npy(write(path, path.read_bytes()[:-40]))
