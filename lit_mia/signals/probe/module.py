"""The probe's loop. It is never wrapped in DDP, which would average the gradients of unrelated questions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from lit_mia.metrics.text import nls
from lit_mia.models.local import LocalModel
from lit_mia.models.split import SplitForward
from lit_mia.sample import Query
from lit_mia.signals.probe.fast import FastPath, is_last_layer
from lit_mia.signals.probe.general import ForwardPath, LayerPath, PixelPath
from lit_mia.signals.probe.settings import ProbeSettings
from lit_mia.signals.probe.trajectory import stops
from lit_mia.signals.probe.trial import ProbePath, Trial
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement


class ProbeModule(LightningModule):
    """Optimises a pool of questions side by side, each from the model's own weights and with its own Adam state."""

    def __init__(self, batch: SharedPass, settings: ProbeSettings) -> None:
        super().__init__()
        self.batch = batch
        self.settings = settings
        self.model = batch.model.using(LocalModel)
        self.network = self.model.network
        path: type[ProbePath] = PixelPath if settings.moves == "pixels" else LayerPath
        if not self.model.offers(SplitForward):
            path = ForwardPath
        self.path: ProbePath = (FastPath if is_last_layer(self.model, settings) else path)(batch, settings)
        self.pool: list[Trial] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """An Adam with no tensors yet. Its state is kept by tensor, so each trial that joins starts anew."""
        return torch.optim.Adam([{"params": []}], lr=cast(float, self.settings.rate), fused=True)

    def training_step(self, trials: Sequence[Trial]) -> Tensor:
        """Record one step of each trial, and give their losses."""
        losses, answers = self.path.evaluate(trials)
        with torch.no_grad():
            distances = torch.stack([trial.change.distance() for trial in trials]).tolist()
        for trial, loss, distance, answer in zip(trials, losses.tolist(), distances, answers, strict=True):
            trial.record["loss"].append(loss)
            trial.record["distance"].append(distance)
            trial.record["utility"].append(nls(answer, trial.query.answers))
        return losses

    def run(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        """Probe all queries under Fabric, refilling the pool as trials stop."""
        optimizer = self.configure_optimizers()
        with _frozen(self.network, training=self.settings.dropout), torch.enable_grad():
            waiting = iter(self.path.start(queries))
            while self._refill(waiting):
                losses = self.training_step(self.pool)
                stopped = [trial for trial in self.pool if self._has_stopped(trial)]
                going = [index for index, trial in enumerate(self.pool) if trial not in stopped]
                self.pool = [self.pool[index] for index in going]
                if going:
                    self._update(losses[going].sum(), optimizer)
                del losses
                for trial in stopped:
                    for tensor in trial.change.tensors:
                        optimizer.state.pop(tensor, None)
                    yield trial.query, self._reading(trial)

    def _refill(self, waiting: Iterator[Trial]) -> bool:
        while (not self.pool or self.path.has_room(self.pool)) and (trial := next(waiting, None)):
            self.pool.append(trial)
        return bool(self.pool)

    def _has_stopped(self, trial: Trial) -> bool:
        return stops(np.array(trial.record["loss"]), cast(float, self.settings.tau), self.settings.max_steps)[-1]

    def _update(self, loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
        optimizer.param_groups[0]["params"] = [*trial.change.tensors for trial in self.pool]
        self.batch.fabric.backward(loss)
        if self.settings.moves == "pixels":
            norms = torch.stack([trial.change.tensors[0].grad.norm() for trial in self.pool])  # type: ignore[union-attr]
            for trial, norm in zip(self.pool, norms.tolist(), strict=True):
                trial.record["gradient_norm"].append(norm)
        optimizer.step()
        optimizer.zero_grad()

    def _reading(self, trial: Trial) -> Measurement:
        measurement = {name: np.array(trial.record[name]) for name in ("loss", "distance", "utility")}
        if self.settings.moves == "pixels":
            measurement["gradient_sum"] = np.cumsum([0.0, *trial.record["gradient_norm"]])
        return measurement


@contextmanager
def _frozen(network: nn.Module, *, training: bool) -> Iterator[None]:
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    network.requires_grad_(False).train(training)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        network.eval()
        for weight in trainable:
            weight.requires_grad_()
