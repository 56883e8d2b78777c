"""Seeded simulations of the statistics: false alarms, power, coverage and the false-discovery rate.

python -m benchmarks.simulations [--only PART]
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from lit_mia.attacks.base import Scores
from lit_mia.catalog import BLIND
from lit_mia.evaluation.blind import blind_scores
from lit_mia.evaluation.checks import run_checks
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import attack_metrics
from lit_mia.evaluation.outcome import Outcome
from lit_mia.evaluation.paired import Split, compare_attacks
from lit_mia.evaluation.shift import blind_shift
from lit_mia.evaluation.suspects import FDR, suspect_columns
from lit_mia.evaluation.verdict import decide
from lit_mia.evaluation.worst_case import worst_case
from lit_mia.sample import Question, Sample
from lit_mia.store import Store

GROUP_SHARE = 0.5
"""How much of a score's variance its group explains, where there are groups."""


@dataclass(frozen=True)
class World:
    """Normal scores of independent attacks, the hardest case for a correction. Only the first attack sees a leak."""

    auc: float = 0.5
    per_class: int = 300
    attacks: int = 16
    tied: bool = False
    """Round the scores to whole numbers, which leaves about six values."""
    group_size: int = 1
    shift_auc: float = 0.5
    """What the data alone gives to every attack."""
    blind_auc: float | None = None
    """What it gives to the blind baseline; by default the same."""
    control: float | None = None
    """With a base model, the correlation between an attack's scores on it and on the target."""
    control_auc: float | None = None
    """What the data gives to the attacks on the base; by default as much as on the target."""
    leaking: int = 1
    """How many attacks see the leak."""

    def noise(self, random: np.random.Generator, count: int) -> np.ndarray:
        shared = random.normal(size=count // self.group_size).repeat(self.group_size)
        return np.sqrt(1 - GROUP_SHARE) * random.normal(size=count) + np.sqrt(GROUP_SHARE) * shared

    def scores(self, noise: np.ndarray, member: np.ndarray, auc: float) -> Scores:
        values = noise + _distance(auc) * member
        return Scores(values.round() if self.tied else values)

    def audits(self, runs: int) -> Iterator[Findings]:
        member = np.arange(2 * self.per_class) < self.per_class
        samples = [Sample(f"{row:06}", (), group=str(row // self.group_size)) for row in range(len(member))]
        membership = {sample.id: bool(label) for sample, label in zip(samples, member, strict=True)}
        for seed in range(runs):
            random = np.random.default_rng(seed)
            scores = {BLIND: self.scores(self.noise(random, len(member)), member, self.blind_auc or self.shift_auc)}
            controls = {}
            for number in range(self.attacks):
                own, other = self.noise(random, len(member)), self.noise(random, len(member))
                auc = max(self.auc, self.shift_auc) if number < self.leaking else self.shift_auc
                scores[str(number)] = self.scores(own, member, auc)
                if self.control is not None:
                    mixed = self.control * own + np.sqrt(1 - self.control**2) * other
                    controls[str(number)] = self.scores(mixed, member, self.control_auc or self.shift_auc)
            yield Findings(samples, membership, scores, controls, headline="0", by_group=self.group_size > 1, seed=seed)

    def truth(self) -> dict[str, float]:
        """The first attack's figures on endless data. Its decision is a cut at 0.5."""
        distance = _distance(self.auc)
        cuts = np.arange(-9.5, 10) if self.tied else np.linspace(-9, 9, 200_001)
        tpr, fpr = norm.sf(cuts - distance), norm.sf(cuts)
        hits, alarms = norm.sf(0.5 - distance), norm.sf(0.5)
        return {
            "auc": -np.trapezoid(tpr, fpr),
            "balanced_accuracy": (hits + 1 - alarms) / 2,
            "f1": 2 * hits / (hits + alarms + 1),
            **{rate: tpr[fpr <= float(rate)].max() for rate in ("0.01", "0.03")},
        }


def _distance(auc: float) -> float:
    return np.sqrt(2) * norm.ppf(auc)


def verdicts(world: World, runs: int) -> Counter[str]:
    return Counter(decide(outcome, run_checks(outcome))["status"] for outcome in map(Outcome, world.audits(runs)))


def worst_case_coverage(world: World, runs: int) -> dict[str, float]:
    """How often the intervals of `worst_case` hold the best attack's true figures, and how often the winner's own
    do."""
    truth, held = world.truth(), []
    for findings in world.audits(runs):
        worst = worst_case(Outcome(findings))
        assert worst
        own = attack_metrics(findings.labelled, findings.scores[worst["attack"]])["auc_interval"]
        ends = [worst["auc_interval"], worst["tpr_at_fpr_interval"]["0.01"], own]
        true = [truth["auc"], truth["0.01"], truth["auc"]]
        held.append([low <= figure <= high for (low, high), figure in zip(ends, true, strict=True)])
    return dict(zip(("auc", "0.01", "uncorrected_auc"), np.mean(held, axis=0).round(3).tolist(), strict=True))


def coverage(world: World, runs: int) -> dict[str, float]:
    """How often each interval holds the true figure."""
    truth, held = world.truth(), []
    for findings in replace(world, attacks=1).audits(runs):
        values = findings.scores["0"].values
        metrics = attack_metrics(findings.labelled, Scores(values, decisions=(values > 0.5)[None]))
        ends = [metrics["tpr_at_fpr_interval"].get(name) or metrics[f"{name}_interval"] for name in truth]
        held.append([low <= true <= high for (low, high), true in zip(ends, truth.values(), strict=True)])
    return dict(zip(truth, np.mean(held, axis=0).round(3).tolist(), strict=True))


def paired_coverage(runs: int) -> float:
    """The same for the difference in TPR at 1% FPR between two correlated attacks, of AUC 0.9 and 0.7."""
    member = np.arange(600) < 300
    true = World(0.9).truth()["0.01"] - World(0.7).truth()["0.01"]
    held = []
    for seed in range(runs):
        noise = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], len(member)).T
        split = Split(member.tolist(), noise[0] + _distance(0.9) * member, noise[1] + _distance(0.7) * member)
        low, high = compare_attacks([split], 0.01, seed)["difference_interval"]
        held.append(low <= true <= high)
    return float(np.mean(held))


def discoveries(world: World, member_share: float, runs: int) -> dict[str, float]:
    """Among 100 suspects: the mean share of false entries in the list, and the mean number of true ones."""
    samples = [Sample(f"{row:06}", ()) for row in range(100 + world.per_class)]
    member = np.arange(len(samples)) < 100 * member_share
    known = {sample.id: False for sample in samples[100:]}
    false_shares, found = [], []
    for seed in range(runs):
        scores = world.scores(world.noise(np.random.default_rng(seed), len(member)), member, world.auc)
        listed = suspect_columns(Findings(samples, known, {"0": scores}, headline="0"))["q_value"] <= FDR
        false_shares.append((listed & ~member).sum() / max(int(listed.sum()), 1))
        found.append((listed & member).sum())
    return {"false_discovery_rate": round(float(np.mean(false_shares)), 3), "true_discoveries": float(np.mean(found))}


def blind_p_values(runs: int, per_class: int = 100) -> np.ndarray:
    """The real blind classifier on random words, which have nothing to do with the labels."""
    p_values = []
    member = np.arange(2 * per_class) < per_class
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(runs):
            words = np.random.default_rng(seed).zipf(1.3, (len(member), 30)).astype(str)
            samples = [Sample(f"{row:06}", (Question("", (" ".join(text),)),)) for row, text in enumerate(words)]
            sides = EvaluationSet.of(member.tolist(), seed=seed)
            shift = blind_shift(sides, blind_scores(samples, sides, Store(folder)))
            assert shift is not None
            p_values.append(shift["p_value"])
    return np.array(p_values)


def _verdicts() -> None:
    for label, world, runs in [
        ("no leak", World(control=0.5), 2000),
        ("no leak, no base", World(), 2000),
        ("no leak, ties", World(control=0.5, tied=True), 500),
        ("no leak, groups of 5", World(control=0.5, group_size=5), 500),
        ("shift: attacks 0.8, blind 0.7", World(shift_auc=0.8, blind_auc=0.7, control=0.5), 200),
        ("the same, no base", World(shift_auc=0.8, blind_auc=0.7), 200),
        ("the same, a base that sees none of it", World(shift_auc=0.8, blind_auc=0.7, control=0, control_auc=0.5), 200),
        ("shift: attacks 0.8, blind 0.5", World(shift_auc=0.8, blind_auc=0.5, control=0.5), 200),
        ("shift: attacks 0.52, blind 0.5", World(shift_auc=0.52, blind_auc=0.5, control=0.5), 1000),
        ("shift: one attack 0.55, blind 0.5", World(shift_auc=0.55, blind_auc=0.5, control=0.5, attacks=1), 1000),
        ("shift: attacks 0.8, blind 0.5, no base", World(shift_auc=0.8, blind_auc=0.5), 100),
        ("AUC 0.6", World(0.6, control=0.5), 1000),
        ("AUC 0.6, no base", World(0.6), 1000),
        ("AUC 0.6, a base unrelated to the target", World(0.6, control=0), 500),
        ("AUC 0.6, ties", World(0.608, control=0.5, tied=True), 300),  # rounding takes the AUC down to 0.6
        ("AUC 0.6, 60 + 60 groups of 5", World(0.6, control=0.5, group_size=5), 100),
    ]:
        print(f"{label}: in {runs} runs {dict(verdicts(world, runs))}", flush=True)


def _intervals() -> None:
    for label, world, runs in [
        ("AUC 0.5", World(), 1000),
        ("AUC 0.9", World(0.9), 300),
        ("AUC 0.9, ties", World(0.9, tied=True), 300),
        ("AUC 0.9, groups of 5", World(0.9, group_size=5), 300),
        ("AUC 0.9, 30 + 30", World(0.9, 30), 300),
    ]:
        print(f"{label}: coverage in {runs} runs {coverage(world, runs)}", flush=True)
    print(f"paired difference: coverage in 200 runs {paired_coverage(200):.3f}")


def _worst_case() -> None:
    for label, world in [
        ("16 attacks at chance", World()),
        ("16 attacks of AUC 0.8", World(0.8, leaking=16)),
        ("one of AUC 0.8", World(0.8)),
    ]:
        print(f"{label}: coverage in 300 runs {worst_case_coverage(world, 300)}", flush=True)


def _suspects() -> None:
    for label, world, share in [
        ("no members", World(0.95), 0),
        ("30 members", World(0.95), 0.3),
        ("30 members, ties", World(0.95, tied=True), 0.3),
    ]:
        print(f"{label}: in 1000 runs {discoveries(world, share, 1000)}")


def _blind() -> None:
    p_values = blind_p_values(300)
    print(f"blind, no shift: of 300 p-values, {np.sum(p_values <= 0.01)} <= 0.01, {np.sum(p_values <= 0.05)} <= 0.05")


PARTS = {
    "verdicts": _verdicts,
    "intervals": _intervals,
    "worst-case": _worst_case,
    "suspects": _suspects,
    "blind": _blind,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    for part in [only] if only else PARTS:
        PARTS[part]()
