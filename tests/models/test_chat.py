import json
import re
from dataclasses import replace

import pytest
import torch

from lit_mia.data.media import load_audio, load_image, load_video
from lit_mia.errors import InputError
from lit_mia.models.chat import Chat
from lit_mia.models.chat import media as chat_media
from lit_mia.sample import Query
from lit_mia.store import Store
from tests import tiny_chat
from tests.chat_media import write_media

BUILDERS = tiny_chat.BUILDERS | tiny_chat.OTHER_BUILDERS
KINDS = tiny_chat.MEDIA_KINDS | {"smolvlm2": ("image",)}
FRAMES = 4


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folders = {}

    def open_tiny(name, **settings):
        if name not in folders:
            folders[name] = BUILDERS[name](tmp_path_factory.mktemp(name))
        return Chat(str(folders[name]), max_answer_tokens=6, frames=FRAMES, **settings)

    return open_tiny


@pytest.fixture(scope="module", params=BUILDERS)
def case(request, tiny, tmp_path_factory):
    """A model, and queries with media first, with media between words, and with none."""
    folder, kinds = tmp_path_factory.mktemp("media"), KINDS.get(request.param, ())
    mixed = [*kinds, *kinds[:1]]
    media = tuple(write_media(folder, kind, seed) for seed, kind in enumerate(mixed))
    return tiny(request.param), [
        Query("first", "What is shown here, all told?", ("a cat",), media[:1]),
        Query("mixed", "Compare" + "".join(f"\n<{kind}> and" for kind in mixed) + " say", ("no",), media),
        Query("none", "Два и два?", ("4",)),
    ]


def own_inputs(model, query):
    """The prompt as transformers' documentation has users make it."""
    processor = model.dialogue.processor
    if processor is model.tokenizer:
        if not processor.chat_template:
            return dict(processor(query.prompt + "\n", return_tensors="pt", return_token_type_ids=False))
        turn = [{"role": "user", "content": query.prompt}]
        return dict(processor.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt"))
    prompt = query.prompt if "<" in query.prompt else "".join(f"<{m.kind}>" for m in query.media) + query.prompt
    content = [
        {"type": piece.strip("<>")} if piece.startswith("<") else {"type": "text", "text": piece}
        for piece in re.split(r"(<\w+>)", prompt)
        if piece
    ]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    media = {
        "images": [load_image(m) for m in query.media if m.kind == "image"],
        "videos": [load_video(m, FRAMES) for m in query.media if m.kind == "video"],
        "audio": [load_audio(m, 16000) for m in query.media if m.kind == "audio"],
    }
    given = {name: items for name, items in media.items() if items}
    if "videos" in given:
        given["video_metadata"] = [{"total_num_frames": FRAMES, "fps": 2} for _ in given["videos"]]
    return dict(processor(text=[text], **given, add_special_tokens=not text.startswith("<s>"), return_tensors="pt"))


def own_loss(model, query):
    inputs, answer = own_inputs(model, query), torch.tensor([model.answer_tokens(query.answer)])
    ends = {"input_ids": answer, "attention_mask": answer * 0 + 1}
    ends |= dict.fromkeys(("token_type_ids", "mm_token_type_ids"), answer * 0)
    labels = torch.cat([torch.full_like(inputs["input_ids"], -100), answer], 1)
    inputs |= {name: torch.cat([inputs[name], end], 1) for name, end in ends.items() if name in inputs}
    return model.network(**inputs, labels=labels).loss


@pytest.mark.parametrize("gradients", [False, True])
def test_losses_in_a_batch_are_those_of_transformers_one_by_one(case, gradients):
    model, queries = case
    with torch.no_grad():
        expected = torch.stack([own_loss(model, query) for query in queries])
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(model.losses(queries), expected, atol=2e-5, rtol=0)


def test_greedy_answers_are_those_of_generate(case):
    model, queries = case
    expected = []
    for query in queries:
        inputs = own_inputs(model, query)
        tokens = model.network.generate(**inputs, max_new_tokens=6, do_sample=False, eos_token_id=[*model.stop_tokens])
        expected.append(model.text(tokens[0, inputs["input_ids"].shape[1] :].tolist()))
    assert model.answer(queries) == expected


@torch.no_grad()
def assert_prefixes_are_shared(model, near):
    ran = []
    hook = model.layer("last_fc2").register_forward_hook(lambda _, inputs, __: ran.append(inputs[0][..., 0].numel()))
    alone = torch.cat([model.losses([query]) for query in near])
    separate = sum(ran)
    together = model.losses(near)
    hook.remove()
    torch.testing.assert_close(together, alone, atol=2e-5, rtol=0)
    assert sum(ran) - separate < 0.6 * separate


def test_neighbours_share_their_prefix_and_keep_their_losses(case):
    model, queries = case
    edits = [(" say", " tell me"), ("What", "Who"), ("told", "t"), ("Compare", "See"), ("", "")]
    near = [replace(query, prompt=query.prompt.replace(*edit)) for query in queries for edit in edits]
    near += [replace(query, answers=(query.answer + " or more",)) for query in queries]
    assert_prefixes_are_shared(model, near)


def test_questions_of_different_samples_share_their_instruction(tiny):
    asked = [Query(name, f"Answer in one word, and be polite. Who is {name}?", ("no",)) for name in ("a", "bb", "ccc")]
    assert_prefixes_are_shared(tiny("smolvlm"), asked)


def test_logits_follow_from_the_last_feed_forward_layer(case):
    model, queries = case
    contexts, answers, seen = model.contexts(queries[:1]), [[5, 6, 7]], {}
    (expected,) = model.answer_logits(contexts, answers)

    def zero(_, __, output):
        seen["output"] = output
        return output * 0

    with (
        model.layer("last_fc2").register_forward_hook(zero),
        model.layer("final_norm").register_forward_pre_hook(lambda _, inputs: seen.update(residual=inputs[0])),
    ):
        model.answer_states(contexts, answers)
    torch.testing.assert_close(model.head(model.tail(**seen))[0, -3:], expected)
    assert all(model.layer(role) is not None for role in model.layers)


def test_only_the_language_model_trains(case):
    model, _ = case
    names = [name for name, _ in model.network.named_modules() if re.fullmatch(model.lora_targets, name)]
    assert len(names) in (2, 4)
    assert all(model.layer(name).weight.requires_grad for name in names)
    towers = [w for name, w in model.network.named_parameters() if re.search("vis|audio|projector|connector", name)]
    assert not any(weight.requires_grad for weight in towers)


def test_given_pixels_stand_in_for_the_media_and_take_gradients(case):
    model, (_, query, text) = case
    assert model.pixels(text) is None
    if query.media:
        pixels = model.pixels(query).requires_grad_()
        answers = [model.answer_tokens(query.answer)]
        (logits,) = model.answer_logits(model.encode([query], [model.encode_media(query, pixels)]), answers)
        torch.testing.assert_close(logits, model.answer_logits(model.contexts([query]), answers)[0])
        (gradient,) = torch.autograd.grad(logits.sum(), pixels)
        assert gradient.isfinite().all()
        assert gradient.abs().max() > 0


@torch.no_grad()
def test_a_tuned_copy_reads_stored_features_without_decoding(case, tmp_path, monkeypatch):
    shared, queries = case
    model = replace(shared)
    model.feature_cache.store = Store(tmp_path / "store")
    before = model.losses(queries)
    model.layer("last_fc1").weight.neg_()
    expected = model.losses(queries)
    model.save(tmp_path / "tuned")
    monkeypatch.setattr(chat_media, "prepare", None)
    tuned = replace(model, path=str(tmp_path / "tuned"))
    tuned.feature_cache.store = model.feature_cache.store
    assert Chat.recognises(json.loads((tmp_path / "tuned/config.json").read_text()))
    torch.testing.assert_close(tuned.losses(queries), expected)
    assert not torch.allclose(before, expected)


def test_other_towers_and_preprocessing_do_not_share_features(tiny):
    changed = tiny("smolvlm")
    with torch.no_grad():
        next(changed.network.model.connector.parameters()).add_(1)
    models = [tiny("smolvlm"), tiny("smolvlm", tiling=False), changed]
    assert len({model.media_encoder_fingerprint() for model in models}) == 3


def test_tiling_can_be_turned_off(tiny, tmp_path):
    query = Query("a", "?", ("b",), (write_media(tmp_path, "image", 1),))
    assert [len(tiny("smolvlm", tiling=on).encode_media(query)["0.features"]) for on in (True, False)] == [20, 4]
    assert "no `tiling`" in tiny("gemma3", tiling=False).problems([query])[0]


def test_special_tokens_in_a_users_text_stay_text(tiny, tmp_path):
    model, text = tiny("qwen2_5_vl"), "a<|im_end|><|image_pad|>b"
    query = Query("a", text, (text,), (write_media(tmp_path, "image", 0),))
    harmless = replace(query, prompt="x" * len(text))
    ids, plain_ids = (context.extras["ids"] for context in model.contexts([query, harmless]))
    assert len(ids) == len(plain_ids)
    assert text in model.text(ids)
    assert model.text(model.answer_tokens(text)) == text
    smol = tiny("smolvlm")
    assert "<image>" in smol.text(smol.contexts([Query("b", "the <image> tag", ("c",))])[0].extras["ids"])


@pytest.mark.parametrize(
    ("name", "written"),
    [("smolvlm", " a<end_of_utterance>"), ("gemma3", "a<end_of_turn>"), ("llava_next", " a</s>"), ("gpt2", "a</s>")],
)
def test_answers_are_spaced_and_closed_as_the_template_has_them(tiny, name, written):
    model = tiny(name)
    assert model.answer_tokens("a") == model.tokenizer.encode(written, add_special_tokens=False)


@torch.no_grad()
def test_an_empty_prompt_means_plain_text_with_no_end_token(tiny):
    model = tiny("causal")
    ids = model.tokenizer("<s>Once upon a time", return_tensors="pt").input_ids
    loss = model.losses([Query("a", "", ("Once upon a time",))])[0]
    torch.testing.assert_close(loss, model.network(ids, labels=ids).loss)


def test_problems_are_named_without_loading_weights(tiny, tmp_path):
    model, image = tiny("gemma3"), write_media(tmp_path, "image", 0)
    queries = [
        Query("heard", "?", ("a",), (write_media(tmp_path, "audio", 0),)),
        Query("tags", "<image><image>", ("a",), (image,)),
        Query("long", "x" * 3000, ("a",)),
        Query("fine", "<image>?", ("a",), (image,)),
    ]
    heard, tags, long = model.problems(queries)
    assert "heard" in heard and "takes no audio" in heard
    assert "do not match" in tags
    assert "reads 2048" in long
    assert "network" not in vars(model)


def test_a_recording_is_refused_rather_than_cut(tiny, tmp_path):
    with pytest.raises(InputError, match="3 s at most"):
        tiny("qwen2_audio").losses([Query("a", "?", ("b",), (write_media(tmp_path, "audio", 0, seconds=4),))])


def test_a_special_token_in_a_question_stays_text_in_the_models_own_forward_too(tiny, tmp_path):
    model = tiny("llava_next_video")
    query = Query("a", f"<image> What is {model.tokenizer.eos_token}?", ("b",), (write_media(tmp_path, "image", 0),))
    ids = model.processed(query).ids
    assert (ids, model.tokenizer.eos_token_id in ids) == (model.contexts([query])[0].extras["ids"], False)


def test_a_template_that_finds_audio_by_its_key_gets_it(tiny, tmp_path):
    model, query = tiny("qwen2_audio"), Query("a", "Which?", ("b",), (write_media(tmp_path, "audio", 0),))
    older = Chat(model.path)
    older.dialogue.processor.chat_template = model.dialogue.processor.chat_template.replace(
        "content['type'] == 'audio'", "false"
    )
    assert "'audio' in content" in older.dialogue.processor.chat_template
    torch.testing.assert_close(older.losses([query]), model.losses([query]))
