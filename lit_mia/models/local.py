"""Checkpoints that run on this machine, and can be trained."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.extras import import_bitsandbytes_offline
from lit_mia.hashing import digest
from lit_mia.metrics.replies import CUT_OFF
from lit_mia.models.base import Access, FailedReply, Generation, Gradients
from lit_mia.models.checkpoints import adapters, folders
from lit_mia.models.feature_cache import FeatureCache
from lit_mia.models.spelling import Spelling
from lit_mia.models.tensors import Tokens
from lit_mia.sample import Query, Scope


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

    def weight_sources(self) -> list[str]:
        """Those of them that count as a whole."""
        return self.sources()

    @property
    def is_quantized(self) -> bool:
        return False

    @property
    def places_itself(self) -> bool:
        """Whether loading decides its weights' devices and types, so that they cannot be moved."""
        return False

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
        sources = [*self.weight_sources(), *filter(None, [self.adapter])]
        settings = {name: value for name, value in self.effective_settings().items() if value not in sources}
        del settings["trust_remote_code"]
        settings["dtype"] = self.precision
        if self.adapter and adapters.adapts_embeddings(self.adapter):
            settings["embeddings"] = "untied"
        return digest(self.family, settings, [folders.content_digest(source) for source in sources])

    @cached_property
    def network(self) -> nn.Module:  # type: ignore[override]
        return self.loaded()

    def loaded(self, *, merge: bool = True) -> nn.Module:
        """A new network. Unless `merge` is off, its adapter is merged wherever that loses nothing."""
        if self.adapter or self.is_quantized:
            import_bitsandbytes_offline()
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            network = self.load() if self.places_itself else self._in_own_precision(self.load())
            if self.adapter:
                # Half precision would round most of a small change away, so there the adapter stays apart.
                network = adapters.adapted(
                    network, self.adapter, merge=merge and not (self.is_half_precision or self.places_itself)
                )
            return (network if self.places_itself else network.to(self.device)).eval()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Without dropout for a moment, and with no effect on the random numbers of training."""
        training = [module for module in self.network.modules() if module.training]
        self.network.eval()
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            for module in training:
                module.training = True

    def _in_own_precision(self, network: nn.Module) -> nn.Module:
        dtype = getattr(torch, self.dtype)
        if not self.is_half_precision:
            return network.to(dtype)
        for weight in network.parameters():  # buffers, such as rotary frequencies, need their digits
            weight.data = weight.data.to(dtype)
        return network

    def to(self, device: torch.device) -> None:
        if self.places_itself and device != self.device:
            self.release()
        self.device = device
        if "network" in vars(self) and not self.places_itself:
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

    def finite(self, query: Query, logits: Tensor) -> Tensor:
        """The logits, or an error: a model that overflows would otherwise pass for one that remembers nothing."""
        if logits.amax(-1).isfinite().all():
            return logits
        overflows = self.dtype == "float16"
        remedy = (
            "Set `dtype` to float32 or bfloat16" if overflows else "Some weights may be NaN; restore the checkpoint"
        )
        raise InputError(f"{self.name}: its logits for sample {query.id} are not finite in {self.dtype}. {remedy}.")

    def shares_tokens(self, other: LocalModel) -> bool:
        """Whether both split an answer into the same tokens, as a model and its base do."""
        return self.family == other.family and len({folders.vocabulary_size(m.path) for m in (self, other)}) == 1

    def preview(self, query: Query, scope: Scope) -> list[tuple[str, bool]]:
        return [(query.prompt, False), (self.tokenizer.decode(self.scored_tokens(query)), True)]

    def pieces(self, query: Query, measured: Mapping[str, Any]) -> list[str]:
        return self._spelling(measured["token"].tolist() if "token" in measured else self.scored_tokens(query))

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.tokenizer)

    def has_unknown(self, tokens: Tokens) -> bool:
        return self.tokenizer.unk_token_id in set(tokens) - self.stop_tokens
