"""Attacks on measurements written by hand, against values worked out by hand."""

import numpy as np
import pytest
import torch

from lit_mia.attacks.base import Evidence
from lit_mia.attacks.baselines import LossTA, ScoreTA, ScoreUAAll
from lit_mia.attacks.calibrated import EZMIA, Calibrated, CalibratedAnswers, log_odds
from lit_mia.attacks.docmia import FL, IG
from lit_mia.attacks.redaction import Redaction
from lit_mia.attacks.tokens import MaxRenyi, MinK, MinKPlusPlus, Zlib
from lit_mia.sample import Media, Ocr, Query, Question, Sample
from lit_mia.signals.basic import TokenStatistics, token_statistics, vocabulary_sums
from lit_mia.signals.redaction import redacted


class Measurements(list):
    signal = TokenStatistics()

    def required(self, query):
        return self[int(query.id)]


def score(attack, target, references=(), seen=None):
    """One question a sample, whose answer is "abcd"."""
    samples = [Sample(str(index), (Question("q", ("abcd",)),)) for index in range(len(target))]
    caches = {
        "target": [Measurements(target)],
        "references": [Measurements(measurements) for measurements in references],
    }
    return attack.score(Evidence(samples, lambda need: caches[need.role], {sample.id: seen for sample in samples}))


def tokens(*probabilities, top=False):
    p = np.array(probabilities)
    return {"log_p": np.log(p), "log_rest": np.log1p(-p), "top": np.full(len(p), top)}


def trajectory(steps, distance, utility=1.0, loss=1.0):
    columns = {"loss": loss, "distance": distance, "utility": utility, "gradient_sum": 1 / distance}
    return {name: np.full(steps + 1, value) for name, value in columns.items()}


def statistics_of(logits, tokens):
    return token_statistics(vocabulary_sums(logits, tokens))


def test_token_statistics_have_their_known_values():
    measurements = [statistics_of(torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([token])) for token in range(3)]
    assert score(MinKPlusPlus(), measurements).values == pytest.approx([1, -1, -1], abs=1e-5)
    entropies = [-score(MaxRenyi(order=order), measurements).values[0] for order in (0.5, 1, 2, float("inf"))]
    assert entropies == pytest.approx([1.0696, 1.0397, 0.9808, 0.6931], abs=1e-4)


def test_a_nearly_certain_token_keeps_its_odds():
    measurement = statistics_of(torch.tensor([[30.0, 0.0, -torch.inf]]), torch.tensor([0]))
    assert (measurement["log_p"][0], measurement["log_rest"][0]) == pytest.approx((-np.exp(-30), -30), rel=1e-4, abs=0)
    assert np.isfinite(measurement["spread"]).all()


def test_min_k_and_zlib():
    measurements = [tokens(0.1, 0.9, 0.2, 0.8, 0.4), tokens(0.5)]
    assert score(MinK(), measurements).values == pytest.approx([np.log(0.1 * 0.2 * 0.4) / 3, np.log(0.5)])
    assert score(Zlib(), measurements).values[1] == pytest.approx(np.log(0.5) / 12)


def test_threshold_attacks_cut_at_the_mean():
    answers = [{"answer": text} for text in ("abcd", "abcx", "abxx", "")]
    assert score(ScoreTA(), answers).decisions.tolist() == [[True, True, False, False]]
    assert score(LossTA(), [tokens(0.9), tokens(0.8), tokens(0.01)]).decisions.tolist() == [[True, True, False]]


def test_the_cluster_that_moved_further_is_the_non_members():
    measurements = [
        trajectory(3, 0.1),
        trajectory(90, 5.0),
        trajectory(5, 0.2),
        trajectory(80, 6.0),
        trajectory(4, 0.15),
    ]
    scores = score(FL(), measurements)
    assert scores.decisions.tolist() == [[True, False, True, False, True]] * 5
    assert scores.values.argmax() == 4, "the one at the members' centre"
    assert score(IG(gradient_sum=True, features=("distance",)), measurements).decisions[0, [0, 3]].tolist() == [
        False,
        True,
    ]


def test_constant_features_give_a_stated_result():
    scores = score(ScoreUAAll(), [{"answer": "abcd"}] * 4)
    assert scores.values.tolist() == [0] * 4
    assert not scores.decisions.any()


def test_a_non_finite_loss_is_no_score_and_is_counted():
    probed = score(
        FL(), [trajectory(0, 1e-9, loss=np.nan), trajectory(3, 0.1), trajectory(90, 5.0), trajectory(4, 0.1)]
    )
    for scores in (probed, score(LossTA(), [tokens(np.nan), tokens(0.9), tokens(0.1)])):
        assert np.isnan(scores.values).nonzero()[0].tolist() == [0]
        assert scores.non_finite == 1


def test_log_odds_are_those_of_the_whole_answer_also_near_certainty():
    assert log_odds(None, tokens(0.5, 0.4)) == pytest.approx(np.log(0.2 / 0.8))
    certain = statistics_of(torch.tensor([[200.0, 0.0]] * 2), torch.tensor([0, 0]))
    assert log_odds(None, certain) == pytest.approx(200 - np.log(2))


def test_calibrated_sets_the_target_against_the_middle_of_its_references():
    saw, unseen = [tokens(0.9)] * 3, [tokens(0.1)] * 3
    target = [tokens(0.9), tokens(0.5), tokens(0.1)]
    scores = score(Calibrated(), target, [saw, unseen, unseen], [True, False, False])
    assert scores.values == pytest.approx([np.log(9), 0, -np.log(9)])
    less_sure = score(Calibrated(), target, [unseen, unseen], [True, False])
    assert less_sure.values == pytest.approx(scores.values), "a shift that all questions share counts for nothing"


def test_calibrated_answers_discounts_easy_questions():
    saw, unseen = [tokens(0.9), tokens(1.0 - 1e-9), tokens(0.9)], [tokens(0.1), tokens(1.0 - 1e-9), tokens(0.1)]
    answers = [{"answer": "abcd"}, {"answer": "abcd"}, {"answer": "no"}]
    assert score(CalibratedAnswers(), answers, [saw, unseen], [True, False]).values == pytest.approx(
        [0.5, 0, -0.5], abs=1e-6
    )


def test_ez_mia_has_its_known_value():
    target = [tokens(*np.exp([-1.5, -2.25, -1.0])), tokens(0.9, top=True)]
    unseen, saw = [tokens(*np.exp([-2.0] * 3)), tokens(0.1)], [tokens(0.9, 0.9, 0.9), tokens(0.9)]
    shares = score(EZMIA(), target, [saw, unseen], [True, False]).values
    assert (shares[0] / (1 - shares[0]), shares[1]) == pytest.approx((6, 1))


def test_redaction_counts_what_only_the_target_recites():
    recites, silent = {"found": True, "answer": "abcd"}, {"found": True, "answer": ""}
    absent = {"found": False, "answer": ""}
    target, unseen = [recites, recites, silent, absent, silent], [silent, recites, silent, absent, silent]
    scores = score(Redaction(), target, [[recites] * 5, unseen], [True, False])
    assert scores.values.tolist() == [1, 0, 0, 0, 0]
    assert scores.details["fields"] == [{"field": "question 1 of 0", "asked": 4, "recited": 2, "memorised": 1}]
    assert score(Redaction(references=False), target[:2]).details["fields"][0]["field"] == "other questions"


def test_every_occurrence_of_an_answer_is_blanked(tmp_path):
    words = ("12", "Harbour", "Rd,", "total", "9.00", "paid", "RM9.00")
    boxes = tuple((index / 10, 0, index / 10 + 0.1, 1) for index in range(len(words)))

    def blanked(answer):
        return redacted(Query("a", "q", (answer,), (Media("image", tmp_path),), (Ocr(words, boxes),)))

    assert blanked("9.00").ocr[0].words == ("12", "Harbour", "Rd,", "total", "paid")
    assert blanked("9.00").media[0].blanked == (boxes[4], boxes[6])
    assert blanked("12 harbor rd,").ocr[0].words == words[3:]
    assert blanked("9.50") is None
