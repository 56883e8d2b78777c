"""Everything that is settled and checked before long work starts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from lit_mia.attacks.base import Role
from lit_mia.attacks.fimmia import Fimmia
from lit_mia.catalog import BLIND
from lit_mia.data.media import with_ocr
from lit_mia.data.sources import open_data
from lit_mia.data.splits import Split, twins
from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.policy import read_policy
from lit_mia.experiment.canaries import CanaryAudit
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.detector_plan import DetectorPlan, with_fimmia
from lit_mia.experiment.references import FEWEST_SAMPLES, recorded_recipe, reference_recipe
from lit_mia.experiment.rephrase import rephrased
from lit_mia.experiment.selection import Means, Selection, name_problems, select
from lit_mia.experiment.workshop import requests_of, stale_checkpoint, training_key
from lit_mia.measure import Request, missing
from lit_mia.models.answers_only import AnswersOnly
from lit_mia.models.base import Model
from lit_mia.models.checkpoint import base_of, open_local, open_model, recipe_of
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.signals.basic import Answers
from lit_mia.store import Store
from lit_mia.training.fit import module_for
from lit_mia.training.private_batches import unit_problems
from lit_mia.training.recipe import Recipe

Value = TypeVar("Value")


class Plan:
    """Making one raises an InputError that lists all the faults that can be found without training or measuring."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.out = Path(experiment.out)
        self.store = Store(experiment.store or self.out / "store")
        self.target_folder = Path(str(experiment.model or self.out / "target")) if experiment.train else None
        self.wanted = [a.strip().lower() if isinstance(a, str) else a for a in experiment.attacks or ["default"]]
        self._problems = name_problems(self.wanted)
        self.policy = self._attempt(lambda: read_policy(Path(experiment.policy)) if experiment.policy else None)
        self._open_models()
        split = self._attempt(self._read_data)
        if split is None or (self.target is None and self.wanted != [BLIND]):
            raise InputError(*self._problems or ["name a `model` to audit, or a `base` and how to `train` it."])
        self.split: Split = split
        self.samples = [sample.with_at_most(experiment.max_questions) for sample in split.audited]
        if (rephrasing := experiment.rephrase) and not rephrasing.model:
            self.samples = self._attempt(lambda: rephrased(self.samples, rephrasing, self.store)) or self.samples
        self.canaries = self._attempt(self._add_canaries)
        self.selection = Selection()
        self.detector: DetectorPlan | None = None
        if self.target:
            self._attempt(self._plan_detector)
            self._select(self.target)
            self._attempt(self._check_training)
            self._attempt(self._check_measuring)
        refuse(self._problems)

    def _attempt(self, step: Callable[[], Value]) -> Value | None:
        try:
            return step()
        except InputError as error:
            self._problems += error.problems
            return None

    def _local(self, model: str | LocalModel | None) -> LocalModel | None:
        if isinstance(model, str):
            return self._attempt(lambda: open_local(model, trust_remote_code=self.experiment.trust_remote_code))
        return model

    def _open_models(self) -> None:
        experiment = self.experiment
        self.base = self._local(experiment.base)
        self.proxy_base = self._local(experiment.proxy.base) if experiment.proxy else None
        self.own_references = [model for model in map(self._local, experiment.references.models) if model]
        self.no_base = "the base model is not known; name it with `--base`"
        named = experiment.model
        if self.target_folder:
            named = str(self.target_folder) if (self.target_folder / "lit_mia.json").exists() else self.base
        self.target: Model | None
        """Until the target is trained, its base stands in for it."""
        if isinstance(named, str):
            self.target = self._attempt(lambda: open_model(named, trust_remote_code=experiment.trust_remote_code))
        else:
            self.target = named
        self.target_recipe = experiment.train
        if isinstance(self.target, LocalModel) and not experiment.train:
            self._attempt(self._read_records)

    def _read_records(self) -> None:
        assert isinstance(self.target, LocalModel)
        if fields := recipe_of(self.target):
            self.target_recipe = recorded_recipe(fields)
        if self.experiment.base is None:
            try:
                self.base = base_of(self.target)
                _ = self.base and self.base.fingerprint
            except InputError as error:
                self.base, self.no_base = (
                    None,
                    f"the recorded base model cannot be had ({error}); name it with `--base`",
                )

    def _read_data(self) -> Split:
        data = self.experiment.data
        split = (open_data(data) if isinstance(data, str) else data).split
        models = [self.target, self.base, self.proxy_base, *self.own_references]
        if any(isinstance(model, LocalModel) and model.needs_ocr for model in models):
            parts = ("audited", "training", "validation", "spare") if self.experiment.train else ("audited", "spare")
            split = replace(split, **{part: with_ocr(getattr(split, part)) for part in parts})  # type: ignore[arg-type]
        return split

    def _add_canaries(self) -> CanaryAudit | None:
        if not (self.experiment.canaries and self.base and self.split.training):
            return None
        canaries = CanaryAudit(self.experiment.canaries, self.base, self.experiment.seed)
        self.split = replace(self.split, training=[*self.split.training, *canaries.included])
        return canaries

    def held(self, target: Model) -> Model:
        """The target, with the access that the audit has to it."""
        return AnswersOnly(target) if self.experiment.answers_only else target

    def _plan_detector(self) -> None:
        if isinstance(detection := self.experiment.detector, str):
            self.wanted = with_fimmia(self.wanted, Fimmia(detector=detection))
        elif detection:
            limit = self.experiment.max_questions
            self.detector = DetectorPlan(detection, self.base or self.target, self.split, self.store, limit)
            self.wanted = with_fimmia(self.wanted, self.detector.attack)
            self._problems += self.detector.problems()

    def _select(self, target: Model) -> None:
        references = self.own_references or list(filter(None, [self.base]))
        same_tokens = isinstance(target, LocalModel) and all(map(target.shares_tokens, references))
        means = Means(self.held(target), self.samples, bool(self.experiment.proxy), self._no_references(), same_tokens)
        self.selection = select(self.wanted, means)
        self._problems += self.selection.problems

    def _no_references(self) -> str | None:
        if self.own_references:
            return None
        obstacles = {
            self.split.untrainable: self.split.untrainable,
            "`references.count` is 0": self.experiment.references.count == 0,
            self.no_base: self.base is None,
            f"references need {FEWEST_SAMPLES} different documents": len(twins(self.samples)) < FEWEST_SAMPLES,
        }
        return next((reason for reason, found in obstacles.items() if found), None)

    def uses(self, role: Role) -> bool:
        return any(need.role == role for attack in self.selection.attacks for need in attack.needs())

    def _requests(self, role: Role) -> list[Request]:
        return requests_of(self.selection.attacks, role, self.samples, self.experiment.seed)

    @property
    def target_requests(self) -> list[Request]:
        """Its answers are always asked for: they give its accuracy."""
        return [(Answers(), self.samples), *self._requests("target")]

    @property
    def reference_recipe(self) -> Recipe:
        is_adapter = isinstance(self.target, LocalModel) and bool(self.target.adapter)
        return reference_recipe(self.experiment.references, self.target_recipe, is_adapter)

    def _trainings(self) -> list[tuple[str, LocalModel, Sequence[Sample], Recipe]]:
        """What is trained: a title, the base, all the samples that its models see, and the recipe."""
        experiment, trainings = self.experiment, []
        if experiment.train and self.base:
            trainings.append(("the target", self.base, self.split.training, experiment.train))
        if self.uses("references") and self.base and not self.own_references:
            count = experiment.references.count
            title = f"{count} references, each on half of the audited data"
            trainings.append((title, self.base, self.samples * (count // 2), self.reference_recipe))
        if self.uses("proxy") and experiment.proxy and self.proxy_base:
            trainings.append(("the proxy", self.proxy_base, self.samples, experiment.proxy.recipe))
        return trainings  # type: ignore[return-value]

    def _check_training(self) -> None:
        for title, base, samples, recipe in self._trainings():
            validation = self.split.validation if title == "the target" else []
            faults = {
                self.split.untrainable: self.split.untrainable,
                "there are no members to train it on; label some, or set the data's `members`": not samples,
                "`patience` needs validation samples; set the data's `validation`": recipe.patience and not validation,
                "FSDP cannot validate; leave `validation` at 0": validation
                and self.experiment.hardware.strategy == "fsdp",
            }
            self._problems += [f"training {title}: {fault}" for fault, found in faults.items() if found]
            self._problems += module_for(recipe).problems(base, recipe)
            if recipe.privacy:
                self._problems += unit_problems(samples, recipe.privacy, recipe.batch_size)
                if self.experiment.hardware.strategy == "fsdp":
                    self._problems.append(f"training {title}: FSDP cannot train privately; set `strategy` to ddp")
            self._problems += base.problems([query for sample in (*samples, *validation) for query in sample.queries])
        if self.target_folder and self.base and self.experiment.train:
            key = training_key(self.base, self.split.training, self.experiment.train, self.split.validation)
            refuse(stale_checkpoint(self.target_folder, key))

    def _check_measuring(self) -> None:
        assert self.target is not None
        stand_ins: list[tuple[Role, Model | None]] = [("target", self.held(self.target))]
        stand_ins += [("references", model) for model in self.own_references]
        stand_ins += [("proxy", self.proxy_base)]
        for role, model in stand_ins:
            if model is None:
                continue
            work = missing(model, self.target_requests if role == "target" else self._requests(role), self.store)
            self._problems += model.problems(sorted(set().union(*work.values()), key=lambda query: query.id))
            for shelf, queries in work.items():
                self._problems += shelf.signal.problems(model, sorted(queries, key=lambda query: query.id))
            if work and isinstance(model, LocalModel):
                _ = model.network, model.tokenizer  # a wrong checkpoint shows now
                model.release()

    def __str__(self) -> str:
        labels = list(self.split.membership.values())
        lines = [
            f"Data: {self.split.name}, {len(self.samples)} samples ({sum(labels)} members, {labels.count(False)} "
            f"non-members, {len(self.samples) - len(labels)} unlabelled) with {_questions(self.samples)} questions."
        ]
        for title, base, samples, recipe in self._trainings():
            how = "with LoRA" if recipe.lora else "in full"
            work = f"{recipe.epochs * _questions(samples):,} passes of a question"
            if privacy := recipe.privacy:  # the number of questions has no noise
                work = f"privately at ε = {privacy.epsilon:g} for each {privacy.unit}"
            lines.append(f"Train {title}, unless stored: {base.name} {how}, at most {recipe.epochs} epochs, {work}.")
        if self.detector:
            lines.append(str(self.detector))
        if self.target:
            names = [a.name + (f" (on {a.subset} samples)" if a.subset else "") for a in self.selection.attacks]
            lines.append(f"Attack {self.target_folder or self.target.name}: {', '.join(names)}.")
        lines += [f"Skip {name}: {reason}." for name, reason in self.selection.skipped.items()]
        return "\n".join([*lines, f"Write to {self.out}."])


def _questions(samples: Sequence[Sample]) -> int:
    return sum(len(sample.questions) for sample in samples)
