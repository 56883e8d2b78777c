import json
import re
import subprocess
import sys

import pytest
import yaml

from lit_mia.cli import main
from lit_mia.models.local import LocalModel
from lit_mia.models.vt5 import VT5
from tests.runs import PROBE, assert_same_scores, read_results, read_scores, small_model, write_config

ATTACKS = ["score_ta", "loss_ta", "gradient_ua", "min_k_pp", "calibrated", "calibrated_answers", "redaction", PROBE]


@pytest.fixture(scope="module")
def run(tmp_path_factory, vt5_folder, invoices_file):
    """A finished run on a model that has memorised its members."""
    out = tmp_path_factory.mktemp("run")
    train = {"epochs": 40, "rate": 0.01, "batch_size": 6}
    settings = {"data": invoices_file, "base": small_model(vt5_folder), "train": train, "attacks": ATTACKS}
    config = write_config(out / "settings.yaml", out=out, references={"recipe": {"epochs": 1}}, **settings)
    assert main(["run", config]) == 0
    return out


@pytest.fixture
def rewritten(invoices_file, tmp_path):
    def rewritten(change):
        rows = [json.loads(line) for line in invoices_file.read_text().splitlines()]
        rows = [row | {"image": str(invoices_file.parent / row["image"])} for row in rows]
        (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, change(rows))))
        return str(tmp_path / "data.jsonl")

    return rewritten


def audit(run, data, out, *options):
    arguments = ["audit", "--model", str(run / "target"), "--data", str(data), "--out", str(out)]
    return main([*arguments, "--attacks", json.dumps(ATTACKS), "--references.recipe.epochs=1", *options])


def test_a_run_finds_the_leak_and_keeps_document_text_out_of_its_outputs(run, invoices):
    results = read_results(run)
    assert results["attacks"]["loss_ta"]["auc"] == 1
    assert results["verdict"]["status"] == "leak"
    text = "".join((run / name).read_text() for name in ("report.html", "results.json", "scores.csv", "config.yaml"))
    words = set(re.findall(r"[\w.+/-]+", text))  # whole words, since any digits may occur within a figure
    assert not any(sample.questions[1].answers[0] in words or sample.questions[1].text in text for sample in invoices)


def test_the_written_config_runs_again_without_loading_a_model(run, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalModel, "network", property(lambda _: pytest.fail("a model was loaded")))
    options = ["--out", str(tmp_path), "--store", str(run / "store"), "--model", str(run / "target")]
    assert main(["run", str(run / "config.yaml"), *options]) == 0
    assert_same_scores(run, tmp_path, tolerance=0)
    sweep = [
        {"class_path": "FL", "init_args": {"tau": 0.01, "max_steps": 3, "poolings": ["max"], "ablation": True}},
        "zlib",
        "calibrated",
    ]
    assert main(["run", str(run / "config.yaml"), *options, "--attacks", json.dumps(sweep)]) == 0


def test_flipping_labels_and_reordering_rows_changes_no_score(run, rewritten, tmp_path):
    assert (
        audit(run, rewritten(lambda rows: [row | {"member": not row["member"]} for row in rows[::-1]]), tmp_path) == 0
    )
    assert_same_scores(run, tmp_path)
    assert read_results(tmp_path)["attacks"]["loss_ta"]["auc"] == 0


@pytest.mark.parametrize("label", [None, True, False])
def test_without_both_classes_there_are_still_scores(run, rewritten, tmp_path, label):
    data = rewritten(lambda rows: [row | {"member": label} for row in rows])
    assert audit(run, data, tmp_path, "--store", str(run / "store")) == 0
    assert_same_scores(run, tmp_path)
    assert read_results(tmp_path)["verdict"]["status"] == "inconclusive"


def test_a_changed_answer_is_measured_again(run, rewritten, tmp_path):
    def change(rows):
        min(rows, key=lambda row: row["id"])["questions"][0]["answers"] = ["other"]
        return rows

    assert audit(run, rewritten(change), tmp_path, "--store", str(run / "store"), "--attacks", "loss_ta") == 0
    assert (read_scores(tmp_path)["loss_ta"] != read_scores(run)["loss_ta"]).tolist() == [True] + [False] * 11


def test_a_policy_that_is_not_met_gives_exit_code_3(run, invoices_file, tmp_path):
    (tmp_path / "policy.yaml").write_text("max_auc: 0.6")
    options = ["--store", str(run / "store"), "--policy", str(tmp_path / "policy.yaml")]
    assert audit(run, invoices_file, tmp_path, *options) == 3


def test_recorded_answers_score_as_the_model_does(run, invoices_file, invoices, tmp_path, capsys):
    assert main(["questions", "--data", str(invoices_file), "--out", str(tmp_path / "answers.jsonl")]) == 0
    queries = {(query.id, query.prompt): query for sample in invoices for query in sample.queries}
    model = VT5(str(run / "target"), max_answer_tokens=10, max_tokens=64)
    rows = [json.loads(line) for line in (tmp_path / "answers.jsonl").read_text().splitlines()]
    rows = [row | {"answer": model.answer([queries[row["id"], row["question"]]])[0]} for row in rows]
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert (
        main(
            ["audit", "--model", str(tmp_path / "answers.jsonl"), "--data", str(invoices_file), "--out", str(tmp_path)]
        )
        == 0
    )
    assert set(read_scores(tmp_path)) == {"score_ta", "score_ua", "score_ua_all"}
    assert read_scores(tmp_path)["score_ta"].tolist() == read_scores(run)["score_ta"].tolist()
    assert "Skip calibrated_answers: the base model is not known" in capsys.readouterr().err


def test_all_bad_input_is_listed_before_any_work(run, rewritten, tmp_path, capsys):
    (tmp_path / "broken.png").write_text("not a picture")

    def change(rows):
        faults = [{"image": "gone.png"}, {"image": "broken.png"}, {"id": rows[3]["id"]}, {}, {"questions": []}]
        return [row | fault for row, fault in zip(rows, faults, strict=False)]

    arguments = ["--model", str(tmp_path), "--data", rewritten(change), "--attacks", "los_ta"]
    assert main(["audit", *arguments, "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    for expected in ("gone.png", "broken.png", "repeated", "no questions", "not a checkpoint", "Did you mean loss_ta"):
        assert expected in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--attacks", '[{"class_path": "FL", "init_args": {"layer": "last_fc3"}}]'], "no layer `last_fc3`"),
        (["--attacks", "fl", "--answers_only", "true"], "describe a `proxy`"),
        (["--refrences.count", "4"], "refrences"),
        (["--data", "other.jsonl"], "given twice"),
        (["--references.count", "3"], "pairs"),
        (["--hardware.accelerator", "abacus"], "abacus"),
        (["--model", "./no/such/folder"], "no such folder"),
    ],
)
def test_bad_settings_are_named(run, invoices_file, tmp_path, capsys, options, expected):
    assert audit(run, invoices_file, tmp_path, *options) == 2
    assert expected in capsys.readouterr().err


def test_a_model_that_needs_ocr_says_so(run, rewritten, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert audit(run, rewritten(lambda rows: [row | {"ocr": None} for row in rows]), tmp_path) == 2
    assert "VT5 needs OCR" in capsys.readouterr().err


def test_variants_extend_a_file_and_are_compared(run, tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        f"""
        extends: {run}/settings.yaml
        model: {run}/target
        store: {run}/store
        out: {tmp_path}
        train: {{rate: 1e-2}}
        variants:
          loss: {{attacks: [loss_ta]}}
          few: {{attacks: [min_k], max_questions: 1}}
          left-out: {{attacks: [unknown]}}
        """
    )
    assert main(["run", str(tmp_path / "sweep.yaml"), "--only", "loss,few"]) == 0
    assert yaml.safe_load((tmp_path / "few" / "config.yaml").read_text())["train"]["rate"] == 0.01
    (tmp_path / "comparison.html").unlink()
    assert main(["report", str(tmp_path / "loss"), str(tmp_path / "few"), "--out", str(tmp_path)]) == 0
    assert "min_k" in (tmp_path / "comparison.html").read_text()


def test_wandb_gets_training_curves_and_results_but_no_text(run, invoices, tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    options = ["--out", str(tmp_path), "--train.epochs=2", "--attacks=score_ta,loss_ta", "--wandb.offline=true"]
    assert main(["run", str(run / "settings.yaml"), *options]) == 0
    logged = b"".join(file.read_bytes() for file in tmp_path.glob("wandb/offline-run-*/**/*") if file.is_file())
    assert b"target-train_loss" in logged
    assert b"loss_ta/auc" in logged
    assert not any(text.encode() in logged for sample in invoices for text in (sample.id, sample.group))
    assert not (run / "wandb").exists()


def test_shift_needs_no_model(invoices_file, tmp_path):
    assert main(["shift", "--data", str(invoices_file), "--out", str(tmp_path)]) == 0
    assert set(read_results(tmp_path)["attacks"]) == {"blind"}


@pytest.mark.filterwarnings("ignore:LightningCLI's args")
def test_fit_and_validate_are_plain_lightning(vt5_folder, invoices_file, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ["--data=Files", f"--data.path={invoices_file}", "--data.validation=2", "--trainer.accelerator=cpu"]
    model = ["--model=FineTune", "--model.out=tuned"]
    assert main(["fit", *model, f"--model.base={vt5_folder}", *data, "--trainer.max_epochs=1"]) == 0
    assert main(["validate", *model, "--model.base=tuned", *data]) == 0
    assert "val_anls" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["list"], ["--help"], ["audit", "--help"]])
def test_help_and_list_import_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lit_mia", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "audit" in done.stdout
    assert not {"torch", "numpy"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
