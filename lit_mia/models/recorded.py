"""A target known only by a file of its answers, and the export of the questions to ask it."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lit_mia.data.formats.rows import Row, faults_at, json_rows
from lit_mia.data.formats.tables import column_name
from lit_mia.errors import InputError, refuse
from lit_mia.hashing import digest, file_digest
from lit_mia.models.base import Generation
from lit_mia.sample import Query, Sample
from lit_mia.store import written_whole

Key = tuple[str, str, str | None]
"""A sample's id, a question and, if the line tells it, a digest of the media that were shown."""


@dataclass(eq=False)
class Recorded(Generation):
    """Answers that were collected beforehand."""

    path: str
    """A .jsonl file with `id`, `question` and `answer` on each line."""

    family = "recorded"

    @property
    def name(self) -> str:
        return self.path

    @cached_property
    def fingerprint(self) -> str:
        if not Path(self.path).is_file():
            raise InputError(f"{self.path}: no such file of recorded answers. Check the path.")
        return digest("recorded", file_digest(Path(self.path)))

    @property
    def takes_new_questions(self) -> bool:
        return False

    @property
    def batch_size(self) -> int:
        return 1024

    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        refuse(self.problems(queries))
        answers, _ = self._contents
        for query in queries:
            yield query, answers[self._key(query)]

    def problems(self, queries: Sequence[Query]) -> list[str]:
        answers, faults = self._contents
        problems = list(faults)
        shown: dict[Key, Query] = {}
        for query in queries:
            key, asked = self._key(query), f"question {_excerpt(query.prompt)} of sample {query.id!r}"
            if key not in answers:
                problems.append(f"{self.path}: has no answer to {asked}. Add a line for it.")
            elif key[2] is None and shown.setdefault(key, query).media != query.media:
                problems.append(
                    f"{self.path}: {asked} is asked of several pages, and its line does not say which. "
                    "Export the questions and fill in those lines."
                )
        return problems

    def _key(self, query: Query) -> Key:
        exact = (_plain(query.id), _plain(query.prompt), _shown(query))
        # An answer about the page as it is must not pass for one about a redacted page.
        edited = any(media.blanked or media.jitter is not None for media in query.media)
        return exact if edited or exact in self._contents[0] else (*exact[:2], None)

    @cached_property
    def _contents(self) -> tuple[dict[Key, str], list[str]]:
        answers: dict[Key, str] = {}
        faults: list[str] = []
        for place, row in json_rows(Path(self.path), faults):
            with faults_at(place, faults):
                key, answer = _entry({column_name(name): value for name, value in row.items()})
                if answer is not None and answers.setdefault(key, answer) != answer:
                    raise ValueError(
                        f"an earlier line answers this question of sample {key[0]!r} differently; keep one"
                    )
        return answers, faults


def export_questions(samples: Iterable[Sample], path: str | Path) -> int:
    """Write a line for each distinct question, and count them. With each `answer` filled in, `Recorded` reads it."""
    path = Path(path)
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold answers. Name a new file.")
    count = 0
    with written_whole(path) as draft, draft.open("w", encoding="utf-8") as file:
        for sample in samples:
            for query in {(query.prompt, query.media): query for query in sample.queries}.values():
                media = [{item.kind: str(item.path.resolve()), "page": item.frame + 1} for item in query.media]
                line = {
                    "id": query.id,
                    "question": query.prompt,
                    "answer": None,
                    "media": media,
                    "shown": _shown(query),
                }
                file.write(json.dumps(line, ensure_ascii=False) + "\n")
                count += 1
    return count


def _entry(row: Row) -> tuple[Key, str | None]:
    for name in ("id", "question", "answer"):
        if not isinstance(row[name], str) and (name, row[name]) != ("answer", None):
            raise ValueError(f"`{name}` must be one text or number; put it in quotes")
    answer = None if row["answer"] is None else row["answer"].strip()
    return (_plain(row["id"]), _plain(row["question"]), row.get("shown")), answer


def _shown(query: Query) -> str:
    return digest([media.digest for media in query.media])


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _excerpt(question: str) -> str:
    return repr(question if len(question) <= 60 else question[:59] + "…")
