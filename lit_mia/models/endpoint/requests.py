"""A query as a request to an OpenAI-compatible API, and the tokens of a reply as a measurement."""

import base64
import io
import json
import wave
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from lit_mia.data.media import load_audio, load_image
from lit_mia.sample import MEDIA_TAG, ROLES, Media, Query, role_of

AUDIO_RATE = 16_000
MOST_PNG_BYTES = 1 << 20
Message = dict[str, Any]


def is_completion(query: Query) -> bool:
    """Whether it is text that no chat template wraps."""
    return query.transcript.is_plain and not query.media if query.transcript else query.is_plain_text


def plain_prompt(query: Query) -> str:
    return query.transcript.before + query.prompt + query.transcript.after if query.transcript else ""


def turns_of(query: Query, instruction: str = "", *, answered: bool = False) -> list[Message]:
    """Its turns up to the answer or, if `answered`, all of them. Media are still tags."""
    transcript = query.transcript
    if transcript and not transcript.is_plain:
        return transcript.messages(query)[: None if answered else transcript.answer_turn]
    prompt = "\n".join(filter(None, [query.prompt, instruction]))
    tags = "" if MEDIA_TAG.search(prompt) else "".join(f"<{media.kind}>" for media in query.media)
    return [{"role": "user", "content": tags + prompt}, *[{"role": "assistant", "content": query.answer}] * answered]


def with_media(turns: Sequence[Message], media: Sequence[Media], longest_side: int) -> list[Message]:
    waiting, messages = iter(media), []
    for turn in turns:
        if media and len(pieces := MEDIA_TAG.split(turn.get("content") or "")[::2]) > 1:
            parts = [{"type": "text", "text": pieces[0]}]
            for piece in pieces[1:]:
                parts += [_inline(next(waiting), longest_side), {"type": "text", "text": piece}]
            turn = turn | {"content": [part for part in parts if part.get("text") != ""]}
        messages.append(turn)
    return messages


def _inline(media: Media, longest_side: int) -> dict[str, Any]:
    """The decoded medium, so that its edits are sent and its file's metadata are not."""
    file = io.BytesIO()
    if media.kind == "image":
        (page := load_image(media)).thumbnail((longest_side, longest_side))
        page.save(file, kind := "png", icc_profile=None)
        if file.tell() > MOST_PNG_BYTES:
            page.save(file := io.BytesIO(), kind := "jpeg", quality=92)
        return {"type": "image_url", "image_url": {"url": f"data:image/{kind};base64,{_base64(file)}"}}
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 2, AUDIO_RATE, 0, "NONE", ""))
        recording.writeframes((load_audio(media, AUDIO_RATE).clip(-1, 1) * 32767).astype("<i2").tobytes())
    return {"type": "input_audio", "input_audio": {"data": _base64(file), "format": "wav"}}


def _base64(file: io.BytesIO) -> str:
    return base64.b64encode(file.getvalue()).decode()


def scored_tokens(query: Query, prompt_logprobs: Sequence[Mapping[str, Any] | None]) -> dict[str, Any] | None:
    """From vLLM's `prompt_logprobs`, in which each position's first entry is its own token. None if the answer is lost.

    A record keeps all its tokens, with their roles. A question keeps those of its answer and the one that closes it.
    """
    tokens = [next(iter(entry.values())) for entry in prompt_logprobs if entry]
    pieces = [token.get("decoded_token") or "" for token in tokens]
    ends, text = np.cumsum([len(piece) for piece in pieces]), "".join(pieces)
    roles, in_completion = np.zeros(len(tokens), np.uint8), np.zeros(len(tokens), bool)
    transcript = query.transcript
    if is_completion(query):
        in_completion = ends > len(text) - len(query.answer) if plain_prompt(query) else ~in_completion
        roles[:] = np.where(in_completion, ROLES.index("assistant"), ROLES.index("user"))
    else:
        turns, before = turns_of(query, answered=True), len(text)
        first_scored = (transcript.completion_turn or transcript.answer_turn) if transcript else 1
        for number, turn in reversed(list(enumerate(turns))):
            own = MEDIA_TAG.split(turn.get("content") or "")[-1].strip()
            if (first := _last_place(text, own, before, pieces)) < 0:
                continue
            span = slice(
                np.searchsorted(ends, first, "right"),
                np.searchsorted(ends, first + len(own)) + 1 + (role_of(turn) == "assistant"),
            )
            roles[span], before = ROLES.index(role_of(turn)), first
            in_completion[span] = number >= first_scored
    if not in_completion.any():
        return None
    columns = {
        "log_p": np.array([token["logprob"] for token in tokens]),
        "top": np.array([token.get("rank") == 1 for token in tokens]),
    }
    if transcript:
        return columns | {"role": roles, "in_completion": in_completion, "pieces": json.dumps(pieces)}
    return {name: column[in_completion] for name, column in columns.items()} | {
        "pieces": json.dumps(list(compress(pieces, in_completion)))
    }


def _last_place(text: str, own: str, before: int, pieces: Sequence[str]) -> int:
    """Where a turn's text stands. A short one must not be found inside a marker such as <|im_end|>."""
    markers = {
        piece for piece in pieces if len(piece) > 2 and piece[0] in "<[" and piece[-1] in ">]" and piece not in own
    }
    for marker in markers:
        text = text.replace(marker, "\0" * len(marker))
    if not own or (found := text.rfind(own, 0, before)) >= 0:
        return found if own else -1
    # A character that is split over tokens does not decode, so the turn is found by its start.
    return text.rfind(own[:12], 0, before) if len(own) > 12 else -1
