"""What many documents have in common, and so may be named in results that hold no document text."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from lit_mia.sample import Sample

TEMPLATE_SHARE = 0.2
FEWEST_USES = 5
OTHER_QUESTIONS = "other questions"


def in_many(by_document: Iterable[Collection[str]], documents: int) -> set[str]:
    uses = Counter(*set(own) for own in by_document)
    return {item for item, count in uses.items() if count >= max(FEWEST_USES, TEMPLATE_SHARE * documents)}


def question_names(samples: Sequence[Sample]) -> dict[str, str]:
    """By prompt. A question is document text, so one that many are asked goes by where it is first asked."""
    templates = in_many(([query.prompt for query in sample.queries] for sample in samples), len(samples))
    names: dict[str, str] = {}
    for sample in samples:
        for number, query in enumerate(sample.queries, 1):
            is_named = query.prompt in templates
            names.setdefault(query.prompt, f"question {number} of {query.id}" if is_named else OTHER_QUESTIONS)
    return names
