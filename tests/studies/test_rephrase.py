from dataclasses import replace

import pytest
import torch

from benchmarks.random_checkpoints import character_tokenizer
from lit_mia.errors import InputError
from lit_mia.sample import Question, Sample
from lit_mia.store import Store
from lit_mia.studies.rephrasing import Rephrasing, question_in, rephrased

SAMPLES = [
    Sample("a", (Question("Total", ("9",)), Question("Who sent it", ("Acme",)))),
    Sample("b", (Question("Total", ("4",)), Question("", ("plain text",)))),
]


def texts(samples):
    return [question.text for sample in samples for question in sample.questions]


@pytest.fixture(params=["causal", "seq2seq"])
def writer(request, tmp_path):
    import transformers as hf

    tokenizer = character_tokenizer()
    torch.manual_seed(0)
    shared = {"vocab_size": len(tokenizer), "bos_token_id": 3, "eos_token_id": 1}
    if request.param == "causal":
        tokenizer.chat_template = "{{ messages[0].content }}{{ '>' if add_generation_prompt }}"
        tokenizer.pad_token = None
        network = hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=1.0, **shared))
    else:
        sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        network = hf.BartForConditionalGeneration(hf.BartConfig(pad_token_id=0, init_std=1.0, **sizes, **shared))
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "writer")
    return Rephrasing(str(tmp_path / "writer"), instruction="Reword: {question}", max_new_tokens=8)


def test_a_model_rewords_each_question_once_whatever_the_batch(writer, tmp_path, monkeypatch):
    together = rephrased(SAMPLES, writer, Store(tmp_path / "one"))
    total, sender, again, plain = texts(together)
    assert total == again and plain == ""
    assert len({total, sender, "Total", "Who sent it"}) == 4
    assert [question.answers for question in together[0].questions] == [("9",), ("Acme",)]
    assert rephrased(SAMPLES, replace(writer, batch_size=1), Store(tmp_path / "two")) == together
    assert rephrased(SAMPLES, replace(writer, max_new_tokens=3), Store(tmp_path / "one")) != together
    monkeypatch.delattr("lit_mia.studies.rephrasing._load")
    assert rephrased(SAMPLES, writer, Store(tmp_path / "one")) == together


def test_a_file_rewords_by_question_or_by_sample(tmp_path, caplog):
    file = tmp_path / "wordings.csv"
    file.write_text("ID;Question;Rephrased\n;Total;Sum\nb;Total;Amount\n;Who sent it;Who sent it\n")
    reworded = rephrased(SAMPLES, Rephrasing(file=str(file)), Store(tmp_path))
    assert texts(reworded) == ["Sum", "Who sent it", "Amount", ""]
    assert "1 of 3 questions were not changed" in caplog.text


def test_gaps_and_conflicts_in_a_file_are_listed(tmp_path):
    file = tmp_path / "wordings.csv"
    file.write_text("question,rephrased\nTotal,Sum\nTotal,Amount\nDate,\n")
    with pytest.raises(InputError, match=r"(?s)line 3: an earlier row.*line 4: `rephrased` is empty.*sample 'a'"):
        rephrased(SAMPLES, Rephrasing(file=str(file)), Store(tmp_path))
    with pytest.raises(InputError, match="either `model` or `file`"):
        Rephrasing()


@pytest.mark.parametrize(
    ("original", "reply", "question"),
    [
        ("Total?", 'Sure:\n\n"How much?"\nDone.', "How much?"),
        ("Total?", "Rewritten: How much?", "How much?"),
        ("Total?", "The total is 9.00.", ""),
        ("Give the sender.", " Name the sender.\nOk", "Name the sender."),
        ("Give the sender.", "\n", ""),
    ],
)
def test_the_question_is_taken_from_a_chatty_reply(original, reply, question):
    assert question_in(reply, original) == question
