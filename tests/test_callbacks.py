import pytest
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer

import lit_mia
from lit_mia.data.files import Files
from lit_mia.training.finetune import FineTune
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.recipe import Privacy, Recipe
from tests import tickets
from tests.tickets import COUNT, ticket

SIDES = [ticket(n) for n in range(COUNT)], [ticket(n) for n in range(COUNT, 2 * COUNT)]
QUIET = {"accelerator": "cpu", "enable_checkpointing": False, "enable_progress_bar": False, "logger": False}


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_a_trainer_logs_leakage_and_trains_the_same_model(llama, tmp_path):
    logged, models = [], []
    callback = lit_mia.LeakageTrainerCallback(*SIDES, every=4, log=logged.append)
    for name in ("plain", "watched"):
        torch.manual_seed(0)
        lora = LoraConfig(lora_dropout=0.3, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = tickets.trained(llama, tmp_path / name, epochs=10, lora=lora, save_strategy="no")
        if name == "watched":
            trainer.add_callback(callback)
        trainer.train()
        models.append(trainer.model)
    assert_same_weights(*models)
    history = [entry for entry in trainer.state.log_history if "leakage/auc" in entry]
    assert ([entry["step"] for entry in history], len(logged)) == ([0, 4, 8, 10], 4)
    assert history[-1]["leakage/held_out_loss"] < history[0]["leakage/held_out_loss"]


def test_a_trainer_stops_once_a_secret_can_be_extracted_and_an_audit_agrees(llama, tmp_path):
    trainer = tickets.trained(llama, tmp_path, save_strategy="no")
    trainer.add_callback(callback := lit_mia.LeakageTrainerCallback(*SIDES, every=10, max_extracted=0))
    trainer.train()
    trainer.save_model()
    *before, last = (entry["leakage/members_extracted"] for entry in callback.history)
    assert (any(before), last > 0, trainer.state.global_step < 160) == (False, True, True)
    audit = lit_mia.audit(tmp_path / "sft", base=llama, attacks=["loss_sum"], out=tmp_path, **tickets.files(tmp_path))
    assert audit["extraction"]["members_extracted"] == last


class Own(LightningModule):
    def __init__(self, folder):
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(folder, attention_dropout=0.2).train()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def train_dataloader(self):
        rows = self.tokenizer.apply_chat_template([row["messages"] for row in SIDES[0]], return_tensors="pt")
        return torch.utils.data.DataLoader(rows["input_ids"], 6, shuffle=True)

    def training_step(self, batch):
        return self.network(batch, labels=batch).loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)


def fitted(llama, epochs, **settings):
    torch.manual_seed(0)
    trainer, module = Trainer(max_epochs=epochs, **QUIET | settings), Own(llama)
    trainer.fit(module)
    return trainer, module


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_lightning_logs_leakage_and_trains_the_same_model(llama, tmp_path, precision):
    callback = lit_mia.LeakageCallback(*SIDES, AutoTokenizer.from_pretrained(llama), every=4)
    watched = fitted(llama, 5, callbacks=[callback], logger=CSVLogger(tmp_path), precision=precision)[1]
    assert_same_weights(fitted(llama, 5, precision=precision)[1], watched)
    assert [entry["step"] for entry in callback.history] == [0, 4, 8, 10]
    assert "leakage/auc" in next(tmp_path.glob("**/metrics.csv")).read_text()


def test_lightning_stops_at_the_limit(llama):
    callback = lit_mia.LeakageCallback(*SIDES, AutoTokenizer.from_pretrained(llama), every=10, max_auc=0.95)
    trainer, _ = fitted(llama, 100, callbacks=[callback])
    *before, last = (entry["leakage/auc"] for entry in callback.history)
    assert max(before) <= 0.95 < last
    assert trainer.global_step == callback.history[-1]["step"] < 200


def test_by_default_it_measures_few_records_for_each_one_trained_on(llama):
    callback = lit_mia.LeakageCallback(*SIDES, AutoTokenizer.from_pretrained(llama), records=2)
    fitted(llama, 30, callbacks=[callback])
    assert 2 < len(callback.history) <= 0.06 * 30 * COUNT / 4


def test_it_watches_our_own_modules_but_may_not_stop_private_training(vt5_folder, invoices_file, tmp_path):
    rows = invoices_file.read_text().splitlines()
    sides = [invoices_file.with_name(f"{name}.jsonl") for name in ("in", "out")]
    for path, own in zip(sides, (rows[:4], rows[4:8]), strict=True):
        path.write_text("\n".join(own))

    def fit(module, **limits):
        callback = lit_mia.LeakageCallback(*sides, **limits)
        Trainer(max_epochs=1, callbacks=[callback], limit_val_batches=0, **QUIET).fit(module, Files(invoices_file))
        return callback.history

    assert len(fit(FineTune(str(vt5_folder), str(tmp_path / "plain")))) == 2
    with pytest.raises(lit_mia.InputError, match="void the privacy guarantee"):
        fit(PrivateFineTune(str(vt5_folder), str(tmp_path / "dp"), Recipe(privacy=Privacy(8))), max_auc=0.7)
