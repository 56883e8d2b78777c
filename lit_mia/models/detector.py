"""FiMMIA's detector: from a neighbour's change in loss and in embedding to the odds that the item was trained on."""

import json
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.models.checkpoints.folders import read_json
from lit_mia.store import Measurement

CARD, WEIGHTS = "detector.json", "detector.safetensors"
FORMAT_VERSION = 1
BRANCH_WIDTH = 512
DROPOUT = 0.2
SMALLEST_LOSS = 1e-6
"""Below it, a loss in single precision is mostly rounding."""


class Rows(NamedTuple):
    """The detector's inputs, a row for each neighbour."""

    losses: Tensor
    """ΔL, log L and log L′."""
    differences: Tensor
    media: Tensor
    """No columns, unless there is a media encoder."""

    @classmethod
    def of(cls, losses: Measurement, embeddings: Measurement, media: Measurement | None = None) -> Self:
        own, near = np.broadcast_arrays(losses["loss"], losses["neighbours"])
        columns = np.stack([own - near, np.log(own + SMALLEST_LOSS), np.log(near + SMALLEST_LOSS)], 1)
        seen = np.tile(media["embedding"] if media else [], (len(near), 1))
        return cls(*(torch.tensor(part, dtype=torch.float32) for part in (columns, embeddings["differences"], seen)))

    @classmethod
    def joined(cls, parts: list[Rows]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


@dataclass
class Card:
    """All that a detector's weights make sense with."""

    text_width: int
    media_width: int = 0
    own_loss: bool = True
    """Whether it reads log L and log L′ beside the paper's ΔL."""
    loss_mean: list[float] = field(default_factory=lambda: [0.0] * 3)
    loss_spread: list[float] = field(default_factory=lambda: [1.0] * 3)
    threshold: float = 0.5
    """An item that scores above it is flagged."""
    controls: bool = False
    """Whether it was trained against models tuned on other items."""
    helpers: dict[str, Any] = field(default_factory=dict)
    """The settings of its neighbours and encoders."""
    helper_keys: list[str] = field(default_factory=list)
    key: str = ""
    """A digest of the models, data and settings that its rows came from."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / CARD).exists():
            raise InputError(f"{folder}: no {CARD} here. Name the folder of a trained detector.")
        settings = read_json(folder / CARD)
        if settings.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{folder / CARD}: not of format {FORMAT_VERSION}. Upgrade, or train the detector again.")
        return cls(**settings)


class Detector(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.columns = 3 if card.own_loss else 1
        widths = filter(None, (card.text_width, card.media_width))
        self.branches = nn.ModuleList(
            [_layers(self.columns, BRANCH_WIDTH), *(_layers(width, width // 2, BRANCH_WIDTH) for width in widths)]
        )
        self.joined = nn.Sequential(_layers(BRANCH_WIDTH * len(self.branches), 512, 256, 128, 64, 32), nn.Linear(32, 2))

    def forward(self, rows: Rows) -> Tensor:
        """Logits [rows, 2] for clean and leaked."""
        mean, spread = rows.losses.new_tensor([self.card.loss_mean, self.card.loss_spread])
        inputs = (((rows.losses - mean) / spread)[:, : self.columns], rows.differences, rows.media)
        return self.joined(torch.cat([branch(part) for branch, part in zip(self.branches, inputs, strict=False)], 1))

    @torch.no_grad()
    def score(self, rows: Rows) -> float:
        """The mean probability of a leak, in double precision so that confident items do not tie."""
        return self(rows).cpu().double().softmax(-1)[:, 1].mean().item()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_model(self, str(folder / WEIGHTS))
        (folder / CARD).write_text(json.dumps(asdict(self.card), indent=2))

    @classmethod
    def read(cls, folder: Path) -> Self:
        detector = cls(Card.read(folder))
        try:
            load_model(detector, folder / WEIGHTS)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{folder / WEIGHTS}: cannot be loaded ({error}). Train the detector again.") from error
        return detector.eval()


def _layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU(), nn.Dropout(DROPOUT)))
    )
