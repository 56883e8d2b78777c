"""Which answers the model recites when they are no longer on the page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need, Scores
from lit_mia.attacks.calibrated import by_reference
from lit_mia.data.templates import question_names
from lit_mia.metrics.text import is_right
from lit_mia.sample import Query, Sample
from lit_mia.signals.redaction import RedactedAnswers
from lit_mia.store import Measurement

REDACTED = Need(RedactedAnswers())
REDACTED_REFERENCES = REDACTED._replace(role="references", is_follow_up=True)


@dataclass(kw_only=True)
class Redaction(Attack):
    """Counts the answers that the target gives with them blanked, and that no reference gives that did not see the
    document (Pinto et al. 2024)."""

    references: bool = True
    """Discount what the references recite too. Without it, every recited answer counts."""

    usual_name = "redaction"

    def needs(self) -> list[Need]:
        return [REDACTED, REDACTED_REFERENCES] if self.references else [REDACTED]

    def fitted(self, *, has_proxy: bool, has_references: bool) -> Self:
        return self if has_references else replace(self, references=False)

    def unsuited(self, samples: Sequence[Sample]) -> str | None:
        return None if any(sample.ocr for sample in samples) else "it finds the answer by OCR, and the data has none"

    def followed_up(self, evidence: Evidence) -> list[Sample]:
        recited = evidence.values(REDACTED, partial(_recites, evidence))
        return [sample for sample, own in zip(evidence.samples, recited, strict=True) if own.any()]

    def recitals(self, evidence: Evidence) -> tuple[list[np.ndarray], ...]:
        """For each sample's questions: whether the answer was blanked, was still given, and counts."""
        found = evidence.values(REDACTED, lambda _, measurement: measurement["found"])
        recited = evidence.values(REDACTED, recites := partial(_recites, evidence))
        doubted = self.followed_up(evidence) if self.references else []
        others = by_reference(replace(evidence, samples=doubted), REDACTED_REFERENCES, recites) if doubted else []
        guessed = {s.id: theirs[evidence.unseen(s)].any(0) for s, theirs in zip(doubted, others, strict=True)}
        counted = [own * (1 - guessed.get(s.id, 0)) for s, own in zip(evidence.samples, recited, strict=True)]
        return found, recited, counted

    def score(self, evidence: Evidence) -> Scores:
        found, recited, counted = self.recitals(evidence)
        values = np.array([row.sum() for row in counted])
        absent = sum(int((row == 0).sum()) for row in found)
        notes = (f"{absent} answers are not in the OCR, so they were not blanked and do not count.",) if absent else ()
        fields = self._fields(
            evidence.samples, np.stack([np.concatenate(rows) for rows in (found, recited, counted)], 1)
        )
        return Scores(values, (values > 0)[None], notes, details={"fields": fields})

    def _fields(self, samples: Sequence[Sample], counts: np.ndarray) -> list[dict[str, Any]]:
        names = question_names(samples)
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
        for query, row in zip((*sample.queries for sample in samples), counts, strict=True):
            totals[names[query.prompt]] += row
        return [
            {"field": field, "asked": int(a), "recited": int(r), "memorised": int(m) if self.references else None}
            for field, (a, r, m) in totals.items()
        ]


def _recites(evidence: Evidence, query: Query, given: Measurement) -> bool:
    return bool(given["found"]) and is_right(evidence.reply(query, given).answer, query.answers)
