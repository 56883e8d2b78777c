"""The three figures that tell whether FiMMIA's detector finds trained-on items, or merely tuned models."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from lit_mia.attacks.base import Scores
from lit_mia.sample import Sample


def figures(
    samples: Sequence[Sample],
    membership: Mapping[str, bool],
    target: Scores,
    clean: Scores | None,
    control: Scores | None,
) -> dict[str, float | None]:
    """From one detector's scores of the audited samples under three models. None where a model or labels lack."""
    members, held_out = (np.array([membership.get(s.id) is label for s in samples]) for label in (True, False))
    return {
        "clean_against_leaked_auc": _auc(target.values[members], clean.values[members]) if clean else None,
        "members_against_held_out_auc": _auc(target.values[members], target.values[held_out]),
        "control_flagged": _flagged(control) if control else None,
        "target_flagged": _flagged(target),
    }


def _flagged(scores: Scores) -> float:
    return float(np.asarray(scores.decisions).mean())


def _auc(higher: np.ndarray, lower: np.ndarray) -> float | None:
    if not len(higher) or not len(lower):
        return None
    return float(roc_auc_score([True] * len(higher) + [False] * len(lower), np.concatenate([higher, lower])))
