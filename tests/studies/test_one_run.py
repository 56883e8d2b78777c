import numpy as np
import pytest

from lit_mia.studies.one_run import epsilon_lower_bound, one_run_audit, right_guesses


@pytest.mark.parametrize(
    ("count", "guesses", "right", "delta", "bound"),
    [
        (100, 100, 75, 0, 0.702),
        (1_000, 100, 75, 1e-4, 0.673),
        (100_000, 1_510, 1_439, 1e-5, 2.676),
        (100, 100, 50, 1e-5, 0),
        (100, 100, 0, 1e-5, 0),
    ],
)
def test_known_bounds(count, guesses, right, delta, bound):
    assert epsilon_lower_bound(count, guesses, right, delta) == pytest.approx(bound, abs=1e-3)


def test_guesses_are_made_at_both_ends():
    scores, included = np.array([3, 9, 1, 5, 7]), np.array([True, True, False, False, False])
    assert [right_guesses(scores, included, guesses) for guesses in (1, 2, 3, 4, 5)] == [1, 2, 2, 2, 2]


def test_a_mechanism_that_just_keeps_its_budget_is_rarely_accused_and_a_false_claim_is_refuted():
    random, bounds = np.random.default_rng(0), []
    for _ in range(100):
        coins = random.random(400) < 0.5
        told = coins ^ (random.random(400) < 1 / (1 + np.e))  # randomised response, with ε = 1
        study = one_run_audit({"told": told.astype(float)}, coins, 300, 0, claimed_epsilon=0.3)
        assert study["refuted"]
        bounds.append(study["epsilon_lower_bound"])
    assert np.mean(np.array(bounds) > 1) <= 0.1
    assert np.median(bounds) > 0.7


def test_with_no_claim_nothing_is_refuted():
    coins = np.arange(40) % 2 == 0
    study = one_run_audit({"exact": coins.astype(float)}, coins, 40, 1e-5, claimed_epsilon=None)
    assert study["epsilon_lower_bound"] == study["largest_provable_epsilon"] > 2
    assert not study["refuted"]


def test_the_better_score_ranks_and_the_bound_pays_for_the_choice():
    coins, noise = np.arange(200) % 2 == 0, np.random.default_rng(0).random(200)
    alone, both = (one_run_audit(more | {"exact": coins * 1.0}, coins, 100, 0, None) for more in ({}, {"noise": noise}))
    assert (both["ranked_by"], both["right"]) == ("exact", 100)
    assert both["epsilon_lower_bound"] == pytest.approx(-np.log(0.025**-0.01 - 1))
    assert both["epsilon_lower_bound"] < alone["epsilon_lower_bound"]
