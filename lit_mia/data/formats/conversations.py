"""Training records as trainers take them: messages, ShareGPT, Alpaca, and prompt with completion."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from lit_mia.data.formats.cells import KINDS, listed, media_of, structured
from lit_mia.data.formats.rows import Row, with_numbers
from lit_mia.sample import MEDIA_TAG, Media, Question, Transcript

FIELDS = {
    "messages",
    "conversations",
    "prompt",
    "completion",
    "instruction",
    "input",
    "output",
    "system",
    "history",
    "tools",
    "chat_template_kwargs",
}
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool", "function_call": "assistant"}
CHAT_FORM = "the chat template"
ALPACA_OPENING = (
    "Below is an instruction that describes a task{}. Write a response that appropriately completes the "
    "request.\n\n### Instruction:\n"
)
ALPACA_INPUT = ", paired with an input that provides further context"
"""The prompt of Stanford Alpaca (Taori et al. 2023), which models were trained on word for word."""

Message = dict[str, Any]
Record = tuple[Question | None, tuple[Media, ...]]
"""Its question is None if nothing in it is an answer."""


def is_record(row: Row) -> bool:
    has_turns = any(listed(row.get(name)) for name in ("messages", "conversations"))
    return has_turns or {"prompt", "completion"} <= row.keys() or {"instruction", "output"} <= row.keys()


def read_record(row: Row, media: tuple[Media, ...], folder: Path) -> Record:
    """`media` are those of the row's own columns. The turns' parts may name more."""
    prompt, completion = (structured(row.get(name), of=dict) for name in ("prompt", "completion"))
    if turns := listed(structured(row.get("messages") or row.get("conversations"))):
        question, shown = _chat(row, [_message(turn, SHAREGPT_ROLES) for turn in turns], media, folder)
        if question and question.transcript and "from" in turns[0]:  # TRL's trainer leaves ShareGPT's names as they are
            own = replace(
                question.transcript, form="ShareGPT's own role names", turns=_renamed(question.transcript, turns)
            )
            question = replace(question, alternative=replace(question, transcript=own))
        return question, shown
    if isinstance(prompt, list):
        turns = [_message(turn) for turn in (*prompt, *listed(completion))]
        return _chat(row, turns, media, folder, completion_turn=len(prompt))
    return _alpaca(row, media, folder) if "output" in row and "instruction" in row else _completion(row, media, folder)


def _completion(row: Row, media: tuple[Media, ...], folder: Path) -> Record:
    prompt, completion = (_text(row[name]) for name in ("prompt", "completion"))
    turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion.strip()}]
    as_chat, shown = _chat(row, turns, media, folder, completion_turn=1)
    if as_chat is None:
        return None, shown
    transcript = Transcript("plain text", completion_turn=1)
    return Question(as_chat.text, (completion,), transcript=transcript, alternative=as_chat), shown


def _alpaca(row: Row, media: tuple[Media, ...], folder: Path) -> Record:
    instruction, given, output = (_text(row.get(name)) for name in ("instruction", "input", "output"))
    pairs = [*listed(structured(row.get("history"))), ("\n".join(filter(None, [instruction, given])), output)]
    turns = [
        {"role": role, "content": _text(text)}
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    question, shown = _chat(row, turns, media, folder)
    if question is None or shown:
        return question, shown
    transcript = Transcript(
        "Stanford Alpaca's prompt",
        before=ALPACA_OPENING.format(ALPACA_INPUT * bool(given)),
        after="\n\n### Response:\n",
    )
    asked = f"{instruction}\n\n### Input:\n{given}" if given else instruction
    return replace(question, alternative=Question(asked, (output,), transcript=transcript)), shown


def _message(turn: Any, roles: dict[str, str] | None = None) -> Message:
    if not isinstance(turn, dict) or not ({"role", "from"} & turn.keys()):
        raise ValueError('each turn must be like {"role": "user", "content": "..."}')
    if "from" in turn:
        return {"role": (roles or {}).get(turn["from"], turn["from"]), "content": turn["value"]}
    return {name: value for name, value in turn.items() if value is not None}  # Arrow fills absent keys with null


def _renamed(transcript: Transcript, turns: list[Message]) -> str:
    messages = json.loads(transcript.turns)
    for message, turn in zip(reversed(messages), reversed(turns), strict=False):
        message["role"] = turn["from"]
    return json.dumps(messages)


def _chat(
    row: Row, turns: list[Message], media: tuple[Media, ...], folder: Path, completion_turn: int | None = None
) -> Record:
    if (system := _text(row.get("system"))) and turns[0]["role"] != "system":
        turns, completion_turn = (
            [{"role": "system", "content": system}, *turns],
            completion_turn and completion_turn + 1,
        )
    turns, shown = _with_media_tags(turns, media, folder)
    said = [
        at
        for at, turn in enumerate(turns)
        if turn["role"] == "assistant" and (turn.get("content", "").strip() or turn.get("tool_calls"))
    ]
    if not said:
        return None, shown
    answer_turn = said[-1]
    prompt_turn = next((at for at in reversed(range(answer_turn)) if turns[at]["role"] == "user"), None)
    prompt = answer = ""
    if prompt_turn is not None:
        prompt, turns[prompt_turn]["content"] = turns[prompt_turn].get("content", ""), None
    if (last := turns[answer_turn]).get("content", "").strip():
        answer, last["content"] = last["content"], None
    answer = answer or json.dumps(with_numbers(last["tool_calls"]))
    arguments = {**(structured(row.get("chat_template_kwargs")) or {}), "tools": structured(row.get("tools")) or None}
    transcript = Transcript(
        CHAT_FORM,
        json.dumps(with_numbers(turns)),
        prompt_turn,
        answer_turn,
        completion_turn,
        json.dumps(with_numbers(arguments)),
    )
    return Question(prompt, (answer,), transcript=transcript), shown


def _with_media_tags(
    turns: list[Message], media: tuple[Media, ...], folder: Path
) -> tuple[list[Message], tuple[Media, ...]]:
    """Each turn's content as one text with a tag for each medium, and the media in the tags' order."""
    waiting = {kind: [item for item in media if item.kind == kind] for kind in KINDS}
    shown: list[Media] = []

    def tagged(kind: Any, own: Any = None) -> str:
        if not own and not waiting[kind]:
            raise ValueError(f"its turns have more {kind} parts than it has {kind}s; give one for each")
        items = media_of(kind, own, folder) if own else [waiting[kind].pop(0)]
        shown.extend(items)
        return f"<{kind}>" * len(items)

    def text_of_part(part: Any) -> str:
        if not isinstance(part, dict) or part.get("type", "text") in ("text", "input_text", "output_text"):
            text = _text(part["text"] if isinstance(part, dict) else part)
            return MEDIA_TAG.sub(lambda tag: tagged(tag[1]), text) if media else text
        if (kind := part["type"].removeprefix("input_").removesuffix("_url")) not in KINDS:
            raise ValueError(f"a turn has a part of the type {part['type'][:20]!r}; give text, image, audio or video")
        own = next((part[key] for key in (part["type"], kind, "url", "path") if part.get(key)), None)
        return tagged(kind, own.get("url", own) if isinstance(own, dict) else own)

    def with_text(turn: Message) -> Message:
        content = turn.get("content")
        return (
            turn
            if content is None
            else turn | {"content": "".join(map(text_of_part, content if isinstance(content, list) else [content]))}
        )

    turns = list(map(with_text, turns))
    if left := [*items for items in waiting.values()]:
        first = next((turn for turn in turns if turn["role"] == "user"), None)
        if shown or first is None:
            raise ValueError("it has more media than its turns have parts for; give one part for each")
        first["content"] = "".join(f"<{item.kind}>" for item in left) + first.get("content", "")
    return turns, (*left, *shown)


def _text(cell: Any) -> str:
    """As it stands, since spaces are part of what was trained on."""
    if isinstance(cell, list | dict | bytes):
        raise ValueError(f"expected text but found a {type(cell).__name__}; give one string")
    return "" if cell is None or cell != cell else str(cell)
