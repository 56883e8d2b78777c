"""The three figures that tell whether FiMMIA's detector finds trained-on items, or merely tuned models."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from lit_mia.attacks.base import Scores
from lit_mia.attacks.fimmia import Fimmia
from lit_mia.evaluation.metrics import decisions_of
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.studies.base import Audit, StudyResult
from lit_mia.training.fit import module_for
from lit_mia.training.recipe import Recipe

EXPLANATION = (
    "A detector can succeed just by noticing that a model was tuned. It shows contamination only if it tells members "
    "from held-out items, and flags few under a control model that was tuned on other items."
)
LABELS = {
    "clean_against_leaked_auc": ("AUC, clean against leaked model (the paper's test)", "{:.3f}"),
    "members_against_held_out_auc": ("AUC, members against held-out items", "{:.3f}"),
    "control_flagged": ("Flagged under the control model", "{:.1%}"),
    "target_flagged": ("Flagged under the audited model", "{:.1%}"),
}


def clean_model(audit: Audit) -> LocalModel | None:
    """The target's base, or else the target."""
    return audit.base or (audit.target if isinstance(audit.target, LocalModel) else None)


def control_problems(audit: Audit, recipe: Recipe) -> list[str]:
    if not ((clean := clean_model(audit)) and (spare := _spare(audit))):
        return []
    return [
        *module_for(recipe).problems(clean, recipe),
        *clean.problems([*sample.queries for sample in spare]),
    ]


def _spare(audit: Audit) -> list[Sample]:
    return [] if audit.split.untrainable else [sample.with_at_most(audit.max_questions) for sample in audit.split.spare]


def three_figures(audit: Audit, recipe: Recipe, runner: Runner) -> StudyResult | None:
    """The control is the clean model tuned on all the spare samples. Every FiMMIA attack is tried on it."""
    attacks = [attack for attack in audit.attacks if isinstance(attack, Fimmia)]
    target, clean, samples = audit.target, clean_model(audit), audit.samples
    if not (attacks and target):
        return None
    controls = {}
    if clean and (spare := _spare(audit)):
        tuned = runner.helper_model(clean, spare, recipe, "Training the control model")
        controls = {attack.name: runner.score(attack, tuned, samples) for attack in attacks}
    own = attacks[-1]
    untuned = runner.score(own, clean, samples) if clean and clean.fingerprint != target.fingerprint else None
    found = figures(
        samples, audit.split.membership, runner.score(own, target, samples), untuned, controls.get(own.name)
    )
    rows = {label: "–" if found[key] is None else form.format(found[key]) for key, (label, form) in LABELS.items()}
    flagged = {name: _flagged(scores) for name, scores in controls.items()}
    return StudyResult(found, "What the FiMMIA detector detects", EXPLANATION, rows, control_flagged=flagged)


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
    return float(decisions_of(scores)[:, ~np.isnan(scores.values)].mean())


def _auc(higher: np.ndarray, lower: np.ndarray) -> float | None:
    higher, lower = higher[~np.isnan(higher)], lower[~np.isnan(lower)]
    if not len(higher) or not len(lower):
        return None
    return float(roc_auc_score([True] * len(higher) + [False] * len(lower), np.concatenate([higher, lower])))
