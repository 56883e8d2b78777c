"""The exact fast path, for the last feed-forward layer.

Nothing before that layer changes, and what follows it acts on each position alone. So the network runs once for each
token prefix, and a step is one small matrix multiplication for each question, and one projection to the vocabulary
for the whole pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lit_mia.models import greedy
from lit_mia.models.local import LocalModel
from lit_mia.models.split import Context, SplitForward
from lit_mia.sample import Query
from lit_mia.signals.probe.changes import LowRank, Shift
from lit_mia.signals.probe.projection import losses_and_predictions, predictions
from lit_mia.signals.probe.settings import ProbeSettings
from lit_mia.signals.probe.trial import ProbePath, Trial

POOL_TOKENS = {"cpu": 200, "cuda": 4096}
"""On a CPU, fewer tokens waste the multiplication, and more need logits too large for the allocator to reuse."""
GUESSED_TOKENS = 8
"""How far the decoder runs ahead of a new prefix, along a guess."""

Prefix = tuple[int, ...]


def is_last_layer(model: LocalModel, settings: ProbeSettings) -> bool:
    if not model.offers(SplitForward) or settings.moves == "pixels" or settings.dropout:
        return False
    return model.layer(settings.layer) is model.layer("last_fc2")


class Rows(NamedTuple):
    """By position: the layer's input, its unchanged output, and the stream that the output is added to."""

    inputs: Tensor
    outputs: Tensor
    residual: Tensor


@dataclass(eq=False)
class FastTrial(Trial):
    context: Context
    rows: Rows
    """Along the true answer."""
    live: Tensor | None
    """The columns that the answer's inputs use. Adam never moves the others, whose gradient is zero."""
    known: dict[Prefix, Rows] = field(default_factory=dict)
    """One position for each prefix off the true answer."""
    next_token: dict[Prefix, int] = field(default_factory=dict)
    """What last followed each prefix: the draft of the next step's text."""
    cache: Any = None
    cached: Prefix = ()


class FastPath(ProbePath[FastTrial]):
    model: SplitForward

    def has_room(self, pool: Sequence[FastTrial]) -> bool:
        return sum(len(trial.answer) for trial in pool) < POOL_TOKENS.get(self.model.device.type, POOL_TOKENS["cpu"])

    @torch.no_grad()
    def start(self, queries: Sequence[Query]) -> list[FastTrial]:
        contexts, answers = self.batch.contexts(queries), list(map(self.model.scored_tokens, queries))
        captured = self._capture(contexts, [answer[:-1] for answer in answers])
        trials = []
        for row, (query, context, answer) in enumerate(zip(queries, contexts, answers, strict=True)):
            rows = Rows(*(part[row, len(context.prompt) - 1 :][: len(answer)].clone() for part in captured))
            change: Shift | LowRank
            if self.settings.moves == "lora":
                live, change = None, self.low_rank(query)
            else:
                (live,) = self._with_bias(rows.inputs).ne(0).any(0).nonzero(as_tuple=True)
                change = Shift.like(rows.outputs.new_empty(len(live), rows.outputs.shape[1]))
            trials.append(FastTrial(query, answer, change, context, self._narrowed(rows, live), live))
        return trials

    def evaluate(self, trials: Sequence[FastTrial]) -> tuple[Tensor, list[str]]:
        states = self._states(trials, [trial.rows for trial in trials])
        losses, predicted = losses_and_predictions(self.model, states, [trial.answer for trial in trials])
        texts = {t: greedy.certain_prefix(t.answer, tokens) for t, tokens in zip(trials, predicted, strict=True)}
        with torch.no_grad():
            while unfinished := [trial for trial in trials if self.model.ended(texts[trial]) is None]:
                self._extend(unfinished, texts)
        return losses, [self.text(self.model.ended(texts[trial]) or []) for trial in trials]

    def _states(self, trials: Sequence[FastTrial], rows: Sequence[Rows]) -> Tensor:
        changes = torch.cat([trial.change(own.inputs) for trial, own in zip(trials, rows, strict=True)])
        outputs = torch.cat([own.outputs for own in rows])
        return self.model.tail(torch.cat([own.residual for own in rows]), (outputs + changes).to(outputs))

    def _extend(self, trials: Sequence[FastTrial], texts: dict[FastTrial, list[int]]) -> None:
        """Check each text's drafted continuation in one matrix multiplication, and keep the part that it proves."""
        chains = [self._draft(trial, tuple(texts[trial])) for trial in trials]
        rows = [
            Rows(*map(torch.stack, zip(*(trial.known[prefix] for prefix in chain), strict=True)))
            for trial, chain in zip(trials, chains, strict=True)
        ]
        predicted = predictions(self.model, self._states(trials, rows), [len(chain) for chain in chains])
        for trial, chain, tokens in zip(trials, chains, predicted, strict=True):
            trial.next_token.update(zip(chain, tokens, strict=True))
            texts[trial] += greedy.certain_prefix(chain[-1][len(chain[0]) :], tokens)

    def _draft(self, trial: FastTrial, prefix: Prefix) -> list[Prefix]:
        """The prefix and those that last followed it, as far as their rows are known."""
        if prefix not in trial.known:
            self._learn(trial, prefix)
        chain = [prefix]
        while (longer := (*chain[-1], trial.next_token.get(chain[-1], -1))) in trial.known:
            chain.append(longer)
        return chain

    def _learn(self, trial: FastTrial, prefix: Prefix) -> None:
        """Run the decoder on a new prefix, and on the guess that it goes on as the true answer does."""
        resumes = trial.answer.index(prefix[-1]) + 1 if prefix[-1] in trial.answer else len(prefix)
        tokens = (*prefix, *trial.answer[resumes:-1][:GUESSED_TOKENS])
        if trial.cache is None:
            trial.cache = self.model.new_cache()
        elif stale := len(trial.cached) - _shared_length(trial.cached, prefix[:-1]):
            trial.cache.crop(-stale)
        new = len(tokens) - len(prefix) + 1
        captured = self._capture([trial.context], [tokens], trial.cache)
        rows = self._narrowed(Rows(*(part[0, -new:].clone() for part in captured)), trial.live)
        trial.cached = tokens
        for length, row in enumerate(zip(*rows, strict=True), len(prefix)):
            trial.known[tokens[:length]] = Rows(*row)
            if length < len(tokens):
                trial.next_token[tokens[:length]] = tokens[length]

    def _capture(self, contexts: Sequence[Context], tokens: Sequence[Sequence[int]], cache: Any = None) -> Rows:
        """Run the decoder with the layer's output withheld, which leaves the bare stream at the final norm."""
        seen: list[Tensor] = []

        def withhold(_: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            seen.extend((inputs[0], output))
            return torch.zeros_like(output)

        with (
            self.model.layer("last_fc2").register_forward_hook(withhold),
            self.model.layer("final_norm").register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])),
        ):
            self.model.run_decoder(contexts, tokens, cache)
        return Rows(*(part.reshape(len(contexts), -1, part.shape[-1]) for part in seen))

    def _with_bias(self, inputs: Tensor) -> Tensor:
        """A bias is a weight on one more input, which is always 1."""
        has_bias = getattr(self.model.layer("last_fc2"), "bias", None) is not None
        return F.pad(inputs, (0, 1), value=1.0) if has_bias else inputs

    def _narrowed(self, rows: Rows, live: Tensor | None) -> Rows:
        return rows if live is None else rows._replace(inputs=self._with_bias(rows.inputs)[:, live])


def _shared_length(first: Prefix, second: Prefix) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )
