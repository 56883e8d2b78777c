"""The outputs of a frozen media encoder, kept in the store for all models that have that encoder."""

import numpy as np
import torch
import xxhash
from torch import Tensor

from lit_mia.hashing import digest
from lit_mia.sample import Query
from lit_mia.store import Store

MediaFeatures = dict[str, Tensor]
"""What a model makes of a query's media."""

DISK_BUDGET = 8 << 30
"""Bytes of features that one model writes in a run. Beyond it, they are computed again when needed."""


class FeatureCache:
    """It keeps nothing until it has both a store and a name."""

    def __init__(self) -> None:
        self.store: Store | None = None
        self.name = ""
        self._written = 0

    def holds(self, query: Query) -> bool:
        return bool(self.store and self.name and self.store.holds(self.name, _key(query)))

    def read(self, query: Query) -> MediaFeatures | None:
        kept = self.store.read(self.name, _key(query)) if self.store and self.name else None
        return None if kept is None else {name: torch.tensor(array) for name, array in kept.items()}

    def write(self, query: Query, features: MediaFeatures) -> None:
        if self.store and self.name and self._written < DISK_BUDGET:
            arrays = {name: _as_array(value) for name, value in features.items()}
            self.store.write(self.name, _key(query), arrays)
            self._written += sum(array.nbytes for array in arrays.values())


def _key(query: Query) -> str:
    return digest([media.digest for media in query.media])


def _as_array(value: Tensor) -> np.ndarray:
    return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()


def weights_digest(weights: torch.nn.Module | dict[str, Tensor]) -> str:
    """A digest of a module's weights, or of a state dict."""
    hasher = xxhash.xxh3_128()
    for weight in (weights if isinstance(weights, dict) else weights.state_dict()).values():
        hasher.update(weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()
