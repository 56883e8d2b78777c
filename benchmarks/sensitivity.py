"""Our attacks against the best of the others, over finished runs: `python -m benchmarks.sensitivity DIR...`.

The best rival is chosen with the labels, for each figure anew, which favours it.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

from lit_mia.evaluation.paired import Split, compare_attacks

ANSWERS_ONLY = ["score_ta", "score_ua", "score_ua_all"]
PAPERS = [*ANSWERS_ONLY, "loss_ta", "score_loss_ua_all", "gradient_ua", "min_k", "min_k_pp", "fl"]
OTHERS = [*PAPERS, "loss_sum", "base_ratio", "windows", "ez_mia_base", "ez_mia", "calibrated"]
RIVALS = {"combined": OTHERS, "weight_change": OTHERS, "calibrated": PAPERS, "calibrated_answers": ANSWERS_ONLY}
FIGURES = {"auc": None, "tpr_at_0.01": 0.01, "tpr_at_0.03": 0.03}


def read_scores(folder: Path) -> list[dict[str, Any]]:
    lines = (folder / "scores.csv").read_text("utf-8").splitlines()
    return list(csv.DictReader(lines, quoting=csv.QUOTE_NONNUMERIC))


def against_best(runs: list[list[dict[str, Any]]], attack: str, rivals: list[str], fpr: float | None) -> dict[str, Any]:
    def compared(rival: str) -> dict[str, Any]:
        splits = [Split(*([row[name] for row in rows] for name in ("member", attack, rival))) for rows in runs]
        return {"rival": rival, **compare_attacks(splits, fpr)}

    return max((compared(rival) for rival in rivals if rival in runs[0][0]), key=lambda found: found["second"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    runs = list(map(read_scores, parser.parse_args(arguments).folders))
    for attack in (name for name in RIVALS if name in runs[0][0]):
        for figure, fpr in FIGURES.items():
            print(json.dumps({"attack": attack, "figure": figure, **against_best(runs, attack, RIVALS[attack], fpr)}))


if __name__ == "__main__":
    main()
