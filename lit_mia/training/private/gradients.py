"""The gradient of each unit's own loss: the mean over its documents of the mean over their questions.

Gradients come as blocks [some units, all weights], so that memory does not grow with the batch.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from lit_mia.models.linear_calls import linear_calls
from lit_mia.models.local import LocalModel
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import Sample, Scope
from lit_mia.training.private.batches import Unit


class UnitGradients:
    def __init__(
        self, model: LocalModel, weights: Sequence[Tensor], pass_size: int | None = None, scope: Scope = "assistant"
    ) -> None:
        self.scope = scope
        self.model = model
        self.weights = weights
        self.pass_size = pass_size or (32 if weights[0].is_cuda else 8)
        *starts, self.width = accumulate((weight.numel() for weight in weights), initial=0)
        layers = {
            id(layer.weight): layer
            for part in model.query_wise()
            for layer in part.modules()
            if type(layer) is nn.Linear and layer not in model.layer("head").modules()
        }
        self.can_share_passes = all(id(weight) in layers for weight in weights)
        """Whether only such layers are trained as keep the queries of a pass apart, as with LoRA."""
        self._starts: dict[nn.Module, int] = {
            layers[id(w)]: start for w, start in zip(weights, starts, strict=True) if id(w) in layers
        }

    def of(self, units: Sequence[Unit]) -> Iterator[Tensor]:
        """A row for each unit, in order. Each block must be used before the next is asked for."""
        # Running statistics would keep data with no noise. With seeded dropout, one unit would shift the others' masks.
        self.model.network.eval()
        row = at_least_single(self.weights[0].new_empty(self.width))
        for group in self._passes(units):
            yield self._together(group) if len(group) > 1 else self._alone(group[0], row)

    def _passes(self, units: Sequence[Unit]) -> list[list[Unit]]:
        passes: list[list[Unit]] = []
        room = 0
        for unit in units:
            questions = sum(len(sample.queries) for sample in unit)
            if questions > room or not self.can_share_passes:
                passes.append([])
                room = self.pass_size
            passes[-1].append(unit)
            room -= questions
        return passes

    def _alone(self, unit: Unit, row: Tensor) -> Tensor:
        def gradients(sample: Sample) -> list[Tensor]:
            loss = self.model.training_losses(sample.queries, self.scope).mean() / len(unit)
            # Unlike `backward`, this wakes no hook of DDP's, which would mix documents before they are clipped.
            return [part.flatten() for part in torch.autograd.grad(loss, self.weights, materialize_grads=True)]

        torch.cat(gradients(unit[0]), out=row)
        for sample in unit[1:]:
            row += torch.cat(gradients(sample))
        return row[None]

    def _together(self, units: Sequence[Unit]) -> Tensor:
        """A linear layer's gradient for one query is its output's gradient times its input, over that query's row."""
        samples = [(number, unit, sample) for number, unit in enumerate(units) for sample in unit]
        queries = [*sample.queries for _, _, sample in samples]
        owners = [number for number, _, sample in samples for _ in sample.queries]
        shares = [1 / len(unit) / len(sample.queries) for _, unit, sample in samples for _ in sample.queries]
        block = at_least_single(self.weights[0].new_zeros(len(units), self.width))
        calls = linear_calls(self._starts, lambda: self.model.losses(queries), shares)
        indices = {
            rows: torch.tensor([owners[row] for row in rows], device=block.device)
            for rows in {tuple(call.rows) for call in calls}
        }
        for layer, given, gradient, rows in calls:
            by_query, start = torch.bmm(gradient.mT, given.to(gradient.dtype)).flatten(1), self._starts[layer]
            block[:, start : start + by_query.shape[1]].index_add_(0, indices[tuple(rows)], by_query.to(block.dtype))
        return block
