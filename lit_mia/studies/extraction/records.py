"""What can be extracted from each audited record. It reads stored measurements, and runs no model."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from lit_mia.attacks.against_base import BASE_TOKENS
from lit_mia.attacks.base import Evidence
from lit_mia.attacks.baselines import TOKENS
from lit_mia.attacks.calibrated import REFERENCE_TOKENS
from lit_mia.attacks.redaction import Redaction
from lit_mia.data.templates import question_names
from lit_mia.errors import refuse
from lit_mia.evaluation.extraction import ANY_FIELD, NO_JUDGE, NO_TOKENS, UNREADABLE, Extracts, Span
from lit_mia.models.base import LogProbabilities
from lit_mia.studies.extraction.fields import Fields
from lit_mia.studies.extraction.spans import Judge, Record
from lit_mia.studies.extraction.tokens import Tokens
from lit_mia.studies.extraction.words import Corpus


@dataclass
class Extraction:
    """Which parts of its records the model gives back."""

    patterns: dict[str, str] = field(default_factory=dict)
    """Fields of your own: by name, a regular expression. If it has groups, the first is the value."""

    def __post_init__(self) -> None:
        refuse(filter(None, (_pattern_problem(name, pattern) for name, pattern in self.patterns.items())))

    def records(self, evidence: Evidence, membership: Mapping[str, bool]) -> Iterator[Record]:
        """For each question whose tokens were measured."""
        (target,) = evidence.caches(TOKENS)
        if not target.model.offers(LogProbabilities):
            return
        fields, corpus = Fields(evidence.samples, self.patterns), Corpus(evidence.samples, membership)
        others = [(cache, False, lambda _: False) for cache in evidence.caches(BASE_TOKENS)]
        others += [
            (cache, True, partial(_saw, evidence, number))  # type: ignore[misc]
            for number, cache in enumerate(evidence.caches(REFERENCE_TOKENS))
        ]
        for query in (*sample.queries for sample in evidence.samples):
            if tokens := Tokens.read(target, query):
                judges = [
                    Judge(theirs.along(tokens), is_reference, saw)
                    for cache, is_reference, saw in others
                    if not saw([query.id]) and (theirs := Tokens.read(cache, query))
                ]
                held = list(fields.of(query, tokens.text, tokens.last_answer(query)))
                yield Record(query, tokens, judges, held, corpus)

    def extracts(self, evidence: Evidence, membership: Mapping[str, bool]) -> Extracts:
        found = Extracts()
        for record in self.records(evidence, membership):
            if record.is_unreadable:
                found.untested.add(UNREADABLE)
                continue
            found.add(record.query.id, {own.name: own.kind for own in record.fields}, record.spans)
            found.untested.update([NO_JUDGE] * (not record.judges))
        found.untested.update([NO_TOKENS] * (not found.held and not found.untested))
        return found


def add_redacted(found: Extracts, attack: Redaction, evidence: Evidence) -> None:
    """Answers that the model gave though they were blanked on the page."""
    names, (blanked, _, counted) = question_names(evidence.samples), attack.recitals(evidence)
    for sample, tried, given in zip(evidence.samples, blanked, counted, strict=True):
        for query, is_tried, is_given in zip(sample.queries, tried, given, strict=True):
            name = names[query.prompt]
            span = Span(sample.id, name, "question", "assistant", True, None, frozenset([sample.id]), (0, 0))
            if is_tried:
                found.add(sample.id, {name: "question"}, [span] if is_given else [])


def _saw(evidence: Evidence, reference: int, ids: Collection[str]) -> bool:
    return any(evidence.seen_by_references[sample_id][reference] for sample_id in ids)


def _pattern_problem(name: str, pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return f"`extraction.patterns.{name}` is no regular expression ({error}). Correct it."
    return f"`extraction.patterns` may not name a field `{ANY_FIELD}`. Rename it." if name == ANY_FIELD else None
