"""A small audit of a model while it trains: one forward pass over a few members and non-members."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from lit_mia.attacks.against_base import BaseRatio
from lit_mia.attacks.base import Evidence, Need
from lit_mia.attacks.tokens import LossSum
from lit_mia.data.splits import Split
from lit_mia.data.train_eval import TrainAndEval
from lit_mia.errors import InputError, refuse
from lit_mia.evaluation.behaviour import likelihoods
from lit_mia.evaluation.evaluation_set import EvaluationSet
from lit_mia.evaluation.extraction import summarise
from lit_mia.evaluation.metrics import plain_auc
from lit_mia.models.generic import Transformers
from lit_mia.models.local import LocalModel
from lit_mia.sample import Query, Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.basic import TokenStatistics
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement
from lit_mia.studies.extraction import Extraction

MEASURED_SHARE = 0.06
"""Records measured for each one trained on. Measuring one costs about half as much."""


@dataclass(eq=False)
class Watch:
    """What both callbacks take and do."""

    members: Any
    """Training records: a file, a Dataset, a DataFrame or a list."""
    non_members: Any
    """Records like them that are held out."""
    processor: Any = None
    """The tokenizer or processor, where the trainer does not hold it."""
    records: int = 64
    """How many of each side are measured."""
    every: int | None = None
    """The steps between two checks; by default so many that checks add about 3% to the run."""
    max_auc: float | None = None
    """Stop the training once the AUC is above this."""
    max_extracted: int | None = None
    """Stop it once more members than this give a span back."""
    patterns: dict[str, str] | None = None
    """Fields of your own, as for an audit."""

    def __post_init__(self) -> None:
        faults = {
            "`records` starts at 2": self.records < 2,
            "`every` starts at 1": self.every is not None and self.every < 1,
            "`max_auc` lies between 0.5 and 1": self.max_auc is not None and not 0.5 < self.max_auc < 1,
            "`max_extracted` starts at 0": self.max_extracted is not None and self.max_extracted < 0,
        }
        refuse(f"{type(self).__name__}: {fault}." for fault, found in faults.items() if found)
        self._extraction = Extraction(self.patterns or {})
        self.history: list[dict[str, float]] = []
        """Each check's figures, with its `step`."""

    @cached_property
    def _split(self) -> Split:
        return TrainAndEval(self.members, self.non_members, self.records).split

    @cached_property
    def _samples(self) -> list[Sample]:
        return [sample for sample in self._split.audited if sample.id not in self._split.copies]

    def _begin(self, model: LocalModel, step: int, steps: float, records_a_step: int) -> dict[str, float]:
        """A run that is resumed has no untrained model to compare with, so it has the loss and identifiers alone."""
        if len({self._split.membership[sample.id] for sample in self._samples}) < 2:
            raise InputError(f"{type(self).__name__}: every non-member is a copy of a member. Give held-out records.")
        refuse(model.problems([*sample.queries for sample in self._samples]))
        between = math.ceil(len(self._samples) / (MEASURED_SHARE * records_a_step))
        checks = max(steps // between - 1, 1) if 0 < steps < math.inf else None
        self._interval = self.every or (math.ceil(steps / checks) if checks else between)
        self._model, self._checked = model, step
        now = _Held(model, self._samples)
        self._start = [] if step else [now]
        return self._figures(now, step)

    def _is_due(self, step: int, *, is_last: bool) -> bool:
        return step != self._checked and (is_last or step % self._interval == 0)

    def _check(self, step: int) -> dict[str, float]:
        self._checked = step
        return self._figures(_Held(self._model, self._samples), step)

    def _figures(self, now: _Held, step: int) -> dict[str, float]:
        def caches(need: Need) -> Sequence[Cache]:
            return {"target": [now], "base": self._start}.get(need.role, [])

        labels = {sample.id: self._split.membership[sample.id] for sample in self._samples}
        sides, evidence = EvaluationSet.of(list(labels.values())), Evidence(self._samples, caches)
        attacks = [LossSum(), *[BaseRatio()] * bool(self._start and step)]
        scopes = evidence, Evidence(self._samples, caches, scope="all")
        extraction = summarise(self._extraction.extracts(evidence, labels), labels)
        figures = {
            "leakage/auc": max(plain_auc(sides, attack.score(own).values) for attack in attacks for own in scopes),
            "leakage/members_extracted": extraction["members_extracted"],
            "leakage/non_members_extracted": extraction["non_members_extracted"],
            "leakage/held_out_loss": -np.mean(likelihoods(evidence)[~sides.member]),
        }
        figures = {name: float(value) for name, value in figures.items()}
        self.history.append({"step": step, **figures})
        return figures

    def _is_over_limit(self, figures: Mapping[str, float]) -> bool:
        limits = {"leakage/auc": self.max_auc, "leakage/members_extracted": self.max_extracted}
        return any(limit is not None and figures[name] > limit for name, limit in limits.items())

    def _as_model(self, network: Any, processor: Any) -> LocalModel:
        """The network itself, with no copy of its weights, read through its own `forward`."""
        if processor is None:
            raise InputError(f"{type(self).__name__} needs the model's tokenizer or processor. Give it as `processor`.")
        network = getattr(network, "_orig_mod", network)
        self._folder = tempfile.TemporaryDirectory()
        for part in (network.config, processor):
            part.save_pretrained(self._folder.name)
        model = Transformers(self._folder.name, dtype=cast(Any, str(network.dtype).removeprefix("torch.")))
        model.config, model.network, model.device = network.config, network, network.device
        return model


class _Held(Cache):
    """The token statistics of a model as it is now, in memory."""

    def __init__(self, model: LocalModel, samples: Sequence[Sample]) -> None:
        self.model, self.signal = model, TokenStatistics()
        queries = sorted((*sample.queries for sample in samples), key=lambda own: own.characters)
        self._measured: dict[Query, Measurement] = {}
        with torch.no_grad(), model.evaluating():
            for start in range(0, len(queries), model.batch_size):
                shared = SharedPass(model, cast(Any, None), cast(Any, None))  # token statistics use neither
                self._measured.update(self.signal.measure(shared, queries[start : start + model.batch_size]))

    def read(self, query: Query) -> Measurement:
        return self._measured[query]
