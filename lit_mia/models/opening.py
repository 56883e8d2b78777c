"""Opening any model by its name, and finding the model that it was fine-tuned from."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
lazy from huggingface_hub import metadata_load

from lit_mia.errors import InputError, refuse
from lit_mia.models.base import Model
from lit_mia.models.chat import Chat
from lit_mia.models.checkpoints import adapters, folders
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.checkpoints.training_record import read_training_record
from lit_mia.models.donut import Donut
from lit_mia.models.endpoint import Endpoint
from lit_mia.models.generic import Transformers
from lit_mia.models.local import LocalModel
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.models.recorded import Recorded
from lit_mia.models.vt5 import VT5

FAMILIES: tuple[type[LocalModel], ...] = (VT5, Donut, Pix2Struct, Chat, Transformers)


def open_model(name: str, *, trust_remote_code: bool = False, base: LocalModel | None = None) -> Model:
    """A hub id, a checkpoint or adapter folder, a .jsonl of recorded answers, or an API's URL."""
    if name.startswith(("http://", "https://")):
        return Endpoint(name)
    if name.lower().endswith(".jsonl"):
        return Recorded(name)
    return open_local(name, trust_remote_code=trust_remote_code, base=base)


def open_local(name: str, *, trust_remote_code: bool = False, base: LocalModel | None = None) -> LocalModel:
    """An adapter goes on `base` if that is given. Of a Trainer's folder that holds no model, the last checkpoint."""
    folder, manifest = folders.local_folder(name), read_manifest(name)
    if (folder / adapters.CONFIG).exists():
        adapted = replace(_adapters_base(name, trust_remote_code, base), adapter=name)
        return adapted if manifest else _as_trained(adapted)
    if manifest:
        model = from_settings(manifest["family"], manifest["base"] | {"path": name, "adapter": None}, trust_remote_code)
        # Full fine-tuning keeps float32 weights, whose small changes half precision would round away.
        return replace(model, dtype="float32") if model.is_half_precision else model
    if not (folder / "config.json").exists():
        if saved := folders.checkpoints_in(folder):
            return open_local(str(saved[-1]), trust_remote_code=trust_remote_code, base=base)
        raise InputError(f"{name}: no config.json here, so it is not a checkpoint. Name the folder that holds one.")
    config = folders.read_json(folder / "config.json")
    model = next(family for family in FAMILIES if family.recognises(config))(name, trust_remote_code=trust_remote_code)
    if isinstance(model, VT5) and not model.is_whole:
        model = Transformers(name, trust_remote_code=trust_remote_code)
    return _as_trained(model)


def _adapters_base(adapter: str, trust_remote_code: bool, given: LocalModel | None) -> LocalModel:
    if given and not read_manifest(adapter):
        return given
    try:
        base = _recorded_base(adapter, trust_remote_code)
        _ = base and base.fingerprint
    except InputError as error:
        if given:
            return given
        raise InputError(f"{adapter}: its base model cannot be had ({error}) Name it with `--base`.") from error
    if base is None:
        raise InputError(f"{adapter}: the adapter names no base model. Name it with `--base`.")
    return base


def _as_trained(model: LocalModel) -> LocalModel:
    length = read_training_record(model.name).max_length
    return replace(model, max_length=length) if length and isinstance(model, Transformers) else model


def for_pages(model: LocalModel) -> LocalModel:
    """A plain T5 that is to be trained on pages becomes a new VT5."""
    is_t5 = type(model) is Transformers and VT5.recognises(
        folders.read_json(folders.local_folder(model.path) / "config.json")
    )
    return VT5(model.path, dtype=model.dtype) if is_t5 else model


def with_settings(model: LocalModel, settings: dict[str, Any]) -> LocalModel:
    refuse(
        f"{model.name}: a {model.family} model has no `{name}`. Leave it out."
        for name in settings
        if not hasattr(model, name)
    )
    return replace(model, **settings) if settings else model


def base_of(model: LocalModel) -> LocalModel | None:
    """The model that it was fine-tuned from, if that is recorded."""
    base = replace(model, adapter=None) if model.adapter else _recorded_base(model.path, model.trust_remote_code)
    return base and as_base_of(model, base)


def as_base_of(model: LocalModel, base: LocalModel) -> LocalModel:
    """The base, reading text and media as the model does that was trained from it elsewhere."""
    if not (isinstance(model, Transformers) and type(base) is type(model)) or read_manifest(model.name):
        return base
    assert isinstance(base, Transformers)
    kinds = {
        folders.read_json(folders.local_folder(own.path) / "config.json").get("model_type") for own in (model, base)
    }
    if len(kinds) > 1:
        return base
    sources = model.processor_source, base.processor_source
    differs = len(set(map(folders.processor_digest, sources))) > 1
    return replace(base, processor_from=sources[0] if differs else base.processor_from, max_length=model.max_length)


def from_settings(family: str, settings: dict[str, Any], trust_remote_code: bool = False) -> LocalModel:
    """A checkpoint chooses among classes that are already imported, and cannot grant itself trust."""
    if (found := _subclasses(LocalModel).get(family)) is None:
        raise InputError(f"a checkpoint is of the unknown family `{family}`. Name its class_path in YAML.")
    settings = settings | {"trust_remote_code": trust_remote_code}
    return found(**settings)


def _recorded_base(source: str, trust_remote_code: bool) -> LocalModel | None:
    if manifest := read_manifest(source):
        return from_settings(manifest["family"], manifest["base"], trust_remote_code)
    config = folders.local_folder(source) / adapters.CONFIG
    name = folders.read_json(config).get("base_model_name_or_path") if config.exists() else _base_on_card(source)
    return open_local(name, trust_remote_code=trust_remote_code) if name else None


def _base_on_card(source: str) -> str | None:
    """Trainers write the base's name into the README beside a model."""
    card = Path(source).expanduser() / "README.md"
    if not (card.exists() and read_training_record(source).trainer):
        return None
    with suppress(ValueError, yaml.YAMLError):
        name = (metadata_load(card) or {}).get("base_model")
        return name if isinstance(name, str) else None
    return None


def _subclasses(parent: Any) -> dict[str, type[LocalModel]]:
    found: dict[str, type[LocalModel]] = {}
    for child in parent.__subclasses__():
        found |= _subclasses(child) | ({child.family: child} if "family" in vars(child) else {})
    return found
