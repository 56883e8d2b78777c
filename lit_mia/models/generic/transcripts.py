"""A training record as the trainer tokenised it, with each token's role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rapidfuzz.distance import Indel
lazy from jinja2 import TemplateError
lazy from transformers.utils.chat_template_utils import render_jinja_template

from lit_mia.errors import InputError
from lit_mia.models.generic.dialogue import Dialogue, media_part
from lit_mia.sample import MEDIA_TAG, ROLES, Query, Transcript, role_of

Message = dict[str, Any]
Span = tuple[int, int, str]
"""Where a turn's text starts and ends, and its role."""

_MARK = "\U0010fff1"  # a private-use character that shows where a template puts a turn's text


@dataclass(frozen=True)
class Tokenised:
    ids: list[int]
    roles: np.ndarray
    """For each token, its place in `ROLES`."""
    completion: int
    """Where the part starts that a trainer takes for the completion."""
    answer: int
    """Where the last answer starts."""

    def expanded(self, ids: list[int]) -> Tokenised:
        """The same text after a processor has put each medium's many tokens in place of its one."""
        roles, place = np.zeros(len(ids), np.uint8), np.full(len(self.ids) + 1, len(ids))
        for block in Indel.opcodes(self.ids, ids):
            own = slice(block.src_start, block.src_end)
            if block.tag == "equal":
                roles[block.dest_start : block.dest_end] = self.roles[own]
            place[own] = block.dest_start + np.arange(block.src_end - block.src_start) * (block.tag == "equal")
        return replace(
            self, ids=ids, roles=roles, completion=int(place[self.completion]), answer=int(place[self.answer])
        )


def written(dialogue: Dialogue, query: Query, turns: int | None = None) -> str:
    """The record's text. With `turns`, that many of its turns and then the start of the assistant's."""
    transcript = _of(query)
    if transcript.is_plain:
        prompt = _with_placeholders(dialogue, query, transcript.before + query.prompt + transcript.after)
        end = dialogue.tokenizer.eos_token or ""
        return prompt if turns is not None else prompt + query.answer.removesuffix(end) + end
    return _render(dialogue, query, _messages(dialogue, query)[:turns], ask=turns is not None)


def tokenised(dialogue: Dialogue, query: Query) -> Tokenised:
    transcript, text = _of(query), written(dialogue, query)
    start = dialogue.tokenizer.bos_token
    options = {"add_special_tokens": transcript.is_plain and not (start and text.startswith(start)), "verbose": False}
    encoded = dialogue.tokenizer(text, return_offsets_mapping=True, **options)
    ids = encoded.input_ids

    def length_of(turns: int) -> int:
        """Where the whole record's tokens part from those of its prompt. Tokens may merge across the boundary."""
        prompt = dialogue.tokenizer(written(dialogue, query, turns), **options).input_ids
        shared = next((at for at, pair in enumerate(zip(prompt, ids, strict=False)) if pair[0] != pair[1]), len(prompt))
        return min(max(shared, 1), len(ids) - 1)

    answer = length_of(transcript.answer_turn)
    completion = answer if transcript.completion_turn is None else length_of(transcript.completion_turn)
    roles = np.full(len(ids), ROLES.index("user" if transcript.is_plain else "template"), np.uint8)
    if transcript.is_plain:
        roles[answer:] = ROLES.index("assistant")
    else:
        starts, ends = np.array(encoded.offset_mapping).T
        for first, last, role in _spans(dialogue, query, text):
            roles[(ends > first) & (starts < last)] = ROLES.index(role)
    return Tokenised(ids, roles, completion, answer)


def _of(query: Query) -> Transcript:
    assert query.transcript is not None
    return query.transcript


def _with_placeholders(dialogue: Dialogue, query: Query, text: str) -> str:
    return MEDIA_TAG.sub(lambda tag: dialogue.placeholder(tag[1]), text) if query.media else text


def _messages(dialogue: Dialogue, query: Query, mark: bool = False) -> list[Message]:
    """With `mark`, each text is replaced by `_MARK`."""
    messages = []
    for message in _of(query).messages(query):
        text = message.get("content")
        if isinstance(text, str) and dialogue.multimodal:
            pieces = MEDIA_TAG.split(text) if query.media else [text]
            parts = [
                media_part(piece) if index % 2 else {"type": "text", "text": _MARK if mark else piece}
                for index, piece in enumerate(pieces)
                if piece or len(pieces) == 1
            ]
            message = message | {"content": parts}
        elif isinstance(text, str) and mark:
            message = message | {"content": _MARK}
        messages.append(message)
    return messages


def _render(dialogue: Dialogue, query: Query, messages: Sequence[Message], ask: bool = False) -> str:
    if not messages:  # a conversation that the assistant opens
        return ""
    try:
        return dialogue.writer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=ask, **_of(query).template_arguments
        )
    except (TemplateError, TypeError, ValueError, KeyError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(
            f"sample {query.id}: the model's chat template refuses it ({reason}). Correct the record."
        ) from error


def _spans(dialogue: Dialogue, query: Query, text: str) -> list[Span]:
    """An assistant's turn includes its closing. A template that marks those turns itself has the last word on them."""
    pieces = _render(dialogue, query, _messages(dialogue, query, mark=True)).split(_MARK)
    texts = [(own, role_of(message)) for message in _messages(dialogue, query) for own in _texts(message)]
    spans, done, closing = [], 0, dialogue.closing_text
    for number, (own, role) in enumerate(texts):
        lead = pieces[number] if len(pieces) == len(texts) + 1 else ""
        # Search from the end of the turn's header, which may itself contain a short text.
        after = text.find(lead, done) if lead else -1
        done = after + len(lead) if after >= 0 else done
        if (first := text.find(own.strip(), done)) < 0:  # the template rewrote it, as some do with earlier reasoning
            first, own = done, ""
        done = first + len(own.strip())
        end = text.find(closing, done) if role == "assistant" and closing else -1
        spans.append((first, end + len(closing) if end >= 0 else done, role))
    marked = _marked_by_template(dialogue, query)
    return [*(span for span in spans if span[2] != "assistant"), *marked] if marked else spans


def _texts(message: Message) -> list[str]:
    content = message.get("content")
    return [content] if isinstance(content, str) else [part["text"] for part in content or () if "text" in part]


def _marked_by_template(dialogue: Dialogue, query: Query) -> list[Span]:
    template = dialogue.writer.chat_template
    if not (isinstance(template, str) and re.search(r"\{%-?\s*generation\s*-?%\}", template)):
        return []
    options = dialogue.tokenizer.special_tokens_map | _of(query).template_arguments
    _, (marked,) = render_jinja_template(
        [_messages(dialogue, query)], chat_template=template, return_assistant_tokens_mask=True, **options
    )
    return [(first, last, "assistant") for first, last in marked]
