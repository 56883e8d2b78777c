"""Greedy decoding that starts from what a teacher-forced pass has already shown."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from lit_mia.models.local import Context, LocalModel
    from lit_mia.models.tensors import Tokens


def certain_prefix(draft: "Tokens", predicted: "Tokens") -> list[int]:
    """The greedy text as far as predictions along a draft prove it: up to and including the first that differs.

    >>> certain_prefix([5, 6, 7], [5, 9, 7])
    [5, 9]
    """
    agreed = next((index for index, token in enumerate(draft) if token != predicted[index]), len(draft))
    return list(predicted[: agreed + 1])


def ended(model: "LocalModel", tokens: "Tokens") -> list[int] | None:
    """The whole answer, if these greedy tokens reach its end."""
    stops = model.stop_tokens
    length = next((index + 1 for index, token in enumerate(tokens) if token in stops), model.max_answer_tokens)
    length = min(length, model.max_answer_tokens)
    return list(tokens[:length]) if length <= len(tokens) else None


def finish(model: "LocalModel", contexts: Sequence["Context"], prefixes: Sequence["Tokens"]) -> list[list[int]]:
    """Continue each greedy prefix to its end."""
    texts = [list(prefix) for prefix in prefixes]

    def length(row: int) -> int:
        return len(contexts[row].prompt) + len(texts[row])

    waiting = sorted((row for row, text in enumerate(texts) if ended(model, text) is None), key=length)
    while waiting:
        # Rows advance in step and longer ones replay their known tokens, so no position is ever padding.
        position = length(waiting[0])
        rows = [row for row in waiting if len(contexts[row].prompt) <= position]
        waiting = [row for row in waiting if row not in rows]
        cache = model.new_cache()
        while rows:
            known = [texts[row][: position - len(contexts[row].prompt)] for row in rows]
            states = model.run_decoder([contexts[row] for row in rows], known, cache)[:, -1]
            for row, token in zip(rows, model.head(states).argmax(-1).tolist(), strict=True):
                if length(row) == position:
                    texts[row].append(token)
            position += 1
            going = [index for index, row in enumerate(rows) if ended(model, texts[row]) is None]
            if 0 < len(going) < len(rows):
                cache.batch_select_indices(torch.tensor(going, device=states.device))
            rows = [rows[index] for index in going]
    return [ended(model, text) or [] for text in texts]


def answers(
    model: "LocalModel", contexts: Sequence["Context"], drafts: Sequence["Tokens"], logits: Sequence[Tensor]
) -> list[str]:
    """Greedy answers, given the logits along each draft. A draft that the model agrees with costs nothing more."""
    prefixes = [certain_prefix(draft, row.argmax(-1).tolist()) for draft, row in zip(drafts, logits, strict=True)]
    return [model.text(tokens) for tokens in finish(model, contexts, prefixes)]
