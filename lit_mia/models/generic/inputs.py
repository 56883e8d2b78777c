"""What a transformers model's own `forward` and `generate` take for one query."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_mia.data.media import joined_ocr, joined_page, load_audio, load_image, load_video
from lit_mia.errors import InputError
from lit_mia.sample import MEDIA_TAG, Media, Query

FRAMES_A_SECOND = 2
"""How far apart a model that counts time takes the sampled frames to be: Qwen2.5-VL's own default."""
MEDIA_VALUES = ("pixel_values", "pixel_values_videos", "input_features", "input_values", "flattened_patches")
_BY_TOKEN = ("attention_mask", "token_type_ids", "mm_token_type_ids", "cross_attention_mask")


@dataclass(frozen=True)
class Inputs:
    ids: list[int]
    """The decoder's tokens."""
    others: dict[str, Any] = field(default_factory=dict)
    """The media, the encoder's input, and whatever goes with each of the decoder's tokens."""

    def resized(self, ids: list[int], token_type: int = 0) -> Inputs:
        """With tokens added at the end or cut off it, in a decoder-only model."""
        others = dict(self.others)
        for name in set(_BY_TOKEN) & set(others):
            own = others[name][:, : len(ids)]
            more = own[:, -1:].repeat_interleave(len(ids) - own.shape[1], dim=1)
            others[name] = torch.cat([own, more.fill_(token_type) if "type" in name else more], dim=1)
        return Inputs(ids, others)


def media_arguments(processor: Any, media: tuple[Media, ...], frames: int) -> dict[str, Any]:
    """The processor's arguments for these media, decoded."""
    images, videos, sounds = ([item for item in media if item.kind == kind] for kind in ("image", "video", "audio"))
    arguments: dict[str, Any] = {"images": list(map(load_image, images))} if images else {}
    if videos:
        timing = [{"total_num_frames": frames, "fps": FRAMES_A_SECOND} for _ in videos]
        arguments |= {
            "videos": [load_video(clip, frames) for clip in videos],
            "video_metadata": timing,
            "do_sample_frames": False,
        }
    if sounds:
        extractor = processor.feature_extractor
        waves = [load_audio(sound, extractor.sampling_rate) for sound in sounds]
        for sound, wave in zip(sounds, waves, strict=True):
            if len(wave) > getattr(extractor, "n_samples", len(wave)):  # the processor would cut it without a word
                raise InputError(
                    f"{sound.path}: the model hears {extractor.chunk_length} s at most. Cut the recording."
                )
        arguments |= {"audio": waves, "sampling_rate": extractor.sampling_rate}
    return arguments


def reads_words(processor: Any) -> bool:
    """Whether it takes a page's OCR words with their boxes, as UDOP does."""
    return "boxes" in inspect.signature(getattr(processor, "tokenizer", processor).__call__).parameters


def encoder_inputs(processor: Any, query: Query, frames: int, *, reads_text: bool) -> dict[str, Any]:
    text = MEDIA_TAG.sub("", source_text(query)).strip() if query.media else source_text(query)
    if not query.media:
        return dict(getattr(processor, "tokenizer", processor)(text, return_tensors="pt", verbose=False))
    if reads_words(processor):
        ocr, page = (
            joined_ocr(query),
            processor.image_processor(joined_page(query), apply_ocr=False, return_tensors="pt"),
        )
        boxes = (1000 * np.reshape(ocr.boxes, (-1, 4))).astype(int).tolist()
        return {**processor.tokenizer(text, list(ocr.words), boxes=boxes, truncation=True, return_tensors="pt"), **page}
    is_paged = all(item.kind == "image" for item in query.media)
    media = {"images": [joined_page(query)]} if is_paged else media_arguments(processor, query.media, frames)
    return dict(processor(**media, **({"text": [text]} if reads_text else {}), return_tensors="pt"))


def source_text(query: Query) -> str:
    """All that an encoder reads. The turns of a conversation are lines."""
    if (transcript := query.transcript) is None:
        return query.prompt
    if transcript.is_plain:
        return transcript.before + query.prompt + transcript.after
    return "\n".join(message.get("content") or "" for message in transcript.messages(query)[: transcript.answer_turn])


def media_values(others: dict[str, Any]) -> dict[str, Tensor]:
    return {name: others[name] for name in MEDIA_VALUES if name in others}
