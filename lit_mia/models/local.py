"""Models whose weights we hold. A family supplies four steps: pixels, see, encode and run the decoder."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from lit_mia.hashing import digest
from lit_mia.models import folders, greedy
from lit_mia.models.base import Access, Model
from lit_mia.models.sights import Sight, Sights
from lit_mia.models.tensors import Tokens, answer_losses, at_least_single
from lit_mia.sample import Query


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

    def detached(self) -> "Context":
        return Context(self.prompt.detach(), None if self.memory is None else self.memory.detach(), self.extras)


@dataclass(frozen=True)
class ProbeDefaults:
    """A family's settings for DocMIA's probe."""

    layer_tau: float = 1e-4
    pixel_tau: float = 1e-4
    pixel_rate: float = 1e-3


@dataclass(eq=False)
class LocalModel(Model):
    """A checkpoint that runs on this machine."""

    path: str
    """A hub id or a folder."""
    _: KW_ONLY
    adapter: str | None = None
    """A PEFT adapter to merge into it."""
    dtype: Literal["float32", "bfloat16", "float16", "float64"] = "float32"
    """The precision of the weights and of all measuring."""
    max_answer_tokens: int = 64
    """The longest answer that is generated. Losses always cover the whole answer."""
    trust_remote_code: bool = False
    """Let code that ships with the checkpoint run."""

    family: ClassVar[str]
    probe_defaults: ClassVar[ProbeDefaults] = ProbeDefaults()
    frozen_sight: ClassVar[bool] = False
    """Whether `see` uses frozen weights only, so that its results can be kept."""
    needs_ocr: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.sights = Sights()
        self.device = torch.device("cpu")

    # What a family supplies

    @classmethod
    @abstractmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        """Whether a checkpoint with this config.json belongs to the family."""

    @abstractmethod
    def load(self) -> nn.Module:
        """Read the weights, leaving `requires_grad` on those that full fine-tuning trains."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the network and its processors, so that `folder` serves as a `path`."""

    @property
    @abstractmethod
    def tokenizer(self) -> Any: ...

    @abstractmethod
    def answer_tokens(self, answer: str) -> list[int]:
        """The tokens that the loss covers, the closing one included."""

    @abstractmethod
    def pixels(self, query: Query) -> Tensor | None:
        """The processed media, which IG moves."""

    @abstractmethod
    def see(self, query: Query, pixels: Tensor | None = None) -> Sight:
        """The work shared by queries with one `sight_key`. Given pixels stand in for the query's own."""

    @abstractmethod
    def encode(self, queries: Sequence[Query], sights: Sequence[Sight]) -> list[Context]: ...

    @abstractmethod
    def run_decoder(self, contexts: Sequence[Context], tokens: Sequence[Tokens], cache: Any = None) -> Tensor:
        """Final states [batch, positions, width] of each prompt and its tokens, padded on the right.

        With a cache, run only the positions that it does not hold yet, and add them to it.
        """

    @abstractmethod
    def new_cache(self) -> Any:
        """An empty transformers cache that can be cropped to any length."""

    @property
    @abstractmethod
    def layers(self) -> dict[str, str]:
        """Module names by role: last_fc1, last_fc2, last_norm, middle_fc1, middle_fc2, final_norm and head."""

    @property
    @abstractmethod
    def lora_targets(self) -> str:
        """A pattern for the names of the language model's query and value projections."""

    # What a family may change

    def see_all(self, queries: Sequence[Query], pixels: Sequence[Tensor]) -> list[Sight]:
        """`see` for IG, where each query has pixels of its own."""
        return [self.see(query, own) for query, own in zip(queries, pixels, strict=True)]

    def sight_key(self, query: Query) -> Hashable:
        return query.media

    def sight_fingerprint(self) -> str:
        """With a frozen sight, a digest of all that `see` depends on besides the media."""
        return self.fingerprint

    def query_wise(self) -> list[nn.Module]:
        """Modules whose linear layers get a row for each query, in order or as `BATCH_ROWS` says, and mix none."""
        return []

    def cuts(self, query: Query) -> bool:
        """Whether the query is longer than the model reads."""
        return False

    def sources(self) -> list[str]:
        """The checkpoints that it is built from."""
        return [self.path]

    @property
    def stop_tokens(self) -> set[int]:
        return {self.tokenizer.eos_token_id}

    def text(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True).strip()

    def head(self, states: Tensor) -> Tensor:
        """Logits from final states."""
        return self.layer("head")(states)

    def tail(self, residual: Tensor, output: Tensor) -> Tensor:
        """Final states from the last feed-forward layer's output and the stream that it is added to."""
        return self.layer("final_norm")(residual + output)

    # Derived once for all families

    @property
    def name(self) -> str:
        return self.adapter or self.path

    @property
    def access(self) -> Access:
        return Access.WEIGHTS

    @property
    def batch_size(self) -> int:
        return 64 if self.device.type == "cuda" else 32

    @property
    def settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self) if setting.init}

    @cached_property
    def fingerprint(self) -> str:
        sources = [*self.sources(), *filter(None, [self.adapter])]
        settings = {name: value for name, value in self.settings.items() if value not in sources}
        settings.pop("trust_remote_code")
        return digest(self.family, settings, [folders.content_digest(source) for source in sources])

    @cached_property
    def network(self) -> nn.Module:
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            network = self.load()
            if self.adapter:
                network = folders.merge_adapter(network, self.adapter)
            return network.to(self.device, getattr(torch, self.dtype)).eval()

    def to(self, device: torch.device) -> None:
        self.device = device
        if "network" in vars(self):
            self.network.to(device)

    def release(self) -> None:
        vars(self).pop("network", None)

    def layer(self, name: str) -> nn.Module:
        """A module by its role or its full name."""
        return self.network.get_submodule(self.layers.get(name, name))

    def contexts(self, queries: Sequence[Query]) -> list[Context]:
        return self.encode(queries, self.sights.of(self, queries))

    def answer_states(self, contexts: Sequence[Context], answers: Sequence[Tokens]) -> list[Tensor]:
        """For each answer, the final states [tokens, width] that predict its tokens."""
        states = self.run_decoder(contexts, [answer[:-1] for answer in answers])
        return [
            row[len(context.prompt) - 1 :][: len(answer)]
            for row, context, answer in zip(states, contexts, answers, strict=True)
        ]

    def answer_logits(self, contexts: Sequence[Context], answers: Sequence[Tokens]) -> list[Tensor]:
        logits = self.head(torch.cat(self.answer_states(contexts, answers)))
        return list(at_least_single(logits).split([len(answer) for answer in answers]))

    def losses(self, queries: Sequence[Query]) -> Tensor:
        """Each query's own loss."""
        answers = [self.answer_tokens(query.answer) for query in queries]
        return answer_losses(torch.cat(self.answer_logits(self.contexts(queries), answers)), answers)

    @torch.no_grad()
    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        contexts = self.contexts(queries)
        answers = [self.answer_tokens(query.answer) for query in queries]
        texts = greedy.answers(self, contexts, answers, self.answer_logits(contexts, answers))
        return zip(queries, texts, strict=True)

    def shares_tokens(self, other: "LocalModel") -> bool:
        """Whether both split an answer into the same tokens, as a model and its base do."""
        return self.family == other.family and len({folders.vocabulary_size(m.path) for m in (self, other)}) == 1

    def has_unknown(self, tokens: Tokens) -> bool:
        """Whether the tokens stand for some text that the tokenizer cannot spell."""
        return self.tokenizer.unk_token_id in set(tokens) - self.stop_tokens
