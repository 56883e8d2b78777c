import json
import re
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.plain import plain_answer, plain_loss
from lit_mia.errors import InputError
from lit_mia.models.opening import open_local
from lit_mia.models.vt5 import VT5
from lit_mia.models.vt5 import network as vt5_network
from lit_mia.store import Store
from tests.tiny_vt5 import write_parts


@pytest.fixture
def model(vt5_folder):
    return VT5(str(vt5_folder), max_answer_tokens=10)


@pytest.fixture
def queries(invoices):
    return [query for sample in invoices[:3] for query in sample.queries]


def test_a_batch_gives_what_transformers_gives_one_by_one(model, queries):
    alone = [(query, model.pixels(query)[None]) for query in queries]
    losses = [plain_loss(model, model.network, [query], pixels).item() for query, pixels in alone]
    assert model.losses(queries).tolist() == pytest.approx(losses, rel=1e-5)
    assert model.answer(queries) == [plain_answer(model, model.network, *each) for each in alone]


def test_rows_may_leave_a_batch_at_different_steps(model, queries, monkeypatch):
    alone = [model.answer([query])[0] for query in queries]
    lengths = [len(model.text_and_boxes(query)) for query in queries]
    longest = lengths.index(max(lengths))
    # Its true answer is all but the last of the greedy tokens, so it leaves first and takes the longest page along.
    queries[longest] = replace(queries[longest], answers=(alone[longest][:-2] + "~",))
    assert model.answer(queries) == alone


def test_pixels_and_boxes_reach_the_loss(model, queries):
    query, pixels = queries[0], model.pixels(queries[0]).requires_grad_()
    contexts = model.encode([query], [model.encode_media(query, pixels)])
    model.answer_logits(contexts, [model.answer_tokens(query.answer)])[0].sum().backward()
    assert pixels.grad.abs().sum() > 0
    moved = replace(query, ocr=(replace(query.ocr[0], boxes=query.ocr[0].boxes[::-1]),))
    assert model.losses([moved]) != model.losses([query])


def test_stored_features_are_used_and_change_nothing(model, queries, tmp_path, monkeypatch):
    expected = model.losses(queries)
    model.feature_cache.store = Store(tmp_path)
    model.losses(queries)
    monkeypatch.setattr(model, "encode_media", None)
    assert torch.equal(model.losses(queries), expected)


@pytest.mark.parametrize("settings", [{}, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}])
def test_a_saved_model_is_the_one_that_was_built(tmp_path, queries, settings):
    language, vision = write_parts(tmp_path, **settings)
    built = VT5(language, vision=vision, image_size=16)
    built.save(tmp_path)
    assert torch.equal(open_local(str(tmp_path)).losses(queries), built.losses(queries))
    assert torch.equal(replace(built).losses(queries), built.losses(queries))


def test_a_checkpoint_with_the_released_names_loads(tmp_path, queries, monkeypatch):
    import transformers as hf

    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
        "patch_size": 112,
    }
    monkeypatch.setattr(vt5_network, "RELEASED_VISION", vt5_network.RELEASED_VISION | sizes)
    language, vision = write_parts(tmp_path)
    hf.BeitModel(hf.AutoConfig.for_model(**vt5_network.RELEASED_VISION)).save_pretrained(vision)
    built = VT5(language, vision=vision, box_scale=1)
    old_names = {
        r"image_model\.layers\.": "image_model.encoder.layer.",
        r"attention\.q_proj": "attention.attention.query",
        r"attention\.k_proj": "attention.attention.key",
        r"attention\.v_proj": "attention.attention.value",
        r"attention\.o_proj": "attention.output.dense",
        r"mlp\.fc1": "intermediate.dense",
        r"mlp\.fc2": "output.dense",
    }
    weights = built.network.state_dict()
    for new, old in old_names.items():
        weights = {re.sub(new, old, name): weight for name, weight in weights.items()}
    assert "visual_embedding.image_model.encoder.layer.0.attention.attention.query.weight" in weights
    assert "spatial_embedding.spatial_emb_matcher.layers.0.bias" in weights
    (tmp_path / "t5" / "model.safetensors").rename(tmp_path / "aside")
    torch.save(weights, tmp_path / "t5" / "pytorch_model.bin")
    released = open_local(language)
    assert torch.equal(released.losses(queries), built.losses(queries))
    assert released.text_and_boxes(queries[0])[-5:, 1:].max() == 0


@pytest.mark.parametrize("fault", ["missing", "unexpected"])
@pytest.mark.parametrize("part", ["language_backbone.encoder.final_layer_norm", "spatial_embedding.LayerNorm"])
def test_wrong_weights_are_an_error(model, tmp_path, fault, part):
    model.save(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    extra = {f"{part}.extra": torch.zeros(1)} if fault == "unexpected" else {}
    kept = {name: weight.clone() for name, weight in weights.items() if extra or name != f"{part}.weight"}
    save_file(kept | extra, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=fault):
        open_local(str(tmp_path)).network.eval()


def test_the_fingerprint_follows_weights_and_settings_but_not_the_folder(model, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        model.save(tmp_path / name)
    one, two = VT5(str(tmp_path / "one")), VT5(str(tmp_path / "two"))
    assert one.fingerprint == two.fingerprint
    with torch.no_grad():
        model.layer("last_fc2").weight[0, 0] += 1e-3
    model.save(tmp_path / "two")
    others = [replace(two), replace(one, dtype="bfloat16"), replace(one, image_size=32), replace(one, max_tokens=9)]
    assert len({one.fingerprint, *(other.fingerprint for other in others)}) == 5


def test_a_checkpoint_cannot_grant_itself_trust(model, tmp_path):
    model.save(tmp_path)
    base = model.settings | {"trust_remote_code": True}
    (tmp_path / "lit_mia.json").write_text(json.dumps({"format_version": 1, "family": "vt5", "base": base}))
    assert not open_local(str(tmp_path)).trust_remote_code
