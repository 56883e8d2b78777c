"""The settings of an experiment. These fields are the keys of a YAML file and the arguments of `lit_mia.audit`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lit_mia.attacks.base import Attack
from lit_mia.data.base import SampleDataModule
from lit_mia.errors import refuse
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.report.wandb import Wandb
from lit_mia.store import Store
from lit_mia.studies.base import Study
from lit_mia.studies.canaries import Canaries
from lit_mia.studies.extraction import Extraction
from lit_mia.studies.fimmia import Detection, SavedDetector
from lit_mia.studies.forms import FormChoice
from lit_mia.studies.rephrasing import Rephrasing
from lit_mia.training.distil import distillation_recipe
from lit_mia.training.recipe import Hardware, Recipe


@dataclass
class References:
    """The models that the calibrated attacks compare the target with."""

    count: int = 2
    """How many to train, in pairs on complementary halves of the audited data. 0 trains none."""
    recipe: Recipe | None = None
    """By default the target's own, where it is recorded and not private."""
    models: list[str | LocalModel] = field(default_factory=list)
    """Your own references, in place of trained ones. They must have seen none of the audited data."""

    def __post_init__(self) -> None:
        if self.count < 0 or self.count % 2:
            refuse([f"`references.count` is {self.count}. References come in pairs: give 0, 2, 4 and so on."])


@dataclass
class Proxy:
    """The black-box attack: FL, FLLoRA and IG probe a proxy that has learned the target's answers."""

    base: str | LocalModel
    """A public, pre-trained model."""
    recipe: Recipe = field(default_factory=distillation_recipe)
    curve: list[int] = field(default_factory=list)
    """Epochs at which the proxy is attacked as well, for a plot of the attack as it trains."""


@dataclass(kw_only=True)
class Experiment:
    """Train the models that are described and do not exist yet, then audit."""

    data: str | SampleDataModule | None = None
    """A file of your own, `docvqa:`, `pfl:`, `sroie:` or `mera:` with a path, or a DataModule."""
    members: str | None = None
    """In place of `data`: the file that the model was trained on."""
    non_members: str | None = None
    """With `members`: a file of like records that it was not trained on."""
    max_records: int | None = 1000
    """How many records of each of those two files are audited, at most."""
    model: str | Model | None = None
    """The target. With `train`, the folder that it is written to; by default OUT/target."""
    base: str | LocalModel | None = None
    """The model that the target is fine-tuned from; by default the one that its checkpoint records."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """The precision of the models that are given by name; by default float32."""
    quantization: Literal["4bit", "8bit"] | None = None
    """Load them with bitsandbytes, as QLoRA does."""
    device_map: str | None = None
    """Spread them over several devices, such as with `auto`."""
    train: Recipe | None = None
    """Fine-tune `base` on the data's members to make the target."""
    canaries: Canaries | None = None
    """With `train`, test the privacy claim on made-up documents."""
    answers_only: bool = False
    """Hold a local target to black-box access."""
    attacks: list[str | Attack] | None = None
    """Names or classes. By default, and for the name `default`, all that can run, except those that are on request."""
    references: References = field(default_factory=References)
    proxy: Proxy | None = None
    detector: str | Detection | None = None
    """For FiMMIA: the folder of a trained detector, or how to train one."""
    rephrase: Rephrasing | None = None
    """Audit with the questions in other words than the target was trained on."""
    extraction: Extraction = field(default_factory=Extraction)
    show_text: bool = False
    """Also write exposed.html and tokens.parquet, which hold the records' text."""
    checkpoints: int = 6
    """Of the checkpoints in a Trainer's folder, how many are measured for the curve, at most. 0 measures none."""
    studies: list[Study] = field(default_factory=list)
    """Further studies, such as your own."""
    strict_answers: bool = False
    """Score a reply as it stands, as the papers do, and do not look for the answer within it."""
    max_questions: int = 10
    """How many of a document's questions are asked."""
    question_limits: list[int] = field(default_factory=list)
    """Lower limits at which to score again, for a curve of that defence."""
    policy: str | None = None
    """A YAML file of limits. If they are not met, the exit code is 3."""
    out: str = "runs/audit"
    store: str | None = None
    """Where measurements and helper models are kept; by default OUT/store. Runs may share one."""
    hardware: Hardware = field(default_factory=Hardware)
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer, such as `logger`, `callbacks`, `profiler` and `strategy`, for all that is
    trained."""
    wandb: Wandb | None = None
    """Log to Weights & Biases."""
    paper: str | None = None
    """The published setting that this reproduces, whose figures the report shows beside ours."""
    seed: int = 0
    trust_remote_code: bool = False
    """Let code that ships with a checkpoint run."""
    dry_run: bool = False
    """Check everything and print the plan."""

    def __post_init__(self) -> None:
        given = [value is not None for value in (self.data, self.members, self.non_members)]
        faults = {
            "give either `data`, or both `members` and `non_members`.": given
            not in ([True, False, False], [False, True, True]),
            "`max_records` starts at 1.": self.max_records is not None and self.max_records < 1,
            "`train` needs a `base` to start from.": self.train and not self.base,
            "with `train`, `model` is the folder to write.": self.train and not isinstance(self.model, str | None),
            "`max_questions` and `question_limits` start at 1.": min([self.max_questions, *self.question_limits]) < 1,
            "`question_limits` may not exceed `max_questions`.": max([0, *self.question_limits]) > self.max_questions,
            "`canaries` are added in training, so they need `train`.": self.canaries and not self.train,
            "`checkpoints` is 0, or at least 2.": self.checkpoints < 0 or self.checkpoints == 1,
            "`attacks` is empty. Name some, or leave it out.": self.attacks == [],
        }
        refuse(fault for fault, found in faults.items() if found)

    @property
    def target_folder(self) -> Path | None:
        """Where the target is written, if it is trained here."""
        return Path(str(self.model or Path(self.out, "target"))) if self.train else None

    def open_store(self) -> Store:
        return Store(self.store or Path(self.out, "store"))

    @property
    def asked_studies(self) -> list[Study]:
        detector = SavedDetector(self.detector) if isinstance(self.detector, str) else self.detector
        return [study for study in (self.rephrase, self.canaries, detector, *self.studies) if study]

    @property
    def all_studies(self) -> list[Study]:
        """A target that is trained here learns the usual form, whichever its base prefers."""
        return [*([] if self.train else [FormChoice()]), *self.asked_studies]
