import json

import pytest
import torch

import lit_mia
from lit_mia.errors import InputError
from lit_mia.models.opening import open_local
from lit_mia.studies.canaries import Canaries
from lit_mia.training.recipe import Hardware, Privacy, Recipe
from tests.tiny_chat import write_gpt2, write_qwen2_audio
from tests.tiny_documents import write_donut, write_pix2struct
from tests.tiny_vt5 import write_vt5


@pytest.fixture
def audit(tmp_path):
    data = tmp_path / "notes.jsonl"
    lines = [{"id": str(n), "question": f"{n}?", "answer": str(n * 7), "member": n < 2} for n in range(4)]
    data.write_text("\n".join(map(json.dumps, lines)))
    settings = {"base": write_gpt2(tmp_path / "base"), "attacks": ["loss_ta"], "out": tmp_path / "out"}
    return lambda **more: lit_mia.audit(None, data, **settings | {"hardware": Hardware("cpu")} | more)


@pytest.mark.parametrize("broken", [True, False], ids=["without noise", "real"])
def test_the_audit_catches_a_broken_trainer_and_not_the_real_one(audit, broken, tmp_path, monkeypatch):
    if broken:
        monkeypatch.setattr("lit_mia.training.private.optimizer._secret_noise", torch.zeros_like)
    recipe = Recipe(epochs=20, rate=1e-2, batch_size=8, privacy=Privacy(1))
    results = audit(train=recipe, canaries=Canaries(count=64, guesses=40))
    study = results["studies"]["canaries"]
    assert 0.99 <= study["claimed_epsilon"] <= 1 < study["largest_provable_epsilon"]
    assert study["refuted"] is broken
    assert f"got {study['right']} right" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("write", [write_vt5, write_donut, write_pix2struct, write_qwen2_audio])
def test_every_family_can_read_its_canaries(write, tmp_path):
    base = open_local(str(write(tmp_path)))
    queries = [query for sample in Canaries(3, 2).drawn(base, seed=0)[0] for query in sample.queries]
    assert not base.problems(queries)
    assert base.losses(queries).isfinite().all()


def test_coins_are_fair_and_a_seed_repeats_them(tmp_path):
    base = open_local(str(write_gpt2(tmp_path)))
    (samples, coins), again, other = (Canaries(2000, 2).drawn(base, seed) for seed in (0, 0, 1))
    assert (samples, coins.tolist()) == (again[0], again[1].tolist())
    assert coins.sum() == pytest.approx(1000, abs=80)
    assert (coins == other[1]).mean() == pytest.approx(0.5, abs=0.04)
    assert len({sample.group for sample in samples}) == 2000


def test_settings_that_cannot_be_audited_are_refused_before_training(audit):
    with pytest.raises(InputError, match="guesses"):
        Canaries(count=10, guesses=11)
    with pytest.raises(InputError, match="need `train`"):
        audit(canaries=Canaries())
    with pytest.raises(InputError, match=r"(?s)FSDP.*only 2 documents"):
        audit(train=Recipe(batch_size=3, privacy=Privacy(8)), hardware=Hardware(strategy="fsdp"), dry_run=True)
