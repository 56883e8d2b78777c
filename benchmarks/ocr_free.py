"""Does IG separate members on a model that sees nothing but pixels?

    python -m benchmarks.ocr_free --out runs/ocr-free

A small Donut is trained from scratch on half of some generated invoices, until it has memorised their totals. It never
learns to read, so it fails on the other half: this shows that IG works, and not how it fares on a model that
generalises. IG's rate and τ are chosen on one set of invoices and model, and all figures come from a second.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from torch import Tensor

import lit_mia
from benchmarks.random_checkpoints import character_tokenizer, random_donut
from lit_mia.attacks.base import Attack
from lit_mia.attacks.docmia import FL, IG
from lit_mia.data.invoices import Invoices
from lit_mia.metrics.text import is_right
from lit_mia.models.donut import TASK_TOKENS, Donut
from lit_mia.models.opening import open_local
from lit_mia.sample import Media, Query
from lit_mia.training.recipe import Recipe

BASELINES = ("score_ta", "loss_ta", "min_k_pp")
WITHOUT_UTILITY = ("distance", "steps")
"""Answers alone would give members away here. These features show what moving the pixels tells."""
PAGE_SIZE = (64, 64)
# Pages are mostly white, and with the usual settings they all look alike to a new encoder, which then learns nothing.
# So pixels are centred on these pages' own mean, and the first weights are drawn wide.
PIXELS = {"image_mean": [0.93] * 3, "image_std": [0.15] * 3}
ENCODER: dict[str, Any] = {
    "patch_size": 8,
    "embed_dim": 32,
    "depths": [1, 1, 1],
    "num_heads": [1, 2, 4],
    "window_size": 2,
}
ENCODER |= {"initializer_range": 0.1, "drop_path_rate": 0.0}
DECODER: dict[str, Any] = {"d_model": 128, "decoder_layers": 1, "decoder_attention_heads": 4, "decoder_ffn_dim": 256}
DECODER |= {"init_std": 0.05, "dropout": 0.0}


@dataclass(frozen=True)
class Size:
    invoices: int = 200
    epochs: int = 100
    max_steps: int = 20
    tuning_invoices: int = 40
    rates: tuple[float, ...] = (1e-3, 1e-2, 1e-1)
    taus: tuple[float, ...] = (1e-3, 1e-2, 1e-1, 1.0)


SMOKE = Size(invoices=12, epochs=2, max_steps=2, tuning_invoices=12, rates=(1e-2,), taus=(1e-2, 1.0))


class KeepingPages(Donut):
    """Processes each page once. For so small a model, that would otherwise take longer than training."""

    _pages: ClassVar[dict[tuple[Media, ...], Tensor]] = {}

    def preprocess(self, query: Query) -> Tensor:
        if query.media not in self._pages:
            self._pages[query.media] = super().preprocess(query)
        return self._pages[query.media]


def audited(out: Path, size: Size, seed: int, attacks: Sequence[str | Attack]) -> tuple[dict[str, Any], Invoices]:
    """Train a target in `out / f"seed-{seed}"` and audit it."""
    base = out / "base"
    if not base.exists():
        random_donut(base, character_tokenizer(added=TASK_TOKENS), PAGE_SIZE, ENCODER, DECODER, **PIXELS)
    folder = out / f"seed-{seed}"
    data = Invoices(folder, count=size.invoices, questions=1, seed=seed)
    results = lit_mia.audit(
        None,
        data,
        base=KeepingPages(str(base), max_answer_tokens=8),
        train=Recipe(epochs=size.epochs, rate=1e-3, batch_size=10, seed=seed),
        attacks=list(attacks),
        out=folder,
        seed=seed,
    )
    assert results
    return results["attacks"], data


def best_ig(out: Path, size: Size) -> IG:
    tried = IG(features=WITHOUT_UTILITY, max_steps=size.max_steps, subset=size.tuning_invoices, ablation=True)  # type: ignore[arg-type]
    grid = [replace(tried, name=f"ig_{rate}_{tau}", rate=rate, tau=tau) for rate in size.rates for tau in size.taus]
    found, _ = audited(out, size, 0, ["loss_ta", *grid])
    best = max(grid, key=lambda attack: (found[attack.name]["auc"], found[attack.name]["balanced_accuracy"]))
    return IG(rate=best.rate, tau=best.tau, max_steps=size.max_steps)


def accuracies(target: Path, data: Invoices) -> dict[str, float]:
    """If the answers come from the page, members lose them when each is shown the next member's page."""
    model, split = open_local(str(target)), data.split
    members, others = (
        [sample.queries[0] for sample in split.audited if split.membership[sample.id] == side] for side in (True, False)
    )
    swapped = [
        replace(query, media=other.media) for query, other in zip(members, members[1:] + members[:1], strict=True)
    ]
    return {
        name: fmean(is_right(text, query.answers) for text, query in zip(model.answer(queries), queries, strict=True))
        for name, queries in {"members": members, "non_members": others, "members_on_wrong_pages": swapped}.items()
    }


def experiment(out: Path, size: Size) -> dict[str, Any]:
    ig = best_ig(out, size)
    by_probe_alone = replace(ig, name="ig_without_utility", features=WITHOUT_UTILITY, ablation=True)  # type: ignore[arg-type]
    found, data = audited(out, size, 1, [*BASELINES, FL(max_steps=size.max_steps), ig, by_probe_alone])
    accuracy = accuracies(out / "seed-1" / "target", data)
    return {
        "invoices": size.invoices,
        "ig": {"rate": ig.rate, "tau": ig.tau, "max_steps": ig.max_steps},
        "accuracy": accuracy,
        "answers_depend_on_page": accuracy["members"] - accuracy["members_on_wrong_pages"] > 0.5,
        "attacks": {name: {key: each[key] for key in ("auc", "balanced_accuracy")} for name, each in found.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--smoke", action="store_true", help="a size that only shows that the code runs")
    arguments, start = parser.parse_args(), time.monotonic()
    figures = experiment(arguments.out, SMOKE if arguments.smoke else Size())
    print(json.dumps(figures | {"seconds": round(time.monotonic() - start)}))


if __name__ == "__main__":
    main()
