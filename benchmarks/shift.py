"""The blind baseline on splits known to be shifted, and on random splits of the same data.

python -m benchmarks.shift --books openings.jsonl --digits fsdd/recordings
"""

import argparse
import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lit_mia.data.copies import copy_groups
from lit_mia.data.splits import halves
from lit_mia.evaluation.blind import blind_scores
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.shift import blind_shift
from lit_mia.sample import Media, Question, Sample
from lit_mia.store import Store


def books(path: Path) -> tuple[list[Sample], dict[str, bool]]:
    """Lines of `id`, `text` and `member`."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    samples = [Sample(row["id"], (Question("", (row["text"],)),)) for row in rows]
    return samples, {row["id"]: row["member"] for row in rows}


def digits(folder: Path) -> tuple[list[Sample], dict[str, bool]]:
    """Files named DIGIT_SPEAKER_TAKE.wav. Every other speaker, in alphabetical order, is a member."""
    samples = []
    for path in sorted(folder.glob("*.wav")):
        digit, speaker, _ = path.stem.split("_")
        samples.append(Sample(path.stem, (Question("Which digit?", (digit,)),), (Media("audio", path),), group=speaker))
    members = sorted({str(sample.group) for sample in samples})[::2]
    return samples, {sample.id: sample.group in members for sample in samples}


def measure(samples: Sequence[Sample], membership: Mapping[str, bool], store: Store) -> dict[str, Any]:
    sides, start = Findings(samples, membership, {}, copy_groups=copy_groups(samples)).labelled, time.process_time()
    if (shift := blind_shift(sides, blind_scores(samples, sides, store))) is None:
        raise SystemExit("Too few labelled samples.")
    return {**shift, "cpu_seconds": time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--books", type=Path, help="the Gutenberg openings, as JSON Lines")
    parser.add_argument("--digits", type=Path, help="the recordings of the Free Spoken Digit Dataset")
    parser.add_argument("--random_splits", type=int, default=10)
    arguments = parser.parse_args()
    for read, path in ((books, arguments.books), (digits, arguments.digits)):
        if path is None:
            continue
        samples, membership = read(path)
        with tempfile.TemporaryDirectory() as folder:
            store = Store(folder)
            print(read.__name__, "shifted:", measure(samples, membership, store))
            print(read.__name__, "again, from the store:", measure(samples, membership, store))
            runs = []
            for seed in range(arguments.random_splits):
                members = {sample.id for sample in halves(samples, seed)[0]}
                runs.append(measure(samples, {sample.id: sample.id in members for sample in samples}, store))
        aucs, alarms = [run["auc"] for run in runs], sum(run["found"] for run in runs)
        print(f"{read.__name__} random: AUC {np.mean(aucs):.3f} ± {np.std(aucs):.3f}, {alarms} alarms in {len(runs)}")


if __name__ == "__main__":
    main()
