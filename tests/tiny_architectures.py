"""Tiny random checkpoints of architectures that have no code of their own in the package."""

from functools import partial

import transformers as tf

from tests.tiny_chat import VISION, WIDTH, byte_tokenizer, save, template, text_config, write_causal

EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
CAUSAL = {
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": WIDTH},
    "olmo": {},
    "olmo2": {},
    "granite": {"logits_scaling": 4.0},
    "cohere": {},
    "bloom": {},
    "falcon": {},
    "gptj": {"rotary_dim": 8},
    "gpt_bigcode": {},
    "stablelm": {},
    "starcoder2": {},
    "phi": {},
    "smollm3": {},
    "mixtral": {"num_local_experts": 3},
    "qwen3_moe": {"num_experts": 3, "head_dim": 16, **EXPERTS},
    "mamba": {"state_size": 4},
    "lfm2": {"full_attn_idxs": [1]},
    "biogpt": {},
}
BART = {"d_model": WIDTH, "max_position_embeddings": 256, "forced_eos_token_id": None} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 48))
}
T5 = {"d_model": WIDTH, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2}
SEQ2SEQ = {"t5": T5, "mt5": T5, "bart": BART, "pegasus": BART, "m2m_100": BART}
SIDE = {"height": 32, "width": 32}


def special_ids(tokenizer):
    return {
        "vocab_size": len(tokenizer),
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "decoder_start_token_id": 0,
    }


def write_seq2seq(folder, model_type):
    tokenizer = byte_tokenizer()
    config = tf.AutoConfig.for_model(model_type, **SEQ2SEQ[model_type], **special_ids(tokenizer))
    return save(folder, tf.AutoModelForSeq2SeqLM.from_config, config, tokenizer)


def write_whisper(folder):
    tokenizer = byte_tokenizer()
    sizes = {name: size for name, size in BART.items() if "coder" in name or name == "d_model"}
    unsuppressed = {"suppress_tokens": None, "begin_suppress_tokens": None}
    config = tf.WhisperConfig(
        num_mel_bins=16, max_source_positions=150, **sizes, **special_ids(tokenizer), **unsuppressed
    )
    processor = tf.WhisperProcessor(tf.WhisperFeatureExtractor(feature_size=16, chunk_length=3), tokenizer)
    return save(folder, tf.WhisperForConditionalGeneration, config, processor)


def write_trocr(folder):
    tokenizer = byte_tokenizer()
    sizes = {name: size for name, size in BART.items() if "encoder" not in name}
    parts = tf.ViTConfig(**VISION), tf.TrOCRConfig(**sizes, **special_ids(tokenizer))
    config = tf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        *parts, decoder_start_token_id=0, pad_token_id=0
    )
    return save(
        folder, tf.VisionEncoderDecoderModel, config, tf.TrOCRProcessor(tf.ViTImageProcessor(size=SIDE), tokenizer)
    )


def write_udop(folder):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *map(chr, range(33, 127))]
    tokenizer = tf.UdopTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    config = tf.UdopConfig(**T5, vocab_size=len(tokenizer), image_size=32, patch_size=8, decoder_start_token_id=0)
    processor = tf.UdopProcessor(tf.LayoutLMv3ImageProcessor(size=SIDE), tokenizer)
    return save(folder, tf.UdopForConditionalGeneration, config, processor)


def chat_parts(**named):
    tokenizer = byte_tokenizer(adds_start=True, **{"image_token": "<image>"} | named)
    return tokenizer, template("ROLE: ", "</s>\n", {"image": tokenizer.image_token}), tokenizer.image_token_id


def write_llava(folder):
    tokenizer, chat, image = chat_parts()
    pictures = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SIDE)
    processor = tf.LlavaProcessor(pictures, tokenizer, 8, "default", chat, num_additional_image_tokens=1)
    config = tf.LlavaConfig(vision_config=VISION, text_config=text_config(tokenizer), image_token_index=image)
    return save(folder, tf.LlavaForConditionalGeneration, config, processor)


def write_llava_onevision(folder):
    tokenizer, chat, image = chat_parts(video_token="<video>")
    grid = {"image_grid_pinpoints": [[32, 64], [64, 32]]}
    parts = tf.LlavaOnevisionImageProcessor(size=SIDE, **grid), tokenizer, tf.LlavaOnevisionVideoProcessor(size=SIDE)
    processor = tf.LlavaOnevisionProcessor(
        *parts, num_image_tokens=16, vision_feature_select_strategy="full", chat_template=chat
    )
    ids = {"image_token_index": image, "video_token_index": tokenizer.video_token_id}
    config = tf.LlavaOnevisionConfig(vision_config=VISION, text_config=text_config(tokenizer), **ids, **grid)
    return save(folder, tf.LlavaOnevisionForConditionalGeneration, config, processor)


def write_paligemma(folder):
    tokenizer = byte_tokenizer(image_token="<image>")
    pictures = tf.SiglipImageProcessor(size=SIDE)
    pictures.image_seq_length = 16
    processor = tf.PaliGemmaProcessor(pictures, tokenizer)
    text = text_config(tokenizer, head_dim=16)
    config = tf.PaliGemmaConfig(
        vision_config=VISION, text_config=text, image_token_index=tokenizer.image_token_id, projection_dim=WIDTH
    )
    return save(folder, tf.PaliGemmaForConditionalGeneration, config, processor)


def write_mistral3(folder):
    tokenizer, chat, image = chat_parts(
        image_token="[IMG]", image_break_token="[IMG_BREAK]", image_end_token="[IMG_END]"
    )
    pictures = tf.PixtralImageProcessor(size={"longest_edge": 32}, patch_size=8)
    processor = tf.PixtralProcessor(pictures, tokenizer, patch_size=8, spatial_merge_size=2, chat_template=chat)
    config = tf.Mistral3Config(
        vision_config=VISION | {"head_dim": 8}, text_config=text_config(tokenizer), image_token_index=image
    )
    return save(folder, tf.Mistral3ForConditionalGeneration, config, processor)


def write_mllama(folder):
    tokenizer, chat, image = chat_parts(image_token="<|image|>")
    processor = tf.MllamaProcessor(tf.MllamaImageProcessor(size=SIDE), tokenizer, chat)
    vision = VISION | {
        "attention_heads": 2,
        "num_global_layers": 1,
        "intermediate_layers_indices": [0],
        "vision_output_dim": 32,
    }
    config = tf.MllamaConfig(
        vision_config=vision, text_config=text_config(tokenizer, cross_attention_layers=[0]), image_token_index=image
    )
    return save(folder, tf.MllamaForConditionalGeneration, config, processor)


def write_internvl(folder):
    names = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<context>",
        "video_token": "<video>",
    }
    tokenizer = byte_tokenizer(**names)
    chat = template("ROLE: ", "</s>\n", {"image": "<context>"})
    parts = tf.GotOcr2ImageProcessor(size=SIDE, max_patches=2), tokenizer, tf.InternVLVideoProcessor(size=SIDE)
    config = tf.InternVLConfig(
        vision_config=VISION, text_config=text_config(tokenizer), image_token_id=tokenizer.context_image_token_id
    )
    return save(folder, tf.InternVLForConditionalGeneration, config, tf.InternVLProcessor(*parts, 4, chat))


def write_qwen3_vl(folder):
    names = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
    names |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
    tokenizer = byte_tokenizer(**names)
    chat = template("ROLE: ", "</s>\n", {"image": "<|vision_start|><|image_pad|><|vision_end|>"})
    pictures = tf.Qwen2VLImageProcessor(patch_size=4, size={"shortest_edge": 256, "longest_edge": 1024})
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    vision = {
        "depth": 2,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_heads": 2,
        "patch_size": 4,
        "out_hidden_size": WIDTH,
    }
    config = tf.Qwen3VLConfig(
        text_config=text_config(tokenizer, head_dim=16, rope_parameters=rope),
        vision_config=vision | {"deepstack_visual_indexes": [0], "num_position_embeddings": 16},
        **{f"{name}_id": getattr(tokenizer, f"{name}_id") for name in names},
    )
    processor = tf.Qwen3VLProcessor(pictures, tokenizer, tf.Qwen3VLVideoProcessor(), chat)
    return save(folder, tf.Qwen3VLForConditionalGeneration, config, processor)


def write_florence2(folder):
    tokenizer = byte_tokenizer(image_token="<image>")
    pictures = tf.CLIPImageProcessor(size=SIDE, do_center_crop=False)
    pictures.image_seq_length = 65
    stage = {
        "depths": 1,
        "patch_size": 7,
        "patch_stride": 4,
        "patch_padding": 3,
        "patch_prenorm": False,
        "embed_dim": 16,
        "num_heads": 2,
        "num_groups": 2,
    }
    vision = {name: [value] for name, value in stage.items()} | {"projection_dim": WIDTH, "window_size": 4}
    config = tf.Florence2Config(
        text_config=BART | special_ids(tokenizer), vision_config=vision, image_token_id=tokenizer.image_token_id
    )
    return save(folder, tf.Florence2ForConditionalGeneration, config, tf.Florence2Processor(pictures, tokenizer))


def write_gemma3n(folder):
    text = {
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 8,
        "laurel_rank": 4,
        "head_dim": 16,
        "vocab_size_per_layer_input": 263,
    }
    return write_causal(
        folder,
        "gemma3n_text",
        **text,
        layer_types=["sliding_attention", "full_attention"],
        activation_sparsity_pattern=[0.0, 0.0],
    )


TEXT_MODELS = {
    **{name: partial(write_causal, model_type=name, **own) for name, own in CAUSAL.items()},
    "gemma3n_text": write_gemma3n,
    **{name: partial(write_seq2seq, model_type=name) for name in SEQ2SEQ},
}
IMAGE_MODELS = {
    "llava": write_llava,
    "llava_onevision": write_llava_onevision,
    "paligemma": write_paligemma,
    "mistral3": write_mistral3,
    "mllama": write_mllama,
    "internvl": write_internvl,
    "qwen3_vl": write_qwen3_vl,
    "florence2": write_florence2,
    "trocr": write_trocr,
    "udop": write_udop,
}
ARCHITECTURES = {**TEXT_MODELS, **IMAGE_MODELS, "whisper": write_whisper}
