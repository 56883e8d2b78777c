"""ANLS as a torchmetrics metric."""

from collections.abc import Sequence

import torch
from torchmetrics import MeanMetric

from lit_mia.metrics.text import nls


class ANLS(MeanMetric):
    """The mean over questions of the normalised Levenshtein similarity."""

    def update(self, given: Sequence[str], accepted: Sequence[Sequence[str]]) -> None:  # type: ignore[override]
        scores = [nls(answer, answers) for answer, answers in zip(given, accepted, strict=True)]
        super().update(torch.tensor(scores, device=self.device))
