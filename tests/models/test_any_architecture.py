"""Any transformers model gives the loss and the greedy answers that transformers itself gives."""

from dataclasses import replace

import pytest
import torch
import transformers as tf

from lit_mia.data.media import load_audio, load_image
from lit_mia.models.chat import Chat
from lit_mia.models.generic import Transformers
from lit_mia.models.opening import open_local
from lit_mia.models.split import SplitForward
from lit_mia.sample import Ocr, Query
from tests.chat_media import write_media
from tests.tiny_architectures import ARCHITECTURES, IMAGE_MODELS

ASKED = [("Total?", "9.00"), ("Who sent this, and when?", "Acme, in May"), ("Town?!", "Oslo")]
WORDS = Ocr(("Acme", "9.00"), ((0.1, 0.1, 0.3, 0.2), (0.5, 0.5, 0.7, 0.6)))
NEW_TOKENS = 6


def their_inputs(name, processor, query, is_encoder_decoder):
    """The prompt as each kind of model's own documentation makes it, and the answer's labels."""
    tokenizer = getattr(processor, "tokenizer", processor)
    labels = [*tokenizer(text_target=query.answer, add_special_tokens=False).input_ids]
    image = load_image(query.media[0]) if name in IMAGE_MODELS else None
    if name == "whisper":
        inputs = processor(load_audio(query.media[0], 16_000), sampling_rate=16_000, return_tensors="pt")
    elif name == "udop":
        processor.image_processor.apply_ocr = False
        inputs = processor(
            image,
            query.prompt,
            text_pair=list(WORDS.words),
            boxes=[[100, 100, 300, 200], [500, 500, 700, 600]],
            return_tensors="pt",
        )
    elif name == "trocr":
        inputs = processor(images=image, return_tensors="pt")
    elif is_encoder_decoder or name == "paligemma":
        inputs = processor(text=query.prompt, **({"images": image} if image else {}), return_tensors="pt")
    else:
        content = [{"type": "image", "image": image}, {"type": "text", "text": query.prompt}] if image else query.prompt
        turns = [{"role": "user", "content": content}]
        inputs = processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        labels = tokenizer(
            " " * bool(image) + query.answer + "<|im_end|>" * (not image), add_special_tokens=False
        ).input_ids
        return inputs, labels + [tokenizer.eos_token_id] * bool(image)
    inputs.pop("labels", None)
    return inputs, [*labels, tokenizer.eos_token_id]


def their_loss(network, inputs, labels):
    """A decoder's is read off its own `generate`, held to the answer, so that no code here builds its masks."""
    if network.config.is_encoder_decoder:
        start = torch.tensor([[0, *labels[:-1]]])
        logits = network(**inputs, decoder_input_ids=start).logits[0]
    else:
        length = inputs["input_ids"].shape[1]
        held = {"prefix_allowed_tokens_fn": lambda _, ids: [labels[len(ids) - length]], "max_new_tokens": len(labels)}
        logits = torch.cat(
            network.generate(**inputs, **held, do_sample=False, output_logits=True, return_dict_in_generate=True).logits
        )
    return torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).item()


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_loss_and_answers_are_those_of_transformers(name, tmp_path):
    folder = ARCHITECTURES[name](tmp_path / "model")
    kind = "audio" if name == "whisper" else "image" if name in IMAGE_MODELS else None
    queries = [
        Query(
            str(row),
            prompt,
            (answer,),
            (write_media(tmp_path, kind, row),) if kind else (),
            (WORDS,) * (name == "udop"),
        )
        for row, (prompt, answer) in enumerate(ASKED)
    ]
    model = replace(open_local(str(folder)), max_answer_tokens=NEW_TOKENS)
    assert (type(model), model.problems(queries)) == (Transformers, [])
    network = getattr(tf, model.config.architectures[0]).from_pretrained(folder)
    processor, losses, answers = tf.AutoProcessor.from_pretrained(folder), [], []
    for query in queries:
        inputs, labels = their_inputs(name, processor, query, network.config.is_encoder_decoder)
        losses.append(their_loss(network, inputs, labels))
        tokens = network.generate(
            **inputs, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=[labels[-1], 2 - (name == "udop")]
        )[0]
        new = tokens if network.config.is_encoder_decoder else tokens[inputs["input_ids"].shape[1] :]
        answers.append(processor.decode(new, skip_special_tokens=True).strip())
    assert model.losses(queries).tolist() == pytest.approx(losses, rel=1e-4)
    assert model.answer(queries) == answers
    assert model.layer("last_fc2") is not model.layer("middle_fc2")


def test_there_are_enough_of_them():
    assert len(ARCHITECTURES) >= 25


@torch.no_grad()
def test_stages_that_disagree_with_the_models_own_forward_are_not_used(llama):
    model, query = Chat(str(llama)), Query("a", "Total?", ("9.00",))
    plain = model.losses([query])
    assert model.offers(SplitForward)

    def scale(_, __, output):
        output.logits = 3 * output.logits

    scaled = Chat(str(llama))
    scaled.network.register_forward_hook(scale)
    assert (scaled.losses([query]) != plain, scaled.offers(SplitForward)) == (True, False)
    torch.testing.assert_close(next(scaled.logits([query])), 3 * next(model.logits([query])))
