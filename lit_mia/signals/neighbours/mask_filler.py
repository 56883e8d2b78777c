"""Filling gaps in texts, all gaps of many texts at once, with a T5-type or a masked language model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
lazy from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForSeq2SeqLM, AutoTokenizer

from lit_mia.errors import InputError
from lit_mia.models.checkpoints.folders import local_folder

MAX_GAPS = 99
"""T5 has 100 sentinels, and the last closes the answer."""
CONTEXT_TOKENS = 400
FILL_TOKENS = 4

Gapped = tuple[list[str], list[str]]
"""The n + 1 stretches of text around n gaps, and the n words that were taken out."""


class MaskFiller:
    """Greedy, so that a text's fills do not depend on its batch. The gaps are what is random."""

    def __init__(self, name: str, device: torch.device) -> None:
        folder = local_folder(name)
        self.writes_spans = AutoConfig.from_pretrained(folder).is_encoder_decoder
        auto_class = AutoModelForSeq2SeqLM if self.writes_spans else AutoModelForMaskedLM
        self.network = auto_class.from_pretrained(folder, dtype=torch.float32, use_kernels=False).to(device).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        if self.writes_spans and "</s>" in self.tokenizer.get_vocab():
            self.tokenizer.eos_token = "</s>"  # FRED-T5's tokenizer names another, which the model never saw
        self.device = device
        self.batch_size = 256 if device.type == "cuda" else 32
        self.marks = [self.tokenizer.mask_token_id] * MAX_GAPS
        if self.writes_spans:
            self.marks = [self._ids(f"<extra_id_{index}>")[-1] for index in range(MAX_GAPS + 1)]
            if len(set(self.marks)) <= MAX_GAPS:
                raise InputError(f"{name}: it has no <extra_id_N> tokens. Name a T5-type or a masked language model.")
        spelled = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        self.wordless = torch.ones(max(self.network.config.vocab_size, len(spelled)), dtype=torch.bool)
        self.wordless[: len(spelled)] = torch.tensor([not text.strip() or text.startswith("##") for text in spelled])
        pieces = self.tokenizer.convert_ids_to_tokens(range(len(spelled)))
        starts_word = torch.tensor([piece.startswith("▁") for piece in pieces])
        if starts_word.any() and not self.writes_spans:  # one token stands for a whole word, so it must begin one
            self.wordless[: len(spelled)] |= ~starts_word
        self.wordless[[*self.tokenizer.all_special_ids, *self.tokenizer.added_tokens_decoder, *self.marks]] = True
        self.wordless = self.wordless[: self.network.config.vocab_size].to(device)

    @torch.no_grad()
    def fill(self, texts: Sequence[Gapped], prefix: str = "") -> list[list[str]]:
        """For each text, what goes into each of its gaps."""
        rows = [self._encode(stretches, prefix) for stretches, _ in texts]
        order = sorted(range(len(rows)), key=lambda index: (len(texts[index][1]), len(rows[index])))
        fills: dict[int, list[str]] = {}
        for first in range(0, len(order), self.batch_size):
            batch = order[first : first + self.batch_size]
            ids = [torch.tensor(rows[index]) for index in batch]
            inputs = {
                "input_ids": _padded(ids, self.tokenizer.pad_token_id or 0).to(self.device),
                "attention_mask": _padded([torch.ones_like(row) for row in ids], 0).to(self.device),
            }
            predict = self._spans if self.writes_spans else self._tokens
            for index, gaps in zip(batch, predict(inputs, [texts[index][1] for index in batch]), strict=True):
                fills[index] = [self.tokenizer.decode(tokens).strip() for tokens in gaps]
        return [fills[index] for index in range(len(rows))]

    def _ids(self, text: Any, **options: Any) -> Any:
        return self.tokenizer(text, add_special_tokens=False, verbose=False, **options).input_ids

    def _encode(self, stretches: list[str], prefix: str) -> list[int]:
        parts = self._ids([text.rstrip() for text in stretches], split_special_tokens=True)
        if sum(map(len, parts)) > CONTEXT_TOKENS:  # keep what is nearest to the gaps
            side = CONTEXT_TOKENS // (2 * len(parts))
            parts = [part if len(part) <= 2 * side else part[:side] + part[-side:] for part in parts]
        ids = parts[0] + [token for mark, part in zip(self.marks, parts[1:], strict=False) for token in (mark, *part)]
        if self.writes_spans:
            return [*self._ids(prefix), *ids, self.tokenizer.eos_token_id]
        return [self.tokenizer.cls_token_id, *ids, self.tokenizer.sep_token_id]

    def _tokens(self, inputs: dict[str, Tensor], removed: list[list[str]]) -> list[list[list[int]]]:
        """One token a gap, and never the one that the removed word began with."""
        gaps = inputs["input_ids"] == self.tokenizer.mask_token_id
        # The vocabulary's projection is most of the cost, and is needed at the gaps alone.
        with self.network.get_output_embeddings().register_forward_pre_hook(lambda _, states: states[0][gaps]):
            logits = self.network(**inputs).logits.masked_fill(self.wordless, -torch.inf)
        words = self._ids([" " + word for row in removed for word in row], split_special_tokens=True)
        logits[range(len(words)), [word[0] if word else self.marks[0] for word in words]] = -torch.inf
        return [row.tolist() for row in logits.argmax(-1, keepdim=True).cpu().split([len(row) for row in removed])]

    def _spans(self, inputs: dict[str, Tensor], removed: list[list[str]]) -> list[list[list[int]]]:
        """Decode with the sentinels held to their order, and from one to `FILL_TOKENS` tokens after each."""
        marks = torch.tensor(self.marks, device=self.device)
        wanted = torch.tensor([len(row) for row in removed], device=self.device)
        rows = torch.arange(len(removed), device=self.device)
        gap, length = torch.zeros_like(rows), torch.zeros_like(rows)
        step = torch.tensor([self.network.config.decoder_start_token_id, self.marks[0]], device=self.device)
        step, cache = step.expand(len(rows), -1), None
        memory, mask = self.network.get_encoder()(**inputs).last_hidden_state, inputs["attention_mask"]
        fills: list[list[list[int]]] = [[[] for _ in row] for row in removed]
        while len(rows):
            output = self.network(encoder_outputs=(memory,), attention_mask=mask, decoder_input_ids=step, cache=cache)
            logits, cache = output.logits[:, -1], output.cache
            best, token = logits.masked_fill(self.wordless, -torch.inf).max(-1)
            closes = (length == FILL_TOKENS) | (length > 0) & (logits[:, marks].amax(-1) > best)
            for row, place, written, closed in torch.stack([rows, gap, token, closes], 1).tolist():
                if not closed:
                    fills[row][place].append(written)
            gap, length = gap + closes, (length + 1) * ~closes
            step = torch.where(closes, marks[gap], token)[:, None]
            if len(going := (gap < wanted[rows]).nonzero()[:, 0]) < len(rows):
                cache.batch_select_indices(going)
                rows, gap, length, step, memory, mask = (x[going] for x in (rows, gap, length, step, memory, mask))
        return fills


def _padded(rows: list[Tensor], value: int) -> Tensor:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)
