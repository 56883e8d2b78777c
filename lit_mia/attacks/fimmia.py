"""FiMMIA: a trained detector reads how the loss changes from an item to its neighbours."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.features import ranked
from lit_mia.errors import InputError, refuse
from lit_mia.models.detector import CARD, Card, Detector, Rows
from lit_mia.sample import Sample
from lit_mia.signals.base import Signal
from lit_mia.signals.neighbours.embeddings import DEFAULT_ENCODER, MediaEmbedding, NeighbourEmbeddings
from lit_mia.signals.neighbours.losses import NeighbourLosses
from lit_mia.signals.neighbours.texts import Neighbours


@dataclass(frozen=True)
class Helpers:
    """What a detector's inputs are made with."""

    neighbours: Neighbours = Neighbours()  # noqa: RUF009
    encoder: str = DEFAULT_ENCODER
    media_encoder: str | None = None

    @property
    def signals(self) -> list[Signal]:
        """In the order that `Rows.of` takes their measurements."""
        media = [MediaEmbedding(self.media_encoder)] if self.media_encoder else []
        return [NeighbourLosses(self.neighbours), NeighbourEmbeddings(self.neighbours, self.encoder), *media]

    def record(self) -> dict[str, Any]:
        """For a detector's card."""
        return {"helpers": asdict(self), "helper_keys": [signal.key for signal in self.signals]}


@dataclass(kw_only=True)
class Fimmia(Attack):
    """The detector's mean probability of a leak over an item's neighbours.

    An item is flagged above the detector's own threshold. The helpers are those that the detector was trained with:
    name them here only to say where they now lie.
    """

    detector: str | None = None
    """The folder of a trained detector."""
    neighbours: Neighbours | None = None
    encoder: str | None = None
    media_encoder: str | None = None

    usual_name = "fimmia"
    false_alarm_limit = 0.10

    @cached_property
    def helpers(self) -> Helpers:
        given = {name: value for name in ("neighbours", "encoder", "media_encoder") if (value := getattr(self, name))}
        if self.detector is None or not (Path(self.detector) / CARD).exists():
            return Helpers(**given)
        card = Card.read(Path(self.detector))
        trained: dict[str, Any] = card.helpers | {"neighbours": Neighbours(**card.helpers["neighbours"])}
        helpers = Helpers(**trained | given)
        self._check(helpers, card)
        return helpers

    def _check(self, helpers: Helpers, card: Card) -> None:
        record = helpers.record()
        if record["helper_keys"] != card.helper_keys:
            refuse(
                f"{self.detector}: the detector was trained with `{name}` {trained}, not {record['helpers'][name]}. "
                "Leave the setting out, or train another detector."
                for name, trained in card.helpers.items()
                if trained != record["helpers"][name]
            )
            raise InputError(
                f"{self.detector}: a helper model's folder has moved or changed since the detector was trained "
                f"({card.helpers}). Name its new place in the attack's settings, or train another detector."
            )

    def needs(self) -> list[Need]:
        return [Need(signal) for signal in self.helpers.signals]

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        if self.detector is None:
            return "it needs a trained detector: name its folder with `--detector`, or describe one under `detector:`"
        is_coming = self.neighbours and self.encoder  # as an experiment names the one that it is about to train
        return None if is_coming or Path(self.detector, CARD).exists() else f"{self.detector} holds no trained detector"

    def score(self, evidence: Evidence) -> Scores:
        detector = Detector.read(Path(str(self.detector)))
        self._check(self.helpers, detector.card)
        values, unedited = [], 0
        for by_signal in zip(*map(evidence.measurements, self.needs()), strict=True):
            questions = zip(*([measurement for _, measurement in pairs] for pairs in by_signal), strict=True)
            rows = Rows.joined([Rows.of(*measurements) for measurements in questions])
            values.append(detector.score(rows))
            unedited += not rows.differences.any()
        notes = [f"{unedited} samples have no words to edit, so no neighbours."] if unedited else []
        if not detector.card.controls:
            notes.append("The detector was trained without controls, so it may flag any model tuned on like items.")
        threshold = detector.card.threshold
        scores = ranked(np.array(values), np.nextafter(threshold, np.inf))
        return replace(scores, notes=tuple(notes), details={"threshold": threshold})
