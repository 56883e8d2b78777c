"""Trainers write ShareGPT, Alpaca and prompts in different ways, and do not record which. The target shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lit_mia.data.formats.conversations import CHAT_FORM
from lit_mia.hashing import seed_for
from lit_mia.models.base import LogProbabilities
from lit_mia.runner import Runner
from lit_mia.sample import Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.basic import TokenStatistics
from lit_mia.studies.base import Audit, Study

TRIED = 32
MARGIN, CHAT_MARGIN = 0.9, 0.6
"""A form wins if its loss is under this share of the other's. A chat model does well in its template untrained, and may
still do best there after light tuning in another form."""


@dataclass
class FormChoice(Study):
    """Takes the form in which the target finds the answers most likely, on a few records and without their labels."""

    name = "form"

    def plan(self, audit: Audit) -> Audit:
        tried = _tried(audit)
        if not (tried and audit.target):
            return audit
        usual, other = (audit.target.problems([s.queries[0] for s in own]) for own in (tried, _in_other_form(tried)))
        if other or not audit.target.offers(LogProbabilities):
            return replace(audit, samples=_settled(audit.samples))
        return replace(audit, samples=_in_other_form(audit.samples)) if usual else audit

    def describe(self, audit: Audit) -> str:
        tried = _tried(audit)
        return f"Try the records with {_form(tried)} and with {_form(_in_other_form(tried))}." if tried else ""

    def prepare(self, audit: Audit, runner: Runner) -> Audit:
        if not (tried := _tried(audit)):
            return audit
        forms = tried, _in_other_form(tried)
        usual, other = (_answer_loss(audit, samples, runner) for samples in forms)
        usual_margin, other_margin = (CHAT_MARGIN if _form(own) == CHAT_FORM else MARGIN for own in forms)
        is_usual, is_other = usual < usual_margin * other, other < other_margin * usual
        note = (
            f"The records were written with {_form(forms[is_other])}. The target's loss on their answers is "
            f"{usual:.3g} with {_form(forms[0])}, and {other:.3g} with {_form(forms[1])}."
        )
        samples = _in_other_form(audit.samples) if is_other else audit.samples
        split = replace(audit.split, notes=[*audit.split.notes, note], is_form_in_doubt=not (is_usual or is_other))
        return replace(audit, samples=samples, split=split)


def _tried(audit: Audit) -> list[Sample]:
    open_samples = (sample for sample in audit.samples if sample.questions[0].alternative)
    return sorted(open_samples, key=lambda sample: seed_for(audit.seed, "form", sample.id))[:TRIED]


def _in_other_form(samples: Sequence[Sample]) -> list[Sample]:
    return [replace(sample, questions=tuple(q.alternative or q for q in sample.questions)) for sample in samples]


def _settled(samples: Sequence[Sample]) -> list[Sample]:
    return [
        replace(sample, questions=tuple(replace(q, alternative=None) for q in sample.questions)) for sample in samples
    ]


def _form(samples: Sequence[Sample]) -> str:
    return getattr(samples[0].questions[0].transcript, "form", "")


def _answer_loss(audit: Audit, samples: Sequence[Sample], runner: Runner) -> float:
    assert audit.target
    signal = TokenStatistics()
    runner.measure(audit.target, [signal], samples, "both forms")
    cache = Cache(runner.store, audit.target, signal)
    return -float(
        np.nanmean([signal.scoped(cache.required(s.queries[0]), "completion")["log_p"].sum() for s in samples])
    )
