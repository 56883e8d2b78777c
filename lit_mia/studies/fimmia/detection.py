"""From spare items and a clean model to FiMMIA's detector, and the figures that show whether to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lit_mia.attacks.fimmia import Fimmia, Helpers
from lit_mia.attacks.neighbourhood import Neighbourhood
from lit_mia.data.base import SampleDataModule
from lit_mia.data.splits import Split, duplicates, halves
from lit_mia.errors import InputError, refuse
from lit_mia.hashing import seed_for, settings_digest
from lit_mia.interrupts import stoppable
from lit_mia.models.detector import Card
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.runner import Runner, training_key
from lit_mia.sample import Sample
from lit_mia.signals.neighbours import helpers
from lit_mia.signals.neighbours.embeddings import DEFAULT_ENCODER
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.store import Store
from lit_mia.studies.base import Audit, Study, StudyResult
from lit_mia.studies.fimmia.figures import clean_model, control_problems, three_figures
from lit_mia.training.detector import DetectorData, DetectorTraining, Index, Item, detector_recipe
from lit_mia.training.fit import module_for
from lit_mia.training.recipe import Lora, Recipe, recipe_fields

FEWEST_SPARE = 4


def leak_recipe() -> Recipe:
    return Recipe(epochs=5, rate=2e-4, lora=Lora())


@dataclass
class SavedDetector(Study):
    """Attack with a detector that is already trained. If the data has spare samples, a control is tuned on them."""

    folder: str

    name = "fimmia"

    def plan(self, audit: Audit) -> Audit:
        audit = _with_attack(audit, Fimmia(detector=self.folder))
        refuse(control_problems(audit, leak_recipe()))
        return audit

    def run(self, audit: Audit, runner: Runner) -> StudyResult | None:
        return three_figures(audit, leak_recipe(), runner)


@dataclass
class Detection(Study):
    """Train FiMMIA's detector on the data's `spare` samples, and attack with it."""

    neighbours: Neighbours = field(default_factory=Neighbours)
    encoder: str = DEFAULT_ENCODER
    """A sentence-transformers model, by hub id or folder."""
    media_encoder: str | None = None
    """An image or audio encoder, for the detector's third branch."""
    leaked: Recipe = field(default_factory=leak_recipe)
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

    name = "fimmia"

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
        choices = recipe_fields(self.training), self.controls, self.own_loss, self.held_out, self.false_alarms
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
            "`spare`": len(duplicates(split.spare)) < FEWEST_SPARE,
            "`leaked.patience` needs validation samples, and it has none; remove it": self.leaked.patience,
            f"{self.folder} holds one that was trained otherwise; name a new `folder`": stale,
        }
        return [
            *(f"training the detector: {fault}." for fault, found in faults.items() if found),
            *module_for(self.leaked).problems(base, self.leaked),
            *base.problems([*sample.queries for sample in split.spare]),
        ]

    def _source(self, audit: Audit) -> tuple[LocalModel, Split]:
        """The clean model and the data that the detector is trained with."""
        if (clean := clean_model(audit)) is None:
            raise InputError("`detector` needs a target whose weights are at hand. Name one, or remove `detector`.")
        base, split = self.base or clean, self.data.split if self.data else audit.split
        base = open_local(base, trust_remote_code=clean.trust_remote_code) if isinstance(base, str) else base
        return base, replace(split, spare=[sample.with_at_most(audit.max_questions) for sample in split.spare])

    def plan(self, audit: Audit) -> Audit:
        base, split = self._source(audit)
        refuse([*self.problems(base, split), *control_problems(audit, self.leaked)])
        return _with_attack(audit, self.attack(base, split, audit.store))

    def describe(self, audit: Audit) -> str:
        base, split = self._source(audit)
        return (
            f"Train the detector, unless stored: tune {base.name} on {len(split.spare)} spare samples, and a control "
            f"on {len(audit.split.spare)}, for {self.leaked.epochs} epochs; "
            f"write {self.attack(base, split, audit.store).detector}."
        )

    def prepare(self, audit: Audit, runner: Runner) -> Audit:
        """All that needs the helper models comes first, so that they need not share a device with training."""
        base, split = self._source(audit)
        runner.measure(base, self.helpers.signals[1:], audit.samples, "neighbours")
        train_detector(self, base, split, runner)
        helpers.loaded.cache_clear()
        return audit

    def run(self, audit: Audit, runner: Runner) -> StudyResult | None:
        return three_figures(audit, self.leaked, runner)


def _with_attack(audit: Audit, attack: Fimmia) -> Audit:
    """With this attack added, and with `neighbourhood` on the same neighbours."""
    shared = Neighbourhood(neighbours=attack.helpers.neighbours)
    others = (shared if item == "neighbourhood" else item for item in audit.attacks if item != "fimmia")
    return replace(audit, attacks=[*others, attack])


def train_detector(detection: Detection, base: LocalModel, split: Split, runner: Runner) -> Fimmia:
    """It sees the spare samples alone, so neither the audited ones nor their labels can reach it."""
    refuse(detection.problems(base, split))
    attack = detection.attack(base, split, runner.store)
    folder, recipe = Path(str(attack.detector)), detection.training
    if runner.fabric.broadcast(folder.exists()):
        return attack
    index = _measured_rows(detection, base, split, runner)
    if runner.fabric.is_global_zero:
        path = runner.store.model_folder(f"rows-{detection.key(base, split)}.json")
        index.write(path)
        trainer = runner.trainers.build(
            "Training the detector", alone=True, max_epochs=recipe.epochs, precision=recipe.precision
        )
        module = DetectorTraining(str(folder), recipe, detection.own_loss, detection.false_alarms)
        with stoppable():
            trainer.fit(module, DetectorData(str(path), recipe.batch_size, recipe.seed))
    runner.fabric.barrier()
    return attack


def _measured_rows(detection: Detection, base: LocalModel, split: Split, runner: Runner) -> Index:
    """With controls, each half of the items has a model that leaks it, and is the other half's control."""
    spare, seed = split.spare, detection.training.seed
    losses, *embeddings = detection.helpers.signals
    runner.measure(base, embeddings, spare, "neighbours")
    helpers.loaded.cache_clear()  # the paper's helpers take 20 GB
    parts: Sequence[list[Sample]] = halves(spare, seed) if detection.controls else [spare]
    models = [base, *(runner.helper_model(base, part, detection.leaked, "Training a leaked model") for part in parts)]
    for model in models:
        runner.measure(model, [losses], spare, "the clean model" if model is base else "a leaked model")
    units = sorted(duplicates(spare), key=lambda unit: seed_for(seed, "held out", unit[0].id))
    count = min(max(round(detection.held_out * len(units)), 1), len(units) - 1)
    held_out = {sample.id for unit in units[:count] for sample in unit}
    seen = [set(), *({sample.id for sample in part} for part in parts)]
    return Index(
        str(runner.store.folder.resolve()),
        [losses.cache_name(model) for model in models],
        [signal.cache_name(base) for signal in embeddings],
        [
            Item(
                [q.digest for q in s.queries],
                [s.id in ids for ids in seen],
                s.id in held_out,
                list(map(losses.query_key, s.queries)),
            )
            for s in spare
        ],
        detection.helpers.record() | {"key": detection.key(base, split)},
    )
