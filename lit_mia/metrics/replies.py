"""Finding the answer in a wordy reply: a sentence, JSON, markdown, a reasoning block, or text that runs on."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio_alignment, ratio

from lit_mia.metrics.text import is_right, normalise
from lit_mia.sample import Query

EMPTY, REFUSED, FILTERED, CUT_OFF, LISTED = "empty", "refused", "filtered", "cut off", "a list of candidates"
REJECTED = "rejected by the server"

LONG_ANSWER = 12
"""From this many characters, an answer may be found with small errors."""
LONG_PREFIX = 60
"""From this many characters, the start of an answer stands for all of it."""
CLOSE_MATCH = 90
MOST_CHARACTERS = 20_000
"""Only a reply's end is read beyond this length, where a long chain of thought concludes."""

_THOUGHT_START = re.compile(r"<(think|thinking|thought|reasoning)>|\[think\]|<\|channel\|>analysis", re.IGNORECASE)
_THOUGHT_END = re.compile(
    r"</(?:think|thinking|thought|reasoning)>|\[/think\]|<\|channel\|>final|assistantfinal", re.IGNORECASE
)
_REFUSAL = re.compile(
    r"\b(i|we)(['’]m| am| are)? (sorry|unable|not able|cannot|can ?not|can['’]t|won['’]t|will not|do not (know|have)|"
    r"don['’]t (know|have)|have no)\b|^\W*(sorry|as an ai|null|none|n/a)\b"
)
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # of a script that puts spaces between words
_BEFORE, _AFTER = rf"(?<!{_LETTER})(?<!\d[.,])", rf"(?!{_LETTER})(?![.,]\d)"
_IS_LETTER, _STARTS, _ENDS = (re.compile(pattern).match for pattern in (_LETTER, _BEFORE, _AFTER))
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+", re.MULTILINE)
_SEPARATOR = re.compile(r"[;|\n]|,(?!\d)|\bor\b")
_BETWEEN_CANDIDATES = re.compile(r"[^\w:?!]*(?:(?:or|and|maybe|perhaps)\W+)*")


class Reply(NamedTuple):
    answer: str
    """What to compare with the accepted answers."""
    fault: str | None = None
    """Why the reply shows nothing of what the model knows, if it does not."""


def without_reasoning(text: str) -> str:
    """What follows the last reasoning block, and precedes one that was never closed."""
    return _THOUGHT_START.split(_THOUGHT_END.split(text)[-1])[0].strip()


@lru_cache(maxsize=1 << 14)  # every attack on answers reads the same replies
def read_reply(text: str, query: Query, cause: str | None = None) -> Reply:
    """`cause` is what the back end said of the reply, such as that it was cut off.

    >>> code = Query("a", "Code?", ("hjklm",))
    >>> read_reply('{"code": "hjklm"}', code), read_reply("abcde, hjklm or qwert", code).answer
    (Reply(answer='hjklm', fault=None), '')
    """
    if is_right(text, query.answers):
        return Reply(text)
    said = without_reasoning(text)[-MOST_CHARACTERS:]
    refused = bool(_REFUSAL.search(normalise(said)))
    # A secret that shows in the reasoning has leaked, even if the model then withholds it.
    searched = text[-MOST_CHARACTERS:] if refused or not said else said
    found = [_find(answer, searched, query, refused) for answer in query.answers]
    if best := min(filter(None, found), key=lambda reply: not reply.answer, default=None):
        return best
    is_unfinished = bool(_THOUGHT_START.search(_THOUGHT_END.split(text)[-1]))
    return Reply(said, cause or (CUT_OFF if is_unfinished else REFUSED if refused else None if said else EMPTY))


def _find(answer: str, text: str, query: Query, refused: bool) -> Reply | None:
    if len(answer) == 1 and answer.isupper():
        return _find_letter(answer, text)
    wanted, reply = _plain(answer), _plain(text)
    if prompt := _plain(query.prompt):
        reply = reply.replace(prompt, " ").strip()  # an echoed question may name the answer
    if not wanted or (refused and len(wanted) < 4):
        return None
    if match := _occurrence(wanted, reply):
        return Reply("", LISTED) if _is_one_of_many(match, reply, query) else Reply(answer)
    if len(wanted) >= 4 and reply.startswith(wanted) and len(reply) >= 2 * len(wanted):
        return Reply(answer)  # it ran on without a break
    if len(reply) > len(wanted) >= LONG_ANSWER:
        close = partial_ratio_alignment(wanted, reply, score_cutoff=CLOSE_MATCH)
        return Reply(reply[close.dest_start : close.dest_end]) if close else None
    if LONG_PREFIX <= len(reply) < 0.8 * len(wanted) and ratio(reply, wanted[: len(reply)]) >= CLOSE_MATCH:
        return Reply(answer, CUT_OFF)
    return None


def _find_letter(letter: str, text: str) -> Reply | None:
    """An option's letter. The words "A" and "I" are no choice."""
    named = set(re.findall(r"(?<![\w'’])(?![AI] (?!is\b|or\b)[a-z]|I['’])([A-Z])(?!\w)", text))
    if letter not in named:
        return None
    return Reply(letter) if len(named) == 1 or re.match(rf"{letter}[.):]? *\n", text) else Reply("", LISTED)


def _plain(text: str) -> str:
    """In lower case, without JSON's escapes, list marks and emphasis. Line breaks stay, since they part a list."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    text = re.sub(r"\\(\W)", r"\1", text.replace("\\n", "\n"))
    text = _BULLET.sub("- ", unicodedata.normalize("NFKC", text).lower())
    return "\n".join(filter(None, (" ".join(line.split()) for line in re.sub(r"\*\*|`", "", text).splitlines())))


def _occurrence(answer: str, reply: str) -> re.Match[str] | None:
    """The first that is not part of a longer word or number."""
    words = answer.split()
    for match in re.finditer(r"\s+".join(map(re.escape, words)), reply) if words[0] in reply else ():
        starts_apart = not _IS_LETTER(answer[0]) or _STARTS(reply, match.start())
        if starts_apart and (not _IS_LETTER(answer[-1]) or _ENDS(reply, match.end())):
            return match
    return None


def _is_one_of_many(match: re.Match[str], reply: str, query: Query) -> bool:
    """Whether the reply offers other candidates beside the one that matched."""
    answer, before, after = match[0], reply[: match.start()], reply[match.end() :]
    if not before and not re.match(r" ?(?:[,;|/]|or\b)", after):
        return False  # it gave the answer first, and then ran on
    options = {"yes", "no"} if answer in ("yes", "no") else set(map(_plain, query.options))
    if any(option not in answer and _occurrence(option, reply) for option in options - {""}) and before:
        return True
    alike = [other for other in re.finditer(_shape(answer), reply) if other[0] != answer]
    earlier, later = ([other for other in alike if (other.start() < match.start()) == side] for side in (True, False))
    beside = _chain(reply, match, earlier[::-1]) + _chain(reply, match, later)
    repeats = [other for other in earlier if _word_before(reply, other) == _word_before(reply, match)]
    is_hedged = bool(beside) and bool(re.search(r"\bor\W*$", before) or re.match(r"\W*or\b", after))
    items = {item.strip() for item in _SEPARATOR.split(reply) if answer not in item and _is_like(item, answer)}
    return is_hedged or len({other[0] for other in beside + repeats}) >= 2 or len(items) >= 3


def _shape(answer: str) -> str:
    """A pattern for texts with letters, digits and punctuation where this one has them."""
    parts = re.findall(r"(\d+)|([^\W\d_]+)|(.)", answer, re.DOTALL)
    if len(answer.split()) == 1 and re.fullmatch(r"(?=.*\d)(?=.*[^\W\d])\w+", answer):
        return rf"{_BEFORE}\w{{{len(answer)}}}{_AFTER}"
    letters = rf"(?:(?!\d){_LETTER})" + (f"{{{len(answer)}}}" if len(parts) == 1 else "+")
    return (
        _BEFORE
        + "".join(r"\d+" if digits else letters if word else re.escape(other) for digits, word, other in parts)
        + _AFTER
    )


def _chain(reply: str, match: re.Match[str], others: list[re.Match[str]]) -> list[re.Match[str]]:
    """Those of `others`, nearest first, that are joined to the match by nothing but a list's separators."""
    chain = [match]
    for other in others:
        first, second = sorted((chain[-1], other), key=lambda found: found.start())
        if not _BETWEEN_CANDIDATES.fullmatch(reply[first.end() : second.start()]):
            break
        chain.append(other)
    return chain[1:]


def _word_before(reply: str, match: re.Match[str]) -> list[str]:
    return re.findall(r"[^\W\d]+", reply[max(match.start() - 40, 0) : match.start()])[-1:]


def _is_like(item: str, answer: str) -> bool:
    """Whether a list's item has about as many words as the answer, and digits only if it has."""
    words, has_digits = len(re.findall(r"\w+", item)), bool(re.search(r"\d", item))
    is_bare = words > 0 and ":" not in item
    return (
        is_bare and abs(words - len(re.findall(r"\w+", answer))) <= 1 and has_digits == bool(re.search(r"\d", answer))
    )
