"""How close an answer is to the accepted ones, as the DocVQA challenge scores it."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein


def normalise(text: str) -> str:
    return " ".join(text.lower().split())


def nls(given: str, accepted: Sequence[str]) -> float:
    """Normalised Levenshtein similarity to the best accepted answer; under 0.5 it counts as 0.

    >>> nls("ab", ["a"]), nls("Total", ["x", "TOTAL"]), nls("abc", [""])
    (0.5, 1.0, 0.0)
    """
    best = max(Levenshtein.normalized_similarity(normalise(given), normalise(answer)) for answer in accepted)
    return best if best >= 0.5 else 0.0


def is_right(given: str, accepted: Sequence[str]) -> bool:
    return normalise(given) in map(normalise, accepted)
