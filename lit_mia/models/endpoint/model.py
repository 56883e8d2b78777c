"""A target behind an OpenAI-compatible API."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np
lazy import openai
lazy from openai import Omit, OpenAI

from lit_mia.errors import InputError, refuse
from lit_mia.hashing import digest
from lit_mia.metrics import replies
from lit_mia.models.base import FailedReply, Generation, LogProbabilities, Model
from lit_mia.models.endpoint import requests
from lit_mia.models.generic.dialogue import tag_problem
from lit_mia.sample import Query

BAD_SAMPLE = (400, 413, 422)
REJECTIONS_AT_FIRST = 8
"""If this many requests are rejected before any is taken, the fault lies in the settings and not in the samples."""
REASONING_TOKENS = 4096
"""What a reasoning model may spend before its answer."""
LONGEST_SIDE = 2048

_KEY_REMEDY = "Check the key, and that `key_variable` names the environment variable that holds it."
_REMEDIES = {
    400: "Check that the model takes these media and this `extra_body`; the server's log says more.",
    401: _KEY_REMEDY,
    403: _KEY_REMEDY,
    404: "Check `model`, and that `url` is the API's root, which usually ends in /v1.",
    413: "Lower `longest_side`.",
    429: "Lower `concurrency`, raise `retries`, or check the account's quota.",
}


class _Rejected(Exception):
    """The server would not take one sample."""


@dataclass(eq=False)
class Endpoint(Generation, LogProbabilities):
    """An OpenAI-compatible API. Each question is sent to it with its images and recordings."""

    url: str
    """The API's root, such as http://localhost:8000/v1. For Azure it may end in ?api-version=VERSION."""
    model: str = ""
    """The model's name at that API. It may also follow the URL, as in http://localhost:8000/v1#NAME."""
    _: KW_ONLY
    budget: int = 10_000
    """The most requests that one run may make. Stored answers are not asked for again, and do not count."""
    retries: int = 5
    """How often a request is repeated, with growing pauses, after a time-out, a rate limit or a server's error."""
    concurrency: int = 4
    """Requests in flight at once."""
    timeout: float = 120.0
    """Seconds to wait for a reply."""
    key_variable: str | None = None
    """The environment variable with the key; by default LIT_MIA_API_KEY, or OPENAI_API_KEY for OpenAI's own API."""
    instruction: str = ""
    """A line to add after each question, such as a request for a short answer."""
    max_answer_tokens: int = 64
    """The longest answer that is asked for."""
    recheck: int = 32
    """How many stored questions a run asks again, to tell whether the name now stands for another model."""
    prompt_logprobs: bool | None = None
    """Whether it gives the log-probabilities of a prompt, as vLLM does. By default that is found out."""
    extra_body: dict[str, Any] = field(default_factory=dict)
    """Further fields of each request for an answer, such as `reasoning_effort`."""
    longest_side: int = LONGEST_SIDE
    """Larger pages are scaled down to this many pixels."""

    family = "endpoint"

    def __post_init__(self) -> None:
        self.deployment = 0
        """How often the model behind the name has been found to have changed."""
        self._asked = self._taken = self._rejected = 0
        self._reasons = False
        self.url, _, named = self.url.partition("#")
        self.model = self.model or named
        address = urlsplit(self.url)
        self._is_openai = (address.scheme, address.netloc) == ("https", "api.openai.com")
        self._query = dict(parse_qsl(address.query, keep_blank_values=True))
        faults = {
            "`url` must start with http:// or https://": address.scheme not in ("http", "https") or not address.netloc,
            "`url` is saved, so it may hold no password or query but api-version; see `key_variable`": (
                "@" in address.netloc or set(self._query) - {"api-version"}
            ),
            "name the model, in `model` or after the URL as URL#NAME": not self.model,
            "`concurrency` must be at least 1": self.concurrency < 1,
            "`retries`, `budget` and `recheck` cannot be negative": min(self.retries, self.budget, self.recheck) < 0,
            "`timeout` must be above 0": not self.timeout > 0,
        }
        refuse(f"API settings: {fault}." for fault, found in faults.items() if found)

    @property
    def name(self) -> str:
        return f"{self.model} at {self.url}"

    @property
    def fingerprint(self) -> str:
        return digest(self.address, self.deployment) if self.deployment else self.address

    @property
    def address(self) -> str:
        """A digest of where and how it is asked."""
        more = [self.extra_body, self.longest_side] if self.extra_body or self.longest_side != LONGEST_SIDE else []
        return digest("endpoint", self.url.rstrip("/"), self.model, self.instruction, self.max_answer_tokens, *more)

    @property
    def batch_size(self) -> int:
        return 16 * self.concurrency

    def offers(self, capability: type[Model]) -> bool:
        return bool(self.prompt_logprobs) if capability is LogProbabilities else super().offers(capability)

    def discover(self, *, needed: bool) -> None:
        """Ask a server that calls itself vLLM, or one whose log-probabilities are `needed`, with a text of our own."""
        if self.prompt_logprobs is not None or self._is_openai or self._query:
            return
        try:
            listed = self._client.with_options(max_retries=0, timeout=10).models.list
            if needed or any(getattr(model, "owned_by", "") == "vllm" for model in listed()):
                self.prompt_logprobs = "rejected" not in self._score(Query("probe", "Say hello.", ("Hello.",)))()
        except openai.OpenAIError, InputError, _Rejected, AttributeError, TypeError, ValueError:
            pass  # it is then audited by its answers, and a server that cannot be reached says so there
        finally:
            self._rejected = 0

    def problems(self, queries: Sequence[Query]) -> list[str]:
        problems = [problem for query in queries if not query.transcript and (problem := tag_problem(query))]
        problems += [
            f"sample {query.id}: a chat API takes no video. Give it frames as images, or record its answers."
            for query in queries
            if any(media.kind == "video" for media in query.media)
        ]
        scored = len(queries) * bool(self.prompt_logprobs)
        needed = scored + len(_distinct([query for query in queries if not query.is_plain_text]))
        if needed > self.budget - self._asked:
            problems.append(
                f"{self.name}: {needed:,} questions are still to ask, and the budget allows "
                f"{self.budget - self._asked:,}. Raise `budget`, or audit fewer questions."
            )
        if self.key_variable and not self._key():
            problems.append(f"{self.name}: the environment variable that `key_variable` names is not set. Set it.")
        if not (self._key().isascii() and self._key().isprintable()):
            problems.append(f"{self.name}: the key holds characters that no key has. Copy it again.")
        return problems

    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        return self._each(_distinct(queries), self._ask, FailedReply("", replies.REJECTED))

    def log_probabilities(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Mapping[str, Any]]]:
        return self._each([[query] for query in queries], self._score, _unscored())

    def release(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _each[Value](
        self, groups: Sequence[list[Query]], request: Callable[[Query], Callable[[], Value]], rejected: Value
    ) -> Iterator[tuple[Query, Value]]:
        """After a failure or Ctrl-C nothing new is asked, but the replies in flight are still handed over."""
        waiting, failures = deque(groups), list[BaseException]()
        flying: dict[Future[Value], list[Query]] = {}
        refused: list[Query] = []
        with ThreadPoolExecutor(self.concurrency) as pool:
            while flying or (waiting and not failures):
                try:
                    while waiting and not failures and len(flying) < self.concurrency:
                        alike = waiting.popleft()
                        send = request(alike[0])  # media are decoded in this thread: PDFs cannot be drawn in several
                        self._spend()
                        flying[pool.submit(send)] = alike
                    arrived = wait(flying, return_when=FIRST_COMPLETED).done
                except BaseException as error:
                    failures.append(error)
                    continue
                for future in arrived:
                    alike, failure = flying.pop(future), future.exception()
                    if isinstance(failure, _Rejected):
                        refused += alike
                    elif failure:
                        failures.append(failure)
                    else:
                        yield from ((query, future.result()) for query in alike)
        if failures:
            raise failures[0]
        yield from ((query, rejected) for query in refused)

    def _spend(self) -> None:
        if self._asked >= self.budget:
            raise InputError(f"{self.name}: the budget of {self.budget:,} questions is spent. Raise `budget`.")
        self._asked += 1

    def _key(self) -> str:
        default = "OPENAI_API_KEY" if self._is_openai else "LIT_MIA_API_KEY"
        return os.environ.get(self.key_variable or default, "").strip()

    @cached_property
    def _client(self) -> Any:
        # Left to itself the client takes OpenAI's key and account from the environment, whatever the host.
        key = self._key() or "none"
        hidden = [] if self._is_openai else ["OpenAI-Organization", "OpenAI-Project"]
        azure = {"api-key": key} if self._query else {}
        return OpenAI(
            base_url=self.url.partition("?")[0],
            api_key=key,
            default_headers={"Authorization": f"Bearer {key}", **dict.fromkeys(hidden, Omit()), **azure},
            default_query=self._query,
            timeout=self.timeout,
            max_retries=self.retries,
        )

    def _request(self, query: Query, *, answered: bool) -> Callable[..., Any]:
        if requests.is_completion(query):
            text = requests.plain_prompt(query) + query.answer * answered
            return partial(self._client.completions.create, model=self.model, prompt=text)
        turns = requests.turns_of(query, self.instruction * (not answered), answered=answered)
        tools = query.transcript.template_arguments.get("tools") if query.transcript else None
        messages = requests.with_media(turns, query.media, self.longest_side)
        return partial(
            self._client.chat.completions.create,
            model=self.model,
            messages=messages,
            **{"tools": tools} if tools else {},
        )

    def _ask(self, query: Query) -> Callable[[], str]:
        return partial(self._guarded, query.id, partial(self._answer, self._request(query, answered=False)))

    def _answer(self, create: Callable[..., Any]) -> str:
        limit = "max_completion_tokens" if self._is_openai else "max_tokens"
        reasons = self._reasons
        usual = {limit: self.max_answer_tokens, "temperature": 0}
        try:
            settings = {"max_completion_tokens": self.max_answer_tokens + REASONING_TOKENS} if reasons else usual
            choice = create(**settings, extra_body=self.extra_body or None).choices[0]
        except openai.BadRequestError as error:
            if reasons or not any(name in str(error) for name in ("temperature", "max_completion_tokens")):
                raise
            self._reasons = True  # a reasoning model takes neither a temperature nor `max_tokens`
            return self._answer(create)
        return _reply(choice)

    def _score(self, query: Query) -> Callable[[], Mapping[str, Any]]:
        create = self._request(query, answered=True)
        as_it_is = {} if requests.is_completion(query) else {"add_generation_prompt": False}

        def score() -> Mapping[str, Any]:
            reply = create(max_tokens=1, temperature=0, extra_body={"prompt_logprobs": 0, **as_it_is})
            given = getattr(reply, "prompt_logprobs", None) or reply.choices[0].prompt_logprobs
            return requests.scored_tokens(query, given) or _unscored()

        return partial(self._guarded, query.id, score)

    def _guarded[Value](self, sample: str, send: Callable[[], Value]) -> Value:
        def failure(what: str, remedy: str) -> InputError:
            return InputError(f"{self.name}: {what} for sample {sample}. {remedy} Answers so far are kept.")

        # A server's own message may quote the key or the document, so only its status is passed on.
        try:
            result = send()
        except openai.APIStatusError as error:
            self._rejected += 1
            if error.status_code in BAD_SAMPLE and (self._taken or self._rejected < REJECTIONS_AT_FIRST):
                raise _Rejected from None
            raise failure(f"status {error.status_code}", _REMEDIES.get(error.status_code, "Run it again.")) from None
        except openai.APITimeoutError:
            raise failure(f"no reply within {self.timeout:g} s", "Raise `timeout`, or lower `concurrency`.") from None
        except openai.APIConnectionError:
            raise failure("no connection", "Check `url`, and that the server runs.") from None
        except AttributeError, IndexError, KeyError, TypeError, ValueError:
            raise failure("a reply with no message", "Check that `url` is a chat API, and run it again.") from None
        self._taken += 1
        return result


def _unscored() -> dict[str, Any]:
    return {"log_p": np.array([np.nan]), "rejected": True}


def _reply(choice: Any) -> str:
    message = getattr(choice, "message", None)
    content = choice.text if message is None else message.content
    parts = content if isinstance(content, list) else [{"text": content}]
    answer = "".join(part.get("text") or "" for part in parts).strip()
    if getattr(message, "refusal", None):
        return FailedReply(answer, replies.REFUSED)
    if not answer and (thought := getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None)):
        answer = f"<think>{thought}"
    cause = {"length": replies.CUT_OFF, "content_filter": replies.FILTERED}.get(choice.finish_reason)
    return FailedReply(answer, cause) if cause else answer


def _distinct(queries: Sequence[Query]) -> list[list[Query]]:
    """The queries, with those that make the same request together."""
    alike = defaultdict(list)
    for query in queries:
        alike[query.prompt, query.media, query.transcript].append(query)
    return list(alike.values())
