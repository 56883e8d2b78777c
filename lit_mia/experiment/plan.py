"""Everything that is settled before long work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from lit_mia.attacks.base import Attack, Role
from lit_mia.data.splits import by_id
from lit_mia.evaluation.policy import Policy
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.selection import Selection
from lit_mia.hashing import seed_for
from lit_mia.measure import Request
from lit_mia.models.answers_only import AnswersOnly
from lit_mia.models.base import Generation, LogProbabilities, Model
from lit_mia.models.local import LocalModel
from lit_mia.models.series import Saved
from lit_mia.runner import requests_of
from lit_mia.sample import Sample
from lit_mia.signals.base import Signal
from lit_mia.signals.basic import Answers, TokenStatistics
from lit_mia.studies.base import Audit
from lit_mia.training.recipe import Recipe

QUESTIONED_FOR_CHECKS = 64


@dataclass(frozen=True)
class Training:
    """The models that are trained for one role."""

    role: Role
    title: str
    base: LocalModel
    samples: Sequence[Sample]
    """All that they see."""
    recipe: Recipe
    validation: Sequence[Sample] = ()
    origin: str = ""
    """Which parts of the recipe were read from the target's files, and which guessed."""

    def __str__(self) -> str:
        recipe = self.recipe
        work = f"{recipe.epochs * _questions(self.samples):,} passes of a question"
        if privacy := recipe.privacy:  # the number of questions has no noise
            work = f"privately at ε = {privacy.epsilon:g} for each {privacy.unit}"
        how = "with LoRA" if recipe.lora else "in full"
        line = f"Train {self.title}, unless stored: {self.base.name} {how}, at most {recipe.epochs} epochs, {work}."
        return f"{line}\n{self.origin}".rstrip()


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    audit: Audit
    selection: Selection
    trainings: tuple[Training, ...] = ()
    own_references: tuple[LocalModel, ...] = ()
    policy: Policy | None = None
    checkpoints: tuple[Saved, ...] = ()
    target_title: str = "the target"

    @property
    def out(self) -> Path:
        return Path(self.experiment.out)

    @property
    def is_first_process(self) -> bool:
        return rank_zero_only.rank == 0  # type: ignore[attr-defined]

    @property
    def starts_with_target(self) -> bool:
        """Whether the target is the first model that the run needs, so that it may stay loaded from its checks on."""
        experiment = self.experiment
        return self.is_first_process and not (experiment.train or experiment.asked_studies or experiment.dry_run)

    def training(self, role: Role) -> Training | None:
        return next((training for training in self.trainings if training.role == role), None)

    def requests(self, role: Role, attacks: Sequence[Attack] | None = None) -> list[Request]:
        chosen = self.selection.attacks if attacks is None else attacks
        return requests_of(chosen, role, self.audit.samples, self.audit.seed, self.audit.base)

    @property
    def asks_questions(self) -> bool:
        """Whether the target's answers are measured."""
        target, queries = self.audit.target, (*sample.queries for sample in self.audit.samples)
        return bool(target and target.offers(Generation)) and not all(query.is_plain_text for query in queries)

    @property
    def has_tokens(self) -> bool:
        """Whether its log-probabilities are. The checks read them even where the attacks may not."""
        return bool(self.audit.target and self.audit.target.offers(LogProbabilities))

    @property
    def questioned(self) -> Sequence[Sample]:
        """The samples that the target answers. Generating is slow, so for the checks alone it is a random few."""
        samples = self.audit.samples if self.asks_questions else []
        if not self.has_tokens or any(signal == Answers() for signal, _ in self.requests("target")):
            return samples
        return by_id(
            sorted(samples, key=lambda own: seed_for(self.audit.seed, "checks", own.id))[:QUESTIONED_FOR_CHECKS]
        )

    @property
    def target_requests(self) -> list[Request]:
        for_checks: list[Request] = [(TokenStatistics(), self.audit.samples)] * self.has_tokens
        return [(Answers(), self.questioned), *for_checks, *self.requests("target")]

    @property
    def quick_controls(self) -> list[Attack]:
        """The attacks that are always run on the base too. A slow one is, if the verdict would rest on it."""
        main = (attack.control for attack in self.selection.attacks if not attack.ablation)
        quick = [attack for attack in main if not any(need.signal.is_slow for need in attack.needs())]
        # A base model talks on and on, which takes many times as long as its loss.
        return [a for a in quick if all(need.signal.capability is not Generation for need in a.needs())] or quick

    @property
    def base_requests(self) -> list[Request]:
        for_checks: list[Signal] = [TokenStatistics()] if self.has_tokens else [Answers()] * self.asks_questions
        return [*((signal, self.audit.samples) for signal in for_checks), *self.requests("target", self.quick_controls)]

    def preview(self) -> str:
        """One record as the target will see it. It is the user's text, so it is printed only in a dry run."""
        if self.audit.target is None:
            return ""
        query = self.audit.samples[0].queries[0]
        scope = next((attack.tokens for attack in self.selection.attacks if attack.tokens), None) or "assistant"
        text = "".join(
            f"⟦{piece}⟧" if is_scored else piece for piece, is_scored in self.audit.target.preview(query, scope)
        )
        printable = "".join(sign if sign.isprintable() or sign in "\n\t" else ascii(sign)[1:-1] for sign in text)
        return f"\nSample {query.id}, as the model will see it. The tokens within ⟦ ⟧ are scored.\n{printable}"

    def __str__(self) -> str:
        audit, labels = self.audit, list(self.audit.split.membership.values())
        lines = [
            f"Data: {audit.split.name}, {len(audit.samples)} samples ({sum(labels)} members, {labels.count(False)} "
            f"non-members, {len(audit.samples) - len(labels)} unlabelled) with {_questions(audit.samples)} questions.",
            *audit.split.notes,
            *map(str, self.trainings),
            *filter(None, (study.describe(audit) for study in self.experiment.all_studies)),
        ]
        if audit.target:
            names = [a.name + (f" (on {a.subset} samples)" if a.subset else "") for a in self.selection.attacks]
            lines.append(f"Attack {self.experiment.target_folder or audit.target.title}: {', '.join(names)}.")
        if audit.target and audit.base:
            lines.append(f"Attack {audit.base.name} too, as a negative control.")
        if self.checkpoints:
            steps = ", ".join(str(saved.step) for saved in self.checkpoints)
            lines.append(f"Measure the checkpoints at steps {steps}, for a curve. `--checkpoints 0` leaves that out.")
        lines += [f"Skip {name}: {reason}." for name, reason in self.selection.skipped.items()]
        return "\n".join([*lines, f"Write to {self.out}."])


def as_attacked(target: Model, experiment: Experiment) -> Model:
    """The target, with the access that the attacks have to it."""
    return AnswersOnly(target) if experiment.answers_only else target


def _questions(samples: Sequence[Sample]) -> int:
    return sum(len(sample.questions) for sample in samples)
