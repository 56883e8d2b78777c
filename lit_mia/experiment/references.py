"""Cross-fitted references: each pair is trained on two halves of the audited data, drawn without labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lit_mia.data.splits import halves
from lit_mia.experiment.config import References
from lit_mia.experiment.workshop import Workshop
from lit_mia.hashing import seed_for
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.training.recipe import Lora, Recipe

FEWEST_SAMPLES = 4


def reference_recipe(settings: References, target_recipe: Recipe | None, target_is_adapter: bool) -> Recipe:
    """References tell most when they were trained as the target was."""
    if settings.recipe:
        return settings.recipe
    if target_recipe and not target_recipe.privacy:
        return replace(target_recipe, patience=None)
    if target_recipe:
        return Recipe(
            lora=target_recipe.lora, rate=1e-3 if target_recipe.lora else 3e-4, precision=target_recipe.precision
        )
    return Recipe(lora=Lora()) if target_is_adapter else Recipe()


def recorded_recipe(fields: dict[str, Any]) -> Recipe:
    from jsonargparse import ArgumentParser

    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--recipe", type=Recipe)
    return parser.instantiate(parser.parse_object({"recipe": fields})).recipe


def train_references(
    base: LocalModel, samples: Sequence[Sample], recipe: Recipe, count: int, workshop: Workshop
) -> tuple[list[Model], dict[str, list[bool]]]:
    """The references, and by sample id which of them saw it."""
    parts = [
        half for pair in range(count // 2) for half in halves(samples, seed_for(workshop.seed, "references", pair))
    ]
    models: list[Model] = [
        workshop.helper_model(base, half, recipe, f"Training reference {number} of {count}")
        for number, half in enumerate(parts, 1)
    ]
    ids = [{sample.id for sample in half} for half in parts]
    return models, {sample.id: [sample.id in half for half in ids] for sample in samples}
