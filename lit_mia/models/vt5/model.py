"""VT5: T5 over the question, the OCR words with their boxes, and a frozen vision encoder's view of the page."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
lazy from transformers import AutoTokenizer

from lit_mia.data.media import joined_ocr, joined_page
from lit_mia.hashing import digest
from lit_mia.models.checkpoints import folders
from lit_mia.models.encoder_decoder import EncoderDecoder
from lit_mia.models.feature_cache import MediaFeatures, weights_digest
from lit_mia.models.local import ProbeDefaults
from lit_mia.models.split import Context
from lit_mia.models.tensors import by_length
from lit_mia.models.vt5.network import VT5Network, is_whole_vt5
from lit_mia.sample import Ocr, Query

QUESTION_BOX = (0, 0, 1000, 1000)
NO_BOX = (0, 0, 0, 0)


@dataclass(eq=False)
class VT5(EncoderDecoder):
    """A VT5 checkpoint, or a new VT5 made of the T5 at `path` and a vision encoder."""

    _: KW_ONLY
    vision: str = "facebook/dinov2-small"
    """The vision encoder, where `path` is a T5 alone."""
    image_size: int | None = None
    """The side of the square that pages are resized to; by default the checkpoint's, or 224."""
    box_scale: int | None = None
    """What boxes are multiplied by before rounding down; by default 1000, but 1 for the released checkpoints."""
    max_tokens: int = 512
    """Question and OCR are cut to this length."""

    family = "vt5"
    probe_defaults = ProbeDefaults(layer_tau=1e-5, pixel_tau=1e-5, pixel_rate=1.0, paper_taus=(1e-6, 1e-5))
    frozen_media_encoder = True
    needs_ocr = True

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        return config.get("model_type") == "t5"

    @cached_property
    def is_whole(self) -> bool:
        """Whether `path` holds all of VT5, and not a T5 alone."""
        return is_whole_vt5(folders.local_folder(self.path))

    @cached_property
    def _preprocessing(self) -> dict[str, Any]:
        found = {"image_size": 224, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "box_scale": 1}
        if self.is_whole:
            saved = folders.read_json(folders.local_folder(self.path) / "config.json").get("vt5", {})
        else:
            saved = folders.read_json(folders.local_folder(self.vision) / "preprocessor_config.json")
            saved["box_scale"] = 1000
        return {name: getattr(self, name, None) or saved.get(name, default) for name, default in found.items()}

    @property
    def _parts(self) -> VT5Network:
        return cast(VT5Network, self.network)

    @property
    def title(self) -> str:
        return self.name if self.is_whole or self.adapter else f"an untrained VT5 built on {self.path}"

    def sources(self) -> list[str]:
        return [self.path] if self.is_whole else [self.path, self.vision]

    def load(self) -> nn.Module:
        return VT5Network.from_whole(self.path) if self.is_whole else VT5Network.from_parts(self.path, self.vision)

    def save(self, folder: Path) -> None:
        self._parts.save(folder, self._preprocessing)
        self.tokenizer.save_pretrained(folder)

    @cached_property
    def tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(folders.local_folder(self.path))

    def problems(self, queries: Sequence[Query]) -> list[str]:
        return super().problems(queries) + [
            f"sample {query.id}: VT5 needs OCR. Add `ocr` with its words and boxes, or install Tesseract."
            for query in queries
            if query.media and not query.ocr
        ]

    def answer_tokens(self, answer: str) -> list[int]:
        return [*_pieces(self.tokenizer, answer.lower()), self.tokenizer.eos_token_id]

    def preprocess(self, query: Query) -> Tensor:
        size, mean, std = (self._preprocessing[name] for name in ("image_size", "image_mean", "image_std"))
        page = np.asarray(joined_page(query).resize((size, size), Image.Resampling.BILINEAR))
        return torch.tensor((page / 255 - mean) / std).permute(2, 0, 1)

    def pixels(self, query: Query) -> Tensor:
        return self.placed(self.preprocessed(query))

    def encode_media(self, query: Query, pixels: Tensor | None = None) -> MediaFeatures:
        return self.encode_media_batch([query], [self.pixels(query) if pixels is None else pixels])[0]

    def encode_media_batch(self, queries: Sequence[Query], pixels: Sequence[Tensor]) -> list[MediaFeatures]:
        features = self._parts.visual_embedding.image_model(torch.stack(list(pixels))).last_hidden_state
        return [{"features": page} for page in features]

    def media_encoder_fingerprint(self) -> str:
        return digest(weights_digest(self._parts.visual_embedding.image_model), self._preprocessing)

    def encode(self, queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[Context]:
        network, language = self._parts, self._parts.language_backbone
        texts = [torch.from_numpy(self.text_and_boxes(query)) for query in queries]
        batch = pad_sequence(texts, batch_first=True).to(self.device)
        words = language.encoder.embed_tokens(batch[..., 0]) + network.spatial_embedding(batch[..., 1:])
        pages = network.visual_embedding(torch.stack([encoded["features"] for encoded in features]))
        # The page follows the last real token, where a batch of one puts it.
        rows = [torch.cat([own[: len(text)], page]) for own, text, page in zip(words, texts, pages, strict=True)]
        memories = by_length(lambda batch, mask: language.encoder(inputs_embeds=batch, attention_mask=mask)[0], rows)
        start = torch.tensor([language.config.decoder_start_token_id])
        return [Context(start, memory) for memory in memories]

    def cuts(self, query: Query) -> bool:
        return len(self._whole_text(query)) >= self.max_tokens

    def text_and_boxes(self, query: Query) -> np.ndarray:
        """A row for each token: its id and its box."""
        return np.concatenate(
            [self._whole_text(query)[: self.max_tokens - 1], [(self.tokenizer.eos_token_id, *NO_BOX)]]
        )

    def _whole_text(self, query: Query) -> np.ndarray:
        question = _pieces(self.tokenizer, f"question: {query.prompt}  context: ")
        return np.concatenate(
            [
                np.array([(token, *QUESTION_BOX) for token in question]),
                _ocr_rows(self.tokenizer, joined_ocr(query), self._preprocessing["box_scale"]),
            ]
        )

    @property
    def decoder(self) -> nn.Module:
        return self._parts.language_backbone.decoder

    def query_wise(self) -> list[nn.Module]:
        return [self._parts.language_backbone.encoder, self.decoder]

    def head(self, states: Tensor) -> Tensor:
        config = self._parts.language_backbone.config
        return super().head(states * config.d_model**-0.5 if config.scale_decoder_outputs else states)

    @cached_property
    def layers(self) -> dict[str, str]:
        config = self._parts.language_backbone.config
        first = "wi_0" if config.is_gated_act else "wi"
        last, middle = (
            f"language_backbone.decoder.block.{block}.layer.2"
            for block in (config.num_decoder_layers - 1, (config.num_decoder_layers - 1) // 2)
        )
        return {
            "last_fc1": f"{last}.DenseReluDense.{first}",
            "last_fc2": f"{last}.DenseReluDense.wo",
            "last_norm": f"{last}.layer_norm",
            "middle_fc1": f"{middle}.DenseReluDense.{first}",
            "middle_fc2": f"{middle}.DenseReluDense.wo",
            "final_norm": "language_backbone.decoder.final_layer_norm",
            "head": "language_backbone.lm_head",
        }

    @property
    def lora_targets(self) -> str:
        return r"language_backbone\..*\.[qv]"


@lru_cache(maxsize=1 << 16)
def _pieces(tokenizer: Any, text: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))


@lru_cache(maxsize=1024)
def _ocr_rows(tokenizer: Any, ocr: Ocr, box_scale: int) -> np.ndarray:
    rows = [
        (token, *(int(edge * box_scale) for edge in box))
        for word, box in zip(ocr.words, ocr.boxes, strict=True)
        for token in _pieces(tokenizer, word.lower())
    ]
    return np.array(rows, np.int64).reshape(-1, 5)
