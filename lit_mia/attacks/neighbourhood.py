"""The plain neighbourhood attack, which needs no detector."""

from dataclasses import dataclass

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.features import ranked
from lit_mia.signals.neighbours.losses import NeighbourLosses
from lit_mia.signals.neighbours.texts import Neighbours


@dataclass(kw_only=True)
class Neighbourhood(Attack):
    """The neighbours' mean loss less the question's own, averaged over a sample's questions.

    This is the score of Mattern et al. (2023), on FiMMIA's neighbours.
    """

    neighbours: Neighbours = Neighbours()  # noqa: RUF009

    usual_name = "neighbourhood"

    def needs(self) -> list[Need]:
        return [Need(NeighbourLosses(self.neighbours))]

    def score(self, evidence: Evidence) -> Scores:
        rises = evidence.values(
            self.needs()[0], lambda _, measurement: measurement["neighbours"].mean() - measurement["loss"]
        )
        return ranked(np.array([rows.mean() for rows in rises]))
