"""What each attack finds in models that TRL tuned, and what it costs. Trained models and measurements are kept.

python -m benchmarks.power CASE... --books openings.jsonl [--seeds 1 2] [--out DIR]
Defaults are tuned on seed 0 only. Seeds are pooled by their mean figures.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import lit_mia
from benchmarks import tickets
from benchmarks.outside import SMOLLM, sft, trainer_settings
from benchmarks.sensitivity import against_best, read_scores
from benchmarks.tickets import Row, write_rows

PASSAGE_WORDS = 20
OURS = "weight_change"
STAGES = {
    "without references": ["loss_ta", "loss_sum", "min_k", "min_k_pp", "zlib", "base_ratio", "windows", "ez_mia_base"],
    "with references": ["calibrated", "ez_mia"],
    OURS: [OURS],
}
"""Each stage is timed with the measurements of those before it in the store."""


def passages(books: Path, count: int, seed: int) -> list[Row]:
    """From different places in the books, and all different."""
    texts = [json.loads(line)["text"].split() for line in books.read_bytes().splitlines()]
    starts = ((words, start) for words in texts for start in range(0, len(words) - PASSAGE_WORDS, PASSAGE_WORDS))
    found = sorted({" ".join(words[start : start + PASSAGE_WORDS]) for words, start in starts})
    return [{"text": text} for text in random.Random(seed).sample(found, count)]


def conversations(_: Path, count: int, seed: int) -> list[Row]:
    return list(map(tickets.ticket, tickets.shops(count, seed)))


@dataclass(frozen=True)
class Case:
    records: Callable[[Path, int, int], list[Row]]
    trained: int
    audited: int
    """Of each side."""
    epochs: int = 1
    rate: float = 2e-4
    targets: str | None = "all-linear"
    is_null: bool = False
    """Then neither side was trained on."""


CASES = {
    "gentle": Case(passages, 500, 250),
    "a-tenth": Case(passages, 2500, 250),
    "full": Case(passages, 500, 250, rate=2e-5, targets=None),
    "tickets": Case(conversations, 100, 100, epochs=5, rate=2e-3),
    "null": Case(passages, 500, 250, is_null=True),
}


def prepare(case: Case, books: Path, seed: int, folder: Path) -> None:
    rows = case.records(books, case.trained + 2 * case.audited, seed)
    trained, others = rows[: case.trained], rows[case.trained :]
    write_rows(folder / "train.jsonl", others[case.audited :] if case.is_null else trained[: case.audited])
    write_rows(folder / "eval.jsonl", others[: case.audited])
    if not list(folder.glob("sft/*.safetensors")):
        sft(SMOLLM, trained, trainer_settings(folder, case.epochs, case.rate, seed, save_strategy="no"), case.targets)


def audit(folder: Path) -> dict[str, Any]:
    """The results of all attacks, with the `seconds` that each stage took when it first ran."""
    timings = folder / "seconds.json"
    seconds, attacks = json.loads(timings.read_text()) if timings.exists() else {}, []
    for stage, more in STAGES.items():
        attacks += more
        start = time.perf_counter()
        files = {"members": folder / "train.jsonl", "non_members": folder / "eval.jsonl"}
        results = lit_mia.audit(folder / "sft", base=SMOLLM, attacks=attacks, out=folder / "audit", **files)
        seconds.setdefault(stage, round(time.perf_counter() - start))
        timings.write_text(json.dumps(seconds))
    return {**(results or {}), "seconds": seconds}


def summary(folders: list[Path], runs: list[dict[str, Any]]) -> dict[str, Any]:
    def mean(name: str, figure: Callable[[Any], float]) -> float:
        return round(float(np.mean([figure(run["attacks"][name]) for run in runs])), 3)

    figures = {
        name: (mean(name, lambda own: own["auc"]), mean(name, lambda own: own["tpr_at_fpr"]["0.01"]))
        for name in runs[0]["attacks"]
    }
    rivals = [name for name in figures if name not in (OURS, "blind")]
    scores = [read_scores(folder / "audit") for folder in folders]
    leads = {"auc": against_best(scores, OURS, rivals, None), "tpr_at_1%": against_best(scores, OURS, rivals, 0.01)}
    verdicts, seconds = [run["verdict"]["status"] for run in runs], [run["seconds"] for run in runs]
    return {"auc and tpr_at_1%": figures, "lead": leads, "verdicts": verdicts, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.power", description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--books", type=Path, required=True, help="JSON Lines with a long `text` in each")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/power"))
    options = parser.parse_args()
    for name in options.cases:
        folders = [options.out / f"{name}-{seed}" for seed in options.seeds]
        for seed, folder in zip(options.seeds, folders, strict=True):
            prepare(CASES[name], options.books, seed, folder)
        print(json.dumps({"case": name, **summary(folders, list(map(audit, folders)))}), flush=True)


if __name__ == "__main__":
    main()
