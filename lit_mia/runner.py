"""Where models are trained and measured: the store, the devices and the logger of one run."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from lightning.fabric import Fabric
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers import Logger

from lit_mia.attacks.base import Attack, Evidence, Need, Role, Scores
from lit_mia.data.batches import SampleLists
from lit_mia.errors import InputError
from lit_mia.hashing import digest, settings_digest
from lit_mia.measure import Request, measure
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import open_local
from lit_mia.sample import Sample, Scope
from lit_mia.signals.base import Cache, Signal
from lit_mia.store import Store, clear_drafts, written_whole
from lit_mia.training.finetune import FineTune
from lit_mia.training.fit import fit, module_for
from lit_mia.training.recipe import Hardware, Recipe, recipe_fields
from lit_mia.training.trainer import Trainers


@dataclass(frozen=True)
class AuditModels:
    by_role: Mapping[Role, Sequence[Model]]
    seen_by_references: Mapping[str, Sequence[bool]] = field(default_factory=dict)

    @property
    def base(self) -> Model | None:
        return next(iter(self.by_role.get("base", ())), None)

    def with_model(self, role: Role, model: Model) -> AuditModels:
        return replace(self, by_role={**self.by_role, role: [model]})


@dataclass
class Runner:
    store: Store
    hardware: Hardware = field(default_factory=Hardware)
    seed: int = 0
    _: KW_ONLY
    strict_answers: bool = False
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """The user's arguments for every Trainer."""
    folder: Path | None = None
    run_logger: Callable[[str], Logger] | None = None
    workers: int | None = None

    @property
    def trainers(self) -> Trainers:
        """On the devices that the run's processes have taken."""
        accelerator: Any = self.fabric.device.type
        hardware = replace(
            self.hardware, accelerator=accelerator, devices=self.fabric.world_size // self.hardware.num_nodes
        )
        return Trainers(hardware, self.trainer, self.folder, self.run_logger)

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
                base.feature_cache.store = self.store
                base.to(self.fabric.device if base.places_itself else base.device)
                make = module or module_for(recipe)
                data = SampleLists(samples, validation, recipe.batch_size, recipe.seed, self.workers)
                fit(lambda: make(base, str(folder), recipe), data, notes / f"{key}.ckpt", self.trainers, title)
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
        folder = self.helper_folder(base, samples, recipe, variant)
        return self.train(base, samples, recipe, folder, title=title, module=module)

    def helper_folder(
        self, base: LocalModel, samples: Sequence[Sample], recipe: Recipe, variant: object = None
    ) -> Path:
        return self.store.model_folder(digest(training_key(base, samples, recipe), variant))

    def measure(
        self, model: Model, signals: Sequence[Signal], samples: Sequence[Sample], title: str = "a model"
    ) -> None:
        self.measure_requests(model, [(signal, samples) for signal in signals], title)

    def measure_for(
        self, attacks: Sequence[Attack], models: AuditModels, samples: Sequence[Sample], purpose: str = ""
    ) -> None:
        """Measure all that the attacks need, one model after another."""
        for role, in_role in models.by_role.items():
            requests = requests_of(attacks, role, samples, self.seed, models.base)
            for number, model in enumerate(in_role, 1):
                title = f"reference {number}" if role == "references" else f"the {role.replace('_', '-')}"
                self.measure_requests(model, requests, purpose or title)

    def evidence(self, models: AuditModels, samples: Sequence[Sample], scope: Scope | None = None) -> Evidence:
        def caches(need: Need) -> list[Cache]:
            signal = need.signal.among(samples, models.base)
            return [Cache(self.store, model, signal) for model in models.by_role[need.role]]

        return Evidence(
            samples, caches, models.seen_by_references, self.seed, self.strict_answers, scope or "assistant"
        )

    def scores(self, attack: Attack, models: AuditModels, samples: Sequence[Sample]) -> Scores:
        """In the order of `samples`. All but the attack's follow-ups must be in the store."""
        chosen = attack.chosen(samples, self.seed)
        evidence = self.evidence(models, chosen, attack.tokens)
        for need in (need for need in attack.needs() if need.is_follow_up):
            for model in models.by_role[need.role]:
                self.measure(model, [need.signal], attack.followed_up(evidence), f"a helper for {attack.name}")
        scores = attack.score(evidence)
        if len(chosen) == len(samples):
            return scores
        ids = {sample.id for sample in chosen}
        return scores.spread([sample.id in ids for sample in samples])

    def score(self, attack: Attack, model: Model, samples: Sequence[Sample]) -> Scores:
        """Measure and score one attack on one model."""
        models = AuditModels({"target": [model]})
        self.measure_for([attack], models, samples)
        return self.scores(attack, models, samples)

    def measure_requests(self, model: Model, requests: Sequence[Request], title: str) -> None:
        if isinstance(model, LocalModel):
            model.feature_cache.store = self.store
        try:
            measure(model, requests, self.store, self.fabric, f"Measuring {title}", self.workers)
        finally:
            model.release()

    @contextmanager
    def _alone_in(self, folder: Path) -> Iterator[None]:
        """Wait for any other run that is training the same model."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / "lock") if self.fabric.is_global_zero else nullcontext():
            self.fabric.barrier()
            yield


def requests_of(
    attacks: Sequence[Attack], role: Role, samples: Sequence[Sample], seed: int, base: Model | None
) -> list[Request]:
    return [
        (need.signal.among(chosen := attack.chosen(samples, seed), base), chosen)
        for attack in attacks
        for need in attack.needs()
        if need.role == role and not need.is_follow_up
    ]


def training_key(base: LocalModel, samples: Sequence[Sample], recipe: Recipe, validation: Sequence[Sample] = ()) -> str:
    chooses_epoch = validation if recipe.patience else ()
    data = [sorted(sample.digest for sample in part) for part in (samples, chooses_epoch)]
    if recipe.privacy and recipe.privacy.unit == "provider":  # the guarantee is for these groups
        data.append(sorted(digest(sample.id, sample.group) for sample in samples))
    return settings_digest(base.fingerprint, recipe_fields(recipe), data)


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
