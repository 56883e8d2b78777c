import csv
import json

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from lit_mia.attacks.base import Scores
from lit_mia.errors import InputError
from lit_mia.evaluation.files import read_results, write_results
from lit_mia.evaluation.results import evaluate
from tests.evaluation.made_up import SECRET, findings_of, full_audit, separated


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_results_are_strict_json_that_repeats_and_holds_no_text(tmp_path):
    findings = full_audit(100)
    results = evaluate(findings)
    write_results(tmp_path, findings, results)
    assert read_results(tmp_path) == results == evaluate(findings)
    assert not any(SECRET in path.read_text() for path in tmp_path.iterdir())


def test_the_tables_hold_exact_scores_decisions_and_p_values(tmp_path):
    scores = {"a": [1 / 3, 0, 5], "b": Scores(np.array([1, 2, np.nan]), np.array([[1, 0, 0], [1, 1, 0]], bool))}
    findings = findings_of([True, False, None], scores, ids=["007", "NA", "счёт"], controls={"a": Scores(np.zeros(3))})
    write_results(tmp_path, findings, evaluate(findings))
    assert table(tmp_path / "scores.csv") == [
        {"id": "007", "member": "1", "a": repr(1 / 3), "b": "1.0", "p_value": "", "q_value": ""},
        {"id": "NA", "member": "0", "a": "0.0", "b": "2.0", "p_value": "", "q_value": ""},
        {"id": "счёт", "member": "", "a": "5.0", "b": "", "p_value": "0.5", "q_value": "0.5"},
    ]
    assert [row["b"] for row in table(tmp_path / "decisions.csv")] == ["1.0", "0.5", ""]


def test_no_id_becomes_a_formula_or_a_second_cell(tmp_path):
    formulas, plain = ["=1+1", "+1", "-1", "@A1", "\t=1", "'=1+1"], ['a,"b"\n=1', "a;=1"]
    findings = findings_of([None] * 8, {"a": range(8)}, ids=formulas + plain)
    write_results(tmp_path, findings, evaluate(findings))
    assert [row["id"] for row in table(tmp_path / "scores.csv")] == [f"'{name}" for name in formulas] + plain
    assert '"a;=1"' in (tmp_path / "scores.csv").read_text()


def test_utility_is_a_mean_over_questions():
    utility = {"accuracy": [np.array([1.0, 1, 1]), np.array([0.0]), np.array([1.0, 0])]}
    results = evaluate(findings_of([True, True, False], {"a": [1, 2, 3]}, utility=utility))
    assert results["utility"]["accuracy"] == {"all": 4 / 6, "members": 0.75, "non_members": 0.5, "gap": 0.25}


def test_members_with_few_questions_are_counted_before_the_cap():
    counts = {"a": 1, "b": 1, "c": 12, "d": 2}
    results = evaluate(findings_of([1, 1, 1, 0], {"x": [4, 1, 3, 2]}, ids=list(counts), question_counts=counts))
    assert results["attacks"]["x"]["accuracy_by_questions"] == {"1": {"members": 2, "accuracy": 0.5}}


def test_exposed_members_and_providers_are_ranked():
    results = evaluate(findings_of([1, 1, 0, 0], {"x": [1, 9, 5, 6]}, ids=list("abcd"), groups=list("ppqq")))
    assert [(one["id"], one["non_members_as_high"]) for one in results["most_exposed"]] == [("b", 0), ("a", 2)]
    assert [(one["top_document"], one["mean_score"]) for one in results["providers"]["highest"]] == [
        ("d", 5.5),
        ("b", 5),
    ]


def test_the_stored_roc_lies_on_the_exact_one_and_stays_small():
    labels = np.arange(5000) % 2
    values = separated(labels, 1).round(2)
    results = evaluate(findings_of(labels, {"a": values}))
    exact = {
        (round(x, 6), round(y, 6)) for x, y, _ in zip(*roc_curve(labels, values, drop_intermediate=False), strict=True)
    }
    assert set(zip(*results["attacks"]["a"]["roc"].values(), strict=True)) <= exact
    assert len(json.dumps(results)) < 10_000


def test_constant_scores_are_said_to_tell_nothing():
    attack = evaluate(findings_of([1, 1, 0, 0], {"a": [3] * 4}))["attacks"]["a"]
    assert (attack["auc"], attack["balanced_accuracy"], attack["tpr_at_fpr"]["0.01"]) == (0.5, 0.5, 0)
    assert "same score" in attack["notes"][0]


@pytest.mark.parametrize("text", [None, '{"format_ver', '{"format_version": 2}', "[]"])
def test_unreadable_results_are_refused_by_name(tmp_path, text):
    if text:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=r"results\.json"):
        read_results(tmp_path)
