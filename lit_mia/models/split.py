"""A forward pass in stages, so that the fast paths can keep what does not change and run only the rest."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lit_mia.hashing import digest
from lit_mia.models import greedy
from lit_mia.models.feature_cache import MediaFeatures
from lit_mia.models.hardware import unrounded
from lit_mia.models.local import LocalModel
from lit_mia.models.tensors import Tokens, answer_losses, at_least_single
from lit_mia.sample import Query

HEAD_ROWS = 1024
"""About how many positions' logits are held at once."""


@dataclass
class Context:
    """All that precedes the answer for one query, without padding, so that it cannot depend on a batch."""

    prompt: Tensor
    """The decoder's own input: token ids [length] or embeddings [length, width]."""
    memory: Tensor | None = None
    """The encoder's output [length, width], in an encoder-decoder."""
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def requires_grad(self) -> bool:
        return self.prompt.requires_grad or (self.memory is not None and self.memory.requires_grad)

    def detached(self) -> Context:
        return Context(self.prompt.detach(), None if self.memory is None else self.memory.detach(), self.extras)


class SplitForward(LocalModel):
    """A family supplies three stages: encode the media, encode the prompt, and run the decoder."""

    noun = "a forward pass in stages"

    @abstractmethod
    def answer_tokens(self, answer: str) -> list[int]:
        """An answer's tokens, the closing one included."""

    @abstractmethod
    def encode_media(self, query: Query, pixels: Tensor | None = None) -> MediaFeatures:
        """The work shared by queries with one `media_key`. Given pixels stand in for the query's own."""

    @abstractmethod
    def encode(self, queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[Context]: ...

    @abstractmethod
    def run_decoder(self, contexts: Sequence[Context], tokens: Sequence[Tokens], cache: Any = None) -> Tensor:
        """Final states [batch, positions, width] of each prompt and its tokens, padded on the right.

        With a cache, run only the positions that it does not hold yet, and add them to it.
        """

    @abstractmethod
    def new_cache(self) -> Any:
        """An empty transformers cache that can be cropped to any length."""

    # What a family may change

    @property
    def frozen_media_encoder(self) -> bool:
        """Whether `encode_media` uses frozen weights only, so that its results can be kept."""
        return False

    def encode_media_batch(self, queries: Sequence[Query], pixels: Sequence[Tensor]) -> list[MediaFeatures]:
        """`encode_media` for IG, where each query has pixels of its own."""
        return [self.encode_media(query, own) for query, own in zip(queries, pixels, strict=True)]

    def media_encoder_fingerprint(self) -> str:
        """With a frozen media encoder, a digest of all that `encode_media` depends on besides the media."""
        return self.fingerprint

    def head(self, states: Tensor) -> Tensor:
        """Logits from final states."""
        return self.layer("head")(states)

    def tail(self, residual: Tensor, output: Tensor) -> Tensor:
        """Final states from the last feed-forward layer's output and the stream that it is added to."""
        return self.layer("final_norm")(residual + output)

    @property
    def banned_token(self) -> int | None:
        """A token that greedy decoding never gives."""
        return None

    # Derived once for all families

    def scored_tokens(self, query: Query) -> list[int]:
        return self.answer_tokens(query.answer)

    def top_tokens(self, logits: Tensor) -> Tensor:
        if (banned := self.banned_token) is not None:
            logits = logits.detach().index_fill(-1, torch.tensor(banned, device=logits.device), -torch.inf)
        return logits.argmax(-1)

    def wants_preprocessing(self, query: Query) -> bool:
        return bool(query.media) and not self.feature_cache.holds(query)

    def open_feature_cache(self) -> None:
        if self.feature_cache.store and self.frozen_media_encoder and not self.feature_cache.name:
            self.feature_cache.name = "features-" + digest(self.media_encoder_fingerprint(), self.precision)

    def media_features(self, queries: Sequence[Query]) -> list[MediaFeatures]:
        """Media are encoded once for all questions about them, and by a frozen encoder once for good."""
        features: dict[Hashable, MediaFeatures] = {}
        for query in queries:
            if (key := self.media_key(query)) not in features:
                frozen = query.media and self.frozen_media_encoder
                features[key] = self._kept_features(query) if frozen else self.encode_media(query)
        return [features[self.media_key(query)] for query in queries]

    def _kept_features(self, query: Query) -> MediaFeatures:
        self.open_feature_cache()
        if (kept := self.feature_cache.read(query)) is not None:
            return {name: self.placed(v) if v.is_floating_point() else v.to(self.device) for name, v in kept.items()}
        # Kept features outlive the mixed precision of whichever training run first asked for them.
        with torch.no_grad(), unrounded(self.device):
            features = self.encode_media(query)
        self.feature_cache.write(query, features)
        return features

    def contexts(self, queries: Sequence[Query]) -> list[Context]:
        return self.encode(queries, self.media_features(queries))

    def answer_states(self, contexts: Sequence[Context], answers: Sequence[Tokens]) -> list[Tensor]:
        """For each answer, the final states [tokens, width] that predict its tokens."""
        states = self.run_decoder(contexts, [answer[:-1] for answer in answers])
        return [
            row[len(context.prompt) - 1 :][: len(answer)]
            for row, context, answer in zip(states, contexts, answers, strict=True)
        ]

    def logits_of(self, states: Sequence[Tensor]) -> Iterator[Tensor]:
        """Short answers share one projection to the vocabulary."""
        waiting: list[Tensor] = []
        for count, own in enumerate(states, 1):
            waiting.append(own)
            if count == len(states) or sum(map(len, waiting)) >= HEAD_ROWS:
                yield from at_least_single(self.head(torch.cat(waiting))).split([len(rows) for rows in waiting])
                waiting = []

    def answer_logits(self, contexts: Sequence[Context], answers: Sequence[Tokens]) -> list[Tensor]:
        return list(self.logits_of(self.answer_states(contexts, answers)))

    def logits(self, queries: Sequence[Query]) -> Iterator[Tensor]:
        return self.logits_of(self.answer_states(self.contexts(queries), list(map(self.scored_tokens, queries))))

    def losses(self, queries: Sequence[Query]) -> Tensor:
        answers = list(map(self.scored_tokens, queries))
        states = torch.cat(self.answer_states(self.contexts(queries), answers))
        return answer_losses(at_least_single(self.head(states)), answers)

    @torch.no_grad()
    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        contexts = self.contexts(queries)
        states = self.answer_states(contexts, list(map(self.scored_tokens, queries)))
        return zip(queries, self.greedy_answers(queries, contexts, states), strict=True)

    def greedy_answers(
        self, queries: Sequence[Query], contexts: Sequence[Context], states: Sequence[Tensor]
    ) -> list[str]:
        """From the states along each true answer. An answer that the model agrees with costs nothing more."""
        pairs = zip(queries, map(self.finite, queries, self.logits_of(states), strict=True), strict=True)
        prefixes = [greedy.certain_prefix(self.scored_tokens(q), self.top_tokens(own).tolist()) for q, own in pairs]
        return [self.reply(tokens) for tokens in self.finish(contexts, prefixes)]

    def ended(self, tokens: Tokens) -> list[int] | None:
        """The whole answer, if these greedy tokens reach its end."""
        return greedy.ended(tokens, self.stop_tokens, self.max_answer_tokens)

    def finish(self, contexts: Sequence[Context], prefixes: Sequence[Tokens]) -> list[list[int]]:
        """Continue each greedy prefix to its end."""

        def next_tokens(rows: Sequence[int], known: Sequence[Tokens], cache: Any) -> Tensor:
            return self.top_tokens(self.head(self.run_decoder([contexts[row] for row in rows], known, cache)[:, -1]))

        starts = [len(context.prompt) for context in contexts]
        return greedy.finish(starts, prefixes, self.ended, self.new_cache, next_tokens)
