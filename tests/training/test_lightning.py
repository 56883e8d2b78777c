"""What a Lightning user expects."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from lightning import Callback, Trainer

import lit_mia
from lit_mia.cli import main
from lit_mia.data.batches import SampleLists
from lit_mia.models.chat import Chat
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.opening import open_local
from lit_mia.runner import training_key
from lit_mia.training.distil import Distil
from lit_mia.training.finetune import FineTune
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.recipe import Lora, Privacy, Recipe
from tests.codes import records
from tests.layouts import write_jsonl
from tests.runs import write_config
from tests.tiny_chat import write_smolvlm
from tests.tiny_documents import write_donut, write_pix2struct
from tests.tiny_vt5 import write_vt5
from tests.training.private_runs import QUIET, notes

pytestmark = pytest.mark.filterwarnings("ignore:LightningCLI's args")
PRIVATE = Recipe(lora=Lora(), privacy=Privacy(8))


def test_the_trainer_key_gives_each_model_its_own_loggers_callbacks_and_profiler(llama, tmp_path):
    trainer = {
        "logger": {"class_path": "CSVLogger", "init_args": {"save_dir": str(tmp_path / "logs")}},
        "callbacks": [{"class_path": "LearningRateMonitor"}],
        "profiler": {"class_path": "SimpleProfiler", "init_args": {"dirpath": str(tmp_path), "filename": "profile"}},
        "strategy": "auto",
    }
    settings = {"data": write_jsonl(tmp_path / "data.jsonl", records(3)), "attacks": ["calibrated"], "out": tmp_path}
    assert (
        main(["run", write_config(tmp_path / "run.yaml", base=llama, train={"epochs": 1}, trainer=trainer, **settings)])
        == 0
    )
    logs = [file.read_text() for file in tmp_path.glob("logs/*/*/metrics.csv")]
    assert len(logs) == 3
    assert all("lr-AdamW" in log and "train_loss" in log for log in logs)
    assert "training_step" in (tmp_path / "fit-profile.txt").read_text()
    assert main(["run", str(tmp_path / "config.yaml"), "--trainer.log_every_n_steps=5"]) == 0


def test_from_python_it_takes_objects_and_refuses_what_the_recipe_sets(llama, tmp_path):
    class Counting(Callback):
        fits = 0

        def on_fit_start(self, *_):
            self.fits += 1

    def audit(**trainer):
        data = write_jsonl(tmp_path / "data.jsonl", records(3))
        lit_mia.audit(llama, data, base=llama, attacks=["calibrated"], out=tmp_path, trainer=trainer)

    audit(callbacks=[counting := Counting()])
    assert counting.fits == 2
    for wrong, message in (({"max_epochs": 2}, "the recipe's `epochs`"), ({"loger": True}, "loger")):
        with pytest.raises(lit_mia.InputError, match=message):
            audit(**wrong)


@pytest.mark.parametrize(
    ("module", "recipe"), [(FineTune, Recipe()), (Distil, Recipe(lora=Lora())), (PrivateFineTune, PRIVATE)]
)
def test_load_from_checkpoint_gives_the_trained_model(llama, tmp_path, module, recipe):
    trained, trainer = (
        module(Chat(str(llama), max_answer_tokens=3), str(tmp_path / "out"), recipe),
        Trainer(max_epochs=1, limit_val_batches=0, default_root_dir=tmp_path, **QUIET),
    )
    trainer.fit(trained, SampleLists(notes(4)))
    loaded, queries = module.load_from_checkpoint(trainer.checkpoint_callback.best_model_path), notes(2)[1].queries
    assert (loaded.recipe, loaded.model.max_answer_tokens) == (recipe, 3)
    torch.testing.assert_close(loaded.eval()(queries), trained.eval()(queries))
    assert not torch.allclose(loaded(queries), Chat(str(llama)).losses(queries))


def test_fit_records_what_it_did_and_a_checkpoint_does_not_override_the_command(llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ["--data=Files", f"--data.path={write_jsonl(tmp_path / 'data.jsonl', records(8))}", "--data.batch_size=4"]
    command = ["fit", "--model=FineTune", f"--model.base={llama}", *data]
    assert main([*command, "--model.out=first", "--trainer.max_epochs=7"]) == 0
    [saved] = tmp_path.glob("checkpoints/**/*.ckpt")
    assert main([*command, "--model.out=second", "--trainer.max_epochs=8", f"--ckpt_path={saved}"]) == 0
    recipes = [read_manifest(name)["recipe"] for name in ("first", "second")]
    assert [(recipe["epochs"], recipe["batch_size"]) for recipe in recipes] == [(7, 4), (8, 4)]


@pytest.mark.parametrize("write", [write_vt5, write_donut, write_pix2struct, write_smolvlm])
@pytest.mark.parametrize("module", [FineTune, PrivateFineTune])
def test_media_are_decoded_by_the_loaders_workers(write, module, invoices, tmp_path, monkeypatch):
    from PIL import Image

    trained = module(str(write(tmp_path / "base")), str(tmp_path / "out"), PRIVATE if module.is_private else None)
    main_process, open_image = os.getpid(), Image.open

    def only_in_workers(*given, **options):
        assert os.getpid() != main_process
        return open_image(*given, **options)

    monkeypatch.setattr(Image, "open", only_in_workers)
    trainer = Trainer(max_epochs=1, limit_val_batches=0, enable_checkpointing=False, **QUIET)
    trainer.fit(trained, SampleLists(invoices[:4], num_workers=1))
    assert trainer.global_step == 2


def test_half_precision_weights_are_trained_and_kept_in_float32(llama, tmp_path):
    base = Chat(str(llama), dtype="bfloat16")
    module = FineTune(base, str(tmp_path / "out"), Recipe(rate=3e-5, warmup=0))
    Trainer(max_steps=1, limit_val_batches=0, enable_checkpointing=False, **QUIET).fit(module, SampleLists(notes(2)))
    before, after = (model.layer("last_fc2").weight for model in (Chat(str(llama)), open_local(str(tmp_path / "out"))))
    assert (after != before).float().mean() > 0.99


def test_regrouping_documents_changes_what_a_private_model_was_trained_on(llama):
    base, by_provider = Chat(str(llama)), replace(PRIVATE, privacy=Privacy(8, unit="provider"))
    assert training_key(base, notes(6, 2), by_provider) != training_key(base, notes(6, 3), by_provider)
    assert training_key(base, notes(6, 2), PRIVATE) == training_key(base, notes(6, 3), PRIVATE)


def test_importing_the_package_changes_no_environment_variable():
    code = (
        "import json, os, lightning, sklearn.cluster, torch._dynamo; before = dict(os.environ);"
        "import lit_mia.experiment.series, lit_mia.cli; print(json.dumps(list(os.environ.items() ^ before.items())))"
    )
    assert json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) == []
