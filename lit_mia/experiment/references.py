"""Cross-fitted references: each pair is trained on two halves of the audited data, drawn without labels."""

from collections.abc import Sequence
from dataclasses import replace

from lit_mia.data.splits import halves
from lit_mia.experiment.config import Experiment
from lit_mia.hashing import seed_for
from lit_mia.models.base import Model
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.training.recipe import Lora, Recipe, recipe_from

FEWEST_SAMPLES = 4


def reference_recipe(experiment: Experiment, target: Model | None) -> Recipe:
    """References tell most when they were trained as the target was."""
    if experiment.references.recipe:
        return experiment.references.recipe
    recorded = read_manifest(target.name).get("recipe") if isinstance(target, LocalModel) else None
    own = experiment.train or (recipe_from(recorded) if recorded else None)
    if own and not own.privacy:
        return replace(own, patience=None)
    if own:
        return Recipe(lora=own.lora, rate=1e-3 if own.lora else 3e-4, precision=own.precision)
    return Recipe(lora=Lora()) if isinstance(target, LocalModel) and target.adapter else Recipe()


def train_references(
    base: LocalModel, samples: Sequence[Sample], recipe: Recipe, count: int, runner: Runner
) -> tuple[list[Model], dict[str, list[bool]]]:
    """The references, and by sample id which of them saw it."""
    parts = [half for pair in range(count // 2) for half in halves(samples, seed_for(runner.seed, "references", pair))]
    models: list[Model] = [
        runner.helper_model(base, half, recipe, f"Training reference {number} of {count}")
        for number, half in enumerate(parts, 1)
    ]
    ids = [{sample.id for sample in half} for half in parts]
    return models, {sample.id: [sample.id in half for half in ids] for sample in samples}
