"""What a fine-tuned folder records about itself, and opening any model by its name."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from lit_mia.errors import InputError
from lit_mia.models import folders
from lit_mia.models.base import Model
from lit_mia.models.chat import Chat
from lit_mia.models.donut import Donut
from lit_mia.models.endpoint import Endpoint
from lit_mia.models.local import LocalModel
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.models.recorded import Recorded
from lit_mia.models.vt5 import VT5

FAMILIES: tuple[type[LocalModel], ...] = (VT5, Donut, Pix2Struct, Chat)
MANIFEST = "lit_mia.json"
FORMAT_VERSION = 1


def open_model(name: str, *, trust_remote_code: bool = False) -> Model:
    """A hub id, a checkpoint or adapter folder, a .jsonl of recorded answers, or an API's URL."""
    if name.startswith(("http://", "https://")):
        return Endpoint(name)
    if name.lower().endswith(".jsonl"):
        return Recorded(name)
    return open_local(name, trust_remote_code=trust_remote_code)


def open_local(name: str, *, trust_remote_code: bool = False) -> LocalModel:
    folder = folders.local_folder(name)
    manifest = _manifest(folder)
    if (folder / "adapter_config.json").exists():
        base = _recorded_base(folder, trust_remote_code)
        if base is None:
            raise InputError(f"{name}: the adapter names no base model. Give the model's `path` and `adapter` in YAML.")
        return replace(base, adapter=name)
    if manifest:
        return _from_settings(manifest, trust_remote_code, path=name, adapter=None)
    if not (folder / "config.json").exists():
        raise InputError(f"{name}: no config.json here, so it is not a checkpoint. Name the folder that holds one.")
    config = folders.read_json(folder / "config.json")
    for family in FAMILIES:
        if family.recognises(config):
            return family(name, trust_remote_code=trust_remote_code)
    raise InputError(f"{name}: no family reads a `{config.get('model_type')}` model. `lit-mia list` shows them.")


def write_manifest(folder: Path, base: LocalModel, recipe: dict[str, Any]) -> None:
    """Record the base model and the recipe. Nothing derived from the training data goes in: folders get released."""
    sources = [*base.sources(), base.adapter]
    settings = {
        name: str(Path(value).resolve()) if value and value in sources and Path(value).is_dir() else value
        for name, value in base.settings.items()
    }
    manifest = {"format_version": FORMAT_VERSION, "family": base.family, "base": settings, "recipe": recipe}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2))


def base_of(model: LocalModel) -> LocalModel | None:
    """The model that it was fine-tuned from, if that is recorded."""
    if model.adapter:
        return replace(model, adapter=None)
    return _recorded_base(folders.local_folder(model.path), model.trust_remote_code)


def recipe_of(model: LocalModel) -> dict[str, Any] | None:
    return _manifest(folders.local_folder(model.name)).get("recipe")


def privacy_of(model: LocalModel) -> dict[str, Any] | None:
    path = folders.local_folder(model.name) / "privacy.json"
    return folders.read_json(path) if path.exists() else None


def _manifest(folder: Path) -> dict[str, Any]:
    manifest = folders.read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    if manifest.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{folder / MANIFEST}: written by a later lit_mia. Upgrade to read it.")
    return manifest


def _recorded_base(folder: Path, trust_remote_code: bool) -> LocalModel | None:
    if manifest := _manifest(folder):
        return _from_settings(manifest, trust_remote_code)
    adapter = folder / "adapter_config.json"
    name = folders.read_json(adapter).get("base_model_name_or_path") if adapter.exists() else None
    return open_local(name, trust_remote_code=trust_remote_code) if name else None


def _from_settings(manifest: dict[str, Any], trust_remote_code: bool, **changes: Any) -> LocalModel:
    # A checkpoint chooses among classes that are already imported, and cannot grant itself trust.
    family = _subclasses(LocalModel).get(manifest["family"])
    if family is None:
        raise InputError(f"a checkpoint is of the unknown family `{manifest['family']}`. Name its class_path in YAML.")
    return family(**manifest["base"] | changes | {"trust_remote_code": trust_remote_code})


def _subclasses(parent: Any) -> dict[str, type[LocalModel]]:
    found: dict[str, type[LocalModel]] = {}
    for child in parent.__subclasses__():
        found |= _subclasses(child) | ({child.family: child} if "family" in vars(child) else {})
    return found
