"""Adapters and half precision give what peft and transformers give."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from lit_mia.models.chat import Chat
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.sample import Query
from tests.tiny_chat import write_causal
from tests.tiny_documents import write_pix2struct

TEXT = Query("a", "", ("Once upon a time",))


def write_adapter(base, folder, targets, size=0.1):
    torch.manual_seed(0)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(target_modules=targets))
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data.normal_(std=size)
    adapted.save_pretrained(folder)
    return str(folder)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("targets", "dtype"),
    [
        (["embed_tokens"], "float32"),
        (["lm_head"], "float32"),
        (["embed_tokens", "lm_head"], "float32"),
        ("all-linear", "bfloat16"),
    ],
)
@torch.no_grad()
def test_an_adapter_gives_pefts_logits(tmp_path, targets, dtype):
    base = write_causal(tmp_path / "base", tie_word_embeddings=True)
    model = Chat(str(base), adapter=write_adapter(base, tmp_path / "adapter", targets), dtype=dtype)
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=dtype), model.adapter)
    ids = model.tokenizer("<s>" + TEXT.answer, return_tensors="pt").input_ids
    torch.testing.assert_close(next(model.logits([TEXT])), theirs(ids[:, :-1]).logits[0].float(), atol=1e-4, rtol=1e-4)


def test_half_precision_keeps_rotary_frequencies_and_a_small_adapter_whole(llama, tmp_path):
    model = Chat(str(llama), adapter=write_adapter(llama, tmp_path, ["down_proj"], size=1e-3), dtype="bfloat16")
    assert model.layer("model.rotary_emb").inv_freq.dtype == torch.float32
    assert model.layer("last_fc2").get_delta_weight("default").dtype == torch.float32
    assert list(model.own_weights("last_fc2")) == ["model.layers.1.mlp.down_proj.base_layer.weight"]


def test_pix2struct_keeps_its_row_numbers_in_half_precision(tmp_path):
    model, rows = Pix2Struct(str(write_pix2struct(tmp_path)), dtype="bfloat16"), []
    embedder = model.layer("encoder.embeddings.row_embedder")
    embedder.register_forward_pre_hook(lambda _, inputs: rows.extend(inputs[0][0].tolist()) or inputs[0] * 0)
    model.encode_media(TEXT, torch.zeros(300, 1, model.layer("encoder.embeddings.patch_projection").in_features))
    assert rows == list(range(1, 301))
