"""exposed.html and tokens.parquet. Both hold the records' text, so only their owner may read them."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.schema import Results
from lit_mia.report.html import rendered
from lit_mia.sample import ROLES
from lit_mia.store import written_whole
from lit_mia.studies.extraction.spans import Record

SHOWN = 200
ROWS_AT_ONCE = 100_000
SHADES = (0.5, 1, 2, 4)
"""The gains in nats at which a token gets darker."""
COLUMNS = pa.schema(
    {
        "id": pa.string(),
        "member": pa.bool_(),
        "question": pa.int32(),
        "position": pa.int32(),
        "text": pa.string(),
        "role": pa.string(),
        "log_p": pa.float64(),
        "log_p_unseen": pa.float64(),
        "top": pa.bool_(),
        "field": pa.string(),
        "extracted": pa.bool_(),
    }
)


class Shown(NamedTuple):
    id: str
    side: str
    prompt: str
    """What the model was asked, where that is not among the tokens."""
    fields: list[str]
    tokens: list[dict[str, Any]]


def write_exposed(folder: Path, records: Iterable[Record], findings: Findings, results: Results) -> None:
    ranks = {one["id"]: place for place, one in enumerate(reversed(results["most_exposed"]), 1)}
    blanked = {(s.id, s.field) for s in findings.extracts.spans if s.samples is None} if findings.extracts else set()
    places = {query: at for sample in findings.samples for at, query in enumerate(sample.queries, 1)}
    kept: list[tuple[tuple[int, ...], Shown]] = []
    with _private(folder / "tokens.parquet") as draft, pq.ParquetWriter(draft, COLUMNS) as file:
        rows: list[dict[str, Any]] = []
        for count, record in enumerate(records):
            own, member = record.query.id, findings.membership.get(record.query.id)
            tokens = [{"id": own, "member": member, "question": places[record.query]} | row for row in _rows(record)]
            fields = {span.field for span in record.spans if span.is_greedy}
            fields |= {field.name for field in record.fields if (own, field.name) in blanked}
            if fields or own in ranks:
                side = {True: "member", False: "non-member", None: "unlabelled"}[member]
                shown = Shown(own, side, record.unscored_prompt, sorted(fields), tokens)
                heapq.heappush(kept, ((member is not False, len(fields), ranks.get(own, 0), -count), shown))
            if len(kept) > SHOWN:
                heapq.heappop(kept)
            rows += tokens
            if len(rows) >= ROWS_AT_ONCE:
                file.write_table(pa.Table.from_pylist(rows, COLUMNS))
                rows = []
        file.write_table(pa.Table.from_pylist(rows, COLUMNS))
    page = rendered("exposed.html", records=[one for _, one in sorted(kept, reverse=True)], shade=_shade, most=SHOWN)
    with _private(folder / "exposed.html") as draft:
        draft.write_text(page, encoding="utf-8")


def _rows(record: Record) -> Iterator[dict[str, Any]]:
    tokens, judges = record.tokens, sorted(record.judges, key=lambda judge: judge.is_reference)
    unseen = judges[-1].tokens.log_p.tolist() if judges else [None] * len(tokens.pieces)
    fields, extracted = np.full(len(unseen), None), np.zeros(len(unseen), bool)
    for field in reversed(record.fields):
        fields[tokens.covering(field.start, field.end)] = field.name
    for span in record.spans:
        extracted[slice(*span.tokens)] |= span.is_greedy
    roles = [ROLES[role] for role in tokens.roles]
    columns = tokens.pieces, roles, tokens.log_p.tolist(), unseen, tokens.top.tolist(), fields, extracted.tolist()
    for position, cells in enumerate(zip(*columns, strict=True)):
        yield dict(zip(COLUMNS.names[3:], (position, *cells), strict=True))


def _shade(token: dict[str, Any]) -> int:
    gain = 0 if token["log_p_unseen"] is None else token["log_p"] - token["log_p_unseen"]
    return sum(gain >= step for step in SHADES)


@contextmanager
def _private(path: Path) -> Iterator[Path]:
    with written_whole(path) as draft:
        draft.touch(mode=0o600)
        yield draft
