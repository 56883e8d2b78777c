"""Images, recordings and clips as a chat model's input vectors, one at a time so that no batch can affect them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lit_mia.models.generic.inputs import media_arguments
from lit_mia.sample import Media

_VALUES = {"image": "pixel_values", "video": "pixel_values_videos", "audio": "input_features"}
_SHAPES = ("image_sizes", "image_grid_thw", "video_grid_thw", "pixel_attention_mask", "feature_attention_mask")
GRIDS = ("image_grid_thw", "video_grid_thw", "second_per_grid_ts")
"""What grid positions are computed from."""


@dataclass(frozen=True)
class Prepared:
    """What the processor makes of one medium."""

    kind: str
    values: Tensor
    others: dict[str, Tensor]
    expansion: str
    """The text that takes the place of its placeholder."""


def prepare(processor: Any, media: Media, frames: int) -> Prepared:
    inputs = media_arguments(processor, (media,), frames)
    placeholder = getattr(processor, f"{media.kind}_token")
    made = processor(text=[placeholder], **inputs, return_tensors="pt", return_text_replacement_offsets=True)
    others = {name: torch.as_tensor(made[name]) for name in (*_SHAPES, *GRIDS) if name in made}
    return Prepared(
        media.kind, made[_VALUES[media.kind]], others, made["text_replacement_offsets"][0][0]["replacement"]
    )


def features(model: Any, prepared: Prepared, values: Tensor) -> Tensor:
    """The vectors [tokens, width] that the language model gets, differentiable in `values`."""
    shapes = {name: value.to(values.device) for name, value in prepared.others.items() if name in _SHAPES}
    if prepared.kind == "audio":
        return _heard(model, values, shapes["feature_attention_mask"])
    read = model.get_image_features if prepared.kind == "image" else model.get_video_features
    return torch.cat([part.flatten(0, -2) for part in read(values, **shapes, return_dict=True).pooler_output])


def _heard(model: Any, spectrogram: Tensor, real_frames: Tensor) -> Tensor:
    # Qwen2-Audio has no method for this part of its forward pass.
    tower = model.audio_tower
    encoded, pooled = tower._get_feat_extract_output_lengths(int(real_frames.sum()))
    mask = spectrogram.new_zeros(1, 1, 1, tower.config.max_source_positions)
    mask[..., encoded:] = -torch.inf
    states = tower(spectrogram, attention_mask=mask).last_hidden_state
    return model.multi_modal_projector(states[0, :pooled])
