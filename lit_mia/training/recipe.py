"""How a model is trained, and on what hardware."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from lit_mia.errors import refuse
from lit_mia.sample import Scope


@dataclass
class Lora:
    """Low-rank adapters in place of full fine-tuning."""

    rank: int = 8
    alpha: float = 16
    dropout: float = 0.05
    targets: str | None = None
    """A pattern for the names of the adapted layers; by default the query and value projections."""
    options: dict[str, Any] | None = None
    """Further arguments of peft's LoraConfig, such as `use_rslora` and `modules_to_save`."""


@dataclass
class Privacy:
    """A differential-privacy budget."""

    epsilon: float
    delta: float = 1e-5
    """Well under one over the number of units."""
    clip_norm: float = 1.0
    """The longest that one unit's gradient may be. The noise grows with it."""
    unit: Literal["document", "provider"] = "document"
    """What is protected: a sample with all its questions and pages, or all the samples of one `group`."""
    accountant: Literal["rdp", "prv"] = "rdp"
    """Opacus's accountant. The DocMIA paper uses `rdp`; `prv` needs a little less noise, and takes longer to start."""
    pass_size: int | None = None
    """With LoRA, how many questions may share a forward pass; by default 32 on a GPU and 8 on a CPU. It trades memory
    for speed. A document is never split."""

    def __post_init__(self) -> None:
        faults = {
            "`epsilon` must be above 0 and at most 100": not 0 < self.epsilon <= 100,
            "`delta` must lie between 0 and 1": not 0 < self.delta < 1,
            "`clip_norm` must be above 0 and finite": not 0 < self.clip_norm < float("inf"),
            "`pass_size` must be at least 1": self.pass_size is not None and self.pass_size < 1,
        }
        refuse(f"privacy settings: {fault}." for fault, found in faults.items() if found)


@dataclass
class Recipe:
    """Settings for fine-tuning."""

    epochs: int = 3
    rate: float = 3e-4
    batch_size: int = 2
    """Documents in a step on each device, each with all its questions. With `privacy`: the expected number of units
    in a step, over all devices."""
    optimizer: Literal["adamw", "adam", "adafactor"] = "adamw"
    weight_decay: float = 0.0
    warmup: float = 0.05
    """The share of steps over which the rate rises."""
    decay: Literal["linear", "cosine", "none"] = "linear"
    max_gradient_norm: float | None = 1.0
    lora: Lora | None = None
    privacy: Privacy | None = None
    """Train with DP-SGD."""
    patience: int | None = None
    """Stop after this many epochs without a better validation ANLS, and keep the best epoch."""
    stop_loss: float | None = None
    """Stop once an epoch's mean training loss is under this."""
    precision: Literal["32-true", "bf16-mixed"] = "32-true"
    seed: int = 0
    loss_on: Scope | None = None
    """Which tokens of a conversation the loss covers; by default the assistant's."""

    def __post_init__(self) -> None:
        faults = {
            "`epochs` must be at least 1": self.epochs < 1,
            "`batch_size` must be at least 1": self.batch_size < 1,
            "`rate` must be above 0": not self.rate > 0,
            "`warmup` is a share of the steps, from 0 to 1": not 0 <= self.warmup <= 1,
        }
        refuse(f"training settings: {fault}." for fault, found in faults.items() if found)


def recipe_fields(recipe: Recipe) -> dict[str, Any]:
    """For keys and manifests. Settings that only some recipes have are left out while they are unset."""
    return asdict(recipe, dict_factory=lambda pairs: {k: v for k, v in pairs if v or k not in ("options", "loss_on")})


def recipe_from(recipe: Recipe | dict[str, Any]) -> Recipe:
    """A recipe, also from the plain fields that a checkpoint holds."""
    if isinstance(recipe, Recipe):
        return recipe
    lora, privacy = recipe.get("lora"), recipe.get("privacy")
    fields: dict[str, Any] = recipe | {"lora": lora and Lora(**lora), "privacy": privacy and Privacy(**privacy)}
    return Recipe(**fields)


@dataclass
class Hardware:
    """Where training and measuring run. These are Lightning's own settings."""

    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: int | str = 1
    num_nodes: int = 1
    strategy: Literal["auto", "ddp", "fsdp"] = "auto"
    """How training spreads over devices. Measuring always gives each device its own samples."""
    recompute: bool = False
    """Train with gradient checkpointing: less memory for a third more time. One device turns to it when it must."""
