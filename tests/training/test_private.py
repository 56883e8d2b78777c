import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback, seed_everything
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.strategies import FSDPStrategy
from opacus.accountants import RDPAccountant

from lit_mia.data.batches import SampleLists
from lit_mia.data.files import Files
from lit_mia.errors import InputError
from lit_mia.models.checkpoints.manifest import read_privacy
from lit_mia.models.opening import open_local
from lit_mia.training import fit as fitting
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.private.batches import PoissonBatches
from lit_mia.training.private.budget import Budget
from lit_mia.training.recipe import Hardware, Lora, Privacy, Recipe
from lit_mia.training.trainer import Trainers
from tests.tiny_chat import write_gpt2
from tests.training.private_runs import Steps, by_hand, clipped, notes, train


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return open_local(str(write_gpt2(tmp_path_factory.mktemp("gpt2"))))


@pytest.fixture
def new_module(base, tmp_path):
    def make(out="out", **changes):
        recipe = Recipe(**{"epochs": 1, "batch_size": 6, "privacy": Privacy(8)} | changes)
        return PrivateFineTune(base, str(tmp_path / out), recipe)

    return make


def statement(folder):
    return read_privacy(str(folder))


def assert_is_noised(gradient, rows, stated):
    expected = clipped(rows, stated["clip_norm"]).mean(0)
    noise = (gradient - expected) * len(rows) / (stated["noise_multiplier"] * stated["clip_norm"])
    assert noise.std().item() == pytest.approx(1, abs=0.03)
    assert (noise.abs() > 2).float().mean().item() == pytest.approx(0.0455, abs=0.01)
    assert abs(noise @ expected / expected.norm()) < 5  # the noise is centred on the clipped mean


def test_noise_has_the_right_size_on_one_process(new_module):
    module, samples = new_module(privacy=Privacy(100, clip_norm=0.5)), notes(6)
    rows = by_hand(module, [[sample] for sample in samples])
    (gradient,) = train(module, samples).gradients
    assert_is_noised(gradient, rows, statement(module.out))


def test_noise_has_the_right_size_on_two_processes_under_lit_mia_fit(base, new_module, tmp_path):
    data = tmp_path / "notes.jsonl"
    lines = [{"id": str(n), "question": f"{n}?", "answer": "a" * (n + 1), "member": True} for n in range(5)]
    data.write_text("\n".join(map(json.dumps, lines)))
    recipe = {"batch_size": 5, "privacy": {"epsilon": 100, "clip_norm": 0.5}}
    config = {
        "model": {
            "class_path": "lit_mia.training.private.PrivateFineTune",
            "init_args": {"base": base.path, "out": str(tmp_path / "two"), "recipe": recipe},
        },
        "data": {"class_path": "lit_mia.data.files.Files", "init_args": {"path": str(data)}},
        "trainer": {
            "accelerator": "cpu",
            "devices": 2,
            "max_epochs": 3,
            "default_root_dir": str(tmp_path),
            "callbacks": [{"class_path": f"{Steps.__module__}.Steps", "init_args": {"folder": str(tmp_path)}}],
        },
    }
    command = [sys.executable, "-m", "lit_mia", "fit", f"--config={json.dumps(config)}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr

    first, second = (torch.load(tmp_path / f"steps-{rank}.pt") for rank in range(2))
    assert [sorted(a + b) for a, b in zip(first["ids"], second["ids"], strict=True)] == [list("01234")] * 3
    assert torch.equal(first["weights"], second["weights"])
    rows = by_hand(new_module(), [[sample] for sample in Files(str(data)).split.training])
    assert_is_noised(first["gradients"][0], rows, statement(tmp_path / "two"))


def test_an_empty_batch_is_noised_and_counted(new_module, monkeypatch):
    monkeypatch.setattr(PoissonBatches, "__iter__", lambda self: iter([[]]))
    module = new_module()
    (gradient,) = train(module, notes(6)).gradients
    stated = statement(module.out)
    assert stated["steps"] == 1
    assert gradient.std().item() == pytest.approx(stated["noise_multiplier"] / 6, rel=0.03)


class Interrupt(Callback):
    """Saves after a number of steps, and stops as a crash would."""

    def __init__(self, path, steps):
        self.path, self.steps = path, steps

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.steps:
            trainer.save_checkpoint(self.path)
            raise InterruptedError


def test_a_resumed_run_spends_the_same_with_fresh_noise_and_batches(new_module, tmp_path):
    samples, saved, settings = notes(24), tmp_path / "saved.ckpt", {"epochs": 2, "batch_size": 12}
    train(new_module("unbroken", **settings), samples)
    with pytest.raises(InterruptedError):
        train(new_module(**settings), samples, Interrupt(saved, 1))
    runs = []
    for name in ("first", "second"):
        seed_everything(0)
        runs.append(train(new_module(name, **settings), samples, resume=saved))
        assert statement(tmp_path / name) == statement(tmp_path / "unbroken")
        assert len(runs[-1].ids) == 3
    assert runs[0].ids != runs[1].ids
    correlations = np.corrcoef(torch.stack(runs[0].gradients + runs[1].gradients))
    assert np.abs(correlations - np.eye(6)).max() < 0.05

    for changes in ({"epochs": 3}, {"privacy": Privacy(8, clip_norm=2)}):
        with pytest.raises(InputError, match="not trained under this budget"):
            train(new_module(**settings | changes), samples, resume=saved)
    torch.save({key: value for key, value in torch.load(saved).items() if key != "budget"}, saved)
    with pytest.raises(InputError, match="not trained under this budget"):
        train(new_module(**settings), samples, resume=saved)


def test_a_run_resumes_from_its_own_file_and_states_what_it_spent(new_module, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    draw, epochs = PoissonBatches.__iter__, []

    def crash_in_second_epoch(batches):
        epochs.append(len(batches))
        if len(epochs) == 2:
            raise InterruptedError
        yield from draw(batches)

    def run():
        make = lambda: new_module(epochs=3, batch_size=4, lora=Lora())  # noqa: E731
        fitting.fit(
            make, SampleLists(notes(6), notes(1), 4), tmp_path / "resume.ckpt", Trainers(Hardware("cpu")), "private"
        )

    monkeypatch.setattr(PoissonBatches, "__iter__", crash_in_second_epoch)
    with pytest.raises(InterruptedError):
        run()
    assert torch.load(tmp_path / "resume.ckpt")["budget"]["steps_taken"] == 2
    run()
    stated, accountant = statement(tmp_path / "out"), RDPAccountant()
    accountant.history = [(stated.pop("noise_multiplier"), 4 / 6, 4)]
    assert 7.99 <= stated.pop("epsilon") == accountant.get_epsilon(1e-5) <= 8
    terms = {"delta": 1e-5, "sample_rate": 4 / 6, "steps": 4, "accountant": "rdp", "unit": "document", "clip_norm": 1}
    assert stated == terms


def test_a_provider_is_drawn_whole_and_nothing_is_logged(new_module, tmp_path):
    samples, module = notes(12, providers=3), new_module(epochs=2, privacy=Privacy(8, unit="provider"), batch_size=2)
    steps = train(module, samples, logger=CSVLogger(tmp_path / "logs"), log_every_n_steps=1)
    for ids in steps.ids:
        providers = {sample.group for sample in samples if sample.id in ids}
        assert len(ids) == 4 * len(providers)
    assert (statement(module.out)["sample_rate"], len(steps.ids)) == (2 / 3, 3)
    assert not module.trainer.callback_metrics
    assert not list(tmp_path.rglob("metrics.csv"))


def test_units_are_drawn_independently_over_processes():
    shares = [PoissonBatches(range(40), 4, rank, 3) for rank in range(3)]
    batches = [[unit for part in parts for unit in part] for _ in range(300) for parts in zip(*shares, strict=True)]
    sizes = np.array([len(batch) for batch in batches])
    assert sizes.min() == 0
    assert (sizes.mean(), sizes.var()) == (pytest.approx(4, abs=0.2), pytest.approx(3.6, abs=0.6))
    assert np.bincount(np.concatenate(batches).astype(int)) / len(batches) == pytest.approx([0.1] * 40, abs=0.035)


@pytest.mark.parametrize(("epsilon", "noise"), [(8, 0.5767822266), (32, 0.3824234009)])
def test_the_papers_noise_multipliers(epsilon, noise):
    batches = PoissonBatches(range(10_194), 64)
    assert Budget(Privacy(epsilon), batches.sample_rate, batches.steps_for(10)).noise_multiplier == pytest.approx(noise)


def test_the_prv_accountant_needs_less_noise_and_keeps_the_budget():
    loose, tight = (Budget(Privacy(4, accountant=name), 1.0, 2) for name in ("rdp", "prv"))
    for _ in range(2):
        tight.spend_step()
    assert tight.noise_multiplier < loose.noise_multiplier
    assert 3.95 < tight.statement()["epsilon"] <= 4


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"accumulate_grad_batches": 2}, "accumulate_grad_batches"),
        ({"gradient_clip_val": 1.0}, "gradient_clip_val"),
        ({"precision": "16-true"}, "precision"),
        ({"precision": "bf16-true"}, "precision"),
        ({"max_epochs": -1}, "max_epochs"),
        ({"overfit_batches": 1}, "overfit_batches"),
        ({"detect_anomaly": True}, "detect_anomaly"),
    ],
)
def test_trainer_settings_that_void_the_guarantee_are_refused(new_module, options, named):
    with pytest.raises(InputError, match=named):
        train(new_module(), notes(6), **options)


def test_early_stopping_and_sharding_are_refused(new_module):
    module = new_module()
    with pytest.raises(InputError, match="EarlyStopping"):
        train(module, notes(6), EarlyStopping("val_anls"))
    module.trainer._accelerator_connector.strategy = FSDPStrategy()  # Lightning offers it on GPUs only
    with pytest.raises(InputError, match="`strategy`"):
        module.configure_callbacks()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"stop_loss": 0.0}, "stop_loss"),
        ({"patience": 2}, "patience"),
        ({"privacy": None}, "needs a budget"),
        ({"batch_size": 7}, "only 6 documents"),
        ({"privacy": Privacy(8, delta=0.2)}, "published whole"),
        ({"privacy": Privacy(8, unit="provider")}, "`group` on every sample"),
        ({"privacy": Privacy(0.001)}, "finds no noise"),
    ],
)
def test_recipes_that_void_the_guarantee_are_refused(new_module, changes, named):
    with pytest.raises(InputError, match=named):
        train(new_module(**changes), [replace(sample, group=None) for sample in notes(6)])


@pytest.mark.parametrize("field", ["epsilon", "delta", "clip_norm", "pass_size"])
@pytest.mark.parametrize("value", [0, -1])
def test_a_budget_out_of_range_is_refused(field, value):
    with pytest.raises(InputError, match=field):
        Privacy(**{"epsilon": 8, field: value})


def test_mixed_precision_keeps_the_clip_norm(vt5_folder, invoices, tmp_path, monkeypatch):
    monkeypatch.setattr("lit_mia.training.private.optimizer._secret_noise", torch.zeros_like)
    recipe = Recipe(epochs=1, batch_size=1, lora=Lora(), privacy=Privacy(8, clip_norm=0.01))
    module = PrivateFineTune(str(vt5_folder), str(tmp_path / "out"), recipe)
    (gradient,) = train(module, invoices[:1], precision="bf16-mixed").gradients
    assert gradient.norm().item() == pytest.approx(0.01, rel=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("lora", [None, Lora()])
def test_a_gpu_gives_the_gradient_that_a_cpu_gives_by_hand(vt5_folder, invoices, lora, tmp_path, monkeypatch):
    monkeypatch.setattr("lit_mia.training.private.optimizer._secret_noise", torch.zeros_like)
    recipe = Recipe(epochs=1, batch_size=len(invoices), lora=lora, privacy=Privacy(8, clip_norm=0.1))
    module = PrivateFineTune(str(vt5_folder), str(tmp_path / "out"), recipe)
    expected = clipped(by_hand(module, [[sample] for sample in invoices]), 0.1).mean(0)
    (gradient,) = train(module, invoices, accelerator="cuda", devices=1).gradients
    assert (gradient.cpu() - expected).norm() < 1e-2 * expected.norm()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_noise_is_standard_and_does_not_follow_the_seed(device):
    from lit_mia.training.private.optimizer import _secret_noise

    draws = []
    for _ in range(2):
        torch.manual_seed(0)
        draws.append(_secret_noise(torch.zeros(1_000_000, device=device)))
    torch.testing.assert_close(torch.stack(draws).cov(), torch.eye(2, device=device), atol=0.01, rtol=0)
