"""Tiny random checkpoints of each real chat class, built offline."""

from functools import partial
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WIDTH = 32
TEXT = {
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
QWEN_TOKENS = ["<|im_start|>", "<|im_end|>"]


def template(opening, closing, marks=None, start=""):
    """A chat template in the real ones' manner. `marks` are what it writes for each kind of media."""
    cases = "".join(f"{{% elif p['type'] == '{kind}' %}}{mark}" for kind, mark in (marks or {}).items())
    part = "{% if p['type'] == 'text' %}{{ p['text'] }}" + cases + "{% endif %}"
    parts = "{% for p in m['content'] %}" + part + "{% endfor %}"
    turn = "{{ " + repr(opening) + ".replace('ROLE', m['role']) }}"
    content = parts if marks else "{{ m['content'] }}"
    ask = "{{ " + repr(opening.replace("ROLE", "assistant").rstrip(" ")) + " }}"
    return (
        f"{start}{{% for m in messages %}}{turn}{content}{{{{ {closing!r} }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{ask}{{% endif %}}"
    )


qwen_template = partial(template, "<|im_start|>ROLE\n", "<|im_end|>\n")


def byte_tokenizer(special=(), adds_start=False, eos="</s>", **named):
    """One token a byte, but for two merges that would show a text cut in the wrong place."""
    merges = [("Ċ", "Ċ"), ("Ġ", "a")]
    pieces = ["<pad>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens([*pieces[:3], *special, *named.values()])
    if adds_start:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token=eos, extra_special_tokens=named
    )


def text_config(tokenizer, **settings):
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    return {**TEXT, "vocab_size": len(tokenizer), **ids, **settings}


def save(folder, model_class, config, processor, seed=0):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        network = model_class(config)
        for weight in network.parameters():  # large enough that media, positions and masks all move the logits
            weight.add_(torch.randn_like(weight) * 0.1)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return Path(folder)


def write_smolvlm(folder, name="Idefics3"):
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    special = ["<fake_token_around_image>", "<image>", "<end_of_utterance>", "<global-img>", *tiles]
    tokenizer = byte_tokenizer(special, eos="<end_of_utterance>")
    processor = getattr(tf, f"{name}Processor")(
        image_processor=getattr(tf, f"{name}ImageProcessor")(
            size={"longest_edge": 64}, max_image_size={"longest_edge": 32}
        ),
        tokenizer=tokenizer,
        image_seq_len=4,
        chat_template=template("ROLE: ", "<end_of_utterance>\n", {"image": "<image>"}, "<s>"),
        **({"video_processor": tf.SmolVLMVideoProcessor()} if name == "SmolVLM" else {}),
    )
    config = getattr(tf, f"{name}Config")(
        text_config=text_config(tokenizer, model_type="llama"),
        vision_config=VISION,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    return save(folder, getattr(tf, f"{name}ForConditionalGeneration"), config, processor)


def write_qwen2_5_vl(folder, name="Qwen2_5_VL"):
    names = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    edges = {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    tokenizer = byte_tokenizer([*QWEN_TOKENS, *names.values(), *edges.values()], eos="<|im_end|>")
    sizes = {"patch_size": 4, "size": {"shortest_edge": 256, "longest_edge": 1024}}
    processor = getattr(tf, f"{name}Processor")(
        image_processor=tf.Qwen2VLImageProcessor(**sizes),
        video_processor=tf.Qwen2VLVideoProcessor(**sizes),
        tokenizer=tokenizer,
        chat_template=qwen_template({kind: f"<|vision_start|>{mark}<|vision_end|>" for kind, mark in names.items()}),
    )
    vision = {"embed_dim": 16, "hidden_size": WIDTH}
    if name == "Qwen2_5_VL":
        vision = {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": WIDTH, "window_size": 16}
        vision |= {"fullatt_block_indexes": [1], "tokens_per_second": 25}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = getattr(tf, f"{name}Config")(
        text_config=text_config(tokenizer, rope_parameters=rope),
        vision_config={"depth": 2, "num_heads": 2, "patch_size": 4, **vision},
        **{f"{role}_token_id": tokenizer.convert_tokens_to_ids(mark) for role, mark in (names | edges).items()},
    )
    return save(folder, getattr(tf, f"{name}ForConditionalGeneration"), config, processor)


def write_llava_next(folder, video=False):
    marks = {"image": "<image>", **({"video": "<video>"} if video else {})}
    tokenizer = byte_tokenizer(marks.values(), adds_start=True)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    grid = {"image_grid_pinpoints": [[32, 64], [64, 32]]}
    name = "LlavaNextVideo" if video else "LlavaNext"
    processor = getattr(tf, f"{name}Processor")(
        image_processor=tf.LlavaNextImageProcessor(**sizes, **grid),
        tokenizer=tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template("ROLE: ", " ", marks),
        **({"video_processor": tf.LlavaNextVideoVideoProcessor(**sizes)} if video else {}),
    )
    language = {"model_type": "llama"} if video else {"model_type": "mistral", "sliding_window": 48}
    config = getattr(tf, f"{name}Config")(
        text_config=text_config(tokenizer, **language),
        vision_config={"model_type": "clip_vision_model", **VISION},
        **grid,
        **{f"{kind}_token_index": tokenizer.convert_tokens_to_ids(mark) for kind, mark in marks.items()},
    )
    return save(folder, getattr(tf, f"{name}ForConditionalGeneration"), config, processor)


GEMMA = {"head_dim": 16, "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}


def write_gemma3(folder):
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = byte_tokenizer(["<start_of_turn>", "<end_of_turn>"], adds_start=True, **named)
    processor = tf.Gemma3Processor(
        tf.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        template("<start_of_turn>ROLE\n", "<end_of_turn>\n", {"image": "<start_of_image>"}, "<s>"),
        image_seq_length=4,
    )
    config = tf.Gemma3Config(
        text_config=text_config(tokenizer, **GEMMA),
        vision_config=VISION,
        mm_tokens_per_image=4,
        **{f"{role}_index": tokenizer.convert_tokens_to_ids(mark) for role, mark in named.items()},
    )
    return save(folder, tf.Gemma3ForConditionalGeneration, config, processor)


def write_qwen2_audio(folder):
    """It hears three seconds at most."""
    tokenizer = byte_tokenizer([*QWEN_TOKENS, "<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"], eos="<|im_end|>")
    processor = tf.Qwen2AudioProcessor(tf.WhisperFeatureExtractor(feature_size=16, chunk_length=3), tokenizer)
    audio = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
    config = tf.Qwen2AudioConfig(
        text_config=text_config(tokenizer, model_type="qwen2"),
        audio_config={"model_type": "qwen2_audio_encoder", "num_mel_bins": 16, "max_source_positions": 150, **audio},
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    return save(folder, tf.Qwen2AudioForConditionalGeneration, config, processor)


def write_causal(folder, model_type="llama", chat=True, **settings):
    tokenizer = byte_tokenizer(QWEN_TOKENS)
    tokenizer.chat_template = qwen_template() if chat else None
    config = tf.AutoConfig.for_model(model_type, **text_config(tokenizer, **settings))
    return save(folder, tf.AutoModelForCausalLM.from_config, config, tokenizer)


write_qwen2_vl = partial(write_qwen2_5_vl, name="Qwen2VL")
write_llava_next_video = partial(write_llava_next, video=True)
write_gpt2 = partial(write_causal, model_type="gpt2", chat=False)

BUILDERS = {
    "smolvlm": write_smolvlm,
    "qwen2_5_vl": write_qwen2_5_vl,
    "qwen2_vl": write_qwen2_vl,
    "llava_next": write_llava_next,
    "llava_next_video": write_llava_next_video,
    "gemma3": write_gemma3,
    "qwen2_audio": write_qwen2_audio,
    "causal": write_causal,
    "gpt2": write_gpt2,
}
MEDIA_KINDS = {
    **dict.fromkeys(("smolvlm", "llava_next", "gemma3"), ("image",)),
    **dict.fromkeys(("qwen2_5_vl", "qwen2_vl", "llava_next_video"), ("image", "video")),
    "qwen2_audio": ("audio",),
    "causal": (),
    "gpt2": (),
}
OTHER_BUILDERS = {
    "smolvlm2": partial(write_smolvlm, name="SmolVLM"),
    "qwen3": partial(write_causal, model_type="qwen3", head_dim=16),
    "gemma": partial(write_causal, model_type="gemma", head_dim=16),
    "gemma2": partial(write_causal, model_type="gemma2", final_logit_softcapping=2.0, **GEMMA),
    "phi3": partial(write_causal, model_type="phi3", sliding_window=24),
    "gpt_neox": partial(write_causal, model_type="gpt_neox", chat=False),
}
"""The remaining known architectures, which differ from one above in small ways only."""
