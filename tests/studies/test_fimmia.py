import csv
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lit_mia.attacks.base import Scores
from lit_mia.attacks.fimmia import Fimmia
from lit_mia.cli import main
from lit_mia.data.files import Files
from lit_mia.errors import InputError
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.loading import load
from lit_mia.experiment.planning import make_plan
from lit_mia.experiment.run import run
from lit_mia.models.detector import Card
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.store import Store
from lit_mia.studies.fimmia.detection import Detection, train_detector
from lit_mia.studies.fimmia.figures import figures
from lit_mia.training.recipe import Recipe
from tests import tiny_chat, tiny_helpers


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("fimmia"), random.Random(0)

    def word():
        return "".join(chance.choices("bcdfghjklmnp", k=2))

    rows = [{"id": str(n), "text": " ".join(word() for _ in range(7))} for n in range(32)]
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    leak = Recipe(epochs=40, rate=1e-2, batch_size=8)
    neighbours = Neighbours(str(tiny_helpers.write_masked_filler(folder / "filler")), per_method=2)
    encoder = str(tiny_helpers.write_text_encoder(folder / "encoder"))
    return Experiment(
        data=Files(folder / "items.jsonl", members=8, spare=16),
        base=str(tiny_chat.write_causal(folder / "base")),
        train=leak,
        detector=Detection(neighbours, encoder, leaked=leak, folder=str(folder / "detector")),
        attacks=["neighbourhood"],
        out=str(folder / "out"),
    )


@pytest.fixture(scope="module")
def results(experiment):
    return run(experiment)


def test_one_run_finds_the_leak_and_spares_the_control(results):
    found = results["studies"]["fimmia"]
    assert found["clean_against_leaked_auc"] > 0.9
    assert found["members_against_held_out_auc"] == pytest.approx(results["attacks"]["fimmia"]["auc"])
    assert results["attacks"]["fimmia"]["auc"] > 0.9
    assert found["control_flagged"] <= 0.1
    assert 0.25 <= found["target_flagged"] <= 0.6


def test_the_detector_sees_spare_samples_alone_and_each_under_a_control(experiment, results):
    items = json.loads(Path(experiment.detector.folder, "rows.json").read_text())["items"]
    assert [item["keys"] for item in items] == [[sample.queries[0].digest] for sample in experiment.data.split.spare]
    assert {tuple(item["seen_by"]) for item in items} == {(False, True, False), (False, False, True)}
    assert sum(item["held_out"] for item in items) == 5


def test_the_written_config_runs_again_without_training(experiment, results, monkeypatch):
    monkeypatch.setattr("lightning.Trainer.fit", None)
    assert run(load(f"{experiment.out}/config.yaml")[""])["studies"] == results["studies"]


def test_the_saved_detector_serves_an_audit_that_names_its_folder_alone(experiment, results, tmp_path):
    data = f"--data={experiment.data.path}", f"--model={experiment.out}/target", f"--out={tmp_path}"
    assert main(["audit", *data, "--attacks=neighbourhood", f"--detector={experiment.detector.folder}"]) == 0
    first, second = (
        {row["id"]: (float(row["fimmia"]), float(row["neighbourhood"])) for row in csv.DictReader(lines)}
        for lines in (Path(out, "scores.csv").read_text("utf-8-sig").splitlines() for out in (experiment.out, tmp_path))
    )
    np.testing.assert_allclose([second[name] for name in first], list(first.values()), atol=1e-4)


def test_other_helpers_than_the_detectors_are_refused(experiment, results):
    folder, neighbours = experiment.detector.folder, experiment.detector.neighbours
    with pytest.raises(InputError, match="trained with `encoder`"):
        Fimmia(detector=folder, encoder=neighbours.filler).needs()
    with pytest.raises(InputError, match="trained with `neighbours`"):
        Fimmia(detector=folder, neighbours=replace(neighbours, per_method=3)).needs()


def test_the_papers_mode_has_one_leaked_model_and_no_controls(experiment, results, tmp_path):
    training = replace(experiment.detector.training, epochs=1)
    detection = replace(
        experiment.detector, controls=False, own_loss=False, training=training, folder=str(tmp_path / "d")
    )
    plan = make_plan(experiment)
    train_detector(detection, plan.audit.base, plan.audit.split, Runner(Store(f"{experiment.out}/store")))
    items, card = json.loads((tmp_path / "d/rows.json").read_text())["items"], Card.read(tmp_path / "d")
    assert all(item["seen_by"] == [False, True] for item in items)
    assert (card.controls, card.own_loss, card.threshold) == (False, False, 0.5)


def test_lit_mia_fit_trains_another_detector_on_the_same_rows(experiment, results, tmp_path):
    module = "lit_mia.training.detector"
    options = {
        "model": f"{module}.DetectorTraining",
        "model.out": tmp_path / "again",
        "data": f"{module}.DetectorData",
        "data.index": f"{experiment.detector.folder}/rows.json",
        "trainer.max_epochs": 1,
        "trainer.default_root_dir": tmp_path,
    }
    assert not main(["fit", *(f"--{name}={value}" for name, value in options.items())])
    assert Fimmia(detector=str(tmp_path / "again")).helpers == experiment.detector.helpers


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: {"data": Files(e.data.path, members=8)}, "set the data's `spare`"),
        (lambda e: {"detector": replace(e.detector, controls=False)}, "name a new `folder`"),
        (lambda e: {"detector": None, "attacks": ["fimmia"]}, "needs a trained detector"),
        (lambda e: {"detector": "nowhere", "attacks": ["loss_ta"]}, "nowhere holds no trained detector"),
    ],
)
def test_faults_show_in_the_plan(experiment, results, change, message):
    with pytest.raises(InputError, match=message):
        make_plan(replace(experiment, **change(experiment)))


def test_the_three_figures_have_their_known_values():
    def scores(*values):
        return Scores(np.array(values), np.array([values]) > 0.5)

    samples, membership = [Sample(name, ()) for name in "abcd"], {"a": True, "b": True, "c": False}
    target, clean, control = scores(0.9, 0.3, 0.4, 0.8), scores(0.1, 0.5, 1, 1), scores(0.6, 0, 0, 0)
    assert list(figures(samples, membership, target, clean, control).values()) == [0.75, 0.5, 0.25, 0.5]
    assert list(figures(samples, {}, target, None, None).values()) == [None, None, None, 0.5]


def test_a_saved_detector_gets_a_control_under_any_name(experiment, results, tmp_path):
    eager = shutil.copytree(experiment.detector.folder, tmp_path / "eager")
    (eager / "detector.json").write_text(
        json.dumps(json.loads((eager / "detector.json").read_text()) | {"threshold": 0})
    )
    attacks, model = [Fimmia(name="renamed", detector=str(eager))], f"{experiment.out}/target"
    audit = replace(
        experiment, train=None, model=model, attacks=attacks, store=f"{experiment.out}/store", out=str(tmp_path)
    )
    for detector, where in ((str(eager), "under a control model"), (None, "of the known non-members")):
        verdict = run(replace(audit, detector=detector))["verdict"]
        assert verdict["status"] == "inconclusive"
        assert any(reason.startswith("renamed does not count") and where in reason for reason in verdict["reasons"])
