"""The projection to the vocabulary, which is nearly all of the fast path's work."""

from collections.abc import Sequence
from itertools import islice

from torch import Tensor

from lit_mia.models.local import LocalModel, Tokens, answer_losses, at_least_single


def losses_and_predictions(
    model: LocalModel, states: Tensor, answers: Sequence[Tokens]
) -> tuple[Tensor, list[list[int]]]:
    logits = at_least_single(model.head(states))
    return answer_losses(logits, answers), _split(logits.argmax(-1), [len(answer) for answer in answers])


def predictions(model: LocalModel, states: Tensor, lengths: Sequence[int]) -> list[list[int]]:
    return _split(model.head(states).argmax(-1), lengths)


def _split(tokens: Tensor, lengths: Sequence[int]) -> list[list[int]]:
    stream = iter(tokens.tolist())
    return [list(islice(stream, length)) for length in lengths]
