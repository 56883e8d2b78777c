"""Running a causal language model on rows of vectors, with the prefix that rows share computed once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
lazy from transformers import DynamicCache

from lit_mia.models.tensors import batch_rows

TOKENS_A_PASS = {"cpu": 1024, "cuda": 32768}
"""Bounds the memory of a pass without gradients."""
PASS_OVERHEAD = {"cpu": 80, "cuda": 4096}
"""A further pass with gradients costs about as much as this many tokens."""


@dataclass(frozen=True)
class Row:
    """A prompt and the tokens after it."""

    ids: list[int]
    vectors: Tensor
    """[length, width]"""
    positions: Tensor
    """[length], or [length, 3] on a grid; on the CPU."""
    images: Tensor | None
    """Where images attend both ways: for each token, its image's number from 1, or 0; on the CPU."""
    prefix_group: Hashable
    """Rows of one group have equal vectors as far as their ids are equal."""


def run(decoder: nn.Module, rows: Sequence[Row], starts: Sequence[int], cache: Any = None) -> Tensor:
    """Final states of each row from its start on, padded on the right. The cache holds what lies before."""
    vectors = pad_sequence([row.vectors[start:] for row, start in zip(rows, starts, strict=True)], batch_first=True)
    positions = pad_sequence([row.positions[start:] for row, start in zip(rows, starts, strict=True)], batch_first=True)
    held = 0 if cache is None else cache.get_seq_length()
    plain = not any(starts) and not held and all(row.images is None for row in rows)
    return decoder(
        inputs_embeds=vectors,
        # Left to count for itself, transformers does not mistake padding for the start of a packed text.
        position_ids=None if plain and positions.ndim == 2 else positions.movedim((0, 1), (-2, -1)).to(vectors.device),
        attention_mask=None if plain else _masks(decoder.config, rows, starts, held, vectors),
        cache=cache,
        use_cache=cache is not None,
    ).last_hidden_state


def _masks(config: Any, rows: Sequence[Row], starts: Sequence[int], held: int, vectors: Tensor) -> Any:
    device, length = vectors.device, vectors.shape[1]
    start = torch.tensor(starts, device=device)[:, None]
    asking = start + torch.arange(length, device=device)
    cached = torch.arange(held, device=device).expand(len(rows), -1)
    distance = asking[:, :, None] - torch.cat([cached, asking], 1)[:, None]
    allowed = distance >= 0
    allowed[:, :, :held] &= (cached < start)[:, None]
    if any(row.images is not None for row in rows):
        # A start never lies within an image, so its tokens are all in this pass or all in the cache.
        images = torch.zeros(len(rows), length, dtype=torch.long)
        for padded, row, first in zip(images, rows, starts, strict=True):
            if row.images is not None:
                padded[: len(row.ids) - first] = row.images[first:]
        images = images.to(device)
        allowed[:, :, held:] |= (images[:, :, None] == images[:, None]) & (images > 0)[:, None]

    def mask(keep: Tensor) -> Tensor:
        return vectors.new_zeros(keep.shape).masked_fill_(~keep, -torch.inf)[:, None]

    window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None)
    if not window or (kinds and "sliding_attention" not in kinds):
        return mask(allowed)
    sliding = mask(allowed & (distance < window))
    return {"full_attention": mask(allowed), "sliding_attention": sliding} if kinds else sliding


def last_states(decoder: nn.Module, rows: Sequence[Row], counts: Sequence[int]) -> list[Tensor]:
    """Each row's last `counts` final states.

    The first row of each group is run in full. The others reuse its keys and values as far as they share its prefix.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.prefix_group, []).append(index)
    results: dict[int, Tensor] = {}
    device = rows[0].vectors.device
    for firsts in _passes({members[0]: len(rows[members[0]].ids) for members in groups.values()}, device):
        place = {other: at for at, first in enumerate(firsts) for other in groups[rows[first].prefix_group][1:]}
        cache = DynamicCache() if place else None
        whole = run(decoder, [rows[first] for first in firsts], [0] * len(firsts), cache)
        for first, states in zip(firsts, whole, strict=True):
            results[first] = states[: len(rows[first].ids)][-counts[first] :].clone()
        start = {other: _shared(rows[other].ids, rows[firsts[at]].ids) for other, at in place.items()}
        own = {other: len(rows[other].ids) - start[other] for other in place}
        for others in _passes(own, device, max(start.values(), default=0) // 8):
            starts = [start[other] for other in others]
            chosen, reach = torch.tensor([place[other] for other in others], device=device), max(starts)
            prefix = DynamicCache([(keys[chosen, :, :reach], values[chosen, :, :reach]) for keys, values, _ in cache])  # type: ignore[union-attr]
            for other, states in zip(others, run(decoder, [rows[o] for o in others], starts, prefix), strict=True):
                parts = [whole[place[other], : start[other]][-counts[other] :], states[: own[other]][-counts[other] :]]
                results[other] = torch.cat(parts)[-counts[other] :]
    return [results[index] for index in range(len(rows))]


def states_with_gradients(decoder: nn.Module, rows: Sequence[Row], counts: Sequence[int]) -> list[Tensor]:
    """As `last_states`, with each row run in full. A random batch is over half padding, so it runs in parts."""
    results: dict[int, Tensor] = {}
    overhead = PASS_OVERHEAD.get(rows[0].vectors.device.type, PASS_OVERHEAD["cpu"])
    for group in cheapest_groups([len(row.ids) for row in rows], overhead):
        with batch_rows(group):
            states = run(decoder, [rows[index] for index in group], [0] * len(group))
        results |= {i: own[: len(rows[i].ids)][-counts[i] :] for i, own in zip(group, states, strict=True)}
    return [results[index] for index in range(len(rows))]


def cheapest_groups(lengths: Sequence[int], overhead: int) -> list[list[int]]:
    """A group costs `overhead`, and its longest length for each of its rows.

    >>> cheapest_groups([30, 140, 35, 32], 80), cheapest_groups([30, 140, 35, 32], 400)
    ([[0, 2, 3], [1]], [[0, 1, 2, 3]])
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    best: list[tuple[int, list[list[int]]]] = [(0, [])]
    for end, longest in enumerate((lengths[index] for index in order), 1):
        cost, start = min((best[start][0] + overhead + (end - start) * longest, start) for start in range(end))
        best.append((cost, [*best[start][1], sorted(order[start:end])]))
    return best[-1][1]


def _shared(ids: list[int], first: list[int]) -> int:
    """The length of the common prefix, leaving the row at least one token of its own."""
    limit = min(len(ids) - 1, len(first))
    return next((index for index in range(limit) if ids[index] != first[index]), limit)


def _passes(lengths: dict[int, int], device: torch.device, overhead: int = 0) -> list[list[int]]:
    """Rows of like length together. A GPU gains more from a large pass than it loses on padding."""
    slack = 1.5 if device.type == "cuda" else 1.1
    budget = TOKENS_A_PASS.get(device.type, TOKENS_A_PASS["cpu"])
    passes: list[list[int]] = []
    for index in sorted(lengths, key=lengths.__getitem__):
        last = passes[-1] if passes else []
        fits = last and (len(last) + 1) * (lengths[index] + overhead) <= budget
        if fits and lengths[index] <= slack * lengths[last[0]] + 4:
            last.append(index)
        else:
            passes.append([index])
    return passes
