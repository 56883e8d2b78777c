"""FiMMIA's neighbours: small random edits of a question."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from lit_mia.errors import refuse
from lit_mia.hashing import digest, seed_for
from lit_mia.sample import MEDIA_TAG, Query
from lit_mia.signals.base import Signal
from lit_mia.signals.neighbours import helpers
from lit_mia.signals.neighbours.mask_filler import MAX_GAPS, Gapped, MaskFiller
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

METHODS = ("fill", "delete", "duplicate", "swap")


class Words:
    """A text whose words can be replaced, while its spacing and media tags stay."""

    def __init__(self, text: str) -> None:
        self.parts = re.split(r"(\s+|<(?:image|audio|video)>)", text)
        self.places = [place for place in range(0, len(self.parts), 2) if self.parts[place]]

    def at(self, places: Sequence[int]) -> list[str]:
        return [self.parts[place] for place in places]

    def gapped(self, places: Sequence[int]) -> Gapped:
        edges = zip([-1, *places], [*places, len(self.parts)], strict=True)
        return [MEDIA_TAG.sub(" ", "".join(self.parts[start + 1 : end])) for start, end in edges], self.at(places)

    def replaced(self, places: Sequence[int], words: Sequence[str]) -> str:
        parts = list(self.parts)
        for place, word in zip(places, words, strict=True):
            parts[place] = MEDIA_TAG.sub("", word)
            if not word:  # one space goes with it
                for beside in (place + 1, place - 1):
                    if parts[beside : beside + 1] == [" "]:
                        parts[beside] = ""
                        break
        return "".join(parts)


@dataclass(frozen=True)
class Neighbours(Signal):
    """Neighbours by filling masked words, and by deleting, duplicating and swapping words."""

    filler: str = "FacebookAI/xlm-roberta-base"
    """A masked language model or a T5-type model, by hub id or folder."""
    filler_prefix: str = ""
    """What a T5-type filler expects before the text, such as FRED-T5's <SC1>."""
    per_method: int = 6
    share: float = 0.1
    """The share of the words that each neighbour edits, within the two limits below and as far as the text allows."""
    least_words: int = 5
    most_words: int = 40
    part: Literal["prompt", "answer"] = "prompt"
    """What is edited. Where the prompt has no words, as in plain text, the answer is."""
    media: bool = False
    """Also perturb the media. Each neighbour's are then encoded anew, at up to 25 times the cost."""
    seed: int = 0

    def __post_init__(self) -> None:
        faults = {
            "`per_method` must be at least 1": self.per_method < 1,
            "`share` must be from 0 to 1": not 0 <= self.share <= 1,
            f"1 <= `least_words` <= `most_words` <= {MAX_GAPS} must hold": not (
                1 <= self.least_words <= self.most_words <= MAX_GAPS
            ),
        }
        refuse(f"neighbours: {fault}." for fault, found in faults.items() if found)

    @property
    def key(self) -> str:
        return digest(asdict(self) | {"filler": helpers.identity(self.filler)})

    def edits_prompt(self, query: Query) -> bool:
        return self.part == "prompt" and bool(MEDIA_TAG.sub("", query.prompt).strip())

    def original(self, query: Query) -> str:
        return query.prompt if self.edits_prompt(query) else query.answer

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        filler = helpers.loaded(MaskFiller, self.filler, batch.fabric.device)
        for query, texts in zip(queries, self.texts(queries, filler), strict=True):
            yield query, {"texts": json.dumps(texts)}

    def texts(self, queries: Sequence[Query], filler: MaskFiller) -> list[list[str]]:
        """For each query, `per_method` texts by each of `METHODS` in turn."""
        edits = [
            [self.draw(query, method, n) for method in METHODS for n in range(self.per_method)] for query in queries
        ]
        gapped = [words.gapped(places) for row in edits for words, places, new in row if new is None]
        fills = iter(filler.fill(gapped, self.filler_prefix))
        return [
            [words.replaced(places, next(fills) if new is None else new) for words, places, new in row] for row in edits
        ]

    def draw(self, query: Query, method: str, number: int) -> tuple[Words, list[int], list[str] | None]:
        """The places that one neighbour edits, and their new words unless the filler is to find them."""
        text = self.original(query)
        words, chance = Words(text), random.Random(seed_for(self.seed, query.id, text, method, number))
        count = min(max(round(self.share * len(words.places)), self.least_words), self.most_words)
        room = len(words.places) - (method in ("fill", "delete") and len(words.places) > 1)
        places = chance.sample(words.places, min(count, room))
        old = words.at(places)
        if method == "fill" and places:
            return words, sorted(places), None
        new = {"delete": [""] * len(old), "duplicate": [f"{word} {word}" for word in old], "swap": old[1:] + old[:1]}
        return words, places, old if method == "delete" and len(words.places) == 1 else new.get(method, [])

    def of(self, query: Query, measurement: Measurement) -> list[Query]:
        """The neighbours as queries."""
        found = []
        for number, text in enumerate(json.loads(measurement["texts"])):
            near = replace(query, prompt=text) if self.edits_prompt(query) else replace(query, answers=(text,))
            if self.media:
                jitter = seed_for(self.seed, query.id, number)
                near = replace(near, media=tuple(replace(media, jitter=jitter) for media in query.media))
            found.append(near)
        return found
