"""Small audio and video chat models: a real pre-trained tower, a fixed projector and a new language model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.contamination_data import CLIP_FRAMES, CLIP_SIDE, Row, coded, write_rows
from lit_mia.data.files import Files
from lit_mia.models.chat import Chat
from lit_mia.models.checkpoints.folders import local_folder
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.store import written_whole
from lit_mia.training.recipe import Recipe

SMALL = {"model_type": "qwen2", "hidden_size": 128, "intermediate_size": 384, "num_hidden_layers": 2}
OTHER = {"model_type": "llama", "hidden_size": 96, "intermediate_size": 384, "num_hidden_layers": 3}
SECONDS_HEARD = 2
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{% for p in m['content'] %}"
    "{{ {'audio': '<|AUDIO|>', 'video': '<video>'}.get(p['type']) or p['text'] }}{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>{% endif %}"
)


def trained_base(items: Sequence[Row], tower: str, shape: Row, draws: int, folder: Path, runner: Runner) -> LocalModel:
    """It meets each item with `draws` different codes, so it learns the labels, and that codes are random."""
    rows = [coded(item, draw) | {"id": f"{item['id']}-{draw}"} for item in items for draw in range(draws)]
    if not (folder / "untrained").exists():
        build = _audio_model if "audio" in items[0] else _video_model
        with written_whole(folder / "untrained") as draft:
            _write(
                draft, build, local_folder(tower), shape, [row[key] for row in rows for key in ("question", "answer")]
            )
    samples = Files(write_rows(folder / "training.jsonl", rows)).split.audited
    untrained, recipe = Chat(str(folder / "untrained"), frames=CLIP_FRAMES), Recipe(epochs=1, rate=2e-3, batch_size=16)
    return runner.train(untrained, samples, recipe, folder / "base", title="Teaching the base model its task")


def label_accuracy(model: LocalModel, samples: Sequence[Sample], runner: Runner) -> dict[str, float]:
    """With each item's own media, and with another's: a model that ignores them does as well on both."""
    own = [sample.queries[0] for sample in samples]
    order = np.random.default_rng(0).permutation(len(own))
    shuffled = [replace(query, media=own[other].media) for query, other in zip(own, order, strict=True)]
    model.feature_cache.store = runner.store
    model.to(runner.fabric.device)

    def accuracy(queries: list[Any]) -> float:
        answers = model.answer(queries)
        return float(np.mean([a.split()[:1] == q.answer.split()[:1] for a, q in zip(answers, queries, strict=True)]))

    return {"own_media": accuracy(own), "shuffled_media": accuracy(shuffled)}


def _write(folder: Path, build: Callable[..., tuple[Any, Any]], tower: Path, shape: Row, texts: list[str]) -> None:
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    core.decoder = decoders.ByteLevel()
    special = ["<pad>", "<|im_start|>", "<|im_end|>", "<|AUDIO|>", "<video>", "<image>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=512, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    tokenizer = tf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token="<|im_end|>")
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    text = {**shape, **heads, "vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    for part in build(tower, tokenizer, text):
        part.save_pretrained(folder)


def _audio_model(tower: Path, tokenizer: Any, text: Row) -> tuple[Any, Any]:
    """Qwen2-Audio's tower is Whisper's encoder; here it is cut to the length of a spoken digit."""
    whisper = tf.WhisperModel.from_pretrained(tower, dtype=torch.float32, use_kernels=False).encoder
    sizes = ("d_model", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "num_mel_bins")
    audio = {name: getattr(whisper.config, name) for name in sizes} | {"max_source_positions": 50 * SECONDS_HEARD}
    network = tf.Qwen2AudioForConditionalGeneration(
        tf.Qwen2AudioConfig(
            audio_config={"model_type": "qwen2_audio_encoder", **audio},
            text_config=text,
            audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
        )
    )
    positions = whisper.embed_positions.weight[: audio["max_source_positions"]]
    network.model.audio_tower.load_state_dict(whisper.state_dict() | {"embed_positions.weight": positions})
    extractor = tf.WhisperFeatureExtractor(feature_size=audio["num_mel_bins"], chunk_length=SECONDS_HEARD)
    return network, tf.Qwen2AudioProcessor(extractor, tokenizer, TEMPLATE)


def _video_model(tower: Path, tokenizer: Any, text: Row) -> tuple[Any, Any]:
    vision = tf.AutoModel.from_pretrained(tower, dtype=torch.float32, use_kernels=False)
    network = tf.LlavaNextVideoForConditionalGeneration(
        tf.LlavaNextVideoConfig(
            vision_config=vision.config,
            text_config=text,
            **{f"{kind}_token_index": tokenizer.convert_tokens_to_ids(f"<{kind}>") for kind in ("image", "video")},
        )
    )
    network.model.vision_tower.load_state_dict(vision.state_dict())
    sizes = {"size": {"shortest_edge": CLIP_SIDE}, "crop_size": {"height": CLIP_SIDE, "width": CLIP_SIDE}}
    return network, tf.LlavaNextVideoProcessor(
        tf.LlavaNextVideoVideoProcessor(**sizes),
        tf.LlavaNextImageProcessor(**sizes),
        tokenizer,
        TEMPLATE,
        patch_size=vision.config.patch_size,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    )
