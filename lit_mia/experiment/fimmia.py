"""From spare items and a clean model to FiMMIA's detector, and the figures that show whether to trust it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lightning import Trainer
from lightning.fabric.plugins.environments import LightningEnvironment

from lit_mia.attacks.fimmia import Fimmia, Helpers
from lit_mia.data.base import SampleDataModule
from lit_mia.data.splits import Split, halves, twins
from lit_mia.errors import refuse
from lit_mia.evaluation.fimmia import figures
from lit_mia.experiment.workshop import Workshop, training_key
from lit_mia.hashing import seed_for, settings_digest
from lit_mia.models.base import Model
from lit_mia.models.detector import Card
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.signals import helpers
from lit_mia.signals.embeddings import DEFAULT_ENCODER
from lit_mia.signals.neighbours import Neighbours
from lit_mia.store import Store
from lit_mia.training.detector import DetectorData, DetectorTraining, Index, Item, detector_recipe
from lit_mia.training.fit import ShowProgress, module_for
from lit_mia.training.recipe import Lora, Recipe

FEWEST_SPARE = 4


@dataclass
class Detection:
    """Train FiMMIA's detector on the data's `spare` samples, and attack with it."""

    neighbours: Neighbours = field(default_factory=Neighbours)
    encoder: str = DEFAULT_ENCODER
    """A sentence-transformers model, by hub id or folder."""
    media_encoder: str | None = None
    """An image or audio encoder, for the detector's third branch."""
    leaked: Recipe = field(default_factory=lambda: Recipe(epochs=5, rate=2e-4, lora=Lora()))
    """How the leaked and control models are tuned."""
    training: Recipe = field(default_factory=detector_recipe)
    """How the detector is trained. Its `batch_size` counts items, each with all its neighbours."""
    controls: bool = True
    """Also teach it that a model tuned on other items has not leaked. The paper does not."""
    own_loss: bool = True
    """Give it the losses' logarithms beside their difference. The paper does not."""
    held_out: float = 0.3
    """The share of the spare samples that it does not train on. With controls, they bound its threshold."""
    false_alarms: float = 0.05
    """The share of those that may be flagged under a model that did not see them."""
    base: str | LocalModel | None = None
    """The clean model to train it with; by default the target's base, or else the target."""
    data: SampleDataModule | None = None
    """Other data, whose spare samples it is trained on."""
    folder: str | None = None
    """Where it is written, for `lit-mia audit --detector`; by default in the store."""

    def __post_init__(self) -> None:
        refuse(
            f"`detector.{name}` is a share: give a number between 0 and 1."
            for name in ("held_out", "false_alarms")
            if not 0 < getattr(self, name) < 1
        )

    @property
    def helpers(self) -> Helpers:
        return Helpers(self.neighbours, self.encoder, self.media_encoder)

    def key(self, base: LocalModel, split: Split) -> str:
        choices = asdict(self.training), self.controls, self.own_loss, self.held_out, self.false_alarms
        return settings_digest(
            training_key(base, split.spare, self.leaked), self.helpers.record()["helper_keys"], choices
        )

    def attack(self, base: LocalModel, split: Split, store: Store) -> Fimmia:
        """The attack that will use the detector, whether or not that exists yet."""
        folder = self.folder or str(store.model_folder(f"detector-{self.key(base, split)}"))
        return Fimmia(detector=folder, **vars(self.helpers))

    def problems(self, base: LocalModel, split: Split) -> list[str]:
        """Why a detector cannot be trained with this model and data."""
        stale = self.folder and Path(self.folder).exists() and Card.read(Path(self.folder)).key != self.key(base, split)
        faults = {
            split.untrainable: split.untrainable,
            f"it takes at least {FEWEST_SPARE} samples from outside the audit, and 100 serve better; set the data's "
            "`spare`": len(twins(split.spare)) < FEWEST_SPARE,
            "`leaked.patience` needs validation samples, and it has none; remove it": self.leaked.patience,
            f"{self.folder} holds one that was trained otherwise; name a new `folder`": stale,
        }
        return [
            *(f"training the detector: {fault}." for fault, found in faults.items() if found),
            *module_for(self.leaked).problems(base, self.leaked),
            *base.problems([query for sample in split.spare for query in sample.queries]),
        ]


def train_detector(detection: Detection, base: LocalModel, split: Split, workshop: Workshop) -> Fimmia:
    """It sees the spare samples alone, so neither the audited ones nor their labels can reach it."""
    refuse(detection.problems(base, split))
    attack = detection.attack(base, split, workshop.store)
    folder, recipe = Path(str(attack.detector)), detection.training
    if workshop.fabric.broadcast(folder.exists()):
        return attack
    index = _measured_rows(detection, base, split, workshop)
    if workshop.fabric.is_global_zero:
        path = workshop.store.model_folder(f"rows-{detection.key(base, split)}.json")
        index.write(path)
        if workshop.logger:
            workshop.logger._prefix = "Training the detector"  # type: ignore[attr-defined]
        Trainer(
            accelerator=workshop.fabric.device.type,
            devices=1,
            plugins=[LightningEnvironment()],  # the other processes only wait, whatever a cluster has set
            max_epochs=recipe.epochs,
            precision=recipe.precision,
            callbacks=[ShowProgress("Training the detector")],
            logger=workshop.logger or False,
            log_every_n_steps=1,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        ).fit(
            DetectorTraining(str(folder), recipe, detection.own_loss, detection.false_alarms),
            DetectorData(str(path), recipe.batch_size, recipe.seed),
        )
    workshop.fabric.barrier()
    return attack


def _measured_rows(detection: Detection, base: LocalModel, split: Split, workshop: Workshop) -> Index:
    """With controls, each half of the items has a model that leaks it, and is the other half's control."""
    spare, seed = split.spare, detection.training.seed
    losses, *embeddings = detection.helpers.signals
    workshop.measure(base, embeddings, spare, "neighbours")
    helpers.loaded.cache_clear()  # the paper's helpers take 20 GB
    parts: Sequence[list[Sample]] = halves(spare, seed) if detection.controls else [spare]
    models = [base, *(workshop.helper_model(base, part, detection.leaked, "Training a leaked model") for part in parts)]
    for model in models:
        workshop.measure(model, [losses], spare, "the clean model" if model is base else "a leaked model")
    units = sorted(twins(spare), key=lambda unit: seed_for(seed, "held out", unit[0].id))
    count = min(max(round(detection.held_out * len(units)), 1), len(units) - 1)
    held_out = {sample.id for unit in units[:count] for sample in unit}
    seen = [set(), *({sample.id for sample in part} for part in parts)]
    return Index(
        str(workshop.store.folder.resolve()),
        [losses.shelf(model) for model in models],
        [signal.shelf(base) for signal in embeddings],
        [Item([q.digest for q in s.queries], [s.id in ids for ids in seen], s.id in held_out) for s in spare],
        detection.helpers.record() | {"key": detection.key(base, split)},
    )


def three_figures(
    attack: Fimmia, detection: Detection, base: LocalModel, target: Model, split: Split, workshop: Workshop
) -> dict[str, float | None]:
    """The control is `base` tuned on all the spare samples. Without any that may be trained on, its figure is None."""
    control = None
    if split.spare and not split.untrainable:
        tuned = workshop.helper_model(base, split.spare, detection.leaked, "Training the control model")
        control = workshop.score(attack, tuned, split.audited)
    clean = workshop.score(attack, base, split.audited) if base.fingerprint != target.fingerprint else None
    return figures(split.audited, split.membership, workshop.score(attack, target, split.audited), clean, control)
