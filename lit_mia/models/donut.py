"""Donut (Kim et al. 2022): a Swin encoder reads the page, and the question opens the decoder's text."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
lazy from transformers import DonutImageProcessorPil, VisionEncoderDecoderModel

from lit_mia.data.media import joined_page
from lit_mia.models.checkpoints import folders
from lit_mia.models.feature_cache import MediaFeatures
from lit_mia.models.local import ProbeDefaults, optional
from lit_mia.models.page_reader import PageReader
from lit_mia.models.split import Context
from lit_mia.models.tensors import Tokens
from lit_mia.sample import Query

TASK_TOKENS = ("<s_docvqa>", "<s_question>", "</s_question>", "<s_answer>", "</s_answer>")
WORD_TOKENS = {"<yes/>": "yes", "<no/>": "no"}
"""The released DocVQA checkpoint has a token of its own for each of these answers."""
PIXELS_IN_A_PASS = 1280 * 960
"""Smaller pages are encoded together. Larger batches would only take more memory."""
_DECODER = "decoder.model.decoder"


@dataclass(eq=False)
class Donut(PageReader):
    """A Donut checkpoint. One that was never tuned for questions, such as donut-base, is given the task's tokens."""

    _: KW_ONLY
    page_size: tuple[int, int] | None = None
    """The height and width in pixels that pages are fitted to; by default the checkpoint's own."""
    lower_case: bool | None = None
    """Show it questions and answers in lower case, with `<yes/>` and `<no/>` if it has those tokens. By default, so
    if it has them: that is how the released DocVQA checkpoint was trained."""
    align_long_axis: bool | None = optional(None)
    """Turn a page to fit the shape of `page_size`; by default as the checkpoint says."""
    ban_unknown: bool | None = optional(None)
    """Never generate the unknown token. By default, so wherever `lower_case` is by default."""

    family = "donut"
    probe_defaults = ProbeDefaults(layer_tau=1.0, pixel_tau=0.01, paper_taus=(1.0, 5.0))

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        is_pair = config.get("model_type") == "vision-encoder-decoder"
        return is_pair and [config[part].get("model_type") for part in ("encoder", "decoder")] == [
            "donut-swin",
            "mbart",
        ]

    def load(self) -> nn.Module:
        network = folders.load_strictly(VisionEncoderDecoderModel, self.path)
        if len(self.tokenizer) > self.config["decoder"]["vocab_size"]:
            # An adapter trained on these new rows must find the same ones when it is loaded again.
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                network.decoder.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
        return network

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = super().tokenizer
        known = tokenizer.get_vocab()
        tokenizer.add_tokens([token for token in TASK_TOKENS if token not in known], special_tokens=True)
        return tokenizer

    @cached_property
    def image_processor(self) -> Any:  # type: ignore[override]
        options: dict[str, Any] = {} if self.align_long_axis is None else {"do_align_long_axis": self.align_long_axis}
        if self.page_size is not None:
            options["size"] = {"height": self.page_size[0], "width": self.page_size[1]}
        return self.read_part(DonutImageProcessorPil, **options)

    @cached_property
    def _has_word_tokens(self) -> bool:
        """Read from the files, since a fingerprint should not wait for transformers to be imported."""
        return any(b'"<yes/>"' in file.read_bytes() for file in folders.local_folder(self.path).glob("*token*.json"))

    def _setting(self, value: bool | None) -> bool:
        return self._has_word_tokens if value is None else value

    def effective_settings(self) -> dict[str, Any]:
        banning = {"ban_unknown": True} if self._setting(self.ban_unknown) else {}
        return self.settings | {"lower_case": self._setting(self.lower_case)} | banning

    @property
    def banned_token(self) -> int | None:
        return self.tokenizer.unk_token_id if self._setting(self.ban_unknown) else None

    def prompt_tokens(self, question: str) -> list[int]:
        return self._tokens("<s_docvqa><s_question>{}</s_question><s_answer>", question)

    def answer_tokens(self, answer: str) -> list[int]:
        if self._has_word_tokens and self._setting(self.lower_case) and answer.lower() in WORD_TOKENS.values():
            answer = f"<{answer}/>"
        # The opening tag belongs to the prompt, but the first word is spelt as it is after a tag.
        return [*self._tokens("<s_answer>{}</s_answer>", answer)[1:], self.tokenizer.eos_token_id]

    def _tokens(self, template: str, text: str) -> list[int]:
        filled = template.format(text.lower() if self._setting(self.lower_case) else text)
        return self.tokenizer(filled, add_special_tokens=False).input_ids

    @cached_property
    def stop_tokens(self) -> set[int]:
        return {self.tokenizer.convert_tokens_to_ids("</s_answer>"), self.tokenizer.eos_token_id}

    def text(self, tokens: Tokens) -> str:
        answer = list(takewhile(lambda token: token not in self.stop_tokens, tokens))
        return WORD_TOKENS.get(self.tokenizer.decode(answer).strip()) or super().text(answer)

    def preprocess(self, query: Query) -> Tensor:
        return self.image_processor(joined_page(query), return_tensors="pt").pixel_values[0]

    def pixels(self, query: Query) -> Tensor:
        return self.placed(self.preprocessed(query))

    def encode_media(self, query: Query, pixels: Tensor | None = None) -> MediaFeatures:
        return self.encode_media_batch([query], [self.pixels(query) if pixels is None else pixels])[0]

    def encode_media_batch(self, queries: Sequence[Query], pixels: Sequence[Tensor]) -> list[MediaFeatures]:
        encoder, project = self.layer("encoder"), getattr(self.network, "enc_to_dec_proj", nn.Identity())
        passes = self.placed(torch.stack(list(pixels))).split(max(1, PIXELS_IN_A_PASS // pixels[0][0].numel()))
        return [{"memory": page} for pages in passes for page in project(encoder(pages).last_hidden_state)]

    def contexts(self, queries: Sequence[Query]) -> list[Context]:
        pages = list({query.media: query for query in queries}.values())
        seen = self.encode_media_batch(pages, [self.pixels(page) for page in pages])
        features = {page.media: encoded for page, encoded in zip(pages, seen, strict=True)}
        return self.encode(queries, [features[query.media] for query in queries])

    def encode(self, queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[Context]:
        return [
            Context(torch.tensor(self.prompt_tokens(query.prompt)), encoded["memory"])
            for query, encoded in zip(queries, features, strict=True)
        ]

    @property
    def decoder(self) -> nn.Module:
        return self.layer(_DECODER)

    @cached_property
    def layers(self) -> dict[str, str]:
        depth = self.config["decoder"]["decoder_layers"]
        last, middle = f"{_DECODER}.layers.{depth - 1}", f"{_DECODER}.layers.{(depth - 1) // 2}"
        return {
            "last_fc1": f"{last}.fc1",
            "last_fc2": f"{last}.fc2",
            "last_norm": f"{last}.final_layer_norm",
            "middle_fc1": f"{middle}.fc1",
            "middle_fc2": f"{middle}.fc2",
            "final_norm": f"{_DECODER}.layer_norm",
            "head": "decoder.lm_head",
        }

    @property
    def lora_targets(self) -> str:
        return r"decoder\..*_attn\.(q|v)_proj"

    def problems(self, queries: Sequence[Query]) -> list[str]:
        return [*super().problems(queries), *self._page_problems(), *self._length_problems(queries)]

    def _page_problems(self) -> list[str]:
        encoder, size = self.config["encoder"], self.image_processor.size
        smallest = encoder["patch_size"] * 2 ** (len(encoder["depths"]) - 1) * encoder["window_size"]
        if min(size["height"], size["width"]) >= smallest:
            return []
        return [f"{self.path}: its encoder needs pages of at least {smallest} pixels a side. Raise `page_size`."]

    def _length_problems(self, queries: Sequence[Query]) -> list[str]:
        positions = self.config["decoder"]["max_position_embeddings"]
        problems = []
        for query in queries:
            room = positions + 1 - len(self.prompt_tokens(query.prompt))  # the last token is never an input
            if len(self.answer_tokens(query.answer)) > room:
                problems.append(
                    f"sample {query.id}: a question and its answer exceed the {positions} tokens of {self.path}. "
                    "Shorten them."
                )
            elif self.max_answer_tokens > room:
                problems.append(
                    f"sample {query.id}: a question leaves room for {room} of the {positions} tokens of {self.path}. "
                    f"Shorten it, or set `max_answer_tokens` to {room} or less."
                )
        return problems
