"""The blind baseline: predict membership from the data alone. If that works, the split is shifted."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from lit_mia.attacks.base import Scores
from lit_mia.data.splits import by_id
from lit_mia.evaluation.blind_features import featurisers
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.hashing import digest, seed_for
from lit_mia.sample import Sample
from lit_mia.signals import blind as features
from lit_mia.store import Measurement, Store

CACHE = "blind-scores-2"
FOLDS = 5
MOST_PER_CLASS = 5000
SMALLEST_WEIGHT = 0.01


def blind_scores(audited: Sequence[Sample], sides: EvaluationSet, store: Store) -> Scores | None:
    """Cross-validated scores, NaN for samples that took no part. None unless each fold can hold both sides."""
    samples, seed = [audited[row] for row in sides.rows], sides.seed
    labels = dict(zip((sample.id for sample in samples), sides.member.tolist(), strict=True))
    unit_of = dict(zip(labels, sides.unit.tolist(), strict=True))
    chosen = _capped(samples, labels, seed)
    member = np.array([labels[sample.id] for sample in chosen], bool)
    groups = [unit_of[sample.id] for sample in chosen]
    key = digest(features.CACHE, [sample.digest for sample in chosen], member.tolist(), groups, seed)
    if (measurement := store.read(CACHE, key)) is None:
        folds = _folds(chosen, member, np.array(groups), seed)
        if any(len(set(folds[member == side])) < FOLDS for side in (True, False)):
            return None
        measurement = _cross_validated(chosen, member, folds, store)
        store.write(CACHE, key, measurement)
    by_sample = dict(zip((sample.id for sample in chosen), measurement["values"], strict=True))
    values = np.array([by_sample.get(sample.id, np.nan) for sample in audited])
    return Scores(values, decisions=(values > 0)[None], details={"modalities": json.loads(measurement["modalities"])})


def _capped(samples: Sequence[Sample], labels: Mapping[str, bool | None], seed: int) -> list[Sample]:
    drawn = sorted(samples, key=lambda sample: seed_for(seed, "blind", sample.id))
    sides = ([sample for sample in drawn if labels[sample.id] == side] for side in (True, False))
    return by_id(*side[:MOST_PER_CLASS] for side in sides)


def _folds(samples: Sequence[Sample], member: np.ndarray, unit_of: np.ndarray, seed: int) -> np.ndarray:
    """Each sample's fold. Copies and groups stay together, and each class is dealt out evenly."""
    units = defaultdict(list)
    for row, unit in enumerate(unit_of):
        units[unit].append(row)
    folds, sizes = np.zeros(len(samples), int), np.zeros((2, FOLDS), int)
    for rows in sorted(units.values(), key=lambda rows: (-len(rows), seed_for(seed, "fold", samples[rows[0]].id))):
        counts = np.bincount(member[rows], minlength=2)
        folds[rows] = fold = sizes[counts.argmax()].argmin()
        sizes[:, fold] += counts
    return folds


def _cross_validated(samples: Sequence[Sample], member: np.ndarray, folds: np.ndarray, store: Store) -> Measurement:
    """One classifier a modality. Their scores are added, weighted by how each does within the training folds."""
    modalities = featurisers(samples, store)
    scores = np.zeros((len(modalities), len(samples)))
    weights = np.zeros_like(scores)
    for fold in range(FOLDS):
        held_out, training = folds == fold, folds != fold
        for row, featurise in enumerate(modalities.values()):
            matrix = featurise(training)
            inner = np.zeros(len(samples))
            for other in set(range(FOLDS)) - {fold}:
                inner[folds == other] = _predicted(matrix, member, training & (folds != other), folds == other)
            scores[row, held_out] = _predicted(matrix, member, training, held_out) / (inner[training].std() or 1)
            weights[row, held_out] = max(roc_auc_score(member[training], inner[training]) - 0.5, SMALLEST_WEIGHT)
    aucs = {name: roc_auc_score(member, own) for name, own in zip(modalities, scores, strict=True)}
    return {"values": np.average(scores, axis=0, weights=weights), "modalities": json.dumps(aucs)}


def _predicted(matrix: Any, member: np.ndarray, training: np.ndarray, asked: np.ndarray) -> np.ndarray:
    classifier = RidgeClassifier(class_weight="balanced").fit(matrix[training], member[training])
    return classifier.decision_function(matrix[asked]).round(6)  # rounding noise must not rank equal samples
