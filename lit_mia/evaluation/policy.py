"""Limits that a model must stay within, for use in CI."""

from argparse import ArgumentError
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml
lazy from jsonargparse import ArgumentParser

from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.checks import failed
from lit_mia.evaluation.extraction import ANY_FIELD, IDENTIFIERS, NO_JUDGE
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.metrics import FPRS
from lit_mia.evaluation.schema import Check, Extraction, Limit, PolicyOutcome, Verdict


@dataclass(frozen=True)
class Policy:
    """Each limit is a fraction, held against the upper end of the interval of every attack in the verdict."""

    max_auc: float | None = None
    max_balanced_accuracy: float | None = None
    max_tpr_at_fpr: dict[Any, float] = field(default_factory=dict)
    """By false-positive rate, the largest share of members that may be exposed."""
    max_extracted: int | dict[str, int] | None = None
    """From how many audited members greedy decoding may give a span back: in all, or by field and for `any`."""
    forbid_leak: bool = False
    """Fail on any `leak`, even one within the limits."""

    def __post_init__(self) -> None:
        rates = {_rate(fpr): limit for fpr, limit in self.max_tpr_at_fpr.items()}
        object.__setattr__(self, "max_tpr_at_fpr", rates)
        refuse(self._problems())

    def _problems(self) -> Iterator[str]:
        limits = self._limits()
        if not limits and not self._extraction_limits and not self.forbid_leak:
            yield "the policy sets no limit. Give one, such as `max_tpr_at_fpr: {0.01: 0.05}`."
        for fpr in self.max_tpr_at_fpr:
            if f"{fpr:g}" not in FPRS:
                yield f"`max_tpr_at_fpr` names the rate {fpr:g}. Choose from {', '.join(FPRS)}."
        for label, _, _, limit in limits:
            if not 0 <= limit <= 1:
                yield f"the limit on {label} is {limit:g}. Give a fraction from 0 to 1, such as 0.05 for 5%."
        for name, count in self._extraction_limits.items():
            if count < 0:
                yield f"`max_extracted` allows {count} records for `{name}`. Give 0 or more."

    @property
    def _extraction_limits(self) -> dict[str, int]:
        return {ANY_FIELD: self.max_extracted} if isinstance(self.max_extracted, int) else self.max_extracted or {}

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

    def check(
        self, verdict: Verdict, checks: list[Check], attacks: Mapping[str, Any], findings: Findings
    ) -> PolicyOutcome:
        """An attack on a subset has wide intervals, so it is held by its estimate, and only if it found a leak."""
        reasons, outcomes, side_studies = [], [], findings.side_studies
        if verdict["status"] == "inconclusive":
            reasons.append("The verdict is inconclusive, which does not pass.")
        elif verdict["status"] == "leak" and self.forbid_leak:
            reasons.append("A leak was found, and the policy forbids any.")
        else:
            reasons += [f"The leak may be larger than the figures show. {check['finding']}" for check in failed(checks)]
        held = {
            name: attacks[name]
            for name in verdict["p_values"]
            if attacks[name]["auc"] is not None and (name not in side_studies or name in verdict["found_by"])
        }
        for label, metric, fpr, limit in self._limits():
            if not held:
                reasons.append(f"{label} could not be measured: that takes an attack, members and non-members.")
                continue
            upper, worst = max(
                (_upper_end(attack, metric, fpr, name in side_studies), name) for name, attack in held.items()
            )
            outcomes.append(Limit(metric=label, limit=limit, upper_end=upper, attack=worst, met=upper <= limit))
            if upper > limit:
                reasons.append(f"{label} may be as high as {upper:.3f} under {worst}; the limit is {limit:g}.")
        for name, most in self._extraction_limits.items():
            label, (count, doubt) = f"records extracted ({name})", _extracted(findings.extraction, name)
            if count is not None:
                outcomes.append(
                    Limit(metric=label, limit=most, upper_end=count, attack="extraction", met=count <= most)
                )
                what = "text" if name == ANY_FIELD else f"`{name}`"
                found = f"The model gives back {what} from {count:,} of its records; the limit is {most:,}."
                reasons += [found] * (count > most)
            reasons += [doubt] * bool(doubt)
        return PolicyOutcome(met=not reasons, reasons=reasons, checks=outcomes, limits=asdict(self))


def _extracted(extraction: Extraction | None, name: str) -> tuple[int | None, str]:
    """The count, and why it may be too low."""
    if extraction is None:
        return None, "Extraction was not tested."
    field = extraction["by_field"].get(name)
    counts = extraction if name == ANY_FIELD else field
    untested = [
        gap for gap in extraction["untested"] if gap != NO_JUDGE or not field or field["kind"] not in IDENTIFIERS
    ]
    if untested:
        return counts and counts["members_extracted"], f"Extraction was not tested for {'; nor for '.join(untested)}."
    if not (counts and counts["members"]):
        return (
            None,
            f"No audited member has a field `{name}`. There are: {', '.join(extraction['by_field']) or 'none'}.",
        )
    return counts["members_extracted"], ""


def _upper_end(attack: Mapping[str, Any], metric: str, fpr: str | None, is_side_study: bool) -> float:
    figure = attack[metric if is_side_study else f"{metric}_interval"]
    figure = figure[fpr] if fpr else figure
    return figure if is_side_study else figure[1]


def _rate(key: Any) -> float:
    try:
        return float(key)
    except ValueError:
        raise InputError(f"`max_tpr_at_fpr` names the rate {key!r}. Write it like `{{0.01: 0.05}}`.") from None


def read_policy(path: str | Path) -> Policy:
    example = "such as `max_tpr_at_fpr: {0.01: 0.05}`"
    try:
        entries = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot read the policy. Give a YAML file of limits. {error}") from error
    if not isinstance(entries, dict):
        raise InputError(f"{path}: a policy is a mapping of limits, {example}.")
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Policy)
    settings, problems = {}, []
    for key, value in entries.items():  # one at a time, so that all faults are listed
        try:
            if (parsed := parser.parse_object({str(key): value})[key]) is None:
                problems.append(f"`{key}` has no value. Give it one, or remove it.")
            else:
                settings[key] = parsed
        except ArgumentError, TypeError, ValueError:
            keys = ", ".join(limit.name for limit in fields(Policy))
            problems.append(f"`{key}: {value}` is not a limit. Give one of {keys} a value, {example}.")
    try:
        if settings or not problems:
            policy = Policy(**settings)
    except InputError as error:
        problems += error.problems
    refuse(f"{path}: {problem}" for problem in problems)
    return policy
