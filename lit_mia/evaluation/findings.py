"""All that an audit hands to the evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lit_mia.attacks.base import Scores
from lit_mia.sample import Sample


@dataclass(frozen=True)
class Findings:
    samples: Sequence[Sample]
    """In order of id. Every array follows this order."""
    membership: Mapping[str, bool]
    """By id, for those samples whose membership is known."""
    scores: Mapping[str, Scores]
    """By attack, `blind` included."""
    ablations: frozenset[str] = frozenset()
    """Attacks that are shown as variants and left out of the verdict."""
    headline: str | None = None
    """The strongest attack that ran, chosen beforehand and without labels. It ranks documents and tests suspects."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """Attacks that could not run, with the reason."""
    strongest_missing: str | None = None
    """Why the strongest attack that the model's access allows did not run, if it did not."""
    by_group: bool = False
    """Whether membership goes by group, so that whole groups are permuted and resampled."""
    utility: Mapping[str, Sequence[np.ndarray]] = field(default_factory=dict)
    """The target's `accuracy` and `anls`: for each sample, a value for each question."""
    model: Mapping[str, Any] = field(default_factory=dict)
    """`name`, `family`, `access`, `fingerprint`, and `privacy` (the checkpoint's privacy.json) if there is one."""
    data: str = ""
    """What the report calls the data."""
    notes: Sequence[str] = ()
    studies: Mapping[str, Any] = field(default_factory=dict)
    """Further results as JSON values: `fimmia`, `canaries`."""
    paper: str | None = None
    """The setting of a paper that this run reproduces, such as `docmia/white-box/docvqa/vt5`."""
    seed: int = 0
    question_counts: Mapping[str, int] = field(default_factory=dict)
    """By id, how many questions a sample had before the audit capped them. By default, those that it has now."""
    curves: Mapping[str, Sequence[tuple[float, Scores]]] = field(default_factory=dict)
    """An attack's scores along `proxy_training` (by epoch) or `question_limit` (by questions allowed)."""

    @property
    def groups(self) -> list[str | None] | None:
        """The samples' groups, where membership goes by them."""
        return [sample.group for sample in self.samples] if self.by_group else None
