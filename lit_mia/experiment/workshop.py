"""Where models are trained and measured: the store, the devices and the logger of one run."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from lightning.fabric import Fabric
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers import Logger

from lit_mia.attacks.base import Attack, Evidence, Role, Scores
from lit_mia.errors import InputError
from lit_mia.hashing import digest, settings_digest
from lit_mia.measure import Request, measure
from lit_mia.models.base import Model
from lit_mia.models.checkpoint import open_local
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.signals.base import Shelf, Signal
from lit_mia.store import Store, clear_drafts, written_whole
from lit_mia.training.finetune import FineTune
from lit_mia.training.fit import fit, module_for
from lit_mia.training.recipe import Hardware, Recipe


@dataclass
class Cast:
    """The models of an audit, by role."""

    models: dict[Role, list[Model]]
    seen_by_references: Mapping[str, Sequence[bool]] = field(default_factory=dict)


class Workshop:
    def __init__(self, store: Store, hardware: Hardware | None = None, seed: int = 0) -> None:
        self.store = store
        self.hardware = hardware or Hardware()
        self.seed = seed
        self.logger: Logger | None = None

    @cached_property
    def fabric(self) -> Fabric:
        """Starts the other processes, if there are any. Each then runs the same experiment."""
        if os.environ.get("LT_CLI_USED"):  # `fabric run` has chosen the devices and started the processes
            return Fabric()
        try:
            fabric = Fabric(
                accelerator=self.hardware.accelerator, devices=self.hardware.devices, num_nodes=self.hardware.num_nodes
            )
        except (MisconfigurationException, RuntimeError, ValueError) as error:
            raise InputError(f"`hardware` does not fit this machine: {error}") from error
        fabric.launch()
        return fabric

    def train(
        self,
        base: LocalModel,
        samples: Sequence[Sample],
        recipe: Recipe,
        folder: Path,
        *,
        title: str,
        validation: Sequence[Sample] = (),
        module: Callable[..., FineTune] | None = None,
    ) -> LocalModel:
        """Fine-tune `base` into `folder`, unless just that has been done."""
        key = training_key(base, samples, recipe, validation)
        notes = _notes_folder(folder)
        with self._alone_in(notes):
            if problems := stale_checkpoint(folder, key):
                raise InputError(*problems)
            if not self.fabric.broadcast(folder.exists()):
                if self.fabric.is_global_zero:
                    clear_drafts(folder)
                    with written_whole(notes / "key") as draft:
                        draft.write_text(key)
                base.sights.store = self.store
                hardware = replace(self.hardware, devices=self.fabric.world_size // self.hardware.num_nodes)
                hardware.accelerator = self.fabric.device.type  # type: ignore[assignment]
                if self.logger:
                    self.logger._prefix = title  # type: ignore[attr-defined]  # one W&B run holds every model's curves
                make = module or module_for(recipe)
                fit(
                    lambda: make(base, str(folder), recipe),
                    recipe.batch_size,
                    samples,
                    validation,
                    notes / f"{key}.ckpt",
                    hardware,
                    title,
                    self.logger,
                )
        return open_local(str(folder), trust_remote_code=base.trust_remote_code)

    def helper_model(
        self,
        base: LocalModel,
        samples: Sequence[Sample],
        recipe: Recipe,
        title: str = "Training a helper model",
        module: Callable[..., FineTune] | None = None,
        variant: object = None,
    ) -> LocalModel:
        """A model that is kept in the store, and reused by every run that asks for the same."""
        folder = self.store.model_folder(digest(training_key(base, samples, recipe), variant))
        return self.train(base, samples, recipe, folder, title=title, module=module)

    def measure(
        self, model: Model, signals: Sequence[Signal], samples: Sequence[Sample], title: str = "a model"
    ) -> None:
        self.measure_requests(model, [(signal, samples) for signal in signals], title)

    def measure_for(self, attacks: Sequence[Attack], cast: Cast, samples: Sequence[Sample]) -> None:
        """Measure all that the attacks need, one model after another."""
        for role, models in cast.models.items():
            requests = requests_of(attacks, role, samples, self.seed)
            for number, model in enumerate(models, 1):
                self.measure_requests(model, requests, f"reference {number}" if role == "references" else f"the {role}")

    def scores(self, attack: Attack, cast: Cast, samples: Sequence[Sample]) -> Scores:
        """Score from the store alone, in the order of `samples`."""
        chosen = attack.chosen(samples, self.seed)
        evidence = Evidence(
            chosen,
            lambda need: [Shelf(self.store, model, need.signal) for model in cast.models[need.role]],
            cast.seen_by_references,
            self.seed,
        )
        scores = attack.score(evidence)
        if len(chosen) == len(samples):
            return scores
        ids = {sample.id for sample in chosen}
        return scores.spread([sample.id in ids for sample in samples])

    def score(self, attack: Attack, model: Model, samples: Sequence[Sample]) -> Scores:
        """Measure and score one attack on one model."""
        cast = Cast({"target": [model]})
        self.measure_for([attack], cast, samples)
        return self.scores(attack, cast, samples)

    def measure_requests(self, model: Model, requests: Sequence[Request], title: str) -> None:
        if isinstance(model, LocalModel):
            model.sights.store = self.store
        try:
            measure(model, requests, self.store, self.fabric, f"Measuring {title}")
        finally:
            model.release()

    @contextmanager
    def _alone_in(self, folder: Path) -> Iterator[None]:
        """Wait for any other run that is training the same model."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / "lock") if self.fabric.is_global_zero else nullcontext():
            self.fabric.barrier()
            yield


def requests_of(attacks: Sequence[Attack], role: Role, samples: Sequence[Sample], seed: int) -> list[Request]:
    return [
        (need.signal, attack.chosen(samples, seed))
        for attack in attacks
        for need in attack.needs()
        if need.role == role
    ]


def training_key(base: LocalModel, samples: Sequence[Sample], recipe: Recipe, validation: Sequence[Sample] = ()) -> str:
    chooses_epoch = validation if recipe.patience else ()
    data = [sorted(sample.digest for sample in part) for part in (samples, chooses_epoch)]
    return settings_digest(base.fingerprint, asdict(recipe), data)


def stale_checkpoint(folder: Path, key: str) -> list[str]:
    """A model trained on other data would make every label wrong."""
    recorded = _notes_folder(folder) / "key"
    if not folder.exists() or (recorded.exists() and recorded.read_text() == key):
        return []
    return [
        f"{folder}: exists, but {recorded} does not show that it was trained with this base, data and recipe. "
        "Name a new folder to train anew, or set `train` to null to audit it as it is."
    ]


def _notes_folder(folder: Path) -> Path:
    # Beside the checkpoint and not in it, since a digest of the training data would give membership away.
    return folder.with_name(f"{folder.name}.training")
