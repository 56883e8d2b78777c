"""The probe on any layer, or on the pixels. It runs again only the stages that the change can reach."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lit_mia.errors import InputError
from lit_mia.models import greedy
from lit_mia.models.feature_cache import MediaFeatures
from lit_mia.models.local import LocalModel
from lit_mia.models.split import Context, SplitForward
from lit_mia.models.tensors import answer_losses
from lit_mia.sample import Query
from lit_mia.signals.probe.changes import LowRank, Shift
from lit_mia.signals.probe.trial import ProbePath, Trial

Step = tuple[Tensor, list[str]]


@dataclass(eq=False)
class GeneralTrial(Trial):
    pixels: Tensor | None = None
    features: MediaFeatures | None = None
    """Kept if the change does not reach it, as is `context`."""
    context: Context | None = None
    last_text: list[int] = field(default_factory=list)


class GeneralPath(ProbePath[GeneralTrial]):
    model: SplitForward

    @abstractmethod
    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]: ...

    def evaluate(self, trials: Sequence[GeneralTrial]) -> Step:
        self.seed_dropout(trials[0])
        contexts, answers = self.contexts(trials), [trial.answer for trial in trials]
        logits = self.model.answer_logits(contexts, answers)
        losses = answer_losses(torch.cat(logits), answers)
        with torch.no_grad():
            prefixes = [self._prefix(*each) for each in zip(trials, contexts, logits, strict=True)]
            for trial, text in zip(trials, self.model.finish(contexts, prefixes), strict=True):
                trial.last_text = text
        return losses, [self.text(trial.last_text) for trial in trials]

    def _prefix(self, trial: GeneralTrial, context: Context, logits: Tensor) -> list[int]:
        """Greedy tokens proved by the answer's logits or else, in one more pass, along the last step's text."""
        prefix = greedy.certain_prefix(trial.answer, self.model.top_tokens(logits).tolist())
        if self.model.ended(prefix) or trial.last_text[: len(prefix)] != prefix:
            return prefix
        (along,) = self.model.answer_logits([context], [trial.last_text])
        return greedy.certain_prefix(trial.last_text, self.model.top_tokens(along).tolist())


class PixelPath(GeneralPath):
    def has_room(self, pool: Sequence[GeneralTrial]) -> bool:
        # A CPU is fastest on one page at a time, whose activations stay in its cache.
        return self.model.device.type == "cuda" and not self.settings.dropout

    def start(self, queries: Sequence[Query]) -> Iterator[GeneralTrial]:
        for query in queries:
            pixels = cast(Tensor, self.model.pixels(query))
            yield GeneralTrial(query, self.model.scored_tokens(query), Shift.like(pixels), pixels)

    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]:
        moved = [(trial.pixels + trial.change.tensors[0]).to(trial.pixels) for trial in trials]  # type: ignore[operator]
        queries = [trial.query for trial in trials]
        return self.model.encode(queries, self.model.encode_media_batch(queries, moved))


class LayerPath(GeneralPath):
    def has_room(self, pool: Sequence[GeneralTrial]) -> bool:
        return False

    def start(self, queries: Sequence[Query]) -> Iterator[GeneralTrial]:
        return (GeneralTrial(query, self.model.scored_tokens(query), self.layer_change(query)) for query in queries)

    def contexts(self, trials: Sequence[GeneralTrial]) -> list[Context]:
        (trial,) = trials
        if trial.context is not None:
            return [trial.context]
        encoded = self.model.encode_media(trial.query) if trial.features is None else trial.features
        (context,) = self.model.encode([trial.query], [encoded])
        # The network is frozen, so only what the change reaches has a gradient.
        if not self.settings.dropout:
            trial.features = None if any(value.requires_grad for value in encoded.values()) else encoded
            trial.context = None if context.requires_grad else context
        return [context]

    def evaluate(self, trials: Sequence[GeneralTrial]) -> Step:
        return _with_changed_layer(
            self.model, self.settings.layer, trials[0].change, lambda: GeneralPath.evaluate(self, trials)
        )


class ForwardPath(ProbePath[GeneralTrial]):
    """For a model that does not come in stages: its own forward pass and its own decoding at every step."""

    def has_room(self, pool: Sequence[GeneralTrial]) -> bool:
        return False

    def start(self, queries: Sequence[Query]) -> Iterator[GeneralTrial]:
        for query in queries:
            pixels = self.model.pixels(query) if self.settings.moves == "pixels" else None
            change = self.layer_change(query) if pixels is None else Shift.like(pixels)
            yield GeneralTrial(query, self.model.scored_tokens(query), change, pixels)

    def evaluate(self, trials: Sequence[GeneralTrial]) -> Step:
        (trial,) = trials
        self.seed_dropout(trial)
        if trial.pixels is None:
            return _with_changed_layer(self.model, self.settings.layer, trial.change, lambda: self._step(trial))
        with self.model.shown((trial.pixels + trial.change.tensors[0]).to(trial.pixels)):
            return self._step(trial)

    def _step(self, trial: GeneralTrial) -> Step:
        (logits,) = self.model.logits([trial.query])
        loss = answer_losses(logits, [trial.answer])
        prefix = greedy.certain_prefix(trial.answer, logits.argmax(-1).tolist())
        if whole := greedy.ended(prefix, self.model.stop_tokens, self.model.max_answer_tokens):
            return loss, [self.text(whole)]
        with torch.no_grad():
            return loss, self.model.answer([trial.query])


def _with_changed_layer(model: LocalModel, name: str, change: Shift | LowRank, work: Callable[[], Step]) -> Step:
    if isinstance(change, LowRank):
        with model.layer(name).register_forward_hook(lambda _, inputs, output: output + change(inputs[0]).to(output)):
            losses, texts = work()
    else:
        # Substituting by name also moves any weight that is tied to this one.
        shifts = zip(model.own_weights(name).items(), change.tensors, strict=True)
        weights = {f"network.{key}": (weight + shift).to(weight) for (key, weight), shift in shifts}
        losses, texts = functional_call(_Scope(model.network), weights, (work,))
    if not losses.requires_grad:
        raise InputError(f"{model.name}: the layer `{name}` does not affect the loss. Name another.")
    return losses, texts


class _Scope(nn.Module):
    """Lets `functional_call` hold substitute weights while any code uses the network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()
