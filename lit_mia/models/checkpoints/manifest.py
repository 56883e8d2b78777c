"""What a folder that lit_mia trained records about itself."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders

MANIFEST, PRIVACY = "lit_mia.json", "privacy.json"
FORMAT_VERSION = 1


def write_manifest(
    folder: Path, family: str, base: dict[str, Any], sources: Collection[str | None], recipe: dict[str, Any]
) -> None:
    """Record the base model and the recipe. Nothing derived from the training data goes in: folders get released."""
    settings = {
        name: str(Path(value).resolve()) if value and value in sources and Path(value).is_dir() else value
        for name, value in base.items()
    }
    manifest = {"format_version": FORMAT_VERSION, "family": family, "base": settings, "recipe": recipe}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2))


def read_manifest(source: str) -> dict[str, Any]:
    """Empty for a checkpoint that was trained elsewhere."""
    path = folders.local_folder(source) / MANIFEST
    manifest = folders.read_json(path) if path.exists() else {}
    if manifest.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path}: written by a later lit_mia. Upgrade to read it.")
    return manifest


def read_privacy(source: str) -> dict[str, Any] | None:
    path = folders.local_folder(source) / PRIVACY
    return folders.read_json(path) if path.exists() else None
