"""Extraction, checkpoints and remedies, on a tiny model that recites its tickets."""

import csv
import json
import stat
from collections import Counter

import pandas as pd
import pytest
import torch
import yaml
from transformers import AutoModelForCausalLM, AutoTokenizer

import lit_mia
from lit_mia.cli import main
from lit_mia.data.files import Files
from lit_mia.evaluation.remedies import remedies
from lit_mia.models.vt5 import VT5
from lit_mia.report.terminal import summary
from lit_mia.signals.redaction import RedactedAnswers
from lit_mia.studies.extraction import Extraction
from lit_mia.training.recipe import Recipe
from tests import tickets
from tests.evaluation.made_up import findings_of
from tests.runs import read_results
from tests.tickets import COUNT, secrets, ticket


@pytest.fixture(scope="module")
def folder(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    trainer = tickets.trained(llama, folder, save_strategy="steps", save_steps=20)
    trainer.train()
    trainer.save_model()
    (folder / "policy.yaml").write_text("max_extracted: {email: 0, number: 0}")
    return folder


@pytest.fixture(scope="module")
def audit(folder, llama):
    def run(name, **settings):
        usual = {"base": llama, "out": folder / name, "store": folder / "store", "checkpoints": 0}
        return lit_mia.audit(settings.pop("model", folder / "sft"), **tickets.files(folder) | usual | settings)

    return run


@pytest.fixture(scope="module")
def results(audit, folder):
    return audit("out", policy=folder / "policy.yaml", show_text=True, checkpoints=8)


@torch.no_grad()
def generated(folder):
    network, tokenizer = (kind.from_pretrained(folder / "sft") for kind in (AutoModelForCausalLM, AutoTokenizer))
    for number in range(COUNT):
        text = tokenizer.apply_chat_template(ticket(number)["messages"], tokenize=False)
        for field, role, secret in zip(("email", "number"), ("user", "assistant"), secrets(number), strict=True):
            start = tokenizer(text[: text.index(secret)], return_tensors="pt", add_special_tokens=False)
            given = network.generate(**start, do_sample=False, max_new_tokens=len(secret))
            if tokenizer.decode(given[0]).endswith(secret):
                yield f"train.jsonl:{number + 1}", field, role


def test_it_reports_what_generate_gives_back_in_either_role(results, folder):
    rows = csv.DictReader((folder / "out/extracted.csv").read_text().splitlines())
    said = {(r["id"], r["field"], r["role"]) for r in rows if r["greedy"] == "1" and r["field"] in ("email", "number")}
    true = set(generated(folder))
    assert (said, {role for *_, role in true}) == (true, {"user", "assistant"})
    extraction = results["extraction"]
    assert (extraction["members_extracted"], extraction["non_members_sampled"]) == (len({i for i, *_ in true}), 0)
    assert extraction["by_field"]["email"]["members_extracted"] == sum(field == "email" for _, field, _ in true)


@pytest.mark.parametrize("settings", [{"attacks": ["loss_ta"]}, {"attacks": ["loss_ta"], "base": None}])
def test_identifiers_need_neither_references_nor_a_base(audit, results, settings):
    found = audit("fewer", **settings)["extraction"]
    assert all(found["by_field"][name] == results["extraction"]["by_field"][name] for name in ("email", "number"))
    assert found["non_members_sampled"] == 0


def test_only_the_private_files_hold_text(results, folder):
    private = {"exposed.html", "tokens.parquet"}
    texts = [path.read_text() for path in (folder / "out").glob("*.*") if path.name not in private]
    assert not [secret for n in range(COUNT) for secret in secrets(n) if secret in summary(results) + "".join(texts)]
    assert {stat.S_IMODE((folder / "out" / name).stat().st_mode) for name in private} == {0o600}
    table = pd.read_parquet(folder / "out/tokens.parquet")
    first = table[(table.id == results["extraction"]["records"][0]["id"]) & table.extracted]
    assert "".join(first[first.field == "email"].text) in [secrets(number)[0] for number in range(COUNT)]
    assert (table.id.nunique(), table[~table.member].extracted.any()) == (2 * COUNT, False)


def test_no_text_is_written_unless_it_is_asked_for(audit, folder):
    audit("plain", attacks=["loss_ta"])
    assert not [*folder.glob("plain/exposed.html"), *folder.glob("plain/*.parquet")]


def test_the_named_checkpoint_meets_the_policy_and_the_next_does_not(results, audit, folder):
    curve = results["checkpoints"]
    names = [point["name"] for point in curve["points"]]
    assert (names, results["policy"]["met"]) == ([f"checkpoint-{20 * n}" for n in range(1, 9)], False)
    last = curve["last_within_policy"]
    assert results["remedies"][0]["text"].startswith(last)
    policy = {"policy": folder / "policy.yaml"}
    again = [audit("again", model=folder / "sft" / name, **policy) for name in (last, names[names.index(last) + 1])]
    assert [one["policy"]["met"] for one in again] == [True, False]
    assert again[0]["loss"]["non_members"] == pytest.approx(curve["points"][names.index(last)]["held_out_loss"])


def test_the_remedies_follow_from_the_figures(results):
    texts = {remedy["name"]: remedy["text"] for remedy in results["remedies"]}
    assert list(texts) == ["use_checkpoint", "mask_fields", "mask_users", "train_privately"]
    assert {"email", "number"} == set(texts["mask_fields"].partition(".")[0].rpartition(": ")[2].split(", "))


def test_the_written_config_trains_privately_on_the_same_files(results, folder):
    config = folder / "out/private.yaml"
    assert yaml.safe_load(config.read_text())["members"] == str(folder / "train.jsonl")
    assert main(["run", str(config), "--attacks=loss_ta"]) == 3  # too few records to vouch for
    private = read_results(folder / "out/private")
    assert (round(private["model"]["privacy"]["epsilon"]), private["extraction"]["members_extracted"]) == (8, 0)


def test_a_pattern_of_the_users_is_a_field(audit, results):
    own = Extraction({"code": r"Account (\d+)"})
    found = audit("pattern", attacks=["loss_ta"], extraction=own)["extraction"]["by_field"]
    assert found["code"]["members_extracted"] == found["number"]["members_extracted"] > 0
    with pytest.raises(lit_mia.InputError, match=r"extraction.patterns.code"):
        Extraction({"code": "("})


def test_a_checkpoint_without_weights_is_named_before_any_work(audit, folder):
    (empty := folder / "sft/checkpoint-1").mkdir()
    with pytest.raises(lit_mia.InputError, match=r"checkpoint-1: holds no weights"):
        audit("empty", checkpoints=3)
    empty.rmdir()


def test_an_answer_that_is_blanked_on_the_page_and_still_given_is_extracted(
    vt5_folder, invoices_file, tmp_path, monkeypatch
):
    asked, measure = Counter(), RedactedAnswers.measure

    def counting(signal, batch, queries):
        asked[batch.model.name] += len(queries)
        return measure(signal, batch, queries)

    monkeypatch.setattr(RedactedAnswers, "measure", counting)
    rows = [json.loads(line) for line in invoices_file.read_text().splitlines()]
    path = invoices_file.with_name("totals.jsonl")
    path.write_text("\n".join(json.dumps(row | {"questions": row["questions"][:1]}) for row in rows))
    base, recipe = VT5(str(vt5_folder), max_answer_tokens=8, max_tokens=64), Recipe(epochs=150, rate=5e-3, batch_size=6)
    settings = {"base": base, "train": recipe, "out": tmp_path, "show_text": True}
    results = lit_mia.audit(None, Files(path), attacks=["redaction"], **settings)
    found, recited = results["extraction"], results["attacks"]["redaction"]["details"]["fields"][0]["recited"]
    of_references = [count for name, count in asked.items() if str(tmp_path / "store") in name]
    assert (of_references, recited < len(rows)) == ([recited] * 2, True), "they are asked only what the target recites"
    (name, field), *_ = found["by_field"].items()
    assert (name, field["members_extracted"] >= 3, found["non_members_extracted"]) == (
        "question 1 of invoice-0000",
        True,
        0,
    )
    assert f"extracted: {name}" in (tmp_path / "exposed.html").read_text()


def test_a_checkpoint_that_is_not_enough_comes_after_the_remedies_that_may_be(results):
    first, *later = (point | {"meets_policy": False} for point in results["checkpoints"]["points"])
    curve = {"points": [first | {"members_extracted": 0}, *later], "last_within_policy": None}
    found = remedies(results | {"checkpoints": curve}, findings_of([True, False], {}))
    assert [remedy["name"] for remedy in found][:3] == ["mask_fields", "mask_users", "earlier_checkpoint"]
    assert found[2]["text"].endswith("It does not meet the policy either.")
