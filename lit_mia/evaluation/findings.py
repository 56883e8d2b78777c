"""All that an audit hands to the evaluation."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.catalog import BLIND
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.evaluation.extraction import Extracts, summarise
from lit_mia.evaluation.metrics import class_sizes, decisions_of
from lit_mia.evaluation.schema import Checkpoints, Extraction, Section
from lit_mia.sample import Sample


@dataclass(frozen=True)
class Behaviour:
    """How the target met the questions, whatever the attacks make of it. Arrays go by sample."""

    visible: np.ndarray
    """What the attacks have to go on: its mean log-probability or, with answers only, its ANLS."""
    gain: np.ndarray | None = None
    """How much better than its base it fits the true answers."""
    gain_unit: str = "ANLS"
    answers_only: bool = False
    faults: Sequence[Sequence[str | None]] = ()
    """For each question that was asked, why its reply was no answer, or None."""
    stock: Sequence[Sequence[bool]] = ()
    """For each, whether it got a reply that many other questions got, and that is right for none."""
    rejected: int = 0
    """How many documents a server would not score."""
    losses: np.ndarray | None = None
    """The mean loss of the tokens that it was trained on."""
    in_form: float | None = None
    """The share of replies that look like their true answers."""


class Gate(NamedTuple):
    """For an attack that must not flag documents which a model never saw."""

    limit: float
    control_flagged: float | None = None
    """The share flagged under a control model. Without one, the known non-members stand in."""


@dataclass(frozen=True)
class Findings:
    samples: Sequence[Sample]
    """In order of id. Every array follows this order."""
    membership: Mapping[str, bool]
    """By id, for those samples whose membership is known."""
    scores: Mapping[str, Scores]
    """By attack, `blind` included."""
    controls: Mapping[str, Scores] = field(default_factory=dict)
    """By attack, its scores with the base model in the target's place."""
    suspects_blind: Scores | None = None
    """The blind baseline on suspects against non-members, where `blind` compares known members with them."""
    behaviour: Behaviour | None = None
    access: Mapping[str, str] = field(default_factory=dict)
    """By attack, what it needs of the target: `text`, `logits` or `weights`."""
    ablations: frozenset[str] = frozenset()
    """Attacks that are shown as variants and left out of the verdict."""
    gates: Mapping[str, Gate] = field(default_factory=dict)
    headline: str | None = None
    """The attack that ranks documents and tests suspects. It is chosen beforehand and without labels."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """Attacks that could not run, with the reason."""
    strongest_missing: str | None = None
    """Why the strongest attack that the model's access allows did not run, if it did not."""
    is_form_in_doubt: bool = False
    """Whether the target may have been trained on the records in another form."""
    by_group: bool = False
    """Whether membership goes by group, so that whole groups are permuted and resampled."""
    copy_groups: Sequence[int] | None = None
    """Samples with one number are the same document, and count once."""
    copies: frozenset[str] = frozenset()
    """The non-members that are copies of training documents. They are scored, and left out of every comparison."""
    utility: Mapping[str, Sequence[np.ndarray]] = field(default_factory=dict)
    """The target's `accuracy` and `anls`: for each sample, a value for each question."""
    model: Mapping[str, Any] = field(default_factory=dict)
    """`name`, `family`, `access`, `fingerprint`, and `privacy` (the checkpoint's privacy.json) if there is one."""
    data: str = ""
    """What the report calls the data."""
    notes: Sequence[str] = ()
    studies: Mapping[str, Any] = field(default_factory=dict)
    """By study, its figures as JSON values."""
    sections: Sequence[Section] = ()
    paper: str | None = None
    """The setting of a paper that this run reproduces, such as `docmia/white-box/docvqa/vt5`."""
    seed: int = 0
    question_counts: Mapping[str, int] = field(default_factory=dict)
    """By id, how many questions a sample had before the audit capped them. By default, those that it has now."""
    curves: Mapping[str, Sequence[tuple[float, Scores]]] = field(default_factory=dict)
    """An attack's scores along `proxy_training` (by epoch) or `question_limit` (by questions allowed)."""
    extracts: Extracts | None = None
    checkpoints: Checkpoints | None = None
    private_config: str | None = None
    """The file that was written to train the same model privately."""

    @cached_property
    def extraction(self) -> Extraction | None:
        labels = {sample.id: self.membership.get(sample.id) for sample in self.samples if sample.id not in self.copies}
        return summarise(self.extracts, labels) if self.extracts else None

    @property
    def groups(self) -> Sequence[Hashable] | None:
        """What is permuted and resampled as a whole."""
        return [sample.group for sample in self.samples] if self.by_group else self.copy_groups

    @cached_property
    def labelled(self) -> EvaluationSet:
        """Members against non-members."""
        labels = [None if sample.id in self.copies else self.membership.get(sample.id) for sample in self.samples]
        return EvaluationSet.of(labels, self.groups, self.seed)

    @cached_property
    def suspects(self) -> EvaluationSet:
        """The unlabelled documents, in the members' place, against non-members."""
        known = [True if sample.id in self.copies else self.membership.get(sample.id) for sample in self.samples]
        return EvaluationSet.of([None if label else label is None for label in known], self.groups, self.seed)

    @property
    def has_members(self) -> bool:
        return bool(self.labelled.member.any())

    @property
    def tested(self) -> EvaluationSet:
        """The two sides that the verdict compares."""
        return self.labelled if self.has_members else self.suspects

    @property
    def side(self) -> str:
        return "members" if self.has_members else "suspects"

    @cached_property
    def discounted(self) -> dict[str, str]:
        """Attacks that failed their gate, with the reason."""
        reasons = {}
        for name, (limit, flagged) in self.gates.items():
            where = "of the documents under a control model that never saw them"
            if flagged is None:
                rows = self.labelled.rows[~self.labelled.member]
                rows = rows[~np.isnan(self.scores[name].values[rows])]
                flagged = decisions_of(self.scores[name])[:, rows].mean() if len(rows) else 0
                where = "of the known non-members"
            if flagged > limit:
                reasons[name] = f"{name} does not count: it flags {flagged:.0%} {where}, and the limit is {limit:.0%}."
        return reasons

    @cached_property
    def counted(self) -> dict[str, np.ndarray]:
        """The scores of the attacks that the verdict rests on."""
        left_out = {BLIND, *self.ablations, *self.discounted}
        return {
            name: scores.values
            for name, scores in self.scores.items()
            if name not in left_out and all(class_sizes(self.tested, scores.values))
        }

    @cached_property
    def side_studies(self) -> frozenset[str]:
        """The counted attacks that scored fewer documents than others did, and so have wider intervals."""
        sizes = {
            name: np.count_nonzero(~np.isnan(values)) + self.scores[name].non_finite
            for name, values in self.counted.items()
        }
        return frozenset(name for name, size in sizes.items() if size < max(sizes.values()))
