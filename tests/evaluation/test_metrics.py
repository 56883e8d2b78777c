import numpy as np
import pytest
from scipy.stats import beta
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score, roc_curve

from lit_mia.attacks.base import Scores
from lit_mia.errors import InputError
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.evaluation.metrics import FPRS, Roc, attack_metrics, decisions_of
from lit_mia.evaluation.paired import Split, compare_attacks
from tests.evaluation.made_up import separated

LABELS = [True] * 300 + [False] * 300


def measured(labels, values, groups=None, **fields):
    return attack_metrics(EvaluationSet.of(labels, groups), Scores(np.asarray(values, float), **fields))


@pytest.mark.parametrize("digits", [0, 1, 9])
@pytest.mark.parametrize("seed", range(3))
def test_figures_match_scikit_learn_with_and_without_ties(seed, digits):
    labels = (np.random.default_rng(seed + 9).random(500) < 0.4).tolist()
    values = separated(labels, 1.5, seed).round(digits)
    decisions = values > np.array([[0.2], [0.9]])
    metrics = measured(labels, values, decisions=decisions)

    assert metrics["auc"] == pytest.approx(roc_auc_score(labels, values))
    fpr, tpr, _ = roc_curve(labels, values, drop_intermediate=False)
    assert metrics["tpr_at_fpr"] == pytest.approx({rate: tpr[fpr <= float(rate)].max() for rate in FPRS})
    for name, plain in (("balanced_accuracy", balanced_accuracy_score), ("f1", f1_score)):
        by_seed = [plain(labels, row) for row in decisions]
        assert (metrics[name], metrics[f"{name}_spread"]) == pytest.approx((np.mean(by_seed), np.std(by_seed)))


def test_a_draw_is_the_weighted_figure():
    labelled, values = EvaluationSet.of(LABELS), separated(LABELS, 1).round(1)
    with_prior = [*LABELS, True, True, False, False], [*values, 99, -99, 99, -99]
    roc = Roc(labelled, values)
    for draw in (1, 2, 3):
        weights = labelled.weights[draw].astype(float)
        fpr, tpr, _ = roc_curve(*with_prior, sample_weight=weights, drop_intermediate=False)
        assert roc.auc()[draw] == pytest.approx(roc_auc_score(*with_prior, sample_weight=weights))
        assert roc.tpr(0.03)[draw] == pytest.approx(tpr[fpr <= 0.03].max())


def test_members_tied_with_too_many_non_members_are_not_counted():
    values = [2] * 10 + [1] * 290 + [1] * 4 + [0] * 296
    counts = measured(LABELS, values)["counts_at_fpr"]
    assert counts["0.01"] == {"members": 10, "non_members": 0}
    assert counts["0.03"] == {"members": 300, "non_members": 4}


def test_an_fpr_met_exactly_is_allowed():
    values = [1] * 300 + [2] * 3 + [0] * 297
    assert measured(LABELS, values)["tpr_at_fpr"]["0.01"] == 1


def test_with_a_sure_threshold_the_interval_is_jeffreys():
    values = [2] * 60 + [0] * 240 + [1] * 300
    expected = beta.ppf([0.025, 0.975], 60.5, 240.5)
    assert measured(LABELS, values)["tpr_at_fpr_interval"]["0.1"] == pytest.approx(expected, abs=0.008)


def test_a_few_perfect_scores_prove_no_low_fpr():
    metrics = measured([True] * 20 + [False] * 20, range(40, 0, -1))
    assert metrics["auc"] == 1 > metrics["auc_interval"][0]
    assert metrics["tpr_at_fpr_interval"]["0.01"] == [0, 1]


def test_groups_of_copies_widen_the_interval():
    values, groups = separated(LABELS[::10], 1).repeat(10), [str(row // 10) for row in range(600)]
    alone, grouped = (np.ptp(measured(LABELS, values, given)["auc_interval"]) for given in (None, groups))
    assert grouped / alone == pytest.approx(np.sqrt(10), rel=0.15)


def test_a_subset_is_measured_on_its_own_documents():
    values = np.where(np.arange(600) % 6, np.nan, separated(LABELS, 1))
    metrics = measured(LABELS, values)
    assert (metrics["members"], metrics["non_members"]) == (50, 50)
    assert metrics["auc"] == pytest.approx(roc_auc_score(LABELS[::6], values[::6]))
    assert metrics["f1"] == pytest.approx(f1_score(LABELS[::6], values[::6] > np.nanmedian(values)))


@pytest.mark.parametrize(
    ("values", "flagged"),
    [([1, 2, 3, 4], [0, 0, 1, 1]), ([0, 1, 1, 1], [0, 1, 1, 1]), ([0, 0, 0, 1], [0, 0, 0, 1]), ([5, 5], [0, 0])],
)
def test_the_median_cut_splits_whatever_can_be_split(values, flagged):
    assert decisions_of(Scores(np.array(values, float))).tolist() == [flagged]


def test_pairing_cancels_the_noise_that_two_attacks_share():
    first = separated(LABELS, 1)
    figures = compare_attacks([Split(LABELS, first, first - 0.1 * np.array(LABELS))])
    assert figures["difference_interval"][0] > 0
    assert np.ptp(figures["difference_interval"]) < np.ptp(figures["first_interval"]) / 4


def test_a_comparison_averages_over_splits():
    splits = [Split(LABELS, separated(LABELS, 2, seed), separated(LABELS, 1, seed + 5)) for seed in (1, 2)]
    first, second = np.mean([[measured(LABELS, v)["tpr_at_fpr"]["0.03"] for v in split[1:3]] for split in splits], 0)
    figures = compare_attacks(splits, fpr=0.03)
    assert (figures["difference"], figures["ratio"]) == pytest.approx((first - second, first / second))


def test_a_ratio_to_nothing_is_infinite_and_a_split_needs_both_classes():
    assert compare_attacks([Split(LABELS, separated(LABELS, 2), np.zeros(600))], 0.01)["ratio"] == np.inf
    with pytest.raises(InputError, match="no non-member"):
        compare_attacks([Split([True, True], [1, 2], [2, 1])])
