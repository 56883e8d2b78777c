"""The probe on any layer, or on the pixels. It runs again only the stages that the change can reach."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lit_mia.errors import InputError
from lit_mia.models import greedy
from lit_mia.models.local import Context
from lit_mia.models.sights import Sight
from lit_mia.models.tensors import answer_losses
from lit_mia.sample import Query
from lit_mia.signals.probe.changes import LowRank, Shift
from lit_mia.signals.probe.trial import Path, Trial

Result = TypeVar("Result")


@dataclass(eq=False)
class GeneralTrial(Trial):
    pixels: Tensor | None = None
    sight: Sight | None = None
    """Kept if the change does not reach it, as is `context`."""
    context: Context | None = None
    last_text: list[int] = field(default_factory=list)


class GeneralPath(Path[GeneralTrial]):
    @abstractmethod
    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]: ...

    def evaluate(self, trials: Sequence[GeneralTrial]) -> tuple[Tensor, list[list[int]]]:
        if self.settings.dropout:
            (trial,) = trials
            torch.manual_seed(self.seed(trial.query) + len(trial.record["loss"]))
        contexts, answers = self.contexts(trials), [trial.answer for trial in trials]
        logits = self.model.answer_logits(contexts, answers)
        losses = answer_losses(torch.cat(logits), answers)
        with torch.no_grad():
            prefixes = [self._prefix(*each) for each in zip(trials, contexts, logits, strict=True)]
            for trial, text in zip(trials, greedy.finish(self.model, contexts, prefixes), strict=True):
                trial.last_text = text
        return losses, [trial.last_text for trial in trials]

    def _prefix(self, trial: GeneralTrial, context: Context, logits: Tensor) -> list[int]:
        """Greedy tokens proved by the answer's logits or else, in one more pass, along the last step's text."""
        prefix = greedy.certain_prefix(trial.answer, logits.argmax(-1).tolist())
        if greedy.ended(self.model, prefix) or trial.last_text[: len(prefix)] != prefix:
            return prefix
        (along,) = self.model.answer_logits([context], [trial.last_text])
        return greedy.certain_prefix(trial.last_text, along.argmax(-1).tolist())


class PixelPath(GeneralPath):
    def has_room(self, pool: Sequence[GeneralTrial]) -> bool:
        # A CPU is fastest on one page at a time, whose activations stay in its cache.
        return self.model.device.type == "cuda" and not self.settings.dropout

    def start(self, queries: Sequence[Query]) -> Iterator[GeneralTrial]:
        for query in queries:
            pixels = cast(Tensor, self.model.pixels(query))
            yield GeneralTrial(query, self.model.answer_tokens(query.answer), Shift.like(pixels), pixels)

    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]:
        moved = [(trial.pixels + trial.change.tensors[0]).to(trial.pixels) for trial in trials]  # type: ignore[operator]
        queries = [trial.query for trial in trials]
        return self.model.encode(queries, self.model.see_all(queries, moved))


class LayerPath(GeneralPath):
    def has_room(self, pool: Sequence[GeneralTrial]) -> bool:
        return False

    def start(self, queries: Sequence[Query]) -> Iterator[GeneralTrial]:
        weights = list(self.model.layer(self.settings.layer).parameters(recurse=False))
        for query in queries:
            change = self.low_rank(query) if self.settings.moves == "lora" else Shift.like(*weights)
            yield GeneralTrial(query, self.model.answer_tokens(query.answer), change)

    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]:
        (trial,) = trials
        if trial.context is not None:
            return [trial.context]
        sight = self.model.see(trial.query) if trial.sight is None else trial.sight
        (context,) = self.model.encode([trial.query], [sight])
        # The network is frozen, so only what the change reaches has a gradient.
        if not self.settings.dropout:
            trial.sight = None if any(value.requires_grad for value in sight.values()) else sight
            trial.context = None if context.requires_grad else context
        return [context]

    def evaluate(self, trials: Sequence[GeneralTrial]) -> tuple[Tensor, list[list[int]]]:
        losses, texts = self._changed(trials[0].change, lambda: GeneralPath.evaluate(self, trials))
        if not losses.requires_grad:
            raise InputError(f"{self.model.name}: the layer `{self.settings.layer}` does not affect the loss.")
        return losses, texts

    def _changed(self, change: Shift | LowRank, work: Callable[[], Result]) -> Result:
        layer = self.model.layer(self.settings.layer)
        if isinstance(change, LowRank):
            with layer.register_forward_hook(lambda _, inputs, output: output + change(inputs[0]).to(output)):
                return work()
        # Substituting by name also moves any weight that is tied to this one.
        prefix = "network." + self.model.layers.get(self.settings.layer, self.settings.layer)
        shifts = zip(layer.named_parameters(prefix, recurse=False), change.tensors, strict=True)
        weights = {name: (weight + shift).to(weight) for (name, weight), shift in shifts}
        return functional_call(_Scope(self.model.network), weights, (work,))


class _Scope(nn.Module):
    """Lets `functional_call` hold substitute weights while any code uses the network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()
