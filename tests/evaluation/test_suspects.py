from dataclasses import replace

import numpy as np
import pytest

from lit_mia.attacks.base import Scores
from lit_mia.evaluation.findings import Gate
from lit_mia.evaluation.results import evaluate
from lit_mia.evaluation.suspects import suspect_columns
from tests.evaluation.made_up import findings_of, separated


def assess_suspects(findings):
    return evaluate(findings)["suspects"]


def against_1_to_99(suspects, **fields):
    return findings_of([None] * len(suspects) + [False] * 99, {"fimmia": [*suspects, *range(1, 100)]}, **fields)


def test_known_p_values_and_list():
    findings = against_1_to_99([100, 98.5, 95, 50.5])
    findings = replace(findings, controls={"fimmia": Scores(np.zeros(103))})
    p_values = suspect_columns(findings)["p_value"]
    assert p_values[:4] == pytest.approx([0.01, 0.02, 0.06, 0.5])
    assert np.isnan(p_values[4:]).all()
    assert [one["id"] for one in assess_suspects(findings)["flagged"]] == ["doc-000000", "doc-000001"]


def test_known_members_are_no_part_of_the_test():
    findings = findings_of([None, True, False], {"a": [2, 3, 1]})
    assert suspect_columns(findings)["p_value"][0] == 0.5


@pytest.mark.parametrize("share", [0, 0.4])
def test_the_set_and_its_share_of_members(share):
    values = separated([*(np.arange(4000) < 2000 * share), *[True] * 500], 3)
    suspects = assess_suspects(findings_of([None] * 2000 + [False] * 2000 + [True] * 500, {"a": values}))
    low, high = suspects["estimated_share_interval"]
    assert low <= share <= high < low + 0.12
    assert (suspects["set_p_value"] < 0.05) == (share > 0)


def test_tied_scores_accuse_nobody():
    suspects = assess_suspects(findings_of([None] * 50 + [False] * 50, {"a": np.ones(100)}))
    assert (suspects["flagged_count"], suspects["estimated_share"]) == (0, None)


@pytest.mark.parametrize("members", [0, 100])
def test_four_suspects_leave_the_share_of_members_wide_open(members):
    labels, values = (
        [None] * 4 + [False] * 99 + [True] * members,
        [14, 23, 30, 40, *range(99), *range(99, 99 + members)],
    )
    suspects = assess_suspects(findings_of(labels, {"a": values}, controls={"a": Scores(np.zeros(len(labels)))}))
    assert suspects["estimated_share_interval"][0] == 0
    assert suspects["estimated_share_interval"][1] > 0.15


def test_a_detector_that_flags_the_control_accuses_nobody():
    assert assess_suspects(against_1_to_99([100], gates={"fimmia": Gate(0.1, 0.5)})) is None
