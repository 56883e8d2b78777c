"""A training file and a held-out file, as a trainer took them."""

import heapq
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.files import folder_of, name_of, rows_of
from lit_mia.data.formats.own import LIKE_LABELS, Reader
from lit_mia.data.formats.rows import Row, Rows, named
from lit_mia.data.splits import Source
from lit_mia.hashing import digest, seed_for
from lit_mia.metrics.text import normalise

NOT_CONTENT = {"id", "member", "split", *LIKE_LABELS}


class TrainAndEval(SampleDataModule):
    """Members from one file and non-members from another. No ids or labels are needed."""

    def __init__(
        self,
        train: str | Path,
        eval: str | Path,
        max_records: int | None = 1000,
        ignore: tuple[str, ...] = (),
        **kwargs: Any,
    ) -> None:
        """Each is a file in a format of docs/data.md or, from Python, a Dataset, a DataFrame or a list.

        Args:
            train: What the model was trained on.
            eval: Records like those, that it was not trained on.
            max_records: How many of each are audited, at most. They are drawn at random as the file streams by.
            ignore: Columns to leave unread, though they look like media.
        """
        super().__init__(**kwargs)
        self.train, self.eval, self.max_records, self.ignore = train, eval, max_records, ignore

    @property
    def _names(self) -> tuple[str, str]:
        names = name_of(self.train, "members"), name_of(self.eval, "non_members")
        return names if names[0] != names[1] else (f"members/{names[0]}", f"non_members/{names[1]}")

    @property
    def title(self) -> str:
        return " against ".join(self._names)

    def read(self) -> Source:
        held_out: dict[str, set[str]] = {}
        trained: set[str] = set()

        def match(row: Row) -> None:
            if (key := _content(row)) in held_out:
                trained.add(key)

        outside = self._side(self.eval, self._names[1], kept=held_out)
        inside = self._side(self.train, self._names[0], each=match)  # a copy may be among the rows that are not drawn
        copies = {*held_out[key] for key in trained}
        clash = {sample.id for sample in inside.samples} & {sample.id for sample in outside.samples}
        joined = Source(notes=inside.notes + outside.notes, problems=inside.problems + outside.problems)
        for side, name, is_member in zip((inside, outside), self._names, (True, False), strict=True):
            for sample in side.samples:
                sample_id = f"{name}:{sample.id}" if clash else sample.id
                joined.samples.append(replace(sample, id=sample_id))
                joined.membership[sample_id] = is_member
                joined.copies |= {sample_id} if not is_member and sample.id in copies else set()
            if not side.samples and not side.problems:
                joined.problems.append(" ".join([f"{name}: holds no record to audit.", *side.notes]))
        return joined

    def _side(
        self,
        table: Any,
        name: str,
        each: Callable[[Row], None] = lambda _: None,
        kept: dict[str, set[str]] | None = None,
    ) -> Source:
        reader = Reader(name, folder_of(table), ignore=(*self.ignore, *LIKE_LABELS))
        drawn, count = self._drawn(rows_of(table, name, reader.source.problems), each)
        for place, row in drawn if kept is not None else ():
            kept.setdefault(_content(row), set()).add(reader.id_of(row, place))  # type: ignore[union-attr]
        source = reader.read(
            (place, {key: cell for key, cell in row.items() if key not in ("member", "split")}) for place, row in drawn
        )
        if len(drawn) < count:
            source.notes.append(
                f"{len(drawn):,} of the {count:,} rows of {name} were drawn at random; `max_records` sets how many."
            )
        return source

    def _drawn(self, rows: Rows, each: Callable[[Row], None]) -> tuple[list[tuple[str, Row]], int]:
        """The rows with the largest random keys, in the file's order. Rows with one id share a key."""
        heap: list[tuple[int, int, str, Row]] = []
        count, dropped = 0, -1
        for count, (place, cells) in enumerate(rows, 1):
            each(row := named(cells))
            key = seed_for(self.seed, str(row["id"])) if row.get("id") else seed_for(self.seed, _content(row))
            heapq.heappush(heap, (key, count, place, row))
            if self.max_records is not None and len(heap) > self.max_records:
                dropped = max(dropped, heapq.heappop(heap)[0])
        whole = [entry for entry in heap if entry[0] != dropped] or heap  # a document is not drawn in part
        return [(place, row) for _, _, place, row in sorted(whole, key=lambda entry: entry[1])], count


def _content(row: Row) -> str:
    return digest(normalise(repr(sorted((key, cell) for key, cell in row.items() if key not in NOT_CONTENT))))
