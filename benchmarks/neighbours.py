"""FiMMIA's two costs: the losses on an item and its 24 neighbours, and filling the neighbours' masks."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import Options, record, timed
from lit_mia.data.invoices import Invoices
from lit_mia.data.media import load_image
from lit_mia.data.sources import open_data
from lit_mia.models.chat import Chat
from lit_mia.sample import Query
from lit_mia.signals.neighbours.losses import distinct_losses
from lit_mia.signals.neighbours.mask_filler import FILL_TOKENS, MaskFiller
from lit_mia.signals.neighbours.texts import Neighbours

SMOLVLM, T5 = "HuggingFaceTB/SmolVLM-256M-Instruct", "google-t5/t5-small"
INSTRUCTION = (
    "{} Look closely at the page above before you reply, and copy the answer just as it is printed there, "
    "without any further words or explanation."
)
"""Brings a generated question to about 30 words, the median of MATH-Vision's."""


def _queries(options: Options, count: int, folder: str) -> list[Query]:
    if options.data:
        return [sample.queries[0] for sample in open_data(options.data).split.audited[:count]]
    queries = [sample.queries[0] for sample in Invoices(folder=Path(folder), count=count).split.audited]
    return [replace(query, prompt=INSTRUCTION.format(query.prompt)) for query in queries]


def neighbour_losses(options: Options) -> dict[str, Any]:
    """Against 25 passes of transformers' own processor and forward, for items with one image."""
    device, neighbours = torch.device(options.device), Neighbours(T5)
    model = Chat(options.model or SMOLVLM, tiling=False)
    model.to(device)
    with tempfile.TemporaryDirectory() as folder:
        queries = _queries(options, 1 if options.quick else 8, folder)
        families = [
            [query, *(replace(query, prompt=text) for text in texts)]
            for query, texts in zip(queries, neighbours.texts(queries, MaskFiller(T5, device)), strict=True)
        ]
        everything = [*family for family in families]
        _plain_loss(model, queries[0])  # loads the weights
        together = [everything] if device.type == "cuda" else families
        seconds, found = timed(
            lambda: {q: loss for part in together for q, loss in distinct_losses(model, part).items()}
        )
        baseline, expected = timed(lambda: [_plain_loss(model, query) for query in everything])
    difference = max(abs(found[query] - loss) for query, loss in zip(everything, expected, strict=True))
    return record(baseline, seconds, items=len(queries), largest_loss_difference=difference)


@torch.no_grad()
def _plain_loss(model: Chat, query: Query) -> float:
    processor = model.dialogue.processor
    content = [{"type": "image"}, {"type": "text", "text": query.prompt}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=[text], images=[load_image(query.media[0])], return_tensors="pt").to(model.device)
    prompt, answer = inputs.pop("input_ids"), torch.tensor([model.answer_tokens(query.answer)], device=model.device)
    del inputs["attention_mask"]
    labels = torch.cat([torch.full_like(prompt, -100), answer], 1)
    return model.network(torch.cat([prompt, answer], 1), **inputs, labels=labels).loss.item()


def neighbour_texts(options: Options) -> dict[str, Any]:
    """Against one call of `generate` for each mask. The fills need not agree: that loop sees the other words."""
    filler, neighbours = MaskFiller(options.model or T5, torch.device(options.device)), Neighbours()
    with tempfile.TemporaryDirectory() as folder:
        queries = _queries(options, 6 if options.quick else 32, folder)
    neighbours.texts(queries[:1], filler)
    seconds, _ = timed(lambda: neighbours.texts(queries, filler))
    baseline, masks = timed(lambda: _fill_one_at_a_time(neighbours, queries, filler))
    return record(baseline, seconds, items=len(queries), masks=masks)


def _fill_one_at_a_time(neighbours: Neighbours, queries: Sequence[Query], filler: MaskFiller) -> int:
    masks = 0
    for query in queries:
        for number in range(neighbours.per_method):
            words, places, _ = neighbours.draw(query, "fill", number)
            for place in places:
                inputs = filler.tokenizer(words.replaced([place], ["<extra_id_0>"]), return_tensors="pt")
                (tokens,) = filler.network.generate(
                    **inputs.to(filler.device), max_new_tokens=1 + FILL_TOKENS, eos_token_id=filler.marks[1]
                )
                words.parts[place] = filler.tokenizer.decode(tokens, skip_special_tokens=True)
            masks += len(places)
    return masks
