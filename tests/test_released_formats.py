"""What version 0.1.0 stored still opens, and is not measured or trained again.

released/0.1.0.tar.xz was written by commit 33dc646: a tiny random Llama, its audit.yaml, and the output folder of that
run, with its checkpoint and its store. The store also holds that version's audit of the base.
"""

import tarfile
from pathlib import Path

import pytest

from lit_mia.cli import main
from lit_mia.models.local import LocalModel
from tests.runs import read_results, read_scores


@pytest.fixture
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "released/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalModel, "network", property(lambda _: pytest.fail("a model was loaded")))
    return tmp_path / "out"


def test_its_written_config_runs_again_to_the_same_scores(released):
    before = {name: values.tolist() for name, values in read_scores(released).items()}
    assert main(["run", "out/config.yaml"]) == 0
    assert {name: read_scores(released)[name].tolist() for name in before} == before
    assert read_results(released)["verdict"]["status"] == "leak"


def test_its_results_give_a_report_that_says_what_they_lack(released):
    assert main(["report", "out", "--out", "old.html"]) == 0
    page = Path("old.html").read_text()
    assert all(text in page for text in ("reveals which documents", "min_k_pp", "written without the checks"))
