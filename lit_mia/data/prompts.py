"""Prompts from templates, with one tag for each item of media."""

import re
from collections.abc import Mapping
from typing import Any

from lit_mia.data.formats.cells import KINDS
from lit_mia.sample import Media, MediaKind

SLOT = re.compile(r"\{([\w.-]+)\}")
TAG = re.compile(r"<(image|audio|video)[ _]?(\d{0,3})>")


def filled(template: str, values: Mapping[str, Any]) -> str:
    """Fill the slots that have a value, and leave all other braces.

    >>> filled("Is {inputs} in {1, 2} or {x}?", {"inputs": "{x}"})
    'Is {x} in {1, 2} or {x}?'
    """

    def value(slot: re.Match[str]) -> str:
        found = values.get(slot[1], slot[0])
        return "" if found is None else str(found)

    return SLOT.sub(value, template)


def tagged(prompt: str, offered: Mapping[MediaKind, list[tuple[Media, ...]]]) -> tuple[str, tuple[Media, ...]]:
    """The prompt with plain tags, and the media in the tags' order.

    A tag such as <audio_2> takes the second audio offered, and <audio> the next. Each is shown once: a tag with
    nothing left to show is removed, and media that no tag asks for go first.
    """
    waiting: dict[str, dict[int, tuple[Media, ...]]] = {
        kind: dict(enumerate(offered.get(kind, []), 1)) for kind in KINDS
    }
    shown: list[Media] = []

    def place(tag: re.Match[str]) -> str:
        left = waiting[tag[1]]
        media = left.pop(int(tag[2]) if tag[2] else next(iter(left), 0), ())
        shown.extend(media)
        return f"<{tag[1]}>" * len(media)

    prompt = TAG.sub(place, prompt) if any(offered.values()) else prompt
    unasked = [*item for left in waiting.values() for item in left.values()]
    return ("".join(f"<{media.kind}>\n" for media in unasked) + prompt).strip(), (*unasked, *shown)
