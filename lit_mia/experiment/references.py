"""Cross-fitted references: each pair is trained on two halves of the audited data, drawn without labels."""

from collections.abc import Sequence
from dataclasses import replace

from lit_mia.data.splits import halves
from lit_mia.experiment.config import Experiment
from lit_mia.hashing import seed_for
from lit_mia.models.base import Model
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.checkpoints.training_record import TrainingRecord, read_training_record
from lit_mia.models.hardware import has_fast_bfloat16
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.sample import Sample, Scope
from lit_mia.training.outside import traced_recipe, trained_scope
from lit_mia.training.recipe import Recipe, recipe_from

FEWEST_SAMPLES = 4


def trained_on(experiment: Experiment, target: Model | None, samples: Sequence[Sample]) -> Scope | None:
    """Which tokens of a conversation the target's loss covered, if that is known."""
    if own := _own_recipe(experiment, target):
        return own.loss_on or "assistant"
    if not isinstance(target, LocalModel):
        return None
    if getattr(target, "has_encoder", False):
        return "completion"
    has_completions = any(q.transcript and q.transcript.completion_turn for sample in samples for q in sample.questions)
    return trained_scope(read_training_record(target.name), has_completions=has_completions)


def _own_recipe(experiment: Experiment, target: Model | None) -> Recipe | None:
    recorded = read_manifest(target.name).get("recipe") if isinstance(target, LocalModel) else None
    return experiment.train or (recipe_from(recorded) if recorded else None)


def reference_recipe(experiment: Experiment, target: Model | None, samples: Sequence[Sample]) -> tuple[Recipe, str]:
    """References tell most when they were trained as the target was. The sentence says how far that is known."""
    if experiment.references.recipe:
        return experiment.references.recipe, ""
    own = _own_recipe(experiment, target)
    if own and not own.privacy:
        return replace(own, patience=None), ""
    if own:
        return Recipe(lora=own.lora, rate=1e-3 if own.lora else 3e-4, precision=own.precision, loss_on=own.loss_on), ""
    recipe, read, guessed = traced_recipe(
        read_training_record(target.name) if isinstance(target, LocalModel) else TrainingRecord()
    )
    if any(question.transcript for sample in samples for question in sample.questions):
        scope = trained_on(experiment, target, samples)
        recipe = replace(recipe, loss_on=scope or "all")
        (read if scope else guessed)["loss_on"] = recipe.loss_on
        read |= {"max_length": length} if (length := getattr(target, "max_length", None)) else {}
    parts = [
        f"{verb}: {', '.join(f'{name} {value}' for name, value in values.items())}."
        for verb, values in (("Read from the target's files", read), ("Guessed", guessed))
        if values
    ]
    return recipe, " ".join(["The references follow the target's recipe as far as it is known.", *parts])


def stored_recipe(base: LocalModel, samples: Sequence[Sample], recipe: Recipe, runner: Runner) -> Recipe | None:
    """That of the first reference, if it has been trained."""
    half = _parts(samples, 2, runner)[0]
    return next((own for own in (recipe, _rounded(recipe)) if runner.helper_folder(base, half, own).exists()), None)


def _parts(samples: Sequence[Sample], count: int, runner: Runner) -> list[Sequence[Sample]]:
    return [*halves(samples, seed_for(runner.seed, "references", pair)) for pair in range(count // 2)]


def _rounded(recipe: Recipe) -> Recipe:
    return replace(recipe, precision="bf16-mixed")


def train_references(
    base: LocalModel, samples: Sequence[Sample], recipe: Recipe, count: int, runner: Runner, *, may_round: bool = False
) -> tuple[list[Model], dict[str, list[bool]]]:
    """The references, and by sample id which of them saw it. With `may_round`, new ones train in bfloat16 if it is
    fast."""
    parts, stored = (
        _parts(samples, count, runner),
        runner.fabric.broadcast(stored_recipe(base, samples, recipe, runner)),
    )
    if may_round and stored != recipe and has_fast_bfloat16(runner.fabric.device):
        recipe = _rounded(recipe)
    models: list[Model] = [
        runner.helper_model(base, half, recipe, f"Training reference {number} of {count}")
        for number, half in enumerate(parts, 1)
    ]
    ids = [{sample.id for sample in half} for half in parts]
    return models, {sample.id: [sample.id in half for half in ids] for sample in samples}
