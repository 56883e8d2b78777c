"""What a model can do. A back end subclasses the capabilities that it offers, and a signal asks for one."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self

lazy import numpy as np
lazy import torch
lazy import torch.nn.functional as F

from lit_mia.errors import InputError
from lit_mia.sample import Query, Scope, in_scope, records_and_questions
lazy from lit_mia.models.tensors import answer_losses


class Access(IntEnum):
    """How much of a model an attacker holds."""

    NONE = 0
    TEXT = 1
    LOGITS = 2
    WEIGHTS = 3


class Model(ABC):
    """A description of a model. Making one is cheap: weights load only when something must be measured."""

    level: ClassVar[Access] = Access.NONE
    noun: ClassVar[str] = "nothing"
    """What a message calls the capability."""
    family: ClassVar[str] = ""

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call it, such as its path."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever anything changes that could change a measurement."""

    @property
    def title(self) -> str:
        """What the report calls it."""
        return self.name

    def offers(self, capability: type[Model]) -> bool:
        """A model may withhold a capability of its class, such as one that its server turns out to lack."""
        return isinstance(self, capability)

    def using[Capability: Model](self, capability: type[Capability]) -> Capability:
        """The model, as one that has this capability."""
        if not (isinstance(self, capability) and self.offers(capability)):
            raise InputError(f"{self.name} does not give {capability.noun}. Choose attacks that do without them.")
        return self

    @property
    def access(self) -> Access:
        offered = (kind for kind in (Generation, LogProbabilities, Gradients) if self.offers(kind))
        return max((kind.level for kind in offered), default=Access.NONE)

    @property
    def batch_size(self) -> int:
        """How many queries are measured before their results are stored."""
        return 16

    @property
    def takes_new_questions(self) -> bool:
        """Whether it can answer an altered question, or one about an altered page."""
        return True

    def problems(self, queries: Sequence[Query]) -> list[str]:
        """All reasons why this model cannot take these queries, found without loading its weights."""
        return []

    def verify(self, queries: Sequence[Query]) -> None:  # noqa: B027
        """Before these queries are measured, withdraw any capability that does not hold for them."""

    def preview(self, query: Query, scope: Scope) -> list[tuple[str, bool]]:
        """The text that the model will see, in pieces that are scored or not."""
        return [
            (f"{query.transcript.history}\n" if query.transcript else "", False),
            (query.prompt, False),
            (query.answer, True),
        ]

    def to(self, device: torch.device) -> None:  # noqa: B027
        """Run on this device from now on."""

    def release(self) -> None:  # noqa: B027
        """Free what was loaded."""


class FailedReply(str):
    """What a back end got in place of a whole answer, with the cause that it was told."""

    cause: str

    def __new__(cls, text: str, cause: str) -> Self:
        reply = super().__new__(cls, text)
        reply.cause = cause
        return reply


class Generation(Model):
    """It answers a question."""

    level, noun = Access.TEXT, "answers"

    @abstractmethod
    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        """Each query with its greedy answer, in any order, as soon as it is known."""

    def answer(self, queries: Sequence[Query]) -> list[str]:
        answers = dict(self.answer_each(queries))
        return [answers[query] for query in queries]


class LogProbabilities(Model):
    """It tells how likely it finds each token of a given answer."""

    level, noun = Access.LOGITS, "log-probabilities"

    @abstractmethod
    def log_probabilities(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Mapping[str, Any]]]:
        """Each query with `log_p` by token and, if that is known, whether each token is the `top` one.

        With `pieces`, the tokens' texts as a JSON list, extraction is tested too.
        """

    def pieces(self, query: Query, measured: Mapping[str, Any]) -> list[str] | None:
        """The text of each measured token, if it is known."""
        return json.loads(measured["pieces"]) if "pieces" in measured else None


class ScoredRecord(NamedTuple):
    """A training record's tokens from the second on, and for each its logits, its role and whether it is completion."""

    tokens: list[int]
    logits: torch.Tensor
    roles: np.ndarray
    in_completion: np.ndarray


class Logits(LogProbabilities):
    """It gives the whole next-token distribution along a given answer."""

    noun = "whole distributions over the vocabulary"

    @abstractmethod
    def scored_tokens(self, query: Query) -> list[int]:
        """The tokens that the loss covers."""

    @abstractmethod
    def logits(self, queries: Sequence[Query]) -> Iterator[torch.Tensor]:
        """For each query in turn, the logits [tokens, vocabulary] that predict its scored tokens."""

    def log_probabilities(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Mapping[str, Any]]]:
        for query, logits in zip(queries, self.logits(queries), strict=True):
            tokens = self.scored_tokens(query)
            log_p = logits.detach().log_softmax(-1)[range(len(tokens)), tokens]
            yield query, {"log_p": log_p.cpu().numpy(), "top": logits.argmax(-1).cpu().numpy() == tokens}

    def records(self, queries: Sequence[Query]) -> Iterator[ScoredRecord]:
        """For queries with a transcript: one pass over each whole record, as a trainer makes it."""
        raise InputError(f"{self.name} cannot read conversations. Give the data as questions and answers.")

    def has_unknown(self, tokens: Sequence[int]) -> bool:
        """Whether the tokens stand for some text that the tokenizer cannot spell."""
        return False

    def cuts(self, query: Query) -> bool:
        """Whether the query is longer than the model reads."""
        return False


class Gradients(Logits):
    """Its logits come from a torch network, and can be differentiated."""

    level, noun = Access.WEIGHTS, "gradients"

    @property
    @abstractmethod
    def network(self) -> torch.nn.Module:
        """With `requires_grad` on the weights that full fine-tuning trains."""

    def scoped_logits(self, queries: Sequence[Query], scope: Scope) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each query, the tokens that a trainer's loss covers, and their logits."""
        found = {}
        records, questions = records_and_questions(queries)
        for query, (tokens, logits, *masks) in zip(records, self.records(records) if records else (), strict=True):
            chosen = in_scope(scope, *masks)
            own = logits if chosen.all() else logits[chosen.nonzero()[0]]
            found[query] = torch.tensor(tokens)[chosen].to(logits.device), own
        for query, logits in zip(questions, self.logits(questions) if questions else (), strict=True):
            found[query] = torch.tensor(self.scored_tokens(query), device=logits.device), logits
        return [found[query] for query in queries]

    def training_losses(self, queries: Sequence[Query], scope: Scope) -> torch.Tensor:
        """As `losses`, but a record's covers all its tokens in `scope`."""
        if not any(query.transcript for query in queries):
            return self.losses(queries)
        return torch.stack([F.cross_entropy(logits, tokens) for tokens, logits in self.scoped_logits(queries, scope)])

    def losses(self, queries: Sequence[Query]) -> torch.Tensor:
        """Each query's own mean cross-entropy."""
        pairs = zip(queries, self.logits(queries), strict=True)
        return torch.cat([answer_losses(logits, [self.scored_tokens(query)]) for query, logits in pairs])
