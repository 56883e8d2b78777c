"""Findings with known properties."""

from dataclasses import replace

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.evaluation.findings import Findings
from lit_mia.sample import Question, Sample

SECRET = "Zanzibar"


def findings_of(labels, scores, ids=None, groups=None, **fields):
    """`scores` maps each attack to its Scores or just its values; the first is the headline."""
    ids = ids or [f"doc-{row:06}" for row in range(len(labels))]
    question = Question(f"Who paid {SECRET}?", (SECRET,))
    groups = groups or [None] * len(ids)
    return Findings(
        samples=[Sample(name, (question,), group=group) for name, group in zip(ids, groups, strict=True)],
        membership={name: bool(label) for name, label in zip(ids, labels, strict=True) if label is not None},
        scores={k: v if isinstance(v, Scores) else Scores(np.asarray(v, float)) for k, v in scores.items()},
        **{"headline": next(iter(scores), None), "model": {"name": "target"}, **fields},
    )


def separated(labels, distance, seed=0):
    """Normal scores, with the members' moved up by `distance`."""
    return np.random.default_rng(seed).normal(size=len(labels)) + distance * np.array(labels, bool)


def full_audit(count=600, strength=1.0, ids=None):
    """Sixteen attacks, with every study, curve and detail that the report can show."""
    random = np.random.default_rng(0)
    truth = np.arange(count) % 2 == 0
    ids = ids or [f"doc-{row:06}" for row in range(count)]
    baselines = [
        "score_ta",
        "score_ua",
        "score_ua_all",
        "loss_ta",
        "score_loss_ua_all",
        "gradient_ua",
        "min_k",
        "min_k_pp",
        "fl_lora",
    ]
    distances = {"calibrated": 1.9, "calibrated_answers": 1.1, "fl": 0.85, "ig": 0.7, "fimmia": 1.0, "redaction": 0.1}
    distances |= dict(zip(baselines, np.linspace(0.3, 0.9, len(baselines)), strict=True))
    sweep = {f"fl_tau_1e-{power}": 1.2 - 0.1 * power for power in (3, 4, 5)}
    scores = {
        name: Scores(separated(truth, strength * distance, seed))
        for seed, (name, distance) in enumerate((distances | sweep | {"blind": 0}).items())
    }
    probe = scores["fl"].values
    steps = np.arange(30)
    scores["fl"] = Scores(
        probe,
        decisions=probe > np.linspace(0.2, 0.5, 5)[:, None],
        features={"distance_mean": np.exp(-probe / 2), "steps_mean": 40 - 8 * probe, "utility_mean": truth * 0.2},
        details={
            "trajectories": {
                name: {"loss": np.exp(-probe[row] - steps / 4), "distance": np.log1p(steps) * np.exp(-probe[row] / 2)}
                for row, name in enumerate(ids[:24])
            }
        },
    )
    scores["ig"] = Scores(np.where(np.arange(count) < count // 5, scores["ig"].values, np.nan))
    fields = [{"field": "total", "asked": 300, "recited": 21, "memorised": 12}]
    scores["redaction"] = replace(scores["redaction"], details={"fields": fields})
    scores["blind"] = replace(scores["blind"], details={"modalities": {"text": 0.51, "image": 0.48}})
    right = [(random.random(4) < 0.8 + 0.15 * strength * member).astype(float) for member in truth]
    privacy = {"epsilon": 8 * strength, "delta": 1e-5, "noise_multiplier": 0.58, "sample_rate": 0.1, "steps": 100}
    return findings_of(
        [None if row >= 0.9 * count else member for row, member in enumerate(truth)],
        scores,
        ids,
        groups=[f"{SECRET} {row % 41}" for row in range(count)],
        ablations=frozenset(sweep),
        skipped={"neighbourhood": "it needs a text model."},
        utility={"accuracy": right, "anls": [0.2 + 0.8 * part for part in right]},
        model={
            "name": "checkpoints/invoices",
            "family": "vt5",
            "access": "weights",
            "fingerprint": "0123456789abcdef",
            "privacy": privacy | {"accountant": "rdp", "unit": "document"},
        },
        data="invoices.jsonl",
        notes=["Documents were cut to 10 questions."],
        studies={
            "fimmia": {
                "clean_against_leaked_auc": 0.95,
                "members_against_held_out_auc": 0.76,
                "control_flagged": 0.04,
                "target_flagged": None,
            },
            "canaries": {
                "count": 200,
                "guesses": 100,
                "right": 75,
                "epsilon_lower_bound": 0.7,
                "largest_provable_epsilon": 3.5,
                "claimed_epsilon": 8.0,
                "refuted": False,
            },
        },
        sections=[
            {"study": "canaries", "title": "The canary audit", "text": "ε ≥ 0.70", "rows": [], "leads": True},
            {"study": "fimmia", "title": "The detector", "text": "", "rows": [["control", "4.0%"]], "leads": False},
        ],
        question_counts={name: 1 + row % 5 for row, name in enumerate(ids)},
        curves={
            curve: [(x, Scores(separated(truth, x / 4))) for x in (1, 2, 4)]
            for curve in ("proxy_training", "question_limit")
        },
        paper="docmia/white-box/docvqa/vt5",
    )
