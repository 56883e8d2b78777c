"""Checkpoints that run on this machine, and can be trained."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.metrics.replies import CUT_OFF
from lit_mia.models.base import Access, FailedReply, Generation, Gradients
from lit_mia.models.checkpoints import adapters, folders
from lit_mia.models.feature_cache import FeatureCache
from lit_mia.models.tensors import Tokens
from lit_mia.sample import Query


def optional(default: Any) -> Any:
    """A setting that is left out of fingerprints and manifests until it is changed."""
    return field(default=default, metadata={"optional": True})


@dataclass(frozen=True)
class ProbeDefaults:
    """A family's settings for DocMIA's probe."""

    layer_tau: float = 1e-4
    pixel_tau: float = 1e-4
    pixel_rate: float = 1e-3
    paper_taus: tuple[float, float] = (1e-4, 1e-4)
    """For a layer and for the pixels, from the paper's Table 7."""


@dataclass(eq=False)
class LocalModel(Generation, Gradients):
    """A checkpoint that runs on this machine."""

    path: str
    """A hub id or a folder."""
    _: KW_ONLY
    adapter: str | None = None
    """A PEFT adapter to put on it."""
    dtype: Literal["float32", "bfloat16", "float16", "float64"] = "float32"
    """The precision of the weights and of all measuring."""
    max_answer_tokens: int = 64
    """The longest answer that is generated. Losses always cover the whole answer."""
    trust_remote_code: bool = False
    """Let code that ships with the checkpoint run."""

    level, noun = Access.WEIGHTS, "weights"
    probe_defaults: ClassVar[ProbeDefaults] = ProbeDefaults()
    needs_ocr: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.feature_cache = FeatureCache()
        self.device = torch.device("cpu")
        self.prefetched: dict[Hashable, Any] = {}
        """By `media_key`, what a loader has preprocessed for the batch in hand."""

    # What a family supplies, beside `scored_tokens`, `logits` and `answer_each`

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        """Whether a checkpoint with this config.json belongs to the family."""
        return False

    @abstractmethod
    def load(self) -> nn.Module:
        """Read the weights, leaving `requires_grad` on those that full fine-tuning trains."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the network and its processors, so that `folder` serves as a `path`."""

    @property
    @abstractmethod
    def tokenizer(self) -> Any: ...

    # What a family may change

    @property
    def layers(self) -> dict[str, str]:
        """Module names by role: last_fc1, last_fc2, last_norm, middle_fc1, middle_fc2, final_norm and head."""
        return {}

    @property
    def lora_targets(self) -> str:
        """A pattern for the names of the layers that LoRA adapts by default."""
        return "all-linear"

    def preprocess(self, query: Query) -> Any:
        """Decode and process a query's media. It runs in a loader's worker, so it may use no weights or device."""
        return None

    def open_feature_cache(self) -> None:
        """Name the cache of a frozen media encoder's outputs, if it has one."""

    def wants_preprocessing(self, query: Query) -> bool:
        return bool(query.media)

    def media_key(self, query: Query) -> Hashable:
        """Queries with equal keys share their preprocessed and encoded media."""
        return query.media

    def pixels(self, query: Query) -> Tensor | None:
        """The processed media, which IG moves."""
        return None

    def shown(self, pixels: Tensor) -> AbstractContextManager[None]:
        """A context within which these stand in for any query's own `pixels`."""
        raise InputError(f"{self.name}: its media cannot be optimised. Leave out `ig`.")

    def query_wise(self) -> list[nn.Module]:
        """Modules whose linear layers get a row for each query, in order or as `BATCH_ROWS` says, and mix none."""
        return []

    def sources(self) -> list[str]:
        """The checkpoints that it is built from."""
        return [self.path]

    def effective_settings(self) -> dict[str, Any]:
        """The settings that decide its measurements, with those left open filled in."""
        return self.settings

    @property
    def stop_tokens(self) -> set[int]:
        return {self.tokenizer.eos_token_id}

    def text(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True).strip()

    # Derived once for all families

    @property
    def name(self) -> str:
        return self.adapter or self.path

    @property
    def batch_size(self) -> int:
        return 64 if self.device.type == "cuda" else 32

    @property
    def settings(self) -> dict[str, Any]:
        values = ((setting, getattr(self, setting.name)) for setting in fields(self) if setting.init)
        return {s.name: value for s, value in values if not (s.metadata.get("optional") and value == s.default)}

    @property
    def is_half_precision(self) -> bool:
        return self.dtype in ("bfloat16", "float16")

    @property
    def precision(self) -> str:
        """How its numbers are held, for cache keys."""
        return f"{self.dtype}, with float32 buffers and adapters" if self.is_half_precision else self.dtype

    @cached_property
    def fingerprint(self) -> str:
        sources = [*self.sources(), *filter(None, [self.adapter])]
        settings = {name: value for name, value in self.effective_settings().items() if value not in sources}
        del settings["trust_remote_code"]
        settings["dtype"] = self.precision
        if self.adapter and adapters.adapts_embeddings(self.adapter):
            settings["embeddings"] = "untied"
        return digest(self.family, settings, [folders.content_digest(source) for source in sources])

    @cached_property
    def network(self) -> nn.Module:  # type: ignore[override]
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            network = self._in_own_precision(self.load())
            if self.adapter:
                # Half precision would round most of a small change away, so there the adapter stays apart.
                network = adapters.adapted(network, self.adapter, merge=not self.is_half_precision)
            return network.to(self.device).eval()

    def _in_own_precision(self, network: nn.Module) -> nn.Module:
        dtype = getattr(torch, self.dtype)
        if not self.is_half_precision:
            return network.to(dtype)
        for weight in network.parameters():  # buffers, such as rotary frequencies, need their digits
            weight.data = weight.data.to(dtype)
        return network

    def to(self, device: torch.device) -> None:
        self.device = device
        if "network" in vars(self):
            self.network.to(device)

    def release(self) -> None:
        vars(self).pop("network", None)

    def reply(self, tokens: Tokens) -> str:
        """The text of generated tokens, marked if they did not reach an end."""
        return self.text(tokens) if self.stop_tokens & set(tokens) else FailedReply(self.text(tokens), CUT_OFF)

    def preprocessed(self, query: Query) -> Any:
        key = self.media_key(query)
        return self.prefetched[key] if key in self.prefetched else self.preprocess(query)

    def placed(self, values: Tensor) -> Tensor:
        return values.to(self.device, getattr(torch, self.dtype))

    def layer(self, name: str) -> nn.Module:
        """A module by its role or its full name."""
        return self.network.get_submodule(self.layers.get(name, name))

    def own_weights(self, name: str) -> dict[str, Tensor]:
        """A module's own weights by their full names, without those of an adapter on it."""
        layer, prefix = self.layer(name), self.layers.get(name, name)
        if hasattr(layer, "base_layer"):
            layer, prefix = layer.get_submodule("base_layer"), f"{prefix}.base_layer"
        return dict(layer.named_parameters(prefix, recurse=False))

    def finite(self, queries: Sequence[Query], logits: Iterator[Tensor]) -> Iterator[Tensor]:
        """The logits, or an error: a model that overflows would otherwise pass for one that remembers nothing."""
        for query, own in zip(queries, logits, strict=True):
            if not own.amax(-1).isfinite().all():
                remedy = (
                    "Set the model's `dtype` to float32 or bfloat16"
                    if self.dtype == "float16"
                    else "Some of its weights may be NaN; restore the checkpoint"
                )
                raise InputError(
                    f"{self.name}: its logits for sample {query.id} are not finite in {self.dtype}. {remedy}."
                )
            yield own

    def shares_tokens(self, other: "LocalModel") -> bool:
        """Whether both split an answer into the same tokens, as a model and its base do."""
        return self.family == other.family and len({folders.vocabulary_size(m.path) for m in (self, other)}) == 1

    def has_unknown(self, tokens: Tokens) -> bool:
        return self.tokenizer.unk_token_id in set(tokens) - self.stop_tokens
