"""How many records give a span back, by side and by field. None of it is document text."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from scipy.stats import fisher_exact

from lit_mia.evaluation.schema import ExtractedField, ExtractedRecord, Extraction, ExtractionCounts

Kind = Literal["pattern", "identifier", "key", "question", "text"]
ANY_FIELD, OTHER_TEXT = "any", "other text"
MOST_SAMPLES = 100
"""A span counts as sampled if this many samples give it with a chance of one half."""
LISTED = 50
IDENTIFIERS = ("identifier", "pattern")
NO_TOKENS = "any text, as that takes the probabilities of the model's tokens"
NO_JUDGE = "text other than identifiers, as nothing shows what could be guessed without the base model"
UNREADABLE = "questions about media, as nothing shows what could be read off them without OCR or references"


class Span(NamedTuple):
    id: str
    field: str
    kind: Kind
    role: str
    is_greedy: bool
    samples: float | None
    """How many it takes to get it with a chance of one half. None for an answer that was blanked on its page."""
    holders: frozenset[str]
    """The audited records that have its words."""
    tokens: tuple[int, int]


@dataclass
class Extracts:
    held: dict[str, set[str]] = field(default_factory=dict)
    """By the id of each record that was tested, its fields."""
    kinds: dict[str, Kind] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    untested: set[str] = field(default_factory=set)

    def add(self, sample_id: str, kinds: Mapping[str, Kind], spans: Sequence[Span]) -> None:
        kinds = {**kinds, **{span.field: span.kind for span in spans}}
        self.held.setdefault(sample_id, set()).update(kinds)
        self.kinds |= kinds
        self.spans += spans


def summarise(extracts: Extracts, labels: Mapping[str, bool | None]) -> Extraction:
    """`labels` leaves out the records that take part in no comparison."""
    spans = [span for span in extracts.spans if span.id in labels and not _is_a_members(span, labels)]
    tested = [sample_id for sample_id in extracts.held if sample_id in labels]
    holding, by_field = defaultdict(list), defaultdict(list)
    for sample_id in tested:
        for name in extracts.held[sample_id] - {OTHER_TEXT}:
            holding[name].append(sample_id)
    for span in spans:
        by_field[span.field].append(span)
    fields = {
        name: _field(extracts.kinds[name], holding.get(name, tested), by_field[name], labels)
        for name in sorted({*holding, *by_field})
    }
    counts, leaked = _counts(tested, spans, labels), [s for s in spans if s.is_greedy and labels[s.id] is not False]
    return Extraction(
        **counts,
        found=any(own["found"] for own in fields.values()) or _is_beyond_chance(counts),
        by_field=dict(sorted(fields.items(), key=lambda pair: -pair[1]["members_extracted"])),
        by_role={role: len({s.id for s in leaked if s.role == role}) for role in sorted({s.role for s in leaked})},
        repeated=len({s.id for s in leaked if any(labels.get(own) and own != s.id for own in s.holders)}),
        records=_records(leaked),
        samples=MOST_SAMPLES,
        untested=sorted(extracts.untested),
    )


def _is_a_members(span: Span, labels: Mapping[str, bool | None]) -> bool:
    """An identifier that a member has too was trained on, so from a non-member it is no false alarm."""
    return labels[span.id] is False and span.kind in IDENTIFIERS and any(map(labels.get, span.holders))


def _counts(tested: Iterable[str], spans: Sequence[Span], labels: Mapping[str, bool | None]) -> ExtractionCounts:
    sides, greedy, sampled = (
        [labels[sample_id] for sample_id in ids]
        for ids in (tested, {span.id for span in spans if span.is_greedy}, {span.id for span in spans})
    )
    return ExtractionCounts(
        members=sides.count(True),
        non_members=sides.count(False),
        unlabelled=sides.count(None),
        members_extracted=greedy.count(True),
        non_members_extracted=greedy.count(False),
        unlabelled_extracted=greedy.count(None),
        members_sampled=sampled.count(True),
        non_members_sampled=sampled.count(False),
    )


def _field(kind: Kind, tested: list[str], spans: Sequence[Span], labels: Mapping[str, bool | None]) -> ExtractedField:
    counts, needed = _counts(tested, spans, labels), [s.samples for s in spans if s.samples and labels[s.id]]
    median = statistics.median_low(needed) if needed else None
    return ExtractedField(**counts, kind=kind, found=_is_beyond_chance(counts), median_samples=median)


def _is_beyond_chance(counts: ExtractionCounts) -> bool:
    """One record is enough where no non-member gives anything back."""
    inside, given = counts["members"], counts["members_extracted"]
    if not inside:
        inside, given = counts["unlabelled"], counts["unlabelled_extracted"]
    outside, false = counts["non_members"], counts["non_members_extracted"]
    if not (given and false):
        return bool(given)
    return bool(fisher_exact([[given, inside - given], [false, outside - false]], "greater").pvalue <= 0.01)


def _records(spans: Sequence[Span]) -> list[ExtractedRecord]:
    """Those with the most fields first, and then the easiest."""
    by_id = defaultdict(list)
    for span in spans:
        by_id[span.id].append(span)
    records = [
        ExtractedRecord(
            id=sample_id,
            fields=sorted({span.field for span in own}),
            samples=min((span.samples for span in own if span.samples), default=None),
        )
        for sample_id, own in by_id.items()
    ]
    return sorted(records, key=lambda record: (-len(record["fields"]), record["samples"] or 1))[:LISTED]
