"""VT5's weights (Tito et al. 2024), under the names of the released checkpoints."""

import json
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
lazy from transformers import MODEL_MAPPING, AutoConfig, AutoModel, T5Config, T5ForConditionalGeneration

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders

LANGUAGE, VISION = "language_backbone.", "visual_embedding.image_model."
GRID = 1024
"""Rows in each table of coordinates."""

RELEASED_VISION = {
    "model_type": "beit",
    "use_absolute_position_embeddings": True,
    "use_mean_pooling": True,
    "layer_scale_init_value": 0.1,
}
"""DiT-base, which the released checkpoints hold without describing it."""


def _matcher(inputs: int, outputs: int) -> nn.ModuleDict:
    return nn.ModuleDict({"layers": nn.Sequential(nn.Linear(inputs, outputs))})


class SpatialEmbedding(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.x_position_embeddings = nn.Embedding(GRID, width)
        self.y_position_embeddings = nn.Embedding(GRID, width)
        self.LayerNorm = nn.LayerNorm(width, eps=1e-12)
        self.dropout = nn.Dropout(dropout)
        self.spatial_emb_matcher = _matcher(width, width)

    def forward(self, boxes: Tensor) -> Tensor:
        corners = self.x_position_embeddings(boxes[..., 0::2]) + self.y_position_embeddings(boxes[..., 1::2])
        return self.spatial_emb_matcher["layers"](self.dropout(self.LayerNorm(corners.sum(-2))))


class VisualEmbedding(nn.Module):
    def __init__(self, image_model: Any, width: int) -> None:
        super().__init__()
        self.image_model = image_model.requires_grad_(False)
        self.visual_emb_matcher = _matcher(image_model.config.hidden_size, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.visual_emb_matcher["layers"](features)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.image_model.eval()
        return self


def _heads_first(_: nn.Module, __: Any, bias: Tensor) -> Tensor:
    """Lay the position bias out as attention reads it. Otherwise every layer copies it, a quarter of a CPU's time."""
    return bias.permute(2, 0, 1).contiguous().permute(1, 2, 0)


class VT5Network(nn.Module):
    def __init__(self, language: Any, vision: Any) -> None:
        super().__init__()
        self.language_backbone = language
        torch.manual_seed(0)  # the same two parts must always give the same base model
        self.spatial_embedding = SpatialEmbedding(language.config.d_model, language.config.dropout_rate)
        self.visual_embedding = VisualEmbedding(vision, language.config.d_model)
        language.encoder.block[0].layer[0].SelfAttention.relative_attention_bias.register_forward_hook(_heads_first)

    @classmethod
    def from_parts(cls, language: str, vision: str) -> Self:
        return cls(
            folders.load_strictly(T5ForConditionalGeneration, language, dtype="float32"),
            folders.load_strictly(AutoModel, vision, unused="classifier|pooler", dtype="float32"),
        )

    @classmethod
    def from_whole(cls, source: str) -> Self:
        folder = folders.local_folder(source)
        config = folders.read_json(folder / "config.json")
        vision_config = AutoConfig.for_model(**config.pop("vt5", {}).get("vision_config", RELEASED_VISION))
        weights = _read_weights(folder)

        def part(model_class: Any, part_config: Any, prefix: str) -> Any:
            # transformers ties shared weights and renames those of older releases.
            own = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}
            model, info = model_class.from_pretrained(None, config=part_config, state_dict=own, **folders.LOADING)
            folders.refuse_wrong_weights(source, list(info["missing_keys"]), list(info["unexpected_keys"]))
            return model

        network = cls(
            part(T5ForConditionalGeneration, T5Config.from_dict(config), LANGUAGE),
            part(MODEL_MAPPING[type(vision_config)], vision_config, VISION),
        )
        missing, unexpected = network.load_state_dict(weights, strict=False)
        folders.refuse_wrong_weights(source, [k for k in missing if not k.startswith((LANGUAGE, VISION))], unexpected)
        return network

    def save(self, folder: Path, preprocessing: dict[str, Any]) -> None:
        vision_config = self.visual_embedding.image_model.config.to_diff_dict()
        config = self.language_backbone.config.to_diff_dict() | {
            "vt5": preprocessing | {"vision_config": vision_config}
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2))
        # safetensors' `save_model` lists tied weights in a random order, which would change the fingerprint.
        tied = dict(self.named_parameters(remove_duplicate=False)).keys() - dict(self.named_parameters())
        weights = {name: weight.contiguous() for name, weight in self.state_dict().items() if name not in tied}
        save_file(weights, folder / "model.safetensors")


def _read_weights(folder: Path) -> dict[str, Tensor]:
    safe, pickled = folder / "model.safetensors", folder / "pytorch_model.bin"
    try:
        return load_file(safe) if safe.exists() else torch.load(pickled, "cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{folder}: its weights cannot be read ({error}). Restore the checkpoint.") from error


def is_whole_vt5(folder: Path) -> bool:
    """Whether a checkpoint holds all of VT5, or a T5 alone. For the released ones, only the weights' names tell."""
    if "vt5" in folders.read_json(folder / "config.json"):
        return True
    return not any(folder.glob("*.index.json")) and any(name.startswith(LANGUAGE) for name in _read_weights(folder))
