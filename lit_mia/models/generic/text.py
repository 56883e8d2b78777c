"""A transformers model's prompts, answers and training records as tokens."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from lit_mia.errors import InputError
from lit_mia.models.base import ScoredRecord
from lit_mia.models.generic import transcripts
from lit_mia.models.generic.checkpoint import Checkpoint
from lit_mia.models.generic.dialogue import Dialogue, tag_problem
from lit_mia.models.generic.inputs import source_text
from lit_mia.models.generic.transcripts import Tokenised
from lit_mia.sample import Query, Scope, in_scope

RECORDS_KEPT = 4096
NO_LIMIT = 1 << 30


class Tokenising(Checkpoint):
    @cached_property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.processor)

    @cached_property
    def record(self) -> Any:
        """From a query with a transcript, its `Tokenised` text, with one placeholder for each medium."""
        return lru_cache(RECORDS_KEPT)(partial(transcripts.tokenised, self.dialogue))

    @property
    def positions(self) -> int:
        """How many tokens its decoder reads."""
        config = self.config.get_text_config(decoder=True)
        limit = getattr(config, "max_target_positions", None) or getattr(config, "max_position_embeddings", None)
        return limit if limit and limit > 0 else NO_LIMIT

    @cached_property
    def decoder_start(self) -> int:
        configs = (self.config, self.config.get_text_config(decoder=True))
        starts = [getattr(config, "decoder_start_token_id", None) for config in configs]
        return next(
            token for token in (*starts, self.tokenizer.bos_token_id, self.tokenizer.pad_token_id) if token is not None
        )

    @cached_property
    def stop_tokens(self) -> set[int]:
        closing = None if self.has_encoder else self.dialogue.closing_token
        return {
            token for token in (closing, self.tokenizer.eos_token_id, self.tokenizer.sep_token_id) if token is not None
        }

    @cached_property
    def plain_tokens(self) -> list[int]:
        """Two different tokens of ordinary text."""
        return [self.tokenizer(letter, add_special_tokens=False).input_ids[-1] for letter in "xy"]

    def answer_tokens(self, answer: str) -> list[int]:
        if not self.has_encoder:
            return self.dialogue.answer_tokens(answer)
        labels = self.tokenizer(text_target=answer, verbose=False).input_ids
        labels = labels[1:] if labels[0] == self.decoder_start and len(labels) > 1 else labels  # as Whisper's begin
        return labels if labels[-1] in self.stop_tokens else [*labels, min(self.stop_tokens)]

    def scored_tokens(self, query: Query) -> list[int]:
        if query.transcript and not self.has_encoder:
            record = self.record(query)
            rest = record.ids[record.answer :]
            length = next((at + 1 for at, token in enumerate(rest) if token in self.stop_tokens), len(rest))
            return rest[: min(length, self.positions // 2)]
        # A passage that was cut from a longer text was never followed by an end token.
        tokens = self.answer_tokens(query.answer)
        return tokens[:-1] if query.is_plain_text and len(tokens) > 1 else tokens

    def text_for_processor(self, query: Query) -> tuple[str, dict[str, Any]]:
        """Of a query with media, the text with its placeholders, and how the processor is to tokenise it."""
        if query.transcript:
            return transcripts.written(self.dialogue, query), {"add_special_tokens": False}
        return self.dialogue.unexpanded_prompt(query)

    def fitting(self, prompt: list[int], query: Query) -> list[int]:
        """The end of a long conversation, with room left for its answer."""
        room = min(max(len(self.scored_tokens(query)), self.max_answer_tokens), self.positions - 1)
        return prompt if query.media else prompt[-(self.positions - room) :]

    def trained_part(self, ids: list[int], query: Query) -> list[int]:
        """What the trainer kept of a record. One with media cannot be cut."""
        return ids if query.media else ids[: min(self.max_length or NO_LIMIT, self.positions)]

    @staticmethod
    def scored(record: Tokenised, kept: list[int], logits: Tensor) -> ScoredRecord:
        """Nothing predicts the first token."""
        return ScoredRecord(kept[1:], logits, record.roles[1 : len(kept)], np.arange(1, len(kept)) >= record.completion)

    def cuts(self, query: Query) -> bool:
        if self.has_encoder or not query.transcript:
            return False
        return len(self.trained_part(ids := self.record(query).ids, query)) < len(ids)

    def preview(self, query: Query, scope: Scope) -> list[tuple[str, bool]]:
        if self.has_encoder:
            return [(source_text(query), False), (self.tokenizer.decode(self.scored_tokens(query)), True)]
        if not query.transcript:
            return [
                (self.dialogue.unexpanded_prompt(query)[0], False),
                (self.tokenizer.decode(self.scored_tokens(query)), True),
            ]
        record = self.record(query)
        ids = self.trained_part(record.ids, query)
        chosen = in_scope(scope, record.roles[: len(ids)], np.arange(len(ids)) >= record.completion)
        chosen[0] = False
        edges = [0, *(np.flatnonzero(np.diff(chosen)) + 1), len(ids)]
        return [(self.tokenizer.decode(ids[first:last]), bool(chosen[first])) for first, last in pairwise(edges)]

    def problems(self, queries: Sequence[Query]) -> list[str]:
        if not queries:
            return []
        found = self.setting_problems()
        for query in queries:
            try:
                found += filter(None, [self._problem(query)])
            except InputError as error:
                found += error.problems
        return found

    def _problem(self, query: Query) -> str | None:
        if foreign := sorted({media.kind for media in query.media} - set(self.media_kinds)):
            return f"sample {query.id}: {self.name} takes no {' or '.join(foreign)}. Name a model that does."
        if self.has_encoder:
            if self.media_kinds and not query.media:
                return f"sample {query.id}: {self.name} needs {' or '.join(self.media_kinds)}. Give the sample some."
            if self.needs_ocr and not query.ocr:
                return (
                    f"sample {query.id}: {self.name} needs OCR. Add `ocr` with its words and boxes, or install "
                    "Tesseract."
                )
            return self.too_long(query.id, len(self.scored_tokens(query)))
        if query.transcript:
            if not (query.transcript.is_plain or self.dialogue.writer.chat_template):
                return (
                    f"{self.name}: has no chat template to write conversations with. Save the trained tokenizer in "
                    "its folder."
                )
            return (
                None if len(self.record(query).ids) > 1 else f"sample {query.id}: it has no tokens to score. Remove it."
            )
        if problem := tag_problem(query):
            return problem
        (prompt,) = self.dialogue.prompt_tokens([replace(query, media=())], [[]])
        return self.too_long(query.id, len(prompt) + len(self.scored_tokens(query)))

    def too_long(self, sample_id: str, length: int) -> str | None:
        problem = f"sample {sample_id}: it takes {length} tokens, and {self.name} reads {self.positions}. Shorten it."
        return problem if length > self.positions else None
