"""Opening any model by its name, and finding the model that it was fine-tuned from."""

from dataclasses import replace
from typing import Any

from lit_mia.errors import InputError
from lit_mia.models.base import Model
from lit_mia.models.chat import Chat
from lit_mia.models.checkpoints import adapters, folders
from lit_mia.models.checkpoints.manifest import read_manifest
from lit_mia.models.donut import Donut
from lit_mia.models.endpoint import Endpoint
from lit_mia.models.local import LocalModel
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.models.recorded import Recorded
from lit_mia.models.vt5 import VT5

FAMILIES: tuple[type[LocalModel], ...] = (VT5, Donut, Pix2Struct, Chat)


def open_model(name: str, *, trust_remote_code: bool = False) -> Model:
    """A hub id, a checkpoint or adapter folder, a .jsonl of recorded answers, or an API's URL."""
    if name.startswith(("http://", "https://")):
        return Endpoint(name)
    if name.lower().endswith(".jsonl"):
        return Recorded(name)
    model = open_local(name, trust_remote_code=trust_remote_code)
    if isinstance(model, VT5) and not model.is_whole and not read_manifest(name):
        raise InputError(f"{name}: is a plain T5, not a VT5. It can be the `base` of a new VT5, but not the target.")
    return model


def open_local(name: str, *, trust_remote_code: bool = False) -> LocalModel:
    folder, manifest = folders.local_folder(name), read_manifest(name)
    if (folder / adapters.CONFIG).exists():
        base = _recorded_base(name, trust_remote_code)
        if base is None:
            raise InputError(f"{name}: the adapter names no base model. Give the model's `path` and `adapter` in YAML.")
        return replace(base, adapter=name)
    if manifest:
        model = from_settings(manifest["family"], manifest["base"] | {"path": name, "adapter": None}, trust_remote_code)
        # Full fine-tuning keeps float32 weights, whose small changes half precision would round away.
        return replace(model, dtype="float32") if model.is_half_precision else model
    if not (folder / "config.json").exists():
        raise InputError(f"{name}: no config.json here, so it is not a checkpoint. Name the folder that holds one.")
    config = folders.read_json(folder / "config.json")
    for family in FAMILIES:
        if family.recognises(config):
            return family(name, trust_remote_code=trust_remote_code)
    raise InputError(f"{name}: the architecture `{config.get('model_type')}` is not supported. See `lit-mia list`.")


def base_of(model: LocalModel) -> LocalModel | None:
    """The model that it was fine-tuned from, if that is recorded."""
    return replace(model, adapter=None) if model.adapter else _recorded_base(model.path, model.trust_remote_code)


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
    name = folders.read_json(config).get("base_model_name_or_path") if config.exists() else None
    return open_local(name, trust_remote_code=trust_remote_code) if name else None


def _subclasses(parent: Any) -> dict[str, type[LocalModel]]:
    found: dict[str, type[LocalModel]] = {}
    for child in parent.__subclasses__():
        found |= _subclasses(child) | ({child.family: child} if "family" in vars(child) else {})
    return found
