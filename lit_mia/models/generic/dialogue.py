"""Prompts and answers as a chat model's tokens. Users' text is never read as a special token."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

lazy from transformers.utils.chat_template_utils import mark_control_tokens

from lit_mia.errors import InputError
from lit_mia.sample import MEDIA_TAG, Query

_ANSWER = "\U0010fff0"  # a private-use character that shows where a template puts the answer


def tag_problem(query: Query) -> str | None:
    tags, kinds = MEDIA_TAG.findall(query.prompt), [media.kind for media in query.media]
    if not tags or not kinds or tags == kinds:
        return None
    return (
        f"sample {query.id}: the prompt's tags ({', '.join(tags)}) do not match its media ({', '.join(kinds)}). "
        "Give one tag for each, in order, or no tags."
    )


def media_part(kind: str) -> dict[str, str]:
    # Qwen2-Audio's older template looks for the key, and not at the type.
    return {"type": kind, "audio": ""} if kind == "audio" else {"type": kind}


class Dialogue:
    """One turn of a user and the start of the model's. With no template, the prompt is a line of its own."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.multimodal = self.tokenizer is not processor
        self.writer = processor if getattr(processor, "chat_template", None) else self.tokenizer

    def prompt_tokens(self, queries: Sequence[Query], expansions: Sequence[Sequence[str]]) -> list[list[int]]:
        """All that precedes each answer. `expansions` are the processor's texts for each query's media."""
        texts = [self._prompt(query, expansion) for query, expansion in zip(queries, expansions, strict=True)]
        return [self._start(tokens) + tokens for tokens in self._encode(texts)]

    def answer_tokens(self, answer: str) -> list[int]:
        # After a line break, since some tokenizers put a space before a text that stands alone.
        text = self._gap + self._literal(answer)
        line_break, joined = self._encode(["\n", "\n" + text])
        tokens = joined[len(line_break) :] if joined[: len(line_break)] == line_break else self._encode([text])[0]
        return [*tokens, self.closing_token]

    @cached_property
    def closing_token(self) -> int:
        closing = self._encode([self._around_answer[1].strip()])[0][:1]
        return closing[0] if closing and closing[0] in self._special else self.end_token

    @property
    def end_token(self) -> int:
        return self.tokenizer.sep_token_id if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id

    @cached_property
    def closing_text(self) -> str:
        """What the template writes after an assistant's turn."""
        return self._around_answer[1]

    def unexpanded_prompt(self, query: Query) -> tuple[str, dict[str, Any]]:
        """The prompt with a placeholder for each medium, and how a processor is to tokenise it."""
        text = self._unexpanded(query)
        if query.media and not self.writer.chat_template:
            text = text.removesuffix("\n")  # such a processor ends the prompt in its own way
        start = self.tokenizer.bos_token
        has_start = bool(start and text.startswith(start))
        own = MEDIA_TAG.sub("", query.prompt) if query.media else query.prompt
        if self._literal(own) == own:
            return text, {"add_special_tokens": not has_start}
        # transformers adds no special token to a text in which some are to be read as plain text.
        opening = start if self._adds_start and not has_start else ""
        return opening + text, {"add_special_tokens": False, "sanitize_control_tokens": True}

    def _unexpanded(self, query: Query) -> str:
        return "" if query.is_plain_text else self._render(self._content(query)).rpartition(_ANSWER)[0].rstrip(" ")

    def _prompt(self, query: Query, expansion: Sequence[str]) -> str:
        return self.expanded(self._unexpanded(query), query, expansion)

    def expanded(self, text: str, query: Query, expansion: Sequence[str]) -> str:
        if not query.media:
            return text
        by_kind = [
            [part for part, media in zip(expansion, query.media, strict=True) if media.kind == kind]
            for kind in ("image", "video", "audio")
        ]
        return self.processor.get_text_with_replacements([text], *by_kind)[0][0]

    def _start(self, tokens: list[int]) -> list[int]:
        first = self.tokenizer.bos_token_id
        if not tokens:
            return [self.tokenizer.eos_token_id if first is None else first]
        template_is_whole = self.writer.chat_template and not self.multimodal
        return [first] if self._adds_start and tokens[0] != first and not template_is_whole else []

    def _content(self, query: Query) -> list[dict[str, str]]:
        if problem := tag_problem(query):
            raise InputError(problem)
        pieces = MEDIA_TAG.split(query.prompt) if query.media else [query.prompt]
        content: list[dict[str, str]] = [media_part(media.kind) for media in query.media] if len(pieces) == 1 else []
        for index, piece in enumerate(pieces):
            if piece:
                content.append(media_part(piece) if index % 2 else {"type": "text", "text": self._literal(piece)})
        return content

    def _render(self, content: list[dict[str, str]]) -> str:
        if not self.writer.chat_template:
            return "".join(part.get("text") or self.placeholder(part["type"]) for part in content) + "\n" + _ANSWER
        turns = {"user": content, "assistant": [{"type": "text", "text": _ANSWER}]}
        messages = [
            {"role": role, "content": parts if self.multimodal else parts[0]["text"]} for role, parts in turns.items()
        ]
        return self.writer.apply_chat_template(messages, tokenize=False)

    def placeholder(self, kind: str) -> str:
        return str(getattr(self.processor, f"{kind}_token", None) or "")

    @cached_property
    def _around_answer(self) -> list[str]:
        return self._render([{"type": "text", "text": "?"}]).rsplit(_ANSWER, 1)

    @cached_property
    def _gap(self) -> str:
        """Spaces before the answer belong to its first token."""
        before = self._around_answer[0]
        return before[len(before.rstrip(" ")) :]

    @cached_property
    def _adds_start(self) -> bool:
        return self.tokenizer("").input_ids[:1] == [self.tokenizer.bos_token_id]

    @cached_property
    def _special(self) -> Mapping[int, str]:
        return {index: token.content for index, token in self.tokenizer.added_tokens_decoder.items() if token.special}

    @cached_property
    def _special_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._special.values(), key=len, reverse=True))))

    def _literal(self, text: str) -> str:
        return mark_control_tokens(text, self._special_pattern)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False, sanitize_control_tokens=True, verbose=False).input_ids
