"""Whether the two sides differ without any training: to a classifier that sees the data alone, or to the base model."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata

from lit_mia.attacks.base import Scores
from lit_mia.evaluation.evaluation_set import EvaluationSet, interval
from lit_mia.evaluation.metrics import Roc, class_sizes, plain_auc
from lit_mia.evaluation.schema import Control, Shift
from lit_mia.evaluation.significance import corrected_p_values, cross_validated_p_value

SHIFT_ALPHA = 0.01


def blind_shift(sides: EvaluationSet, blind: Scores | None) -> Shift | None:
    """None if the blind baseline did not run."""
    if blind is None or not all(class_sizes(sides, blind.values)):
        return None
    auc, p_value = Roc(sides, blind.values).auc(), cross_validated_p_value(sides, blind.values)
    # Cross-validation widens the spread by up to the root of 2, as in the p-value.
    widened = np.clip(auc[0] + np.sqrt(2) * (np.array(interval(auc)) - auc[0]), 0, 1)
    return Shift(found=p_value <= SHIFT_ALPHA, auc=auc[0], auc_interval=widened.tolist(), p_value=p_value)


def control_shift(sides: EvaluationSet, controls: Mapping[str, Scores]) -> Control | None:
    """A shift in either direction counts: one that makes members look hard could hide a leak.

    The attacks' mean rank is tested too, since it shows a weak shift that they all share.
    """
    values = {name: scores.values for name, scores in controls.items() if all(class_sizes(sides, scores.values))}
    if not values:
        return None
    ranks = [rankdata(column, nan_policy="omit") / (1 + np.isfinite(column).sum()) for column in values.values()]
    columns = [*values.values(), np.nan_to_num(ranks, nan=0.5).mean(axis=0)]
    both_ways = {str(number): column for number, column in enumerate([*columns, *np.negative(columns)])}
    p_value = min(corrected_p_values(sides, both_ways).values())
    aucs = {name: plain_auc(sides, column) for name, column in values.items()}
    return Control(found=p_value <= SHIFT_ALPHA, p_value=p_value, auc=aucs)
