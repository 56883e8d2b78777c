import json

from lit_mia.evaluation.results import evaluate
from lit_mia.report.wandb import Wandb, WandbRun
from tests.evaluation.made_up import SECRET, findings_of, full_audit


def test_an_offline_run_holds_the_figures_and_no_text_and_the_next_is_its_own(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    results = evaluate(full_audit(100))
    for name, logged in (("first", results), ("second", evaluate(findings_of([None] * 3, {"a": [1, 2, 3]})))):
        with WandbRun(Wandb(offline=True), tmp_path / name) as run:
            for title in ("target", "reference"):
                run.logger(title).log_metrics({"train_loss": 0.5}, step=1)
            print(SECRET)
            settings = run.logger().experiment.settings
            assert settings.x_disable_stats
            assert settings.x_disable_machine_info
            run.log_results(logged)

    def rows(run, key):
        [path] = tmp_path.glob(f"{run}/wandb/offline-run-*/files/media/table/{key}_*.json")
        return json.loads(path.read_text())["data"]

    attacks = {name: attack for name, attack in results["attacks"].items() if not attack["ablation"]}
    assert {row[0]: row[1] for row in rows("first", "results")} == {name: one["auc"] for name, one in attacks.items()}
    assert {row[1] for row in rows("first", "roc")} == set(attacks)
    assert [len(rows("first", key)) for key in ("sweep", "proxy_training", "question_limit")] == [3, 3, 3]
    assert rows("second", "results") == [["a", *[None] * 5]]
    everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"target-train_loss" in everything
    assert b"reference-train_loss" in everything
    assert SECRET.encode() not in everything
    assert b"doc-0000" not in everything
