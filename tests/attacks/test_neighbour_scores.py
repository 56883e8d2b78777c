import numpy as np
import pytest

from lit_mia.attacks.base import Evidence
from lit_mia.attacks.fimmia import Fimmia, Helpers
from lit_mia.attacks.neighbourhood import Neighbourhood
from lit_mia.models.detector import Card, Detector
from lit_mia.sample import Question, Sample
from lit_mia.signals.base import Cache
from lit_mia.store import Store


class Stored:
    fingerprint = "model"


@pytest.fixture
def evidence(tmp_path):
    """Three samples; the last one's loss is not finite."""
    samples = [Sample(name, (Question("Why?", ("a",)),)) for name in "abc"]
    losses, embeddings = (Cache(Store(tmp_path), Stored(), signal) for signal in Helpers().signals)
    for sample, loss in zip(samples, (0.5, 3.0, np.nan), strict=True):
        losses.write(sample.queries[0], {"loss": loss, "neighbours": np.array([1.0, 3.0])})
        embeddings.write(sample.queries[0], {"differences": np.ones((2, 4))})
    return Evidence(samples, lambda need: [Cache(Store(tmp_path), Stored(), need.signal)])


def test_neighbourhood_is_the_mean_rise_in_loss(evidence):
    scores = Neighbourhood().score(evidence)
    assert (scores.values[:2].tolist(), scores.non_finite) == ([1.5, -1], 1)


def test_fimmia_neither_flags_nor_hides_a_loss_that_is_not_finite(evidence, tmp_path):
    Detector(Card(4, threshold=0, controls=True, **Helpers().record())).save(tmp_path / "detector")
    scores = Fimmia(detector=str(tmp_path / "detector")).score(evidence)
    assert np.isnan(scores.values[2])
    assert scores.decisions.tolist() == [[True, True, False]]
    assert scores.non_finite == 1
