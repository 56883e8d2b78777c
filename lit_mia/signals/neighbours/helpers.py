"""The small models that make neighbours and embeddings. They are never the model under audit."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from lit_mia.errors import InputError
from lit_mia.models.checkpoints.folders import content_digest


def identity(name: str) -> str:
    """A folder counts by its content, wherever it lies, and a hub model by its id."""
    return content_digest(name) if Path(name).is_dir() else name


@lru_cache(maxsize=3)  # a filler, a text encoder and a media encoder
def loaded(load: Callable[[str, torch.device], Any], name: str, device: torch.device) -> Any:
    try:
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            return load(name, device)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: this helper model cannot be loaded ({reason}). Check the name.") from error
