"""Rows of unequal length: padding them, batching them, and taking each one's loss."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

Tokens = Sequence[int]

BATCH_ROWS: ContextVar[Sequence[int] | None] = ContextVar("batch_rows", default=None)
"""While part of a batch runs, which of the batch's rows it holds."""


@contextmanager
def batch_rows(rows: Sequence[int]) -> Iterator[None]:
    earlier = BATCH_ROWS.set(rows)
    try:
        yield
    finally:
        BATCH_ROWS.reset(earlier)


def at_least_single(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def answer_losses(logits: Tensor, answers: Sequence[Tokens]) -> Tensor:
    """The mean cross-entropy of each answer, from the logits of all their tokens in a row."""
    targets = torch.tensor([*answer for answer in answers], device=logits.device)
    return mean_by_answer(F.cross_entropy(logits, targets, reduction="none"), answers)


def mean_by_answer(values: Tensor, answers: Sequence[Tokens]) -> Tensor:
    lengths = torch.tensor([len(answer) for answer in answers], device=values.device)
    return torch.segment_reduce(values, "mean", lengths=lengths, unsafe=True)


def padded(rows: Sequence[Tensor], at_least: int = 0) -> tuple[Tensor, Tensor | None]:
    """Rows padded on the right, and the mask of real positions if any needed padding."""
    batch = pad_sequence(list(rows), batch_first=True)
    lengths = [len(row) for row in rows]
    if at_least > max(lengths):
        batch = F.pad(batch, (0, 0) * (batch.dim() - 2) + (0, at_least - max(lengths)))
    if min(lengths) == batch.shape[1]:
        return batch, None
    return batch, torch.arange(batch.shape[1], device=batch.device) < torch.tensor(lengths, device=batch.device)[
        :, None
    ]


def by_length(run: Callable[[Tensor, Tensor | None], Tensor], rows: Sequence[Tensor]) -> list[Tensor]:
    """Apply `run(batch, mask)` to rows of like length together, and give each its unpadded result."""
    # A GPU gains more from one large batch than it loses on padding.
    slack = 2.0 if rows[0].is_cuda else 1.03
    order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
    results: dict[int, Tensor] = {}
    while order:
        group = [index for index in order if len(rows[index]) <= slack * len(rows[order[0]])]
        order = order[len(group) :]
        with batch_rows(group):
            outputs = run(*padded([rows[index] for index in group]))
        results |= {index: output[: len(rows[index])] for index, output in zip(group, outputs, strict=True)}
    return [results[index] for index in range(len(rows))]


def linear_shape(layer: nn.Module) -> tuple[int, int] | None:
    """The inputs and outputs of a linear layer."""
    layer = getattr(layer, "base_layer", layer)
    if isinstance(layer, nn.Linear):
        return layer.in_features, layer.out_features
    return (layer.nx, layer.nf) if type(layer).__name__ == "Conv1D" else None  # type: ignore[return-value]
