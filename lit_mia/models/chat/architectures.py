"""The architectures that the chat family knows, by their `model_type`.

These have a forward pass in stages. Any other runs through its own `forward` and `generate`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Blocks:
    """The names of a language model's parts."""

    root: str = "model"
    layers: str = "layers"
    fc1: str = "mlp.up_proj"
    fc2: str = "mlp.down_proj"
    norm: str = "post_attention_layernorm"
    """The norm before the feed-forward layers."""
    post_norm: str | None = None
    """The norm after them, if there is one."""
    final_norm: str = "norm"
    query_and_value: str = "q_proj|v_proj"


_GEMMA = Blocks(norm="pre_feedforward_layernorm", post_norm="post_feedforward_layernorm")

LANGUAGE_MODELS = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma", "qwen2_vl_text", "qwen2_5_vl_text"), Blocks()),
    "gemma2": _GEMMA,
    "gemma3_text": _GEMMA,
    "phi3": Blocks(fc1="mlp.gate_up_proj", query_and_value="qkv_proj"),
    "gpt2": Blocks("transformer", "h", "mlp.c_fc", "mlp.c_proj", "ln_2", final_norm="ln_f", query_and_value="c_attn"),
    "gpt_neox": Blocks(
        "gpt_neox",
        fc1="mlp.dense_h_to_4h",
        fc2="mlp.dense_4h_to_h",
        final_norm="final_layer_norm",
        query_and_value="query_key_value",
    ),
}


@dataclass(frozen=True)
class Multimodal:
    """What a model adds to its language model."""

    kinds: tuple[str, ...] = ("image",)
    root: str = "model.language_model"
    tiling: str | None = None
    """The image processor's switch for cutting an image into tiles."""
    grid_positions: bool = False
    """Whether positions run in time, height and width."""
    two_way_images: bool = False
    """Whether an image's tokens all attend to each other."""


_QWEN_VL = Multimodal(("image", "video"), grid_positions=True)
_SMOLVLM = Multimodal(root="model.text_model", tiling="do_image_splitting")

MULTIMODAL = {
    "qwen2_vl": _QWEN_VL,
    "qwen2_5_vl": _QWEN_VL,
    "llava_next": Multimodal(),
    "llava_next_video": Multimodal(("image", "video")),
    "gemma3": Multimodal(two_way_images=True),
    "qwen2_audio": Multimodal(("audio",)),
    "idefics3": _SMOLVLM,
    "smolvlm": _SMOLVLM,
}
