import pytest

import lit_mia
from lit_mia.experiment import estimate as estimating
from lit_mia.experiment.config import Experiment, References
from lit_mia.experiment.estimate import GB, Trial, estimate
from lit_mia.experiment.planning import make_plan
from lit_mia.models.chat import Chat
from lit_mia.models.vt5 import VT5
from lit_mia.training.recipe import Recipe
from tests.codes import records
from tests.layouts import write_jsonl


@pytest.fixture
def settings(llama, tmp_path):
    data, recipe = str(write_jsonl(tmp_path / "data.jsonl", records(50))), Recipe(epochs=2, batch_size=25)
    return {"data": data, "base": str(llama), "train": recipe, "references": References(), "out": str(tmp_path / "out")}


def test_it_counts_the_work_that_is_left(settings, monkeypatch):
    monkeypatch.setattr(estimating, "_trial", lambda *_: Trial(1, 0, GB, GB // 25, 0))
    settings["attacks"] = ["calibrated", "fl"]
    expected = estimate(make_plan(Experiment(**settings)))
    training, tokens, answers = 2.5 * 2 * (50 + 100), 4 * 100, 2 * 64
    assert (expected.seconds, expected.uncounted) == (10 + training + tokens + answers, ["fl"])
    assert expected.bytes == pytest.approx(6 * GB)
    settings["attacks"] = ["calibrated"]
    lit_mia.audit(None, **settings)
    assert estimate(make_plan(Experiment(**settings))) is None


def test_a_dry_run_prints_it_and_writes_nothing(settings, tmp_path, capsys):
    lit_mia.audit(None, dry_run=True, **settings)
    assert " GB on one " in capsys.readouterr().out
    assert not (tmp_path / "out").exists()


def test_the_target_is_loaded_once_for_its_checks_the_estimate_and_measuring(llama, tmp_path, monkeypatch, capsys):
    loads, load = [], Chat.load
    monkeypatch.setattr(Chat, "load", lambda model: loads.append(model.name) or load(model))
    lit_mia.audit(llama, records(60), attacks=["loss_ta"], out=tmp_path)
    assert (loads, "Expect about" in capsys.readouterr().err) == ([str(llama)], True)


def test_pages_that_the_trial_encodes_serve_the_run(vt5_folder, invoices_file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(estimating, "SMALLEST_WORK", 1)
    encoded, encode = [], VT5.encode_media
    monkeypatch.setattr(VT5, "encode_media", lambda model, query: encoded.append(query.id) or encode(model, query))
    settings = {"attacks": ["score_ta", "loss_ta"], "out": tmp_path / "out"}
    lit_mia.audit(vt5_folder, invoices_file, dry_run=True, **settings)
    assert encoded
    assert not settings["out"].exists()
    encoded.clear()
    lit_mia.audit(vt5_folder, invoices_file, **settings)
    assert "Expect about" in capsys.readouterr().err
    assert len(encoded) == len(set(encoded)) == 12
