"""A transformers checkpoint's files and weights, with the tokenizer and processor that it was trained with."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from torch import nn
lazy from transformers import AutoConfig, AutoProcessor, AutoTokenizer

from lit_mia.extras import missing_extra
from lit_mia.models.checkpoints import adapters, folders
from lit_mia.models.generic import layers, loading
from lit_mia.models.generic.inputs import reads_words
from lit_mia.models.local import LocalModel, optional
from lit_mia.sample import MediaKind


@dataclass(eq=False)
class Checkpoint(LocalModel):
    _: KW_ONLY
    tiling: bool | None = None
    """Whether SmolVLM cuts an image into tiles, at up to 17 times the cost; by default as the checkpoint says."""
    frames: int = 8
    """How many frames of a video the model is shown."""
    processor_from: str | None = optional(None)
    """The folder with its tokenizer, chat template and processor; by default the adapter's if it has them."""
    max_length: int | None = optional(None)
    """Training records are cut to this many tokens; by default to as many as the model reads."""
    quantization: Literal["4bit", "8bit"] | None = optional(None)
    """Quantise the weights with bitsandbytes as they load. A checkpoint that was saved quantised needs no setting."""
    device_map: str | None = optional(None)
    """Spread a large model over several devices, such as with `auto`."""

    @cached_property
    def config(self) -> Any:
        return loading.read_part(AutoConfig, self.path, self.trust_remote_code)

    @property
    def has_encoder(self) -> bool:
        return bool(self.config.is_encoder_decoder)

    @cached_property
    def processor_source(self) -> str:
        own = self.adapter if self.adapter and folders.has_tokenizer(self.adapter) else self.path
        return self.processor_from or own

    @cached_property
    def processor(self) -> Any:
        """Its processor or, if it reads text alone, its tokenizer."""
        sources = [source for source in (self.processor_source, self.path) if folders.has_processor(source)]
        if not sources:
            return loading.read_part(AutoTokenizer, self.processor_source, self.trust_remote_code)
        processor = loading.read_part(AutoProcessor, sources[0], self.trust_remote_code)
        if sources[0] != self.processor_source:  # a trainer that was given only the tokenizer saved only that
            processor.tokenizer = loading.read_part(AutoTokenizer, self.processor_source, self.trust_remote_code)
            processor.chat_template = processor.tokenizer.chat_template or processor.chat_template
        if self.tiling is not None and self.can_tile(processor):
            processor.image_processor.do_image_splitting = self.tiling
        return processor

    @staticmethod
    def can_tile(processor: Any) -> bool:
        return hasattr(getattr(processor, "image_processor", None), "do_image_splitting")

    @property
    def tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)

    @property
    def media_kinds(self) -> tuple[MediaKind, ...]:
        return loading.media_kinds(self.processor)

    @property
    def needs_ocr(self) -> bool:  # type: ignore[override]
        return folders.has_processor(self.path) and self.has_encoder and reads_words(self.processor)

    @property
    def is_quantized(self) -> bool:
        saved = folders.read_json(folders.local_folder(self.path) / "config.json").get("quantization_config")
        return bool(self.quantization or saved)

    @property
    def places_itself(self) -> bool:
        return self.is_quantized or bool(self.device_map)

    def sources(self) -> list[str]:
        return [self.path, *filter(None, [self.processor_from])]

    def effective_settings(self) -> dict[str, Any]:
        settings = {
            name: value for name, value in self.settings.items() if name not in ("device_map", "processor_from")
        }
        is_own = self.processor_source == self.path
        return settings if is_own else settings | {"processor": folders.processor_digest(self.processor_source)}

    def weight_sources(self) -> list[str]:
        return [self.path]

    def load(self) -> nn.Module:
        network = loading.load_network(
            self.path,
            self.config,
            quantization=self.quantization,
            dtype=self.dtype,
            trust_remote_code=self.trust_remote_code,
            device_map=self.device_map or {"": self.device},  # so that no whole copy passes through host memory
        )
        if self.processor_source != self.path or self.adapter:
            rows = len(network.get_input_embeddings().weight)
            saved = adapters.vocabulary_size(self.adapter) if self.adapter else None
            loading.fit_vocabulary(
                network, saved or (max(rows, len(self.tokenizer)) if self.processor_source != self.path else rows)
            )
        for tower in self.towers(network):
            tower.requires_grad_(False)
        return network

    def towers(self, network: nn.Module) -> list[nn.Module]:
        """The media encoders and projectors of a decoder-only model. Full fine-tuning leaves them as they are."""
        return loading.media_towers(network) if self.media_kinds and not self.has_encoder else []

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)  # type: ignore[operator]
        self.processor.save_pretrained(folder)

    @cached_property
    def layers(self) -> dict[str, str]:
        return layers.roles(self.network)

    @property
    def lora_targets(self) -> str:
        return layers.lora_pattern(self.network)

    def setting_problems(self) -> list[str]:
        found = (
            missing_extra("bitsandbytes", "quantized", "a 4-bit or 8-bit model")
            if self.quantization or self._is_saved_in_bits
            else []
        )
        if self.tiling is not None and not self.can_tile(self.processor):
            found.append(f"{self.path}: this model has no `tiling`. Remove the setting.")
        return found

    @property
    def _is_saved_in_bits(self) -> bool:
        return "bitsandbytes" in str(getattr(self.config, "quantization_config", ""))

    def shares_tokens(self, other: LocalModel) -> bool:
        if isinstance(other, Checkpoint) and other.processor_from == self.processor_source:
            return True
        return super().shares_tokens(other)
