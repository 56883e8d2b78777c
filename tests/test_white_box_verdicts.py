"""Whole audits of small models that are really trained."""

import shutil
import string
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from lit_mia import InputError
from lit_mia.attacks.docmia import FL
from lit_mia.data.files import Files
from lit_mia.models.chat import Chat
from lit_mia.report.terminal import summary
from lit_mia.runner import Runner
from lit_mia.store import Store
from lit_mia.training.recipe import Recipe
from tests import codes
from tests.codes import outcome, reasons, records, word
from tests.layouts import write_jsonl

ATTACKS = ["score_ta", "loss_ta", "min_k_pp", "calibrated", "weight_change"]
FEW = records(16)


def trained(folder, llama, rows, recipe):
    samples = Files(write_jsonl(folder / "train.jsonl", rows)).split.training
    return Runner(Store(folder / "store")).helper_model(Chat(str(llama), max_answer_tokens=12), samples, recipe)


@pytest.fixture(scope="module")
def leaky(tmp_path_factory, llama):
    return trained(tmp_path_factory.mktemp("leaky"), llama, FEW, Recipe(epochs=150, rate=1e-2, batch_size=16))


@pytest.fixture
def audit(tmp_path, llama, shared_store):
    return lambda model, rows, **more: codes.audit(
        tmp_path, model, rows, llama, store=shared_store, **{"attacks": ATTACKS} | more
    )


def test_a_model_that_was_trained_on_other_records_passes_with_a_remark_on_its_answers(audit, tmp_path, llama):
    model = trained(tmp_path, llama, records(300, seed=1), Recipe(epochs=10, rate=3e-3, batch_size=16))
    results = audit(model, records())
    assert outcome(results) == ("no_leak_found", True, [])
    assert "almost no answer right" in summary(results)


def test_a_leak_is_reported_by_its_worst_case(audit, leaky):
    results = audit(leaky, FEW)
    assert outcome(results)[::2] == ("leak", [])
    assert results["worst_case"]["auc"] == max(results["attacks"][name]["auc"] for name in ATTACKS) == 1
    assert set(results["control"]["auc"]) == set(ATTACKS) - {"score_ta"}  # the base is not made to answer


def test_a_slow_attack_is_run_on_the_base_only_if_the_verdict_rests_on_it(audit, leaky):
    probe = FL(max_steps=20, tau=1e-2)
    assert set(audit(leaky, FEW, attacks=["loss_ta", probe])["control"]["auc"]) == {"loss_ta"}
    results = audit(leaky, FEW, attacks=[probe])
    assert (outcome(results)[0], set(results["control"]["auc"])) == ("leak", {"fl"})


def test_a_model_that_never_stops_is_seen_to_leak_from_its_answers(audit, tmp_path, llama):
    rows = [row | {"answer": row["answer"] + "xyxyxyxyxyxy"} for row in FEW]
    model = trained(tmp_path, llama, rows, Recipe(epochs=150, rate=1e-2, batch_size=16))
    assert outcome(audit(model, FEW, answers_only=True, attacks=None))[0] == "leak"


def test_the_untouched_base_is_not_accused_where_members_answers_are_shorter(audit, llama):
    rows = [row | {"answer": word(row["id"], letters=string.digits, length=8 - 2 * row["member"])} for row in records()]
    results = audit(Chat(str(llama), max_answer_tokens=12), rows, attacks=["loss_ta", "zlib", "calibrated"])
    assert outcome(results)[:2] == ("inconclusive", False)
    assert {"fit", "blind", "control"} <= set(outcome(results)[2])
    assert "shifted" in reasons(results)


def test_the_untouched_base_does_not_pass_for_a_clean_fine_tune(audit, llama):
    results = audit(Chat(str(llama), max_answer_tokens=12), records())
    assert outcome(results) == ("inconclusive", False, ["form", "fit"])


@pytest.mark.parametrize("answers_only", [False, True])
@pytest.mark.parametrize(("value", "dtype"), [(torch.nan, "float32"), (1e6, "float16")])
def test_a_model_whose_numbers_are_not_finite_is_refused_by_its_dtype(
    audit, leaky, tmp_path, value, dtype, answers_only
):
    folder = shutil.copytree(leaky.path, tmp_path / "broken")
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.0.mlp.down_proj.weight"][0, 0] = value
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match=f"not finite in {dtype}"):
        audit(replace(leaky, path=str(folder), dtype=dtype), FEW, answers_only=answers_only, attacks=["score_ta"])


def test_cut_and_unspellable_text_is_noted_under_answers_only(tmp_path, vt5_folder, invoices_file):
    import lit_mia
    from lit_mia.models.vt5 import VT5

    model = VT5(str(vt5_folder), max_tokens=16, max_answer_tokens=2)
    results = lit_mia.audit(model, invoices_file, answers_only=True, out=tmp_path)
    assert "For 24 questions the text is longer than the model reads" in " ".join(results["notes"])
