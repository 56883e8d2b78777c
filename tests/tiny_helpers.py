"""Tiny random fillers and encoders for FiMMIA, built offline."""

import transformers as tf

from tests.tiny_chat import VISION, byte_tokenizer, save

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_t5_filler(folder):
    tokenizer = byte_tokenizer([f"<extra_id_{index}>" for index in range(100)])
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = tf.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, eos_token_id=2, **sizes)
    return save(folder, tf.T5ForConditionalGeneration, config, tokenizer)


def write_masked_filler(folder, model_class=tf.BertForMaskedLM):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"mask_token": "<mask>", "cls_token": "<s>", "sep_token": "</s>"})
    return save(folder, model_class, tf.BertConfig(vocab_size=len(tokenizer), **SIZES), tokenizer)


def write_text_encoder(folder):
    return write_masked_filler(folder, tf.BertModel)


def write_image_encoder(folder):
    return save(folder, tf.ViTModel, tf.ViTConfig(**VISION), tf.ViTImageProcessor(size={"height": 32, "width": 32}))


def write_audio_encoder(folder):
    sizes = {
        f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("attention_heads", "ffn_dim", "layers")
    }
    config = tf.WhisperConfig(d_model=16, num_mel_bins=16, max_source_positions=150, **sizes)
    return save(folder, tf.WhisperModel, config, tf.WhisperFeatureExtractor(feature_size=16, chunk_length=3))
