"""Folders and models as other tools leave them."""

import copy
import json
import pickle
import shutil
import zipfile
from dataclasses import replace

import pytest
import torch
import transformers as tf
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

import lit_mia
from lit_mia.experiment.config import References
from lit_mia.models.chat import Chat
from lit_mia.models.checkpoints.training_record import read_training_record
from lit_mia.models.opening import base_of, open_local, open_model
from lit_mia.sample import Query
from lit_mia.training.outside import traced_recipe
from lit_mia.training.recipe import Recipe
from tests.chat_media import write_media
from tests.codes import QUICK, records
from tests.layouts import write_jsonl
from tests.models.test_precision import TEXT, write_adapter
from tests.runs import read_scores
from tests.tiny_chat import write_causal, write_qwen2_5_vl, write_smolvlm
from tests.tiny_vt5 import write_parts

RANDOM_LORA = {"target_modules": ["q_proj", "v_proj"], "init_lora_weights": False}


def renamed(path, rename):
    save_file({rename(name): value for name, value in load_file(path).items()}, path, {"format": "pt"})


@torch.no_grad()
def test_an_adapter_with_added_tokens_gives_pefts_loss_and_has_a_base(llama, tmp_path):
    tokenizer, network = tf.AutoTokenizer.from_pretrained(llama), tf.AutoModelForCausalLM.from_pretrained(llama)
    tokenizer.add_tokens(["upon"])
    network.resize_token_embeddings(len(tokenizer))
    adapted = get_peft_model(network, LoraConfig(**RANDOM_LORA)).eval()
    adapted.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model, ids = open_local(str(tmp_path)), tokenizer("<s>" + TEXT.answer, return_tensors="pt").input_ids
    torch.testing.assert_close(model.losses([TEXT])[0], adapted(ids, labels=ids).loss)
    assert base_of(model).scored_tokens(TEXT) == model.scored_tokens(TEXT)
    assert base_of(model).losses([TEXT]).isfinite()


def test_an_adapter_whose_base_has_moved_goes_on_the_one_that_is_named(llama, tmp_path):
    adapter = write_adapter(shutil.copytree(llama, tmp_path / "gone"), tmp_path / "adapter", ["q_proj"])
    expected = open_local(adapter).losses([TEXT])
    shutil.rmtree(tmp_path / "gone")
    with pytest.raises(lit_mia.InputError, match="--base"):
        open_local(adapter)
    assert open_local(adapter, base=open_local(str(llama))).losses([TEXT]) == expected


def test_an_adapters_own_image_size_is_used_by_it_and_by_its_base(tmp_path):
    base, query = write_smolvlm(tmp_path / "base"), Query("a", "?", ("b",), (write_media(tmp_path, "image", 0),))
    get_peft_model(tf.AutoModelForMultimodalLM.from_pretrained(base), LoraConfig(**RANDOM_LORA)).save_pretrained(
        tmp_path / "a"
    )
    tf.AutoProcessor.from_pretrained(base, do_image_splitting=False).save_pretrained(tmp_path / "a")
    model = open_local(str(tmp_path / "a"))
    assert len(model.pixels(query)) == len(base_of(model).pixels(query)) < len(open_local(str(base)).pixels(query))


def test_a_qwen_vl_adapter_with_the_older_names_of_layers(tmp_path):
    network = tf.AutoModelForMultimodalLM.from_pretrained(write_qwen2_5_vl(tmp_path / "base"))
    lora = LoraConfig(target_modules=["q_proj", "qkv"], init_lora_weights=False)
    get_peft_model(network, lora).save_pretrained(tmp_path / "a")
    query = Query("a", "?", ("b",), (write_media(tmp_path, "image", 0),))
    expected = open_local(str(tmp_path / "a")).losses([query])
    renamed(
        tmp_path / "a/adapter_model.safetensors",
        lambda name: name.replace("language_model.", "").replace("model.visual", "visual"),
    )
    assert open_local(str(tmp_path / "a")).losses([query]) == expected


@pytest.mark.parametrize("is_adapter", [False, True])
def test_weights_with_the_prefix_of_opacus(llama, tmp_path, is_adapter):
    folder = (
        write_adapter(llama, tmp_path / "a", ["q_proj"]) if is_adapter else str(shutil.copytree(llama, tmp_path / "a"))
    )
    expected = open_local(folder).losses([TEXT])
    renamed(next(tmp_path.glob("a/*.safetensors")), lambda name: f"_module.{name}")
    assert open_local(folder).losses([TEXT]) == expected


def test_a_plain_t5_is_audited_as_what_it_is(tmp_path):
    assert open_model(write_parts(tmp_path)[0]).family == "transformers"


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_a_quantised_base_with_an_adapter_gives_pefts_loss_and_is_audited(tmp_path, bits):
    base = write_causal(tmp_path / "base", hidden_size=64, intermediate_size=64)
    adapter = write_adapter(base, tmp_path / "adapter", ["q_proj", "down_proj"])
    model = replace(open_local(adapter), quantization=bits)
    config = tf.BitsAndBytesConfig(**{f"load_in_{bits}": True}, bnb_4bit_quant_type="nf4")
    ours, ids = model.losses([TEXT]).item(), model.tokenizer("<s>" + TEXT.answer, return_tensors="pt").input_ids
    network = tf.AutoModelForCausalLM.from_pretrained(base, quantization_config=config, device_map="cpu")
    network.save_pretrained(shutil.copytree(base, tmp_path / "saved"))
    assert ours == pytest.approx(PeftModel.from_pretrained(network, adapter)(ids, labels=ids).loss.item(), rel=1e-3)
    assert ours != open_local(adapter).losses([TEXT]).item()
    assert Chat(str(tmp_path / "saved"), adapter=adapter).losses([TEXT]).item() == pytest.approx(ours, rel=1e-3)
    results = lit_mia.audit(adapter, records(3), quantization=bits, out=tmp_path, attacks=["calibrated", "gradient_ua"])
    assert results["attacks"]["calibrated"]["scored"] == 6


def test_a_model_with_a_device_map_is_measured_and_trains_no_references(llama, tmp_path):
    adapter = write_adapter(llama, tmp_path / "adapter", ["q_proj"])
    spread = lit_mia.audit(adapter, records(3), device_map="auto", out=tmp_path / "spread")
    lit_mia.audit(adapter, records(3), attacks=["loss_ta"], out=tmp_path / "plain")
    assert "device_map" in spread["skipped"]["calibrated"]
    assert read_scores(tmp_path / "spread")["loss_ta"] == pytest.approx(
        read_scores(tmp_path / "plain")["loss_ta"], rel=1e-5
    )


@pytest.mark.parametrize("is_adapted", [False, True])
def test_a_model_in_memory_scores_as_its_folder_does_and_is_left_as_it_was(llama, tmp_path, is_adapted):
    network, tokenizer = tf.AutoModelForCausalLM.from_pretrained(llama), tf.AutoTokenizer.from_pretrained(llama)
    network = (get_peft_model(network, LoraConfig(**RANDOM_LORA)) if is_adapted else network).train()
    network.config.architectures = None

    def state():
        modes = (
            [module.training for module in network.modules()],
            [weight.requires_grad for weight in network.parameters()],
        )
        return modes, network.config.to_dict(), {name: value.tolist() for name, value in network.state_dict().items()}

    before, rows = copy.deepcopy(state()), [{"text": row["question"]} for row in records(4)]
    given = {
        "members": rows[:4],
        "non_members": [row["text"] for row in rows[4:]],
        "references": References(recipe=QUICK),
    }
    results = lit_mia.audit(network, processor=tokenizer, out=tmp_path / "held", **given)
    assert (state(), "calibrated" in results["attacks"]) == (before, is_adapted)
    assert "Code of" not in (tmp_path / "held/config.yaml").read_text()
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "saved")
    lit_mia.audit(tmp_path / "saved", out=tmp_path / "read", attacks=["loss_ta"], **given)
    assert read_scores(tmp_path / "held")["loss_ta"] == pytest.approx(
        read_scores(tmp_path / "read")["loss_ta"], rel=1e-5
    )


def test_reading_a_trainers_arguments_runs_no_code_and_names_what_is_guessed(tmp_path):
    class Touching:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    with zipfile.ZipFile(tmp_path / "training_args.bin", "w") as archive:
        archive.writestr("training_args/data.pkl", pickle.dumps(Touching()))
    (tmp_path / "trainer_state.json").write_text(json.dumps({"epoch": 2.0, "log_history": [{"learning_rate": 1e-5}]}))
    _, read, guessed = traced_recipe(read_training_record(str(tmp_path)))
    assert (read, guessed["batch_size"]) == ({"rate": 1e-5, "epochs": 2}, Recipe.batch_size)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("form", ["the chat template", "Stanford Alpaca's prompt"])
def test_alpaca_is_written_as_the_target_was_trained_on_it(llama, tmp_path, form):
    from lit_mia.data.files import Files
    from lit_mia.runner import Runner
    from lit_mia.store import Store

    rows = [{"instruction": row["question"], "output": row["answer"]} for row in records(6)]
    samples = Files(write_jsonl(tmp_path / "train.jsonl", rows[:6])).split.audited
    if form != "the chat template":
        samples = [replace(sample, questions=(sample.questions[0].alternative,)) for sample in samples]
    model = Runner(Store(tmp_path)).helper_model(Chat(str(llama)), samples, Recipe(epochs=40, rate=1e-2, batch_size=6))
    results = lit_mia.audit(model, members=rows[:6], non_members=rows[6:], attacks=["loss_sum"], out=tmp_path)
    assert results["notes"][0].startswith(f"The records were written with {form}.")


@pytest.mark.parametrize(
    ("plain", "chat", "taken", "is_in_doubt"),
    [(13.1, 11.1, "plain text", True), (8, 11.1, "plain text", False), (30, 11.1, "the chat template", False)],
)
def test_the_chat_template_must_win_clearly(llama, tmp_path, monkeypatch, plain, chat, taken, is_in_doubt):
    """The first losses are those of SmolLM2-Instruct after light tuning on plain text."""
    losses = iter([plain, chat])
    monkeypatch.setattr("lit_mia.studies.forms._answer_loss", lambda *_: next(losses))
    rows = [{"prompt": row["question"], "completion": row["answer"]} for row in records(6)]
    results = lit_mia.audit(llama, members=rows[:6], non_members=rows[6:], attacks=["loss_sum"], out=tmp_path)
    (check,) = (check for check in results["checks"] if check["name"] == "form")
    assert results["notes"][0].startswith(f"The records were written with {taken}.")
    assert (not check["passed"] and "two forms" in check["finding"]) == is_in_doubt


def test_a_target_that_is_trained_here_is_audited_in_the_form_that_it_learnt(llama, tmp_path, monkeypatch):
    monkeypatch.setattr("lit_mia.studies.forms._answer_loss", lambda *_: pytest.fail("the base was asked"))
    rows = [{"prompt": row["question"], "completion": row["answer"]} for row in records(6)]
    training = {"base": str(llama), "train": Recipe(epochs=40, rate=1e-2, batch_size=6), "out": tmp_path}
    results = lit_mia.audit(None, members=rows[:6], non_members=rows[6:], attacks=["loss_sum"], **training)
    assert results["attacks"]["loss_sum"]["auc"] == 1


def test_where_the_mask_is_unknown_attacks_try_both(llama, tmp_path):
    rows = [
        [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": row["answer"]}]
        for row in records(2)
    ]
    lit_mia.audit(llama, members=rows[:2], non_members=rows[2:], attacks=["loss_sum"], out=tmp_path)
    scores = read_scores(tmp_path)
    assert (scores["loss_sum_all"] < 3 * scores["loss_sum"]).all()
