"""Donut and Pix2Struct checkpoints of any size, with random weights, written without the network."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import ImageFont
lazy import transformers as hf
lazy from tokenizers import Tokenizer, decoders, models
lazy from transformers import PreTrainedTokenizerFast

from lit_mia.models.pix2struct import FONT_FILE

SPECIAL_TOKENS = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " "


def character_tokenizer(size: int | None = None, added: Sequence[str] = ()) -> Any:
    """One token for each ASCII character, and unused ones to fill a vocabulary of `size`."""
    tokens = [*SPECIAL_TOKENS.values(), *CHARACTERS]
    tokens += [f"[{index}]" for index in range(len(tokens) + len(added), size or 0)]
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, [], unk_token="<unk>"))
    backend.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL_TOKENS)
    tokenizer.add_tokens(list(added), special_tokens=True)
    return tokenizer


def random_donut(
    folder: Path,
    tokenizer: Any,
    page_size: tuple[int, int],
    encoder: dict[str, Any],
    decoder: dict[str, Any],
    **pixels: Any,
) -> Path:
    """`encoder`, `decoder` and `pixels` are settings of `DonutSwinConfig`, `MBartConfig` and the image processor."""
    ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "eos_token_id", "bos_token_id")}
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        hf.DonutSwinConfig(image_size=list(page_size), **encoder),
        hf.MBartConfig(vocab_size=len(tokenizer), scale_embedding=True, forced_eos_token_id=None, **ids, **decoder),
    )
    processor = hf.DonutImageProcessorPil(size={"height": page_size[0], "width": page_size[1]}, **pixels)
    return _write(folder, hf.VisionEncoderDecoderModel, config, tokenizer, processor)


def random_pix2struct(
    folder: Path, tokenizer: Any, max_patches: int, encoder: dict[str, Any], decoder: dict[str, Any], **shared: Any
) -> Path:
    """`encoder`, `decoder` and `shared` are settings of Pix2Struct's vision, text and joint configs."""
    text = {"vocab_size": len(tokenizer), **decoder}
    config = hf.Pix2StructConfig(vision_config=encoder, text_config=text, is_vqa=True, **shared)
    processor = hf.Pix2StructImageProcessorPil(max_patches=max_patches, is_vqa=True)
    _write(folder, hf.Pix2StructForConditionalGeneration, config, tokenizer, processor)
    (folder / FONT_FILE).write_bytes(ImageFont.load_default().font_bytes)  # type: ignore[union-attr]
    return folder


def _write(folder: Path, network_class: Any, config: Any, *processors: Any) -> Path:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = network_class(config)
    for part in (network, *processors):
        part.save_pretrained(folder)
    return folder
