"""A study adds something to an audit: training data, other questions, an attack's helper, or figures of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lit_mia.attacks.base import Attack
from lit_mia.data.splits import Split
from lit_mia.models.base import Model
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.store import Store


@dataclass(frozen=True)
class Audit:
    """What a study works on. To change it, return `dataclasses.replace` of it."""

    split: Split
    samples: Sequence[Sample]
    """The audited samples, as they are asked."""
    target: Model | None
    """Until the target is trained, its base stands in for it."""
    base: LocalModel | None
    attacks: Sequence[str | Attack]
    """In `plan`, as the user gave them; afterwards, those that run."""
    store: Store
    seed: int = 0
    max_questions: int = 10


@dataclass(frozen=True)
class StudyResult:
    """All of it goes into results.json and the report, so it must hold no document text."""

    figures: Mapping[str, Any]
    """JSON values."""
    title: str = ""
    text: str = ""
    rows: Mapping[str, str] | None = None
    """A table for the report; by default the figures."""
    leads: bool = False
    """Show it beside the verdict, and in the terminal."""
    control_flagged: Mapping[str, float] = field(default_factory=dict)
    """By attack, the share of documents that it flags under a model that never saw them."""


class Study:
    """Each step is optional."""

    name: ClassVar[str]
    """Its key under `studies` in results.json."""

    def plan(self, audit: Audit) -> Audit:
        """Before any long work, and also in a dry run. Raise InputError for what cannot be done."""
        return audit

    def describe(self, audit: Audit) -> str:
        """A line for the printed plan."""
        return ""

    def prepare(self, audit: Audit, runner: Runner) -> Audit:
        """Before the target is trained or measured."""
        return audit

    def run(self, audit: Audit, runner: Runner) -> StudyResult | None:
        """After the attacks have been measured."""
        return None
