"""The gradient of each unit's own loss: the mean over its documents of the mean over their questions."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from lit_mia.models.local import LocalModel, at_least_single
from lit_mia.sample import Sample
from lit_mia.training.private_batches import Unit


def one_by_one(model: LocalModel, weights: Sequence[Tensor], units: Sequence[Unit]) -> Iterator[Tensor]:
    """Rows [1, all weights], from one pass a document. Each must be used before the next is asked for."""
    row = at_least_single(weights[0].new_empty(sum(weight.numel() for weight in weights)))
    for first, *others in units:
        share = 1 / (1 + len(others))
        torch.cat(_gradients(model, weights, first, share), out=row)
        for sample in others:
            row += torch.cat(_gradients(model, weights, sample, share))
        yield row[None]


def _gradients(model: LocalModel, weights: Sequence[Tensor], sample: Sample, share: float) -> list[Tensor]:
    loss = share * model.losses(sample.queries).mean()
    # Unlike `backward`, this wakes no hook of DDP's, which would mix documents before they are clipped.
    return [gradient.flatten() for gradient in torch.autograd.grad(loss, weights, materialize_grads=True)]
