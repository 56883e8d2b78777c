import pytest

from lit_mia.metrics.anls import ANLS
from lit_mia.metrics.text import is_right, nls


@pytest.mark.parametrize(
    ("given", "accepted", "expected"),
    [("ab", "a", 0.5), ("Total", "TOTAL", 1), ("1234.56", "1234.58", 0.8571), ("abc", "", 0), (" a  b ", "a b", 1)],
)
def test_known_values(given, accepted, expected):
    assert nls(given, [accepted]) == pytest.approx(expected, abs=1e-4)
    assert is_right(given, [accepted]) == (expected == 1)


def test_anls_is_the_mean_over_questions_of_the_best_answer():
    metric = ANLS()
    metric.update(["ab", "x"], [["a"], ["y", "X"]])
    metric.update(["abc"], [["z"]])
    assert metric.compute() == pytest.approx(0.5)
