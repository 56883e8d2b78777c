import numpy as np
import pytest

from lit_mia.attacks.base import Scores
from lit_mia.attacks.features import ranked
from lit_mia.evaluation.findings import Gate
from lit_mia.evaluation.results import evaluate
from tests.evaluation.made_up import findings_of, separated

LABELS = [True] * 300 + [False] * 300
NOISE, LEAKY = separated(LABELS, 0, seed=1), separated(LABELS, 1)


def verdict(scores, labels=LABELS, **fields):
    return evaluate(findings_of(labels, scores, **fields))["verdict"]


def test_a_leak_names_the_attacks_that_found_it():
    found = verdict({"weak": NOISE, "strong": LEAKY})
    assert (found["status"], found["found_by"]) == ("leak", ["strong"])
    assert verdict({"weak": NOISE})["status"] == "no_leak_found"


def test_a_few_plainly_exposed_members_are_a_leak_though_the_auc_is_at_chance():
    values = np.tile(np.linspace(0, 1, 300), 2)
    values[0:300:10] = 2
    values[5:300:10] = -1
    results = evaluate(findings_of(LABELS, {"a": values}))
    assert results["attacks"]["a"]["auc"] == pytest.approx(0.5, abs=0.005)
    assert results["verdict"]["status"] == "leak"


def test_more_attacks_raise_the_p_value_but_copies_do_not():
    weak = separated(LABELS, 0.3)
    alone = verdict({"a": weak})["p_values"]["a"]
    assert verdict({"a": weak, "copy": 2 * weak})["p_values"]["a"] == alone
    others = {str(seed): separated(LABELS, 0, seed) for seed in range(1, 9)}
    assert verdict({"a": weak, **others})["p_values"]["a"] > 2 * alone


def test_ablations_are_left_out():
    assert verdict({"a": NOISE, "variant": LEAKY}, ablations={"variant"})["status"] == "no_leak_found"


@pytest.mark.parametrize("distance", [1, 2, 4])
def test_beating_the_blind_baseline_under_a_shift_is_no_proof(distance):
    found = verdict({"a": separated(LABELS, distance, seed=3), "blind": LEAKY})
    assert (found["status"], found["found_by"]) == ("inconclusive", [])
    assert "data alone" in found["reasons"][0]


@pytest.mark.parametrize(
    ("control", "status"), [(NOISE, "leak"), (LEAKY / 2 + NOISE, "inconclusive"), (-LEAKY, "inconclusive")]
)
def test_a_leak_must_not_show_on_the_base_model(control, status):
    assert verdict({"a": LEAKY}, controls={"a": Scores(control)})["status"] == status


def test_a_score_that_is_not_finite_rules_out_a_pass():
    found = verdict({"a": ranked(np.append(NOISE[1:], np.inf))}, model={"dtype": "float16"})
    assert found["status"] == "inconclusive"
    assert "1 documents have no finite measurement under a, in float16" in found["reasons"][0]


def test_copies_on_one_side_count_once():
    values = np.array([*np.arange(10) + 1.5, *range(10)]).repeat(30)
    assert verdict({"a": values})["status"] == "leak"
    assert verdict({"a": values}, copy_groups=np.arange(600) // 30)["status"] == "inconclusive"


def test_finding_nothing_in_few_documents_says_how_many_it_takes():
    found = verdict({"a": NOISE[::10]}, LABELS[::10])
    assert found["status"] == "inconclusive"
    assert "about 143 of each" in found["reasons"][0]


def test_groups_that_score_alike_count_for_fewer_documents():
    copies, groups = NOISE[::10].repeat(10), [str(row // 10) for row in range(600)]
    found = verdict({"a": copies}, groups=groups, by_group=True)
    assert (found["status"], found["needed_per_class"]) == ("inconclusive", pytest.approx(1430, abs=5))


def test_without_the_strongest_attack_only_a_leak_is_conclusive():
    missing = {"strongest_missing": "the base model is unknown"}
    assert verdict({"a": NOISE}, **missing)["status"] == "inconclusive"
    assert verdict({"a": LEAKY}, **missing)["status"] == "leak"


@pytest.mark.parametrize(("flagged", "status"), [(None, "inconclusive"), (0.1, "leak"), (0.11, "inconclusive")])
def test_a_detector_that_flags_the_control_does_not_count(flagged, status):
    assert verdict({"a": NOISE, "any name": LEAKY}, gates={"any name": Gate(0.1, flagged)})["status"] == status


@pytest.mark.parametrize(("values", "status"), [(LEAKY, "leak"), (NOISE, "no_leak_found")])
def test_without_known_members_the_suspects_are_tested(values, status):
    found = verdict({"a": values}, [None] * 300 + [False] * 300)
    assert (found["status"], found["compared"]) == (status, "suspects")


@pytest.mark.parametrize("label", [True, False, None])
def test_one_class_is_inconclusive(label):
    assert verdict({"a": LEAKY}, [label] * 600)["status"] == "inconclusive"
