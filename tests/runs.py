"""A small experiment for tests that go through the command line."""

import csv
import json
import sys
from pathlib import Path

import numpy as np

COMMAND = [sys.executable, "-m", "lit_mia"]
PROBE = {"class_path": "FL", "init_args": {"max_steps": 4}}


def small_model(folder):
    settings = {"path": str(folder), "max_answer_tokens": 10, "max_tokens": 64}
    return {"class_path": "lit_mia.models.vt5.VT5", "init_args": settings}


def write_config(path, **settings):
    Path(path).write_text(json.dumps({"hardware": {"accelerator": "cpu"}} | settings, default=str))
    return str(path)


def read_scores(out):
    """By attack, the scores in order of id. The blind baseline is left out: it is fitted to the labels."""
    with Path(out, "scores.csv").open(encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["id"])
    names = set(read_results(out)["attacks"]) - {"blind"}
    return {name: np.array([float(row[name]) for row in rows]) for name in names}


def read_results(out):
    return json.loads(Path(out, "results.json").read_text())


def assert_same_scores(first, second, tolerance=1e-4):
    first, second = read_scores(first), read_scores(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance, err_msg=name)
