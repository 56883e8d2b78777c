"""Ask again with the answer gone from the page and from the OCR (Pinto et al., arXiv 2407.08707)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rapidfuzz.fuzz import partial_ratio_alignment

from lit_mia.models.base import Generation
from lit_mia.sample import Ocr, Query
from lit_mia.signals.base import Signal
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

CLOSE_MATCH = 85
"""How alike, in percent, OCR text must be to count as the answer. Under 7 characters it must be exact."""


@dataclass(frozen=True)
class RedactedAnswers(Signal):
    """`found`: whether the answer was on the page, and if so the `answer` given without it."""

    capability = Generation

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        originals: dict[Query, Query] = {}
        for query in queries:
            if (blanked := redacted(query)) is None:
                yield query, {"found": False, "answer": ""}
            else:
                originals[blanked] = query
        for blanked, answer in batch.model.using(Generation).answer_each(list(originals)) if originals else ():
            yield originals[blanked], {"found": True, "answer": answer}


def redacted(query: Query) -> Query | None:
    """The query without any occurrence of its answers, or None if the OCR holds none."""
    hidden = [set().union(*(_words_of(answer, page) for answer in query.answers)) for page in query.ocr]
    if not any(hidden):
        return None
    media, pages = list(query.media), []
    for number, (page, words) in enumerate(zip(query.ocr, hidden, strict=True)):
        kept = [index for index in range(len(page.words)) if index not in words]
        pages.append(Ocr(tuple(page.words[index] for index in kept), tuple(page.boxes[index] for index in kept)))
        if number < len(media):
            media[number] = replace(media[number], blanked=tuple(page.boxes[index] for index in sorted(words)))
    return replace(query, media=tuple(media), ocr=tuple(pages))


def _words_of(answer: str, page: Ocr) -> set[int]:
    wanted = "".join(answer.lower().split())
    letters = [(letter, index) for index, word in enumerate(page.words) for letter in "".join(word.lower().split())]
    found: set[int] = set()
    while wanted and len(letters) >= len(wanted) * CLOSE_MATCH / 100:
        text = "".join(letter for letter, _ in letters)
        match = partial_ratio_alignment(wanted, text, score_cutoff=CLOSE_MATCH if len(wanted) >= 7 else 100)
        if match is None:
            break
        found |= {index for _, index in letters[match.dest_start : match.dest_end]}
        letters = [(letter, index) for letter, index in letters if index not in found]
    return found
