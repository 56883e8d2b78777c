"""Attacks on plain text as research scripts run them: a text at a time, and each attack with passes of its own.

python -m benchmarks.plain_text MODEL FILE DEVICE is the bare loop for the loss, as a whole command.
"""

import json
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from lit_mia.models.cpu_matmul import fast_cpu_matmul

WIDTHS = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)
LOWEST_SHARE = 0.6


class PlainAttacks:
    """Each method is an attack, under lit_mia's name for it."""

    def __init__(self, model: str, base: str | None, device: str) -> None:
        self.tokenizer, self.device = AutoTokenizer.from_pretrained(model), device
        self.target, self.base = (
            name and AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
            for name in (model, base)
        )

    def _ids(self, text: str) -> Tensor:
        return self.tokenizer(self.tokenizer.bos_token + text, return_tensors="pt").input_ids.to(self.device)

    def _loss(self, network: Any, text: str) -> float:
        return network(ids := self._ids(text), labels=ids, use_cache=False).loss.item()

    def _log_p(self, network: Any, text: str) -> tuple[Tensor, Tensor]:
        """Of each true token, and of the whole vocabulary there."""
        every = network(ids := self._ids(text), use_cache=False).logits[0, :-1].log_softmax(-1)
        return every.gather(1, ids[0, 1:, None])[:, 0], every

    def loss_ta(self, text: str) -> float:
        return -self._loss(self.target, text)

    def zlib(self, text: str) -> float:
        return -self._loss(self.target, text) * (self._ids(text).numel() - 1) / len(zlib.compress(text.encode()))

    def min_k_pp(self, text: str) -> float:
        true, every = self._log_p(self.target, text)
        weighted = every.exp() * every
        mean = weighted.sum(-1)
        scores = (true - mean) / ((weighted * every).sum(-1) - mean.square()).sqrt()
        return scores.sort().values[: max(int(LOWEST_SHARE * len(scores)), 1)].mean().item()

    def base_ratio(self, text: str) -> float:
        return self._loss(self.base, text) - self._loss(self.target, text)

    def windows(self, text: str) -> float:
        gains = (self._log_p(self.target, text)[0] - self._log_p(self.base, text)[0]).cpu().numpy()
        sums = (np.convolve(gains, np.ones(min(width, len(gains))), "valid") for width in WIDTHS)
        return float(np.mean([(own > 0).mean() for own in sums]))


@torch.no_grad()
def plain_scores(plain: PlainAttacks, rows: list[dict[str, Any]], attacks: list[str]) -> dict[str, list[float]]:
    """It also prints each attack's AUC."""
    scores = {name: [getattr(plain, name)(row["text"]) for row in rows] for name in attacks}
    print({name: roc_auc_score([row["member"] for row in rows], own) for name, own in scores.items()}, file=sys.stderr)
    return scores


def read_rows(file: str | Path) -> list[dict[str, Any]]:
    return list(map(json.loads, Path(file).read_bytes().splitlines()))


if __name__ == "__main__":
    with fast_cpu_matmul():
        plain_scores(PlainAttacks(sys.argv[1], None, sys.argv[3]), read_rows(sys.argv[2]), ["loss_ta"])
