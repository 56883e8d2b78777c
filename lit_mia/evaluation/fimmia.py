"""The three figures that tell whether FiMMIA's detector finds trained-on items, or merely tuned models."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from lit_mia.attacks.base import Scores
from lit_mia.sample import Sample


def figures(
    samples: Sequence[Sample], membership: Mapping[str, bool], *, clean: Scores, target: Scores, control: Scores
) -> dict[str, float | None]:
    """From one detector's scores of the audited samples under three models. An AUC is None without its labels."""
    members, held_out = (np.array([membership.get(s.id) is label for s in samples]) for label in (True, False))
    return {
        "clean_against_leaked_auc": _auc(target.values[members], clean.values[members]),
        "members_against_held_out_auc": _auc(target.values[members], target.values[held_out]),
        "control_flagged": float(np.mean(control.decisions)),  # type: ignore[arg-type]
        "target_flagged": float(np.mean(target.decisions)),  # type: ignore[arg-type]
    }


def _auc(higher: np.ndarray, lower: np.ndarray) -> float | None:
    if not len(higher) or not len(lower):
        return None
    return float(roc_auc_score([True] * len(higher) + [False] * len(lower), np.concatenate([higher, lower])))
