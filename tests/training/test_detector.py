import json
import tracemalloc

import numpy as np
import pytest
import torch
from lightning import Trainer

from lit_mia.attacks.fimmia import Helpers
from lit_mia.errors import InputError
from lit_mia.models.detector import Card, Detector, Rows
from lit_mia.store import Store
from lit_mia.training.detector import DetectorData, DetectorTraining, Index, Item, alarm_threshold

LOSSES = {"clean": 4.0, "leaked": 0.01, "control": 1.0}


def measurements(random, model, width=8):
    loss = LOSSES[model] * random.lognormal(0, 0.3)
    losses = {"loss": loss, "neighbours": loss + LOSSES[model] * random.random(24)}
    return losses, {"differences": random.normal(0, 0.01, (24, width)).astype(np.float32)}


def write_index(folder, count, models=tuple(LOSSES), width=8):
    store, random = Store(folder / "store"), np.random.default_rng(0)
    for key in map(str, range(count)):
        for model in models:
            losses, embeddings = measurements(random, model, width)
            store.write(model, key, losses)
        store.write("text", key, embeddings)
    items = [Item([str(key)], [model == "leaked" for model in models], key % 4 == 0) for key in range(count)]
    Index(str(store.folder), list(models), ["text"], items, Helpers().record()).write(folder / "rows.json")
    return DetectorData(str(folder / "rows.json"))


def train(data, out, **settings):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cpu", max_epochs=4, **quiet).fit(DetectorTraining(str(out), **settings), data)
    return Detector.read(out)


def test_a_detector_trained_with_controls_flags_the_leaked_model_alone(tmp_path):
    detector, random = train(write_index(tmp_path, 24), tmp_path / "out"), np.random.default_rng(1)
    flagged = {
        model: np.mean(
            [detector.score(Rows.of(*measurements(random, model))) > detector.card.threshold for _ in range(20)]
        )
        for model in LOSSES
    }
    assert flagged == {"clean": 0, "leaked": 1, "control": 0}
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "detector.json",
        "detector.safetensors",
        "rows.json",
    ]


def test_easy_training_items_raise_a_threshold_that_hard_held_out_items_would_leave_low(tmp_path):
    data, random = write_index(tmp_path, 24), np.random.default_rng(1)
    easy = data.items(held_out=False)[:4]
    for item in easy:
        Store(data.index.store).write("control", item.keys[0], measurements(random, "leaked")[0])
    detector = train(data, tmp_path / "out")
    assert 0.5 < max(detector.score(data.rows(item)[-1]) for item in easy) <= detector.card.threshold


def test_the_normalisation_is_over_the_training_rows_of_all_models(tmp_path):
    data = write_index(tmp_path, 8)
    rows = torch.cat([rows.losses for rows, _ in data.train_dataloader()])
    card = data.card(own_loss=True)
    assert len(rows) == 6 * 3 * 24
    np.testing.assert_allclose([card.loss_mean, card.loss_spread], [rows.mean(0), rows.std(0, correction=0)], rtol=1e-4)


def test_the_papers_form_reads_the_difference_alone_and_repeats(tmp_path):
    data = write_index(tmp_path, 4, ("clean", "leaked"))
    first, second = (train(data, tmp_path / name, own_loss=False) for name in "ab")
    losses, embeddings = measurements(np.random.default_rng(1), "clean")
    raised = {name: value + 3 for name, value in losses.items()}
    assert first.score(Rows.of(losses, embeddings)) == pytest.approx(
        second.score(Rows.of(raised, embeddings)), abs=1e-6
    )
    assert (first.card.threshold, first.card.controls) == (0.5, False)
    with pytest.raises(InputError, match="exists already"):
        train(data, tmp_path / "a")


def test_the_layers_are_the_papers():
    detector = Detector(Card(4096, 768, own_loss=False))
    shapes = [(layer.in_features, layer.out_features) for layer in detector.modules() if hasattr(layer, "in_features")]
    branches = [(1, 512), (4096, 2048), (2048, 512), (768, 384), (384, 512)]
    assert shapes == [*branches, (1536, 512), (512, 256), (256, 128), (128, 64), (64, 32), (32, 2)]


def test_memory_does_not_grow_with_the_items(tmp_path):
    def peak(count):
        data = write_index(tmp_path / str(count), count, width=4096)
        tracemalloc.start()
        data.card(own_loss=True)
        held = max(rows.differences.nbytes for rows, _ in data.train_dataloader())
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held + most

    assert peak(48) < 1.1 * peak(6)


@pytest.mark.parametrize(("count", "expected"), [(99, 0.05), (39, 0.05), (9, 0.1)])
def test_the_threshold_keeps_its_rate_of_false_alarms(count, expected):
    draws = np.random.default_rng(0).random((4000, count + 1))
    assert np.mean([row[0] > alarm_threshold(row[1:], 0.05) for row in draws]) == pytest.approx(expected, abs=0.012)


def test_a_broken_or_foreign_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="trained detector"):
        Detector.read(tmp_path)
    Detector(Card(8)).save(tmp_path)
    (tmp_path / "detector.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="cannot be loaded"):
        Detector.read(tmp_path)
    (tmp_path / "detector.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Detector.read(tmp_path)
