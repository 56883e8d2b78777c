"""Greedy decoding that starts from what a teacher-forced pass has already shown."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from lit_mia.models.tensors import Tokens


def certain_prefix(draft: Tokens, predicted: Tokens) -> list[int]:
    """The greedy text as far as predictions along a draft prove it: up to and including the first that differs.

    >>> certain_prefix([5, 6, 7], [5, 9, 7])
    [5, 9]
    """
    agreed = next((index for index, token in enumerate(draft) if token != predicted[index]), len(draft))
    return list(predicted[: agreed + 1])


def ended(tokens: Tokens, stops: Collection[int], limit: int) -> list[int] | None:
    """The tokens up to the first stop or the limit, or None if they reach neither."""
    length = min(next((index + 1 for index, token in enumerate(tokens) if token in stops), limit), limit)
    return list(tokens[:length]) if length <= len(tokens) else None


def finish(
    prompt_lengths: Sequence[int],
    prefixes: Sequence[Tokens],
    whole: Callable[[Tokens], list[int] | None],
    new_cache: Callable[[], Any],
    next_tokens: Callable[[Sequence[int], Sequence[Tokens], Any], Tensor],
) -> list[list[int]]:
    """Extend each prefix until it is `whole`. `next_tokens` takes the rows, their tokens so far and the cache."""
    texts = [list(prefix) for prefix in prefixes]

    def length(row: int) -> int:
        return prompt_lengths[row] + len(texts[row])

    waiting = sorted((row for row, text in enumerate(texts) if whole(text) is None), key=length)
    while waiting:
        # Rows advance in step and longer ones replay their known tokens, so no position is ever padding.
        position = length(waiting[0])
        rows = [row for row in waiting if prompt_lengths[row] <= position]
        waiting = [row for row in waiting if row not in rows]
        cache = new_cache()
        while rows:
            tokens = next_tokens(rows, [texts[row][: position - prompt_lengths[row]] for row in rows], cache)
            for row, token in zip(rows, tokens.tolist(), strict=True):
                if length(row) == position:
                    texts[row].append(token)
            position += 1
            going = [index for index, row in enumerate(rows) if whole(texts[row]) is None]
            if 0 < len(going) < len(rows):
                cache.batch_select_indices(torch.tensor(going, device=tokens.device))
            rows = [rows[index] for index in going]
    return [whole(text) or [] for text in texts]
