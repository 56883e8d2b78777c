"""Asking a multiple-choice question again with its options in another order."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np

from lit_mia.hashing import seed_for
from lit_mia.metrics.replies import without_reasoning
from lit_mia.models.base import Generation, Model
from lit_mia.sample import Query
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement


@dataclass(frozen=True)
class Choices:
    """Where a query's options stand in its prompt, and which is right."""

    query: Query
    spans: tuple[tuple[int, int], ...]
    labels: tuple[str, ...]
    right: int

    def shuffled(self, seed: int) -> Choices:
        """The right option always moves."""
        query, order = self.query, list(range(len(self.spans)))
        chance = random.Random(seed_for(seed, query.id, query.prompt))
        while order[self.right] == self.right:
            chance.shuffle(order)
        options, right = tuple(query.options[index] for index in order), order.index(self.right)
        prompt, spans, done = "", [], 0
        for (start, end), option in zip(self.spans, options, strict=True):
            prompt += query.prompt[done:start] + option
            spans.append((len(prompt) - len(option), len(prompt)))
            done = end
        answers = (self.labels[right],) if query.answer.strip().upper() in self.labels else query.answers
        moved = replace(query, prompt=prompt + query.prompt[done:], answers=answers, options=options)
        return Choices(moved, tuple(spans), self.labels, right)

    def is_right(self, reply: str) -> bool:
        """By the label that the reply is, else the option that it is, else the first label in it."""
        reply = without_reasoning(reply)
        chosen = _index(reply, self.labels, self.query.options)
        named = (self.labels.index(word) for word in re.findall(r"\w+", reply) if word in self.labels)
        return (next(named, None) if chosen is None else chosen) == self.right


def choices(query: Query) -> Choices | None:
    """None unless it has options, each in the prompt, and its answer is one of them or its label."""
    if not 2 <= len(query.options) <= len(ascii_uppercase):
        return None
    found = _in_order(query, r"(?<!\w)(?P<label>\w)[.):]\s*") or _in_order(query, r"(?<!\w)(?P<label>)")
    labels = tuple(match["label"].upper() or letter for match, letter in zip(found, ascii_uppercase, strict=False))
    right = _index(query.answer, labels, query.options) if found else None
    return None if right is None else Choices(query, tuple(match.span("option") for match in found), labels, right)


def _in_order(query: Query, before: str) -> list[re.Match[str]]:
    """From the end backwards, since a question often names its options before it lists them."""
    found: list[re.Match[str]] = []
    for option in reversed(query.options):
        pattern = re.compile(rf"{before}(?P<option>{re.escape(option)})(?!\w)")
        if not (matches := list(pattern.finditer(query.prompt, 0, found[0].start() if found else len(query.prompt)))):
            return []
        found.insert(0, matches[-1])
    return found


def _index(text: str, labels: Sequence[str], options: Sequence[str]) -> int | None:
    def plain(text: str) -> str:
        return text.strip().rstrip(".").casefold()

    for candidates in (list(map(plain, labels)), list(map(plain, options))):
        if plain(text) in candidates:
            return candidates.index(plain(text))
    return None


@dataclass(frozen=True)
class ShuffledAnswers(Signal):
    """`right`: whether the greedy answer is right after each shuffle. Empty for a question without options."""

    shuffles: int = 1
    seed: int = 0

    capability = Generation

    def shuffled(self, query: Query) -> list[Choices]:
        found = choices(query)
        return [found.shuffled(seed_for(self.seed, number)) for number in range(self.shuffles)] if found else []

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        return model.problems([moved.query for query in queries for moved in self.shuffled(query)])

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        rows = [self.shuffled(query) for query in queries]
        asked = list(dict.fromkeys(moved.query for row in rows for moved in row))
        replies = dict(zip(asked, batch.model.using(Generation).answer(asked) if asked else [], strict=True))
        for query, row in zip(queries, rows, strict=True):
            yield query, {"right": np.array([moved.is_right(replies[moved.query]) for moved in row], bool)}
