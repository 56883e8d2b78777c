"""Losses and answers of Donut and Pix2Struct as transformers' own documentation gets them, one query at a time."""

import numpy as np
import torch
from PIL import Image


def _inputs(model, query):
    page, processor = Image.open(query.media[0].path).convert("RGB"), model.image_processor
    if model.family == "donut":
        return processor(page, return_tensors="pt").to(model.device)
    headed = processor.render_header(np.asarray(page).transpose(2, 0, 1), query.prompt, font_path=str(model.font_file))
    return processor(headed, is_vqa=False, return_tensors="pt").to(model.device)  # padded, with a mask


def _ids(model, text):
    return model.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids.to(model.device)


def _donut_prompt(query):
    return f"<s_docvqa><s_question>{query.prompt}</s_question><s_answer>"


@torch.no_grad()
def reference_loss(model, query):
    if model.family != "donut":
        return model.network(**_inputs(model, query), labels=_ids(model, f"{query.answer}</s>")).loss.item()
    text = _ids(model, f"{_donut_prompt(query)}{query.answer}</s_answer></s>")
    labels = text.clone()
    labels[:, : _ids(model, _donut_prompt(query)).shape[1]] = -100
    return model.network(**_inputs(model, query), decoder_input_ids=text[:, :-1], labels=labels[:, 1:]).loss.item()


def reference_answer(model, query):
    options = {"max_new_tokens": model.max_answer_tokens, "do_sample": False, "forced_eos_token_id": None}
    if model.family != "donut":
        tokens = model.network.generate(**_inputs(model, query), **options)[0]
        return model.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    prompt = _ids(model, _donut_prompt(query))
    stops = model.tokenizer.convert_tokens_to_ids(["</s_answer>", "</s>"])
    tokens = model.network.generate(**_inputs(model, query), decoder_input_ids=prompt, eos_token_id=stops, **options)[0]
    answer = [token for token in tokens[prompt.shape[1] :].tolist() if token not in stops]
    return model.tokenizer.decode(answer, skip_special_tokens=True).strip()
