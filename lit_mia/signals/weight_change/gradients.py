"""Each query's own gradient in the chosen layers, as the two factors that it is the product of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.models.hardware import has_fast_bfloat16
from lit_mia.models.linear_calls import Call, linear_calls
from lit_mia.models.local import LocalModel
from lit_mia.models.split import SplitForward
from lit_mia.sample import Query, Scope, records_and_questions
from lit_mia.signals.weight_change.midway import Change

CHARACTERS_A_PASS = {"cpu": 2000, "cuda": 16000}
MOST_A_PASS = {"cpu": 16, "cuda": 64}
MEDIA_CHARACTERS = 600
"""What an image, a clip or a recording counts as."""


class Factors(NamedTuple):
    """One call of a layer. A row's gradient is `back.T @ given`."""

    layer: nn.Module
    given: Tensor
    """[rows, positions, inputs], and zero where the position has no gradient."""
    back: Tensor
    """[rows, positions, outputs]"""
    rows: Sequence[int]
    """Which queries of the pass its rows belong to."""


Pass = tuple[Sequence[Query], list[Factors]]


def gradients(
    model: LocalModel, changes: Mapping[nn.Module, Change], queries: Sequence[Query], scope: Scope
) -> Iterator[Pass]:
    """Of the queries' log-likelihoods, some queries at a time. Each query's has a scale of its own."""
    waiting = _passes(model, queries)
    most = len(queries)
    while waiting:
        if len(group := waiting.pop()) > most:
            waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
        elif (calls := _calls(model, changes, group, scope)) is None:
            most = len(group) // 2
            waiting.append(group)
        else:
            yield group, [_sampled(call, changes[call.layer]) for call in calls]


@torch.enable_grad()
def _calls(model: LocalModel, layers: Iterable[nn.Module], group: Sequence[Query], scope: Scope) -> list[Call] | None:
    """None if the queries cannot share a pass: memory runs out, or some layer mixes their rows."""
    try:
        calls = linear_calls(layers, partial(_objectives, model, group, scope), [1.0] * len(group))
    except torch.OutOfMemoryError as error:
        if len(group) > 1:
            return None
        raise InputError(
            f"{model.name}: the gradient of sample {group[0].id} does not fit in the device's memory. Set `dtype` to "
            "bfloat16, or name the `attacks` without weight_change. What was measured is kept."
        ) from error
    are_apart = all(call.given.ndim > 2 and len(call.given) == len(call.rows) for call in calls)
    return calls if are_apart or len(group) == 1 else None


def _passes(model: LocalModel, queries: Sequence[Query]) -> list[list[Query]]:
    """Queries of like length share a pass. Where a media encoder takes gradients, its rows are not theirs."""
    device = "cuda" if model.device.type == "cuda" else "cpu"
    is_frozen = model.offers(SplitForward) and model.using(SplitForward).frozen_media_encoder
    passes: list[list[Query]] = []
    for kind in records_and_questions([q for q in queries if is_frozen or not q.media]):  # the model runs these apart
        passes.append([])
        for query in sorted(kind, key=_characters):
            count = len(passes[-1]) + 1
            if count > MOST_A_PASS[device] or count * _characters(query) > CHARACTERS_A_PASS[device]:
                passes.append([])
            passes[-1].append(query)
    return [*filter(None, passes), *([query] for query in queries if query.media and not is_frozen)]


def _characters(query: Query) -> int:
    return query.characters + MEDIA_CHARACTERS * len(query.media)


def _objectives(model: LocalModel, queries: Sequence[Query], scope: Scope) -> Tensor:
    # Only directions count, and the trainer's own gradients were no more exact.
    is_mixed = model.dtype == "float32" and has_fast_bfloat16(model.device)
    with torch.autocast(model.device.type, torch.bfloat16, enabled=is_mixed):
        return torch.stack([_objective(*scored) for scored in model.scoped_logits(queries, scope)])


def _objective(tokens: Tensor, logits: Tensor) -> Tensor:
    """Its gradient is that of log p, over the sum of 1 - p. So it does not vanish where p rounds to 1."""
    true = tokens[:, None]
    odds = logits.gather(1, true)[:, 0] - logits.scatter(1, true, -torch.inf).logsumexp(-1)
    return (F.logsigmoid(-odds.detach()).softmax(0) * odds).sum()


def _sampled(call: Call, change: Change) -> Factors:
    given, back = (
        own.reshape(len(call.rows), -1, own.shape[-1]).index_select(2, kept)
        for own, kept in ((call.given, change.inputs), (call.output_gradient, change.outputs))
    )
    return Factors(call.layer, given * back.any(-1, keepdim=True), back, call.rows)
