"""Limits that a model must stay within, for use in CI."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.metrics import FPRS


@dataclass(frozen=True)
class Policy:
    """Each limit is a fraction, held against the upper end of the interval of every attack in the verdict."""

    max_auc: float | None = None
    max_balanced_accuracy: float | None = None
    max_tpr_at_fpr: Mapping[float, float] = field(default_factory=dict)
    """By false-positive rate, the largest share of members that may be exposed."""
    forbid_leak: bool = False
    """Fail on any `leak`, even one within the limits."""

    def __post_init__(self) -> None:
        refuse(self._problems())

    def _problems(self) -> Iterator[str]:
        limits = self._limits()
        if not limits and not self.forbid_leak:
            yield "the policy sets no limit. Give one, such as `max_tpr_at_fpr: {0.01: 0.05}`."
        for fpr in self.max_tpr_at_fpr:
            if f"{fpr:g}" not in FPRS:
                yield f"`max_tpr_at_fpr` names the rate {fpr:g}. Choose from {', '.join(FPRS)}."
        for label, _, _, limit in limits:
            if not 0 <= limit <= 1:
                yield f"the limit on {label} is {limit:g}. Give a fraction from 0 to 1, such as 0.05 for 5%."

    def _limits(self) -> list[tuple[str, str, str | None, float]]:
        """Each limit's label, metric, false-positive rate and value."""
        plain = [("AUC", "auc", self.max_auc), ("balanced accuracy", "balanced_accuracy", self.max_balanced_accuracy)]
        return [
            *((label, metric, None, limit) for label, metric, limit in plain if limit is not None),
            *(
                (f"TPR at {100 * fpr:g}% FPR", "tpr_at_fpr", f"{fpr:g}", limit)
                for fpr, limit in self.max_tpr_at_fpr.items()
            ),
        ]

    def check(self, verdict: Mapping[str, Any], attacks: Mapping[str, Any]) -> dict[str, Any]:
        reasons, checks = [], []
        if verdict["status"] == "inconclusive":
            reasons.append("The verdict is inconclusive, which does not pass.")
        elif verdict["status"] == "leak" and self.forbid_leak:
            reasons.append("A leak was found, and the policy forbids any.")
        elif verdict["strongest_missing"]:
            reasons.append("The strongest attack did not run, so the leak may be larger than the figures show.")
        measured = [name for name in verdict["p_values"] if attacks[name]["auc"] is not None]
        for label, metric, fpr, limit in self._limits():
            if not measured:
                reasons.append(f"{label} could not be measured: that takes an attack, members and non-members.")
                continue
            intervals = {name: attacks[name][f"{metric}_interval"] for name in measured}
            upper, worst = max(((ends[fpr] if fpr else ends)[1], name) for name, ends in intervals.items())
            checks.append({"metric": label, "limit": limit, "upper_end": upper, "attack": worst, "met": upper <= limit})
            if upper > limit:
                reasons.append(f"{label} may be as high as {upper:.3f} under {worst}; the limit is {limit:g}.")
        return {"met": not reasons, "reasons": reasons, "checks": checks, "limits": asdict(self)}


def read_policy(path: str | Path) -> Policy:
    try:
        # Every value is read as text: YAML's own rules would not take 1e-2 for a number.
        entries = yaml.load(Path(path).read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot read the policy. Give a YAML file of limits. {error}") from error
    if not isinstance(entries, dict):
        raise InputError(f"{path}: a policy is a mapping of limits, such as `max_tpr_at_fpr: {{0.01: 0.05}}`.")
    known = [entry.name for entry in fields(Policy)]
    settings, problems = {}, []
    for key, text in entries.items():
        if key not in known:
            problems.append(f"`{key}` is not a limit. Choose from {', '.join(known)}.")
            continue
        try:
            settings[key] = _parsed(key, text)
        except (ValueError, TypeError, AttributeError, KeyError):
            example = {"max_tpr_at_fpr": "{0.01: 0.05}", "forbid_leak": "true"}.get(key, "0.6")
            problems.append(f"`{key}` is {text!r}. Write it like `{key}: {example}`.")
    try:
        if settings or not problems:
            policy = Policy(**settings)
    except InputError as error:
        problems += error.problems
    refuse(f"{path}: {problem}" for problem in problems)
    return policy


def _parsed(key: str, text: Any) -> Any:
    if key == "max_tpr_at_fpr":
        return {float(fpr): float(limit) for fpr, limit in text.items()}
    return yaml.SafeLoader.bool_values[text.lower()] if key == "forbid_leak" else float(text)
