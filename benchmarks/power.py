"""What each attack finds in tuned models, and what it costs. Trained models and measurements are kept in `--out`.

`--data` is a folder with gutenberg/openings.jsonl (a long `text` on each line) and sroie/. Defaults are tuned on
seed 0, and `combined`'s rule on seed 1. Seeds 1 and 2 are reported, pooled by their mean figures.
"""

import json
import statistics
import time
from pathlib import Path
from typing import Any

import lit_mia
from benchmarks.power_cases import CASES, NULLS, ByTrl, Settings
from benchmarks.sensitivity import against_best, read_scores
from benchmarks.timing import Options

OURS = ("weight_change", "combined")
STAGES = {
    "without references": ["loss_ta", "loss_sum", "min_k", "min_k_pp", "zlib", "base_ratio", "windows", "ez_mia_base"],
    "with references": ["calibrated", "ez_mia"],
    **{name: [name] for name in OURS},
}
"""Each stage is timed with the measurements of those before it in the store."""
SOLVED = 0.9
"""A case is solved where the rival exposes this share of the members at 1% FPR."""


def audit(settings: Settings, folder: Path) -> dict[str, Any]:
    """The results of all attacks, with the CPU `seconds` that each stage took when it first ran."""
    timings = folder / "seconds.json"
    seconds, attacks = json.loads(timings.read_text()) if timings.exists() else {}, []
    for stage, more in STAGES.items():
        attacks += more
        if stage not in seconds or stage == OURS[-1]:
            start = time.process_time()
            results = lit_mia.audit(**settings, attacks=attacks, out=folder / "audit")
            seconds.setdefault(stage, round(time.process_time() - start))
            timings.write_text(json.dumps(seconds))
    return {**(results or {}), "seconds": seconds}


def with_whole_file(settings: Settings, folder: Path) -> dict[str, Any]:
    """`weight_change` for a better informed attacker, who has all the training records among the candidates."""
    whole = {"members": folder / "whole" / "train.jsonl", "max_records": None, "out": folder / "whole"}
    return dict(lit_mia.audit(**settings | whole, attacks=["weight_change"]) or {})


def figures(runs: list[dict[str, Any]]) -> dict[str, list[float]]:
    """By attack, the mean AUC and TPR at 1% FPR."""
    by_run = {name: [run["attacks"][name] for run in runs] for name in runs[0]["attacks"]}
    pairs = {name: [(one["auc"], one["tpr_at_fpr"]["0.01"]) for one in own] for name, own in by_run.items()}
    return {name: [round(statistics.mean(part), 3) for part in zip(*own, strict=True)] for name, own in pairs.items()}


def summary(folders: list[Path], runs: list[dict[str, Any]]) -> dict[str, Any]:
    scores, found = [read_scores(folder / "audit") for folder in folders], figures(runs)
    rivals = [name for name in found if name.removesuffix("_all") not in (*OURS, "blind")]
    return {
        "auc and tpr_at_1%": found,
        "lead": {
            name: {"auc": against_best(scores, name, rivals, None), "tpr": against_best(scores, name, rivals, 0.01)}
            for name in OURS
        },
        "members": sum(run["data"]["members"] for run in runs),
        "verdicts": [run["verdict"]["status"] for run in runs],
        "seconds": [run["seconds"] for run in runs],
    }


def lead(summaries: dict[str, dict[str, Any]]) -> float | None:
    """The geometric mean of `combined`'s TPR over the best rival's. To expose no member counts as exposing one."""
    pairs = [
        [max(own["lead"]["combined"]["tpr"][side], 1 / own["members"]) for side in ("first", "second")]
        for name, own in summaries.items()
        if name not in NULLS
    ]
    ratios = [ours / rival for ours, rival in pairs if rival < SOLVED]
    return round(statistics.geometric_mean(ratios), 2) if ratios else None


def power(options: Options) -> dict[str, Any]:
    if not options.data:
        raise SystemExit(f"Give --data. {__doc__}")
    seeds, summaries = options.seeds or ([1] if options.quick else [1, 2]), {}
    for name in options.only or (["gentle"] if options.quick else CASES):
        case, folders = CASES[name], [options.out / f"{name}-{seed}" for seed in seeds]
        settings = [case(Path(options.data), seed, folder) for seed, folder in zip(seeds, folders, strict=True)]
        summaries[name] = summary(folders, list(map(audit, settings, folders, strict=True)))
        if isinstance(case, ByTrl) and case.trained > 2 * case.audited:
            summaries[name]["with the whole file"] = figures(list(map(with_whole_file, settings, folders, strict=True)))
        print(json.dumps({"case": name, **summaries[name]}), flush=True)
    return {"ratio": lead(summaries), "cases": list(summaries), "seeds": seeds}
