"""Media are encoded once for all questions about them, and by a frozen encoder once for good."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
import xxhash
from torch import Tensor

from lit_mia.hashing import digest
from lit_mia.sample import Query
from lit_mia.store import Store

if TYPE_CHECKING:
    from lit_mia.models.local import LocalModel

Sight = dict[str, Tensor]
"""What a model makes of a query's media."""

DISK_BUDGET = 8 << 30
"""Bytes of features that one model writes in a run. Beyond it, they are computed again when needed."""


class Sights:
    def __init__(self) -> None:
        self.store: Store | None = None
        """Where frozen features are kept. Models with the same frozen encoder share them."""
        self._shelf: str | None = None
        self._written = 0

    def of(self, model: "LocalModel", queries: Sequence[Query]) -> list[Sight]:
        seen: dict[Hashable, Sight] = {}
        for query in queries:
            if (key := model.sight_key(query)) not in seen:
                seen[key] = self._frozen(model, query) if model.frozen_sight and query.media else model.see(query)
        return [seen[model.sight_key(query)] for query in queries]

    def _frozen(self, model: "LocalModel", query: Query) -> Sight:
        if self.store is None:
            return _see_exactly(model, query)
        self._shelf = self._shelf or "features-" + digest(model.sight_fingerprint(), model.dtype)
        key = digest([media.digest for media in query.media])
        if (kept := self.store.read(self._shelf, key)) is None:
            kept = {name: _as_array(value) for name, value in _see_exactly(model, query).items()}
            if self._written < DISK_BUDGET:
                self.store.write(self._shelf, key, kept)
                self._written += sum(array.nbytes for array in kept.values())
        tensors = {name: torch.tensor(array, device=model.device) for name, array in kept.items()}
        dtype = getattr(torch, model.dtype)
        return {name: value.to(dtype) if value.is_floating_point() else value for name, value in tensors.items()}


def _see_exactly(model: "LocalModel", query: Query) -> Sight:
    # Kept features outlive the mixed precision of whichever training run first asked for them.
    with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
        return model.see(query)


def _as_array(value: Tensor) -> np.ndarray:
    return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()


def weights_digest(module: torch.nn.Module) -> str:
    """A digest of a module's weights, for `sight_fingerprint`."""
    hasher = xxhash.xxh3_128()
    for weight in module.state_dict().values():
        hasher.update(weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    return hasher.hexdigest()
