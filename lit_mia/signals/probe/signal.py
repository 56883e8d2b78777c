"""DocMIA's probe as a signal: fit the model to one answer, and record how far it had to move."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Self, cast

from lit_mia.hashing import settings_digest
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.models.tensors import linear_shape
from lit_mia.sample import Query
from lit_mia.signals.base import Signal
from lit_mia.signals.probe import trajectory
from lit_mia.signals.probe.module import ProbeModule
from lit_mia.signals.probe.settings import ProbeSettings
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement


@dataclass(frozen=True)
class Probe(ProbeSettings, Signal):
    """By step: `loss`, `distance` and `utility`, and for pixels `gradient_sum`, the gradients' norms so far."""

    capability = LocalModel
    is_slow = True

    def for_model(self, model: Model) -> Self:
        usual = model.using(LocalModel).probe_defaults
        rate, tau = (usual.pixel_rate, usual.pixel_tau) if self.moves == "pixels" else (1e-3, usual.layer_tau)
        tau = usual.paper_taus[self.moves == "pixels"] if self.tau == "paper" else tau if self.tau is None else self.tau
        return replace(self, rate=self.rate or rate, tau=tau)

    @property
    def key(self) -> str:
        # The stop rule only cuts a trajectory short, so all rules share one cache.
        return settings_digest(asdict(replace(self, tau=None, max_steps=0)))

    def view(self, stored: Measurement) -> Measurement | None:
        return trajectory.cut(stored, cast(float, self.tau), self.max_steps)

    def covering(self, other: Self) -> Self:
        return replace(self, tau=min(self.tau, other.tau), max_steps=max(self.max_steps, other.max_steps))  # type: ignore[type-var]

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        local = model.using(LocalModel)
        if self.moves == "pixels":
            return [f"sample {query.id}: IG moves pixels, and it has no media." for query in queries if not query.media]
        modules = {name: module for name, module in local.network.named_modules() if local.own_weights(name)}
        module = modules.get(local.layers.get(self.layer, self.layer))
        if module is None:
            close = get_close_matches(self.layer, [*local.layers, *modules], n=2)
            choices = ", ".join(dict.fromkeys([*close, *local.layers]))
            return [f"{model.name}: no layer `{self.layer}` holds weights. Name a module, such as: {choices}."]
        if self.moves == "layer" and not all(w.is_floating_point() for w in local.own_weights(self.layer).values()):
            return [f"{model.name}: FL cannot move the quantised weights of `{self.layer}`. Use fl_lora."]
        if self.moves == "lora" and linear_shape(module) is None:
            return [f"{model.name}: LoRA needs a linear layer, and `{self.layer}` is not one. Use FL for it."]
        return []

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        return ProbeModule(batch, self).run(queries)
