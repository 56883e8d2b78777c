"""A target behind an OpenAI-compatible API."""

import base64
import io
import os
import wave
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from lit_mia.data.media import load_audio, load_image
from lit_mia.errors import InputError, refuse
from lit_mia.hashing import digest
from lit_mia.metrics import replies
from lit_mia.models.base import FailedReply, Generation
from lit_mia.models.chat.dialogue import MEDIA_TAG, tag_problem
from lit_mia.sample import Media, Query

AUDIO_RATE = 16_000
Part = dict[str, Any]
_KEY_REMEDY = "Check the key, and that `key_variable` names the environment variable that holds it."
_REMEDIES = {
    400: "Check that the model takes these media, `max_tokens` and a temperature of 0; the server's log says more.",
    401: _KEY_REMEDY,
    403: _KEY_REMEDY,
    404: "Check `model`, and that `url` is the API's root, which usually ends in /v1.",
    429: "Lower `concurrency`, raise `retries`, or check the account's quota.",
}


@dataclass(eq=False)
class Endpoint(Generation):
    """An OpenAI-compatible chat API. Each question is sent to it with its images and recordings."""

    url: str
    """The API's root, such as http://localhost:8000/v1."""
    model: str = ""
    """The model's name at that API. It may also follow the URL, as in http://localhost:8000/v1#NAME."""
    _: KW_ONLY
    budget: int = 10_000
    """The most questions that one run may ask. Stored answers are not asked for again, and do not count."""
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

    family = "endpoint"

    def __post_init__(self) -> None:
        self.deployment = 0
        """How often the model behind the name has been found to have changed."""
        self._asked = 0
        self.url, _, named = self.url.partition("#")
        self.model = self.model or named
        address = urlsplit(self.url)
        self._is_openai = (address.scheme, address.netloc) == ("https", "api.openai.com")
        faults = {
            "`url` must start with http:// or https://": address.scheme not in ("http", "https") or not address.netloc,
            "`url` is saved with the results, so it may hold no password or query; see `key_variable`": (
                "@" in address.netloc or bool(address.query)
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
        return digest("endpoint", self.url.rstrip("/"), self.model, self.instruction, self.max_answer_tokens)

    @property
    def batch_size(self) -> int:
        return 16 * self.concurrency

    def problems(self, queries: Sequence[Query]) -> list[str]:
        problems = [problem for query in queries if (problem := tag_problem(query))]
        problems += [
            f"sample {query.id}: a chat API takes no video. Give it frames as images, or record its answers."
            for query in queries
            if any(media.kind == "video" for media in query.media)
        ]
        if (needed := len(_distinct(queries))) > self.budget - self._asked:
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
        """After a failure or Ctrl-C nothing new is asked, but the replies in flight are still handed over."""
        waiting = deque(_distinct(queries))
        flying: dict[Future[str], list[Query]] = {}
        failures: list[BaseException] = []
        with ThreadPoolExecutor(self.concurrency) as pool:
            while flying or (waiting and not failures):
                try:
                    while waiting and not failures and len(flying) < self.concurrency:
                        alike = waiting.popleft()
                        content = self._content(alike[0])  # in this thread, since PDFs cannot be drawn in several
                        self._spend()
                        flying[pool.submit(self._ask, self._client, alike[0].id, content)] = alike
                    arrived = wait(flying, return_when=FIRST_COMPLETED).done
                except BaseException as error:
                    failures.append(error)
                    continue
                for future in arrived:
                    alike = flying.pop(future)
                    if failure := future.exception():
                        failures.append(failure)
                    else:
                        yield from ((query, future.result()) for query in alike)
        if failures:
            raise failures[0]

    def release(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _spend(self) -> None:
        if self._asked >= self.budget:
            raise InputError(f"{self.name}: the budget of {self.budget:,} questions is spent. Raise `budget`.")
        self._asked += 1

    def _key(self) -> str:
        default = "OPENAI_API_KEY" if self._is_openai else "LIT_MIA_API_KEY"
        return os.environ.get(self.key_variable or default, "").strip()

    @cached_property
    def _client(self) -> Any:
        from openai import Omit, OpenAI

        # Left to itself the client takes OpenAI's key and account from the environment, whatever the host.
        key = self._key() or "none"
        hidden = [] if self._is_openai else ["OpenAI-Organization", "OpenAI-Project"]
        headers = {"Authorization": f"Bearer {key}", **dict.fromkeys(hidden, Omit())}
        return OpenAI(
            base_url=self.url, api_key=key, default_headers=headers, timeout=self.timeout, max_retries=self.retries
        )

    def _content(self, query: Query) -> str | list[Part]:
        text = "\n".join(filter(None, [query.prompt, self.instruction]))
        if not query.media:
            return text
        pieces = MEDIA_TAG.split(text)[::2]
        if len(pieces) == 1:
            pieces = [""] * len(query.media) + pieces
        parts = [{"type": "text", "text": pieces[0]}]
        for media, piece in zip(query.media, pieces[1:], strict=True):
            parts += [_inline(media), {"type": "text", "text": piece}]
        return [part for part in parts if part.get("text") != ""]

    def _ask(self, client: Any, sample: str, content: str | list[Part]) -> str:
        import openai

        def failure(what: str, remedy: str) -> InputError:
            return InputError(f"{self.name}: {what} for sample {sample}. {remedy} Answers so far are kept.")

        limit = {"max_completion_tokens" if self._is_openai else "max_tokens": self.max_answer_tokens}
        # A server's own message may quote the key or the document, so only its status is passed on.
        try:
            reply = client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": content}], temperature=0, **limit
            )
            choice = reply.choices[0]
            answer = (choice.message.content or "").strip()
        except openai.APIStatusError as error:
            raise failure(f"status {error.status_code}", _REMEDIES.get(error.status_code, "Run it again.")) from None
        except openai.APITimeoutError:
            raise failure(f"no reply within {self.timeout:g} s", "Raise `timeout`, or lower `concurrency`.") from None
        except openai.APIConnectionError:
            raise failure("no connection", "Check `url`, and that the server runs.") from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise failure("a reply with no message", "Check that `url` is a chat API, and run it again.") from None
        if getattr(choice.message, "refusal", None):
            return FailedReply(answer, replies.REFUSED)
        cause = {"length": replies.CUT_OFF, "content_filter": replies.FILTERED}.get(choice.finish_reason)
        return FailedReply(answer, cause) if cause else answer


def _distinct(queries: Sequence[Query]) -> list[list[Query]]:
    """The queries, with those that make the same request together."""
    alike = defaultdict(list)
    for query in queries:
        alike[query.prompt, query.media].append(query)
    return list(alike.values())


def _inline(media: Media) -> Part:
    """The decoded medium, so that its edits are sent and its file's metadata are not."""
    file = io.BytesIO()
    if media.kind == "image":
        load_image(media).save(file, "PNG", icc_profile=None)
        return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + _base64(file)}}
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 2, AUDIO_RATE, 0, "NONE", ""))
        recording.writeframes((load_audio(media, AUDIO_RATE).clip(-1, 1) * 32767).astype("<i2").tobytes())
    return {"type": "input_audio", "input_audio": {"data": _base64(file), "format": "wav"}}


def _base64(file: io.BytesIO) -> str:
    return base64.b64encode(file.getvalue()).decode()
