"""A tiny random T5 and vision encoder, and the VT5 made of them."""

from pathlib import Path

import torch

from benchmarks.random_checkpoints import character_tokenizer
from lit_mia.models.vt5 import VT5


def write_parts(folder, **t5_settings) -> tuple[str, str]:
    import transformers as hf

    tokenizer, language, vision = character_tokenizer(), Path(folder) / "t5", Path(folder) / "vision"
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, "dropout_rate": 0.1}
    config = hf.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes | t5_settings)
    patches = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8, "image_size": 16}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        hf.T5ForConditionalGeneration(config).save_pretrained(language)
        hf.Dinov2Model(hf.Dinov2Config(**patches)).save_pretrained(vision)
    tokenizer.save_pretrained(language)
    (vision / "preprocessor_config.json").write_text("{}")
    return str(language), str(vision)


def write_vt5(folder) -> Path:
    language, vision = write_parts(Path(folder) / "parts")
    VT5(language, vision=vision, image_size=16).save(Path(folder))
    return Path(folder)
