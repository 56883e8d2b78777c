"""What a probe moves, and when it stops."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ProbeSettings:
    moves: Literal["layer", "lora", "pixels"] = "layer"
    layer: str = "last_fc2"
    rate: float | None = None
    tau: float | Literal["paper"] | None = None
    max_steps: int = 200
    rank: int = 8
    alpha: float = 8
    dropout: bool = False
    seed: int = 0
