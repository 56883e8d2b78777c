"""Each query's own gradient in the layers that fine-tuning changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.models.linear_calls import Call, linear_calls
from lit_mia.models.local import LocalModel
from lit_mia.sample import Query, Scope, in_scope
from lit_mia.signals.weight_change.midway import Change

CHARACTERS_A_PASS = {"cpu": 2000, "cuda": 8000}
MOST_A_PASS = 16


def gradients(
    model: LocalModel, changes: Mapping[nn.Module, Change], queries: Sequence[Query], scope: Scope
) -> Iterator[tuple[Sequence[Query], list[Tensor]]]:
    """Some queries at a time, and for each layer the gradients [queries, outputs, inputs] of their log-likelihoods.

    Each query's has length 1 over all layers, or is zero.
    """
    waiting = _passes(queries, CHARACTERS_A_PASS.get(model.device.type, CHARACTERS_A_PASS["cpu"]))
    while waiting:
        group = waiting.pop()
        calls = _calls(model, changes, group, scope)
        if calls is None:
            waiting += [[query] for query in group]
            continue
        yield group, _unit_length(_by_layer(calls, changes, len(group)))


@torch.enable_grad()
def _calls(model: LocalModel, layers: Iterable[nn.Module], group: Sequence[Query], scope: Scope) -> list[Call] | None:
    """None if the queries cannot share a pass: memory runs out, or some layer mixes their rows."""
    try:
        calls = linear_calls(layers, partial(_log_likelihoods, model, group, scope), [1.0] * len(group))
    except torch.OutOfMemoryError as error:
        if len(group) > 1:
            return None
        raise InputError(
            f"{model.name}: the gradient of sample {group[0].id} does not fit in the device's memory. Set `dtype` to "
            "bfloat16, or name the `attacks` without weight_change. What was measured is kept."
        ) from error
    are_apart = all(call.given.ndim > 2 and len(call.given) == len(call.rows) for call in calls)
    return calls if are_apart or len(group) == 1 else None


def _passes(queries: Sequence[Query], room: int) -> list[list[Query]]:
    """Texts of like length share a pass. A media encoder's rows are not those of the queries."""

    def length(query: Query) -> int:
        return len(query.prompt) + len(query.answer) + len(query.transcript.history if query.transcript else "")

    passes: list[list[Query]] = [[]]
    for query in sorted((query for query in queries if not query.media), key=length):
        if len(passes[-1]) == MOST_A_PASS or (len(passes[-1]) + 1) * length(query) > room:
            passes.append([])
        passes[-1].append(query)
    return [*filter(None, passes), *([query] for query in queries if query.media)]


def _log_likelihoods(model: LocalModel, queries: Sequence[Query], scope: Scope) -> Tensor:
    records, questions = ([q for q in queries if bool(q.transcript) is has] for has in (True, False))
    found = {}
    for query, (tokens, logits, *masks) in zip(records, model.records(records) if records else (), strict=True):
        found[query] = _log_p(logits, tokens)[torch.tensor(in_scope(scope, *masks))].sum()
    for query, logits in zip(questions, model.logits(questions) if questions else (), strict=True):
        found[query] = _log_p(logits, model.scored_tokens(query)).sum()
    return torch.stack([found[query] for query in queries])


def _log_p(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """From the log-odds, whose gradient keeps its direction where p rounds to 1."""
    true = torch.tensor(tokens, device=logits.device)[:, None]
    return F.logsigmoid(logits.gather(1, true)[:, 0] - logits.scatter(1, true, -torch.inf).logsumexp(-1))


def _by_layer(calls: Sequence[Call], changes: Mapping[nn.Module, Change], count: int) -> list[Tensor]:
    found = {layer: change.values.new_zeros(count, *change.values.shape) for layer, change in changes.items()}
    for layer, given, back, rows in calls:
        values, outputs, inputs = changes[layer]
        given = given.reshape(len(rows), -1, given.shape[-1]).index_select(2, inputs).to(values)
        back = back.reshape(len(rows), -1, back.shape[-1]).index_select(2, outputs).to(values)
        found[layer].index_add_(0, torch.tensor(rows, device=values.device), back.mT @ given)
    return list(found.values())


def _unit_length(layers: list[Tensor]) -> list[Tensor]:
    # In float64, since the square of a memorised answer's gradient is too small for float32.
    lengths = [torch.linalg.vector_norm(own, dim=(1, 2), dtype=torch.float64).cpu() for own in layers]
    total = torch.stack(lengths).norm(dim=0).clamp_min(1e-37)
    return [own / total.to(own)[:, None, None] for own in layers]
