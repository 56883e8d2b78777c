"""The checkpoints that transformers' Trainer left on the way to a model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lit_mia.errors import InputError
from lit_mia.hashing import file_digest
from lit_mia.models.checkpoints import folders
from lit_mia.models.checkpoints.training_record import read_training_record
from lit_mia.models.generic import Transformers
from lit_mia.models.local import LocalModel


class Saved(NamedTuple):
    step: int
    name: str
    model: LocalModel


def on_the_way_to(target: LocalModel, folder: Path, most: int) -> tuple[Saved, ...]:
    """Evenly spaced, and ending with the last. One with the target's weights is the target itself."""
    own, found = _weights(folders.local_folder(target.name)), folders.checkpoints_in(folder)
    saved = [
        Saved(folders.step_of(path), path.name, target if _weights(path) == own else _like(target, path))
        for path in _spaced(found, most)
    ]
    if saved and all(one.model is not target for one in saved):
        step = max(read_training_record(str(folder)).state.get("max_steps") or 0, saved[-1].step + 1)
        saved.append(Saved(step, "the final model", target))
    return tuple(saved) if len(saved) > 1 else ()


def _spaced(paths: list[Path], most: int) -> list[Path]:
    return [paths[round(place)] for place in np.linspace(0, len(paths) - 1, min(most, len(paths)))]


def _weights(folder: Path) -> list[str]:
    files = sorted(*folder.glob(pattern) for pattern in ("*model*.safetensors", "*model*.bin"))
    if not files:
        raise InputError(f"{folder}: holds no weights. Remove this checkpoint, or give `--checkpoints 0`.")
    return list(map(file_digest, files))


def _like(target: LocalModel, path: Path) -> LocalModel:
    changes: dict[str, Any] = {"adapter" if target.adapter else "path": str(path)}
    if isinstance(target, Transformers) and not folders.has_tokenizer(str(path)):
        changes["processor_from"] = target.processor_source
    return replace(target, **changes)
