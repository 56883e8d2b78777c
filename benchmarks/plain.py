"""The plain ways that the fast ones are checked and timed against.

They share only preprocessing with the package: losses and answers come from transformers' own forward and generate.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
lazy from peft import LoraConfig, inject_adapter_in_model

from lit_mia.hashing import seed_for
from lit_mia.metrics.text import nls
from lit_mia.sample import Query
from lit_mia.signals.probe.signal import Probe


class Outcome(NamedTuple):
    distance: float
    steps: int
    utility: float


def _padded(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value).to(device)


def _vt5_inputs(model: Any, network: Any, queries: Sequence[Query], pixels: Tensor) -> dict[str, Tensor]:
    texts = [torch.from_numpy(model.text_and_boxes(query)) for query in queries]
    rows = pad_sequence(texts, batch_first=True).to(model.device)
    words = network.language_backbone.shared(rows[..., 0])
    words = words + network.spatial_embedding(rows[..., 1:])
    page = network.visual_embedding(network.visual_embedding.image_model(pixels).last_hidden_state)
    mask = _padded([[1] * len(text) for text in texts], 0, model.device)
    return {
        "inputs_embeds": torch.cat([words, page], 1),
        "attention_mask": torch.cat([mask, mask.new_ones(page.shape[:2])], 1),
    }


def _inputs(model: Any, network: Any, queries: Sequence[Query], pixels: Tensor) -> tuple[Any, dict[str, Tensor]]:
    if model.family == "vt5":
        return network.language_backbone, _vt5_inputs(model, network, queries, pixels)
    if model.family == "donut":
        return network, {"pixel_values": pixels}
    ids = torch.cartesian_prod(*(torch.arange(1, count + 1) for count in pixels.shape[1:3])).to(pixels)
    patches = torch.cat([ids.expand(len(pixels), -1, -1), pixels.flatten(1, 2)], 2)
    return network, {"flattened_patches": patches, "attention_mask": patches.new_ones(patches.shape[:2])}


def plain_loss(model: Any, network: Any, queries: Sequence[Query], pixels: Tensor) -> Tensor:
    backbone, inputs = _inputs(model, network, queries, pixels)
    labels = [model.answer_tokens(query.answer) for query in queries]
    if model.family == "donut":
        prompts = [model.prompt_tokens(query.prompt) for query in queries]
        texts = [prompt + answer[:-1] for prompt, answer in zip(prompts, labels, strict=True)]
        inputs["decoder_input_ids"] = _padded(texts, model.tokenizer.pad_token_id, model.device)
        labels = [[-100] * (len(prompt) - 1) + answer for prompt, answer in zip(prompts, labels, strict=True)]
    targets = _padded(labels, -100, model.device)
    # Some classes take their own loss in single precision, which would blur a comparison in double.
    logits = backbone(**inputs, labels=targets, use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


@torch.no_grad()
def plain_answer(model: Any, network: Any, query: Query, pixels: Tensor) -> str:
    backbone, inputs = _inputs(model, network, [query], pixels)
    prompt = model.prompt_tokens(query.prompt) if model.family == "donut" else None
    if prompt:
        inputs["decoder_input_ids"] = torch.tensor([prompt], device=model.device)
    tokens = backbone.generate(
        **inputs,
        max_new_tokens=model.max_answer_tokens,
        do_sample=False,
        num_beams=1,
        eos_token_id=list(model.stop_tokens),
        forced_eos_token_id=None,
    )
    return model.text(tokens[0, len(prompt or [None]) :].tolist())


def _with_lora(network: Any, layer: str, probe: Probe, seed: int) -> list[Tensor]:
    inject_adapter_in_model(LoraConfig(r=probe.rank, lora_alpha=probe.alpha, target_modules=layer), network)
    down, up = (getattr(network.get_submodule(layer), part).default.weight for part in ("lora_A", "lora_B"))
    start = torch.nn.init.kaiming_uniform_(
        torch.empty(down.shape), 5**0.5, generator=torch.Generator().manual_seed(seed)
    )
    down.data.copy_(start)
    return [down, up]


def plain_probe(model: Any, query: Query, probe: Probe) -> Outcome:
    """The paper's loop: a new copy of the model, then a full generate and a full forward pass at every step."""
    probe = probe.for_model(model)
    assert probe.rate is not None and isinstance(probe.tau, float)
    network = copy.deepcopy(model.network).requires_grad_(False)
    pixels, layer = model.pixels(query)[None], model.layers.get(probe.layer, probe.layer)
    if probe.moves == "lora":
        moved = _with_lora(network, layer, probe, seed_for(probe.seed, query.id, query.prompt))
    else:
        moved = [pixels] if probe.moves == "pixels" else list(network.get_submodule(layer).parameters())
    start = [tensor.detach().clone() for tensor in moved]
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in moved], probe.rate)
    utilities, last, steps = [], 0.0, 0
    while True:
        utilities.append(nls(plain_answer(model, network, query, pixels), query.answers))
        loss = plain_loss(model, network, [query], pixels)
        if abs(loss.item() - last) < probe.tau or steps == probe.max_steps:
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        last, steps = loss.item(), steps + 1
    distance = sum((tensor - first).square().sum().item() for tensor, first in zip(moved, start, strict=True)) ** 0.5
    return Outcome(distance, steps, sum(utilities) / len(utilities))
