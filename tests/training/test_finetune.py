import os
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from lightning.pytorch.strategies import FSDPStrategy
from torch.distributed.fsdp import FullyShardedDataParallel

from lit_mia.errors import InputError
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.opening import base_of, open_local
from lit_mia.models.vt5 import VT5
from lit_mia.runner import Runner
from lit_mia.store import Store
from lit_mia.training import fit
from lit_mia.training.distil import Distil, snapshot_folder
from lit_mia.training.finetune import FineTune
from lit_mia.training.query_set import answered_by
from lit_mia.training.recipe import Hardware, Lora, Recipe

RECIPE = Recipe(epochs=3, rate=3e-3)


@pytest.fixture
def base(vt5_folder):
    return VT5(str(vt5_folder), max_tokens=48, max_answer_tokens=10)


@pytest.fixture
def train(base, invoices, tmp_path):
    def train(recipe=RECIPE, name="model", samples=invoices[:4], base=base, hardware=None, **options):
        runner = Runner(Store(tmp_path / "store"), hardware or Hardware("cpu"))
        return runner.train(base, samples, recipe, tmp_path / name, title="", **options)

    return train


def losses(model, samples):
    return model.losses([query for sample in samples for query in sample.queries]).detach().cpu()


@pytest.mark.parametrize(
    "changes",
    [{}, {"optimizer": "adam", "decay": "cosine"}, {"optimizer": "adafactor"}, {"lora": Lora(), "rate": 0.03}],
)
def test_training_lowers_the_loss_and_records_its_base(train, base, invoices, changes):
    before = losses(base, invoices[:4])
    model = open_local(train(replace(RECIPE, **changes)).name)
    assert losses(model, invoices[:4]).mean() < before.mean() - 0.1
    assert torch.equal(losses(base, invoices[:4]), before)
    assert base_of(model).fingerprint == base.fingerprint
    assert (read_manifest(model.name)["recipe"]["epochs"], bool(model.adapter), model.max_tokens) == (
        3,
        "lora" in changes,
        48,
    )
    assert model.media_encoder_fingerprint() == base.media_encoder_fingerprint()


@pytest.mark.parametrize(("is_fast", "used"), [(True, "bf16-mixed"), (False, "32-true")])
def test_bfloat16_is_never_emulated(train, monkeypatch, is_fast, used):
    monkeypatch.setattr(fit, "has_fast_bfloat16", lambda _: is_fast)
    model = train(Recipe(epochs=1, precision="bf16-mixed"))
    assert read_manifest(model.name)["recipe"]["precision"] == used


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["auto", "fsdp"])
def test_training_on_a_gpu(train, base, invoices, strategy):
    model = train(hardware=Hardware("cuda", strategy=strategy))
    assert losses(model, invoices[:4]).mean() < losses(base, invoices[:4]).mean() - 0.1


@pytest.mark.parametrize("changes", [{}, {"lora": Lora(), "rate": 0.03}], ids=["full", "lora"])
def test_fsdp_trains_the_same_model_as_ddp(train, invoices, monkeypatch, changes):
    """Lightning keeps FSDP to GPUs, so this wraps the module by hand. One process shards nothing."""

    class OnCpu(FSDPStrategy):
        def _setup_model(self, model):
            return FullyShardedDataParallel(model, device_id=torch.device("cpu"), **self.kwargs)

    def trained(name, strategy):
        monkeypatch.setattr("lit_mia.training.trainer._strategy", lambda _: strategy)
        try:
            with patch.dict(os.environ):
                return train(replace(RECIPE, **changes), name)
        finally:
            torch.distributed.destroy_process_group()

    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    plain, wrapped = trained("plain", "ddp_find_unused_parameters_true"), trained("wrapped", OnCpu())
    assert torch.allclose(losses(wrapped, invoices), losses(plain, invoices), atol=1e-4)


def test_a_resumed_run_ends_as_an_unbroken_one_whatever_the_order_of_rows(train, invoices, monkeypatch):
    epochs = []

    class Interrupted(FineTune):
        def on_train_epoch_start(self):
            super().on_train_epoch_start()
            epochs.append(self.current_epoch)
            if epochs == [0, 1, 2]:
                raise OSError("power cut")

    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(OSError, match="power cut"):
        train(module=Interrupted)
    resumed = train(module=Interrupted)
    assert epochs == [0, 1, 2, 2]
    assert torch.equal(losses(resumed, invoices), losses(train(name="unbroken", samples=invoices[3::-1]), invoices))


def test_early_stopping_keeps_the_best_epoch(train, invoices):
    scores, kept = iter([0.2, 0.9, 0.5, 0.4]), []

    class Scripted(FineTune):
        def validation_step(self, batch, batch_idx):
            super().validation_step(batch, batch_idx)
            self.anls.reset()
            self.anls.mean_value += next(scores)
            self.anls.weight += 1
            kept.append(losses(self.model, invoices[:1]))

    model = train(replace(RECIPE, epochs=9, patience=2), validation=invoices[4:5], module=Scripted)
    assert len(kept) == 4
    torch.testing.assert_close(losses(model, invoices[:1]), kept[1])


def test_running_out_of_memory_splits_the_batch(train, base, invoices):
    sizes = set()

    class Cramped(FineTune):
        def training_step(self, batch, batch_idx):
            sizes.add(len(batch))
            if len(batch) > 2:
                raise torch.OutOfMemoryError
            return super().training_step(batch, batch_idx)

    model = train(replace(RECIPE, batch_size=4), module=Cramped)
    assert sizes == {4, 2}
    assert losses(model, invoices[:4]).mean() < losses(base, invoices[:4]).mean()


@pytest.mark.parametrize("lora", [None, Lora()], ids=["full", "lora"])
def test_recomputed_activations_train_the_same_model(train, invoices, llama, lora):
    class Cramped(FineTune):
        def training_step(self, batch, batch_idx):
            if not any(getattr(part, "gradient_checkpointing", False) for part in self.modules()):
                raise torch.OutOfMemoryError
            return super().training_step(batch, batch_idx)

    texts = [replace(sample, media=(), ocr=()) for sample in invoices[:4]]
    for number, own in enumerate([{}, {"base": open_local(str(llama)), "samples": texts}]):
        recipe, samples = replace(RECIPE, batch_size=1, lora=lora), own.get("samples", invoices[:4])
        plain, cramped = train(recipe, f"plain{number}", **own), train(recipe, f"tight{number}", module=Cramped, **own)
        torch.testing.assert_close(losses(cramped, samples), losses(plain, samples))


def test_a_folder_trained_on_other_data_is_neither_reused_nor_overwritten(train, invoices):
    fingerprint = train().fingerprint
    with pytest.raises(InputError, match="does not show that it was trained"):
        train(samples=invoices[1:5])
    assert train().fingerprint == fingerprint


def test_a_proxy_learns_the_black_boxes_answers_and_stops_near_zero_loss(train, invoices, tmp_path):
    query_set = answered_by(invoices[:2], lambda query: "no")
    recipe = Recipe(epochs=200, rate=0.02, stop_loss=0.05, decay="none", warmup=0)
    proxy = train(recipe, samples=query_set, module=lambda *arguments: Distil(*arguments, snapshots=[1, 199]))
    assert set(proxy.answer(invoices[0].queries)) == {"no"}
    assert [snapshot_folder(tmp_path / "model", epoch).exists() for epoch in (1, 199)] == [True, False]
