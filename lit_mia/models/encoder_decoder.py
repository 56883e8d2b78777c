"""What VT5, Donut and Pix2Struct share: a decoder that attends to an encoded page."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
lazy from transformers import DynamicCache, EncoderDecoderCache

from lit_mia.models.split import Context, SplitForward
from lit_mia.models.tensors import Tokens, padded
from lit_mia.sample import Query


class EncoderDecoder(SplitForward):
    @property
    @abstractmethod
    def decoder(self) -> nn.Module:
        """The transformers decoder, without the output layer."""

    def query_wise(self) -> list[nn.Module]:
        return [self.decoder]

    def decoder_states(self, **inputs: Any) -> Tensor:
        return self.decoder(**inputs).last_hidden_state

    def run_decoder(self, contexts: Sequence[Context], tokens: Sequence[Tokens], cache: Any = None) -> Tensor:
        done = 0 if cache is None else cache.get_seq_length()
        rows = [torch.tensor([*c.prompt.tolist(), *row][done:]) for c, row in zip(contexts, tokens, strict=True)]
        # The cache keeps the length that it was filled at, also after its longest row has left the batch.
        length = 0 if cache is None else cache.cross_attention_cache.get_seq_length()
        memory, memory_mask = padded([cast(Tensor, context.memory) for context in contexts], length)
        return self.decoder_states(
            input_ids=padded(rows)[0].to(memory.device),  # padding comes last, where no real position attends to it
            encoder_hidden_states=memory,
            encoder_attention_mask=memory_mask,
            cache=cache,
            use_cache=cache is not None,
        )

    def new_cache(self) -> Any:
        return EncoderDecoderCache(DynamicCache(), DynamicCache())

    def problems(self, queries: Sequence[Query]) -> list[str]:
        return [
            f"sample {query.id}: {self.family} reads page images and nothing else. Give it an `image`."
            for query in queries
            if {media.kind for media in query.media} != {"image"}
        ] + [
            f"sample {query.id}: {self.family} reads no conversations. Give it a `question` and an `answer`."
            for query in queries
            if query.transcript
        ]
