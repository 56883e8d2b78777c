"""Any transformers model that generates, through its own `forward` and `generate`."""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lit_mia.errors import InputError
from lit_mia.metrics.replies import CUT_OFF
from lit_mia.models.base import FailedReply, ScoredRecord
from lit_mia.models.generic import inputs as processing
from lit_mia.models.generic.inputs import Inputs
from lit_mia.models.generic.text import Tokenising
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import ROLES, Query

LOGITS_A_PASS = {"cpu": 1024, "cuda": 8192}
"""About how many positions' logits one forward pass may give."""


class Transformers(Tokenising):
    """A causal, encoder-decoder, image-to-text or speech model."""

    family = "transformers"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shown: Tensor | None = None

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        return True

    # Inputs

    def media_key(self, query: Query) -> Hashable:
        return query  # the processor takes the text and the media together

    def preprocess(self, query: Query) -> Any:
        return self.processed(query)

    def processed(self, query: Query) -> Inputs:
        """Of a record, all of it; of a question, all that precedes the answer."""
        if self.has_encoder:
            reads_text = self.config.model_type != "vision-encoder-decoder" and "audio" not in self.media_kinds
            return Inputs(
                [self.decoder_start],
                processing.encoder_inputs(self.processor, query, self.frames, reads_text=reads_text),
            )
        if not query.media:
            return Inputs(self.record(query).ids if query.transcript else self.dialogue.prompt_tokens([query], [[]])[0])
        media = processing.media_arguments(self.processor, query.media, self.frames)
        text, options = self.text_for_processor(query)
        made = dict(self.processor(text=[text], **media, **options, return_tensors="pt"))
        made.pop("labels", None)
        given = Inputs(made.pop("input_ids")[0].tolist(), made)
        is_closed = not query.transcript and given.ids[-1] in self.stop_tokens  # as BERT's tokenizer closes any text
        return given.resized(given.ids[:-1]) if is_closed else given

    def _inputs(self, query: Query) -> Inputs:
        ready = self.prefetched.get(query)
        given: Inputs = ready if isinstance(ready, Inputs) else self.processed(query)
        others = {name: self._on_device(value) for name, value in given.others.items()}
        if self._shown is not None:
            values = processing.media_values(others)
            pieces = self._shown.split([value.numel() for value in values.values()])
            others |= {name: piece.view_as(value) for (name, value), piece in zip(values.items(), pieces, strict=True)}
        return replace(given, others=others)

    def _on_device(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return self.placed(value) if value.is_floating_point() else value.to(self.device)

    def _prompt(self, query: Query) -> Inputs:
        given = self._inputs(query)
        if self.has_encoder or not query.transcript:
            return given
        ids = given.ids[: self.record(query).expanded(given.ids).answer]
        return given.resized(ids) if query.media else Inputs(self.fitting(ids, query))

    def pixels(self, query: Query) -> Tensor | None:
        values = processing.media_values(self._inputs(query).others).values()
        return torch.cat([value.flatten() for value in values]) if values else None

    @contextmanager
    def shown(self, pixels: Tensor) -> Iterator[None]:
        self._shown = pixels
        try:
            yield
        finally:
            self._shown = None

    # Logits

    def logits(self, queries: Sequence[Query]) -> Iterator[Tensor]:
        def rows() -> Iterator[tuple[Inputs, int]]:
            for query in queries:
                answer = self.scored_tokens(query)
                yield self._continued(self._prompt(query), answer[:-1]), len(answer)

        return self._last_logits(rows())

    def records(self, queries: Sequence[Query]) -> Iterator[ScoredRecord]:
        if self.has_encoder:
            for query, logits in zip(queries, self.logits(queries), strict=True):
                roles = np.full(len(logits), ROLES.index("assistant"), np.uint8)
                yield ScoredRecord(self.scored_tokens(query), logits, roles, np.ones(len(logits), bool))
            return
        given = [self._inputs(query) for query in queries]
        records = [self.record(query).expanded(own.ids) for query, own in zip(queries, given, strict=True)]
        kept = [self.trained_part(record.ids, query) for record, query in zip(records, queries, strict=True)]
        rows = ((own.resized(ids[:-1]), len(ids) - 1) for own, ids in zip(given, kept, strict=True))
        for record, ids, logits in zip(records, kept, self._last_logits(rows), strict=True):
            yield self.scored(record, ids, logits)

    def _continued(self, prompt: Inputs, tokens: Sequence[int]) -> Inputs:
        ids = [*prompt.ids, *tokens]
        if self.has_encoder:
            return replace(prompt, ids=ids)
        return prompt.resized(ids, self._answer_type(prompt) if "token_type_ids" in prompt.others else 0)

    def _answer_type(self, prompt: Inputs) -> int:
        """The token type under which a token cannot see the next. In PaliGemma, type 0 attends both ways."""
        if "_causal_type" not in vars(self):
            with torch.no_grad(), self.evaluating():
                first, second = (
                    next(self._forward([prompt.resized([*prompt.ids, token])], [2]))[0] for token in self.plain_tokens
                )
            self._causal_type = 0 if torch.allclose(first, second, atol=1e-4, equal_nan=True) else 1
        return self._causal_type

    def _last_logits(self, rows: Iterator[tuple[Inputs, int]]) -> Iterator[Tensor]:
        """For each row, the logits at that many of its last positions. Rows of text alone share a pass."""
        budget = LOGITS_A_PASS.get(self.device.type, LOGITS_A_PASS["cpu"])
        waiting: list[tuple[Inputs, int]] = []
        for row in rows:
            together = [*waiting, row]
            is_full = len(together) * max(len(own.ids) for own, _ in together) > budget
            if waiting and (is_full or not all(map(self._is_text, (waiting[0][0], row[0])))):
                yield from self._forward(*zip(*waiting, strict=True))
                waiting = []
            waiting.append(row)
        if waiting:
            yield from self._forward(*zip(*waiting, strict=True))

    @staticmethod
    def _is_text(row: Inputs) -> bool:
        return set(row.others) <= {"input_ids", "attention_mask"}

    def _forward(self, rows: Sequence[Inputs], counts: Sequence[int]) -> Iterator[Tensor]:
        """Padding goes on the right, where no real position of a decoder attends to it."""
        ids = pad_sequence([torch.tensor(row.ids) for row in rows], batch_first=True).to(self.device)
        arguments = dict(rows[0].others)
        if len(rows) > 1:
            arguments = {
                name: pad_sequence([row.others[name][0] for row in rows], batch_first=True) for name in arguments
            }
        arguments["decoder_input_ids" if self.has_encoder else "input_ids"] = ids
        padding = [ids.shape[1] - len(row.ids) for row in rows]
        if "logits_to_keep" in self._parameters and not self.has_encoder:
            arguments["logits_to_keep"] = max(map(sum, zip(counts, padding, strict=True)))
        logits = self.network(**arguments, **({"use_cache": False} if "use_cache" in self._parameters else {})).logits
        for own, count, after in zip(logits, counts, padding, strict=True):  # some models put media before the tokens
            yield at_least_single(own[len(own) - after - count : len(own) - after]).to(self.device)

    @cached_property
    def _parameters(self) -> set[str]:
        return set(inspect.signature(self.network.forward).parameters)

    # Answers

    @torch.no_grad()
    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        """Prompts of one length go together, so that no padding can change an answer."""
        alike: dict[Hashable, list[tuple[Query, Inputs]]] = defaultdict(list)
        for query in queries:
            prompt = self._prompt(query)
            if self._is_text(prompt):
                alike[len(prompt.ids), *(value.shape for value in prompt.others.values())].append((query, prompt))
            else:
                yield query, self._generated([prompt])[0]
        for group in alike.values():
            yield from zip((query for query, _ in group), self._generated([prompt for _, prompt in group]), strict=True)

    def _generated(self, prompts: Sequence[Inputs]) -> list[str]:
        arguments = dict(prompts[0].others)
        if len(prompts) > 1:
            arguments = {name: torch.cat([prompt.others[name] for prompt in prompts]) for name in arguments}
        ids = torch.tensor([prompt.ids for prompt in prompts], device=self.device)
        if not self.has_encoder:
            arguments = {"input_ids": ids, "attention_mask": torch.ones_like(ids)} | arguments
        stops = sorted(self.stop_tokens)
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
        try:
            rows = self.network.generate(  # type: ignore[operator]
                **arguments, **greedy, max_new_tokens=self.max_answer_tokens, eos_token_id=stops, pad_token_id=stops[0]
            ).tolist()
        except ValueError as error:
            raise InputError(f"{self.name}: it cannot generate ({error}). Check `max_answer_tokens`.") from error
        replies = []
        for row, prompt in zip(rows, prompts, strict=True):
            new = row[len(prompt.ids) :] if row[: len(prompt.ids)] == prompt.ids else row
            length = next((at for at, token in enumerate(new) if token in stops), len(new))
            text = self.text(new[:length])
            replies.append(FailedReply(text, CUT_OFF) if length >= self.max_answer_tokens else text)
        return replies
