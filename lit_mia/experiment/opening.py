"""The models and the data that an experiment's settings name. No weights are loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.files import Files
from lit_mia.data.media import with_ocr
from lit_mia.data.sources import open_data
from lit_mia.data.splits import Split
from lit_mia.data.train_eval import TrainAndEval
from lit_mia.errors import InputError
from lit_mia.experiment.config import Experiment
from lit_mia.models.base import Model
from lit_mia.models.checkpoints.manifest import MANIFEST
from lit_mia.models.checkpoints.training_record import read_training_record
from lit_mia.models.in_memory import from_memory
from lit_mia.models.local import LocalModel
from lit_mia.models.opening import as_base_of, base_of, for_pages, open_local, open_model, with_settings
from lit_mia.sample import Sample, Transcript

PARTS = ("audited", "training", "validation", "spare")


class Problems(list[str]):
    def attempt[Value](self, step: Callable[[], Value]) -> Value | None:
        try:
            return step()
        except InputError as error:
            self.extend(error.problems)
            return None


@dataclass(frozen=True)
class Opened:
    target: Model | None
    base: LocalModel | None
    proxy_base: LocalModel | None
    references: tuple[LocalModel, ...]
    why_no_base: str


def data_module(experiment: Experiment) -> SampleDataModule:
    if experiment.members is not None and experiment.non_members is not None:
        most = None if experiment.train else experiment.max_records  # a target is trained on all its members
        return TrainAndEval(experiment.members, experiment.non_members, most, seed=experiment.seed)
    data: Any = experiment.data
    return open_data(data) if isinstance(data, str) else data if isinstance(data, SampleDataModule) else Files(data)


def with_models_from_memory(experiment: Experiment, processor: Any) -> Experiment:
    held = {
        name: own for name in ("model", "base") if not isinstance(own := getattr(experiment, name), str | Model | None)
    }
    store, trust = experiment.open_store(), experiment.trust_remote_code
    return replace(experiment, **{name: from_memory(own, processor, store, trust) for name, own in held.items()})  # type: ignore[arg-type]


def open_models(experiment: Experiment, split: Split | None, problems: Problems) -> Opened:
    trust = experiment.trust_remote_code
    has_pages = bool(split and any(media.kind == "image" for sample in split.audited for media in sample.media))
    loading = {name: value for name in ("dtype", "quantization", "device_map") if (value := getattr(experiment, name))}

    def local(model: str | LocalModel | None) -> LocalModel | None:
        if not isinstance(model, str):
            return model
        opened = problems.attempt(lambda: with_settings(open_local(model, trust_remote_code=trust), loading))
        return for_pages(opened) if opened and has_pages else opened

    base, named = local(experiment.base), experiment.model
    if folder := experiment.target_folder:
        named = str(folder) if (folder / MANIFEST).exists() else base
    target = (
        problems.attempt(lambda: open_model(named, trust_remote_code=trust, base=base))
        if isinstance(named, str)
        else named
    )
    why_no_base = "the base model is not known"
    if isinstance(target, LocalModel) and not experiment.train:
        target = problems.attempt(lambda: with_settings(target, loading))  # type: ignore[arg-type]
    if isinstance(target, LocalModel) and not experiment.train:
        try:
            base = as_base_of(target, base) if base else base_of(target)
            _ = base and base.fingerprint
        except InputError as error:
            base, why_no_base = None, f"the base model cannot be had ({error})"
    references = tuple(model for model in map(local, experiment.references.models) if model)
    proxy_base = local(experiment.proxy.base) if experiment.proxy else None
    return Opened(target, base, proxy_base, references, f"{why_no_base}; name it with `--base`")


def as_the_models_read_it(split: Split, opened: Opened, experiment: Experiment) -> Split:
    models = [opened.target, opened.base, opened.proxy_base, *opened.references]
    if any(isinstance(model, LocalModel) and model.needs_ocr for model in models):
        parts = PARTS if experiment.train else ("audited", "spare")
        split = replace(split, **{part: with_ocr(getattr(split, part)) for part in parts})  # type: ignore[arg-type]
    if (
        isinstance(opened.target, LocalModel)
        and not experiment.train
        and read_training_record(opened.target.name).is_trl
    ):
        split = replace(split, audited=list(map(_as_trl_wrote_it, split.audited)))
    return split


def _as_trl_wrote_it(sample: Sample) -> Sample:
    """TRL trains on a whole text, from its first token to an end token."""
    if not sample.queries[0].is_plain_text or sample.questions[0].transcript:
        return sample
    return replace(
        sample, questions=tuple(replace(question, transcript=Transcript("plain text")) for question in sample.questions)
    )
