"""Donut and Pix2Struct, against transformers' own forward pass and generate."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from lit_mia.errors import InputError
from lit_mia.models.donut import TASK_TOKENS, Donut
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.sample import Media, Query
from tests.tiny_documents import write_donut, write_pix2struct
from tests.transformers_reference import reference_answer, reference_loss


@pytest.fixture(scope="module")
def donut(tmp_path_factory):
    return Donut(str(write_donut(tmp_path_factory.mktemp("donut"))), max_answer_tokens=8)


@pytest.fixture(scope="module")
def pix2struct(tmp_path_factory):
    return Pix2Struct(str(write_pix2struct(tmp_path_factory.mktemp("pix2struct"))), max_answer_tokens=8)


@pytest.fixture(params=["donut", "pix2struct"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def copied(model, tmp_path):
    return shutil.copytree(model.path, tmp_path / "copy")


@pytest.fixture(scope="module")
def queries(tmp_path_factory):
    """Two pages of different shapes, with questions and answers of different lengths."""
    folder, random = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    pages = []
    for index, shape in enumerate([(400, 200, 3), (150, 330, 3)]):
        Image.fromarray(random.integers(0, 256, shape, np.uint8)).save(folder / f"{index}.png")
        pages.append((Media("image", folder / f"{index}.png"),))
    return [
        Query("a", "Total?", ("9.00",), pages[0]),
        Query("a", "Who sent it?", ("Acme Trading",), pages[0]),
        Query("b", "Total?", ("7",), pages[1]),
    ]


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@torch.no_grad()
def test_a_batch_gives_the_losses_of_transformers_one_by_one(model, queries):
    assert model.losses(queries).tolist() == pytest.approx([reference_loss(model, q) for q in queries], rel=1e-4)


def test_a_batch_gives_the_answers_of_generate_one_by_one(model, queries):
    answers = model.answer(queries)
    assert answers == [reference_answer(model, query) for query in queries]
    assert answers[0] != answers[2], "the page must matter"


@torch.no_grad()
def test_tail_and_head_rebuild_the_logits_from_the_last_layer(model, queries):
    contexts, tokens = model.contexts(queries[:1]), [model.answer_tokens("9.00")]
    expected = model.head(model.run_decoder(contexts, tokens))
    kept = {}

    def zeroed(_module, _inputs, output):
        kept["output"] = output
        return torch.zeros_like(output)

    with (
        model.layer("last_fc2").register_forward_hook(zeroed),
        model.layer("final_norm").register_forward_pre_hook(lambda _, inputs: kept.update(residual=inputs[0])),
    ):
        model.run_decoder(contexts, tokens)
    torch.testing.assert_close(model.head(model.tail(kept["residual"], kept["output"])), expected)


def test_given_pixels_stand_in_for_the_page_and_take_gradients(model, queries):
    pixels = model.pixels(queries[0]).requires_grad_()
    encoded = model.encode_media(queries[2], pixels)
    torch.testing.assert_close(encoded["memory"], model.encode_media(queries[0])["memory"])
    (logits,) = model.answer_logits(model.encode(queries[:1], [encoded]), [model.answer_tokens("9.00")])
    assert torch.autograd.grad(logits.square().sum(), pixels)[0].count_nonzero() > 0.9 * pixels.numel()


def test_every_role_and_lora_target_names_a_module(model):
    assert len({model.layer(role) for role in model.layers}) == 7
    targets = [name for name, _ in model.network.named_modules() if re.fullmatch(model.lora_targets, name)]
    assert len(targets) == 8  # query and value, in both attentions of two layers


@pytest.mark.parametrize(("family", "inputs"), [("donut", 2), ("pix2struct", 3)])
def test_the_encoder_runs_once_for_each_distinct_input_and_is_trained(request, queries, family, inputs):
    model, calls = request.getfixturevalue(family), []
    with model.layer("encoder").register_forward_hook(lambda *call: calls.append(len(call[-1][0]))):
        loss = model.losses(queries).sum()
    assert sum(calls) == inputs
    assert torch.autograd.grad(loss, next(model.layer("encoder").parameters()))[0].any()


@torch.no_grad()
def test_a_saved_folder_keeps_weights_and_page_settings(model, queries, tmp_path):
    settings = {"page_size": (96, 64)} if isinstance(model, Donut) else {"max_patches": 12}
    resized = replace(model, **settings)
    resized.save(tmp_path)
    assert resized.pixels(queries[0]).shape != model.pixels(queries[0]).shape
    assert resized.fingerprint != model.fingerprint
    assert torch.equal(type(model)(str(tmp_path)).losses(queries), resized.losses(queries))


@pytest.mark.parametrize("fault", ["missing", "unexpected"])
def test_wrong_weights_are_refused(model, copied, fault):
    weights = load_file(copied / "model.safetensors")
    name = model.layers["last_fc2"] + ".weight"
    weights = {k: v for k, v in weights.items() if k != name} if fault == "missing" else weights | {"x": torch.ones(1)}
    save_file(weights, copied / "model.safetensors")
    with pytest.raises(InputError, match=f"1 weights are {fault}"):
        type(model)(str(copied)).load()


@pytest.mark.parametrize("file", ["tokenizer_config.json", "tokenizer.json", "preprocessor_config.json"])
def test_a_missing_processor_file_is_refused(model, copied, queries, file):
    (copied / file).unlink()
    with pytest.raises(InputError, match="copy"):
        type(model)(str(copied)).problems(queries)


def test_each_family_takes_its_own_checkpoints_only(donut, pix2struct, queries):
    assert not Donut.recognises(donut.config | {"encoder": {"model_type": "vit"}})
    with pytest.raises(InputError, match="not a donut checkpoint"):
        Donut(pix2struct.path).problems(queries)
    with pytest.raises(InputError, match="not a pix2struct checkpoint"):
        Pix2Struct(donut.path).problems(queries)


@torch.no_grad()
def test_donut_base_is_given_the_same_task_tokens_at_each_load(tmp_path, queries):
    base = str(write_donut(tmp_path / "base", task_tokens=(), width=24))  # also narrower than its encoder
    first, second = Donut(base), Donut(base)
    losses = first.losses(queries)
    torch.rand(1)
    assert torch.equal(second.losses(queries), losses)
    assert losses[0].item() == pytest.approx(reference_loss(first, queries[0]), rel=1e-4)
    assert len(first.prompt_tokens("")) == len(TASK_TOKENS) - 1
    first.save(tmp_path / "saved")
    assert torch.equal(Donut(str(tmp_path / "saved")).losses(queries), losses)


def test_donut_reads_its_answer_up_to_the_closing_tag(tmp_path):
    donut = Donut(str(write_donut(tmp_path, task_tokens=[*TASK_TOKENS, "<yes/>"])), lower_case=True)
    assert donut.text(donut.answer_tokens("Acme 9") + donut.answer_tokens("more")) == "acme 9"
    assert donut.text(donut.answer_tokens("<yes/>")) == "yes"
    assert [donut.has_unknown(donut.answer_tokens(answer)) for answer in ("€9", "9")] == [True, False]


def test_donut_names_what_does_not_fit(donut, queries):
    fits = replace(queries[0], prompt="x" * 501)
    assert donut.problems([*queries, fits]) == []
    assert donut.answer([fits]) == [reference_answer(donut, fits)]
    faults = [replace(fits, prompt="x" * 502), replace(fits, answers=("y" * 7,)), replace(queries[0], media=())]
    problems = "\n".join(replace(donut, page_size=(16, 16)).problems(faults))
    for remedy in ("`max_answer_tokens` to 7", "Shorten them", "Give it an `image`", "Raise `page_size`"):
        assert remedy in problems


@torch.no_grad()
def test_pix2struct_never_sees_the_rest_of_the_answer(pix2struct, queries, tmp_path):
    folder = shutil.copytree(pix2struct.path, tmp_path / "copy")
    edit_json(folder / "config.json", lambda config: config["text_config"].update(is_decoder=False))
    assert torch.equal(Pix2Struct(str(folder)).losses(queries), pix2struct.losses(queries))


def test_pix2struct_has_no_padding_or_ids_among_its_pixels(pix2struct, queries):
    rows, columns, values = pix2struct.pixels(queries[0]).shape
    assert rows * columns < pix2struct.image_processor.max_patches
    assert values == 16 * 16 * 3


def test_the_font_counts_in_the_fingerprint_and_a_bad_one_is_named(pix2struct, tmp_path, monkeypatch):
    folder = shutil.copytree(pix2struct.path, tmp_path / "copy")
    assert replace(pix2struct, path=str(folder)).fingerprint == pix2struct.fingerprint
    (folder / "font.ttf").write_bytes(pix2struct.font_file.read_bytes() + b"\0")
    assert replace(pix2struct, path=str(folder)).fingerprint != pix2struct.fingerprint
    with pytest.raises(InputError, match="not a readable font"):
        replace(pix2struct, font=str(folder / "config.json")).problems([])
    (folder / "font.ttf").unlink()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="set `font`"):
        Pix2Struct(str(folder)).problems([])


def test_a_donut_like_the_released_one_is_read_as_it_was_trained(tmp_path, queries):
    folder = str(write_donut(tmp_path, task_tokens=(*TASK_TOKENS, "<yes/>", "<no/>")))
    model, as_the_authors = Donut(folder, max_answer_tokens=4), Donut(folder, lower_case=False, align_long_axis=False)
    assert model.answer_tokens("ACME") == as_the_authors.answer_tokens("acme") != as_the_authors.answer_tokens("ACME")
    assert model.answer_tokens("Yes")[0] == model.tokenizer.convert_tokens_to_ids("<yes/>")
    assert not as_the_authors.image_processor.do_align_long_axis
    unknown = torch.eye(len(model.tokenizer))[model.tokenizer.unk_token_id]
    before = model.answer(queries)
    model.layer("head").register_forward_hook(lambda *given: given[2] + 1e3 * unknown)
    assert model.answer(queries) == before
