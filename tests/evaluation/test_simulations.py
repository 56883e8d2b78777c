"""Quick forms of benchmarks/simulations.py. Each bound leaves room for binomial error."""

import pytest

from benchmarks.simulations import World, blind_p_values, coverage, discoveries, verdicts, worst_case_coverage


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"tied": True},
        {"group_size": 5},
        {"shift_auc": 0.97, "blind_auc": 0.85},
        {"shift_auc": 0.8, "blind_auc": 0.5, "control": 0.5},
    ],
)
def test_false_alarms_are_rare(variant):
    assert verdicts(World(per_class=50, attacks=8, **variant), 80)["leak"] <= 8


def test_an_auc_of_0_6_is_found():
    assert verdicts(World(0.6, control=0.5), 40)["leak"] >= 34


@pytest.mark.parametrize("variant", [{}, {"tied": True}, {"group_size": 4}])
def test_intervals_cover(variant):
    assert min(coverage(World(0.85, per_class=100, **variant), 100).values()) >= 0.89


def test_the_worst_case_allows_for_the_choice_of_the_best_attack():
    held = worst_case_coverage(World(per_class=50), 60)
    assert min(held["auc"], held["0.01"]) >= 0.93 > held["uncorrected_auc"]


def test_the_false_discovery_rate_holds_while_members_are_found():
    figures = discoveries(World(0.95), member_share=0.3, runs=200)
    assert figures["false_discovery_rate"] <= 0.05
    assert figures["true_discoveries"] > 5


def test_the_blind_classifier_is_at_chance_without_a_shift():
    p_values = blind_p_values(20, per_class=30)
    assert (p_values <= 0.01).sum() <= 1
    assert 0.3 < p_values.mean() < 0.7
