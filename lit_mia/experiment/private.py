"""The experiment that trains the audited model again, privately and on the user's own files."""

from dataclasses import replace

from lit_mia.data.base import SampleDataModule
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.plan import Plan
from lit_mia.experiment.references import reference_recipe
from lit_mia.training.recipe import Lora, Privacy, Recipe

PRIVATE_CONFIG = "private.yaml"
LARGEST_BATCH = 256


def private_experiment(plan: Plan) -> Experiment | None:
    """None where there is no base to start from, or no file to name."""
    experiment, audit = plan.experiment, plan.audit
    sources = experiment.data, experiment.members, experiment.non_members
    in_files = all(isinstance(source, str | SampleDataModule | None) for source in sources)
    if not (audit.base and in_files and audit.split.training) or audit.split.untrainable or experiment.device_map:
        return None
    own, _ = reference_recipe(experiment, audit.target, audit.samples)
    recipe = Recipe(
        epochs=8,
        rate=2e-3,
        batch_size=min(max(len(audit.split.training) // 4, 1), LARGEST_BATCH),  # large batches drown less in noise
        lora=replace(own.lora, options=None) if own.lora else Lora(),
        privacy=Privacy(8, delta=1e-6),
        loss_on=own.loss_on,
    )
    out, store = str(plan.out / "private"), str(audit.store.folder)
    references = replace(experiment.references, recipe=own)
    return replace(experiment, model=None, base=audit.base, train=recipe, references=references, out=out, store=store)
