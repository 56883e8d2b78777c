"""What the target's replies and losses show before any attack: whether it answers, and how well."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lit_mia.attacks.base import Attack, Evidence, Need
from lit_mia.attacks.baselines import ANSWERS, TOKENS
from lit_mia.evaluation.findings import Behaviour
from lit_mia.metrics.replies import CUT_OFF, LISTED, REFUSED, Reply
from lit_mia.metrics.text import is_right, nls, normalise
from lit_mia.sample import Query

STOCK_SHARE = 0.02
"""A wrong reply that this share of the questions get, and five at least, is a stock reply."""

Replies = Sequence[Sequence[tuple[Query, Reply]]]


def replies_of(evidence: Evidence, need: Need = ANSWERS) -> Replies:
    return [[(query, evidence.reply(query, given)) for query, given in row] for row in evidence.measurements(need)]


def utility_of(replies: Replies) -> dict[str, list[np.ndarray]]:
    return {
        name: [np.array([metric(reply.answer, query.answers) for query, reply in row], float) for row in replies]
        for name, metric in (("accuracy", is_right), ("anls", nls))
    }


def likelihoods(evidence: Evidence) -> np.ndarray:
    """Each sample's mean log-probability of a token."""
    return np.array([row.mean() for row in evidence.values(TOKENS, lambda _, tokens: tokens["log_p"].mean())])


def behaviour_of(
    target: Evidence, base: Evidence | None, replies: Replies, *, has_tokens: bool, answers_only: bool
) -> Behaviour:
    """`has_tokens` says whether log-probabilities were measured, even if the attacks may not use them."""
    fit = likelihoods if has_tokens else lambda evidence: _anls(replies_of(evidence))
    own = likelihoods(target) if has_tokens else _anls(replies)
    pairs = [*row for row in replies]
    uses = Counter(normalise(reply.answer) for _, reply in pairs)
    true = {normalise(answer) for query, _ in pairs for answer in query.answers}
    stock = {text for text, count in uses.items() if count >= max(5, STOCK_SHARE * len(pairs)) and text not in true}
    rejections = target.values(TOKENS, lambda _, own: "rejected" in own) if has_tokens else []
    return Behaviour(
        rejected=sum(bool(row.any()) for row in rejections),
        visible=_anls(replies) if answers_only else own,
        losses=-own if has_tokens else None,
        gain=None if base is None else own - fit(base),
        gain_unit="nats a token" if has_tokens else "ANLS",
        answers_only=answers_only,
        faults=[[reply.fault for _, reply in row] for row in replies],
        stock=[[normalise(reply.answer) in stock for _, reply in row] for row in replies],
        in_form=float(np.mean([_is_in_form(*pair) for pair in pairs])) if pairs else None,
    )


def continuing(target: Evidence, attack: Attack) -> Behaviour:
    """Of a model that gives text only, and is asked to continue plain text. To run on past the limit is no fault."""
    faults = [
        [None if reply.fault in (CUT_OFF, LISTED) else reply.fault for row in rows for _, reply in row]
        for rows in zip(*(replies_of(target, need) for need in attack.needs()), strict=True)
    ]
    stock = [[False] * len(row) for row in faults]
    return Behaviour(visible=attack.score(target).values, answers_only=True, faults=faults, stock=stock)


def _anls(replies: Replies) -> np.ndarray:
    return np.array([row.mean() for row in utility_of(replies)["anls"]])


def _is_in_form(query: Query, reply: Reply) -> bool:
    """Whether its start has letters, digits and spaces about where the true answer has them."""
    given, true = (re.sub(r"\d", "0", re.sub(r"[^\W\d]", "a", text)) for text in (reply.answer, query.answer))
    length = min(len(true), 100)
    return reply.fault != REFUSED and nls(given[:length], [true[:length]]) > 0


def token_notes(evidence: Evidence) -> list[str]:
    flags = np.concatenate(evidence.values(TOKENS, lambda _, tokens: (tokens["unspellable"], tokens["cut"])))
    unspellable, cut = flags.sum(axis=0).astype(int)
    notes = {
        f"{unspellable} answers hold characters that the model's tokenizer cannot spell.": unspellable,
        f"For {cut} questions the text is longer than the model reads, and its end was cut.": cut,
    }
    return [note for note, count in notes.items() if count]
