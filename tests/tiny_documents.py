"""Tiny random checkpoints of the real Donut and Pix2Struct classes, with one token for each character.

Their weights are drawn wider than usual, so that the page and the question visibly change the answer.
"""

from pathlib import Path

from benchmarks.random_checkpoints import character_tokenizer, random_donut, random_pix2struct
from lit_mia.models.donut import TASK_TOKENS


def write_donut(folder, task_tokens=TASK_TOKENS, width=32) -> Path:
    """With no `task_tokens` it stands for donut-base."""
    encoder = {"embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4, "initializer_range": 0.2}
    decoder = {
        "d_model": width,
        "decoder_layers": 2,
        "decoder_attention_heads": 2,
        "decoder_ffn_dim": 48,
        "max_position_embeddings": 512,
        "init_std": 0.3,
    }
    return random_donut(Path(folder), character_tokenizer(added=task_tokens), (64, 32), encoder, decoder)


def write_pix2struct(folder) -> Path:
    sizes = {"hidden_size": 32, "d_kv": 16, "d_ff": 48}
    encoder = sizes | {"num_hidden_layers": 1, "num_attention_heads": 2, "seq_len": 64}
    decoder = sizes | {"num_layers": 2, "num_heads": 2}
    return random_pix2struct(Path(folder), character_tokenizer(), 24, encoder, decoder, initializer_range=0.2)
