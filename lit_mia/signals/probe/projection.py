"""The projection to the vocabulary, which is nearly all of the fast path's work."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from lit_mia.models.split import SplitForward
from lit_mia.models.tensors import Tokens, at_least_single, mean_by_answer


def losses_and_predictions(
    model: SplitForward, states: Tensor, answers: Sequence[Tokens]
) -> tuple[Tensor, list[list[int]]]:
    targets = torch.tensor([*answer for answer in answers], device=states.device)
    losses, predicted = _CrossEntropyInPlace.apply(at_least_single(model.head(states)), targets)
    if model.banned_token is not None and (banned := predicted == model.banned_token).any():
        predicted = predicted.masked_scatter(banned, model.top_tokens(model.head(states[banned].detach())))
    return mean_by_answer(losses, answers), _split(predicted, [len(answer) for answer in answers])


def predictions(model: SplitForward, states: Tensor, lengths: Sequence[int]) -> list[list[int]]:
    return _split(model.top_tokens(model.head(states)), lengths)


class _CrossEntropyInPlace(torch.autograd.Function):
    """Each row's cross-entropy and top token. The logits are overwritten, where torch would copy them three times.

    It also sums the other tokens apart from the target, so a loss near zero keeps its digits.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits, column = logits.data, targets[:, None]
        top = logits.amax(-1, keepdim=True)
        behind = top - logits.gather(1, column)
        predicted, wrong = targets.clone(), behind[:, 0].ne(0).nonzero()[:, 0]
        predicted[wrong] = logits[wrong].argmax(-1)
        others = logits.sub_(top).exp_().scatter_(1, column, 0)
        rest = others.sum(-1, keepdim=True)
        ctx.save_for_backward(others.scatter_(1, column, -rest), rest + (-behind).exp())
        ctx.mark_non_differentiable(predicted)
        return (behind + torch.log1p(rest + torch.expm1(-behind)))[:, 0], predicted

    @staticmethod
    def backward(ctx: Any, weights: Tensor, _: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        unscaled, total = ctx.saved_tensors
        return unscaled.mul_(weights[:, None] / total), None


def _split(tokens: Tensor, lengths: Sequence[int]) -> list[list[int]]:
    stream = iter(tokens.tolist())
    return [list(islice(stream, length)) for length in lengths]
