"""The blind classifier's inputs, one matrix a modality. Whatever is fitted sees the training rows only."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from lit_mia.sample import MediaKind, Sample
from lit_mia.signals.blind import lengths_of, media_features, text_of
from lit_mia.store import Measurement, Store

Featuriser = Callable[[np.ndarray], Any]
"""From a mask of the training rows to a matrix of all rows, each of about unit length."""

VISUAL_WORDS = 32
MEDIA_PER_SAMPLE = 4


def featurisers(samples: Sequence[Sample], store: Store) -> dict[str, Featuriser]:
    found: dict[str, Featuriser] = {}
    # One-character words count too: digits and option letters can carry a shift.
    counter = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", alternate_sign=False, norm=None)
    counts = counter.transform(map(text_of, samples))
    found["text"] = partial(_tf_idf, counts[:, np.unique(counts.indices)])
    found["lengths"] = partial(_binned, np.array(list(map(lengths_of, samples))))
    for kind in get_args(MediaKind):
        media = [[item for item in sample.media if item.kind == kind][:MEDIA_PER_SAMPLE] for sample in samples]
        if any(media):
            progress = tqdm(media, f"Blind baseline, {kind}", delay=2, leave=False, disable=None)
            found[kind] = _media_featuriser([[media_features(item, store) for item in items] for items in progress])
    return found


def _tf_idf(counts: Any, training: np.ndarray) -> Any:
    recurring = counts[training].getnnz(axis=0) >= 2
    if not recurring.any():
        return np.zeros((len(training), 1))
    counts = counts[:, recurring]
    return TfidfTransformer(sublinear_tf=True).fit(counts[training]).transform(counts)


def _binned(table: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Whether each value passes each of its column's quintiles, so that a shift in spread shows as one in size does."""
    edges = np.quantile(table[training], np.linspace(0, 0.8, 5), axis=0, method="lower")
    return (table[:, None] > edges).reshape(len(table), -1) / np.sqrt(edges.size)


def _media_featuriser(measurements: Sequence[Sequence[Measurement]]) -> Featuriser:
    """A sample's number of items and their mean statistics, beside its counts of visual words."""
    owned = [(row, measurement) for row, items in enumerate(measurements) for measurement in items]
    statistics = np.zeros((len(measurements), len(owned[0][1]["statistics"])))
    for row, measurement in owned:
        statistics[row] += measurement["statistics"] / len(measurements[row])
    descriptors = np.concatenate([measurement["descriptors"] for _, measurement in owned])
    owners = np.concatenate([np.full(len(measurement["descriptors"]), row) for row, measurement in owned])

    def featurise(training: np.ndarray) -> np.ndarray:
        table = np.column_stack(
            [list(map(len, measurements)), statistics, _visual_words(descriptors, owners, training)]
        )
        standard = StandardScaler().fit(table[training]).transform(table)
        return standard.clip(-5, 5) / np.sqrt(table.shape[1])

    return featurise


def _visual_words(descriptors: np.ndarray, owners: np.ndarray, training: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(training), VISUAL_WORDS))
    known = descriptors[training[owners]]
    if len(known) >= VISUAL_WORDS:
        vocabulary = MiniBatchKMeans(VISUAL_WORDS, max_iter=3, random_state=0).fit(known.astype(np.float32))
        np.add.at(counts, (owners, vocabulary.predict(descriptors.astype(np.float32))), 1)
    return np.sqrt(counts)
