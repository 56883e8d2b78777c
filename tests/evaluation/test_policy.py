import numpy as np
import pytest

from lit_mia.errors import InputError
from lit_mia.evaluation.policy import Policy, read_policy
from lit_mia.evaluation.results import evaluate
from tests.evaluation.made_up import findings_of, separated

LABELS = [True] * 300 + [False] * 300
SMALL_LEAK = {"a": separated(LABELS, 0.6)}


def test_numbers_are_read_as_people_write_them(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("max_auc: .6\nmax_tpr_at_fpr:\n  1e-2: 5e-2\n  '0.030': 0.1\nforbid_leak: yes", "utf-8-sig")
    assert read_policy(path) == Policy(max_auc=0.6, max_tpr_at_fpr={0.01: 0.05, 0.03: 0.1}, forbid_leak=True)


def test_all_faults_are_listed_at_once(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("max_acu: 0.6\nmax_auc: 60\nmax_balanced_accuracy: 5%\nmax_tpr_at_fpr: {0.02: .nan}")
    with pytest.raises(InputError) as error:
        read_policy(path)
    assert len(error.value.problems) == 5
    assert all(problem.startswith(str(path)) for problem in error.value.problems)


@pytest.mark.parametrize(
    "text", [None, "", "{}", "- 1", "a: [", "max_auc:", "max_tpr_at_fpr:", "max_tpr_at_fpr: 0.05", "forbid_leak: no"]
)
def test_a_file_that_limits_nothing_is_refused(tmp_path, text):
    if text is not None:
        (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(InputError, match=r"policy\.yaml"):
        read_policy(tmp_path / "policy.yaml")


def test_a_limit_is_held_against_the_upper_end():
    findings = findings_of(LABELS, SMALL_LEAK)
    upper = evaluate(findings)["attacks"]["a"]["tpr_at_fpr_interval"]["0.01"][1]
    met = [evaluate(findings, Policy(max_tpr_at_fpr={0.01: limit}))["policy"]["met"] for limit in (upper, upper - 1e-4)]
    assert met == [True, False]


@pytest.mark.parametrize(
    ("findings", "policy", "reason"),
    [
        (findings_of([True, False], {"a": [1, 2]}), Policy(max_auc=1), "inconclusive"),
        (findings_of(LABELS, SMALL_LEAK), Policy(forbid_leak=True), "forbids"),
        (findings_of(LABELS, SMALL_LEAK, strongest_missing="no base"), Policy(max_auc=1), "strongest"),
        (findings_of([None] * 300 + [False] * 300, SMALL_LEAK), Policy(max_auc=1), "could not be measured"),
    ],
)
def test_what_cannot_be_vouched_for_does_not_pass(findings, policy, reason):
    outcome = evaluate(findings, policy)["policy"]
    assert not outcome["met"]
    assert reason in outcome["reasons"][0]


@pytest.mark.parametrize(("distance", "met"), [(0, True), (4, False)])
def test_a_side_study_fails_a_policy_by_what_it_finds_and_not_by_its_width(distance, met):
    side = np.where(np.arange(600) % 15 == 0, separated(LABELS, distance, seed=2), np.nan)
    results = evaluate(
        findings_of(LABELS, {"a": separated(LABELS, 0, seed=1), "side": side}), Policy(max_tpr_at_fpr={0.01: 0.1})
    )
    assert results["attacks"]["side"]["tpr_at_fpr_interval"]["0.01"][1] > 0.1
    assert (results["policy"]["met"], results["worst_case"]["attack"]) == (met, "a" if met else "side")
