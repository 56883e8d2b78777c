"""Made-up documents, each trained on or not by a fair coin, that test a target's privacy claim."""

import io
import random
import string
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from lit_mia.attacks.against_base import WeightChange
from lit_mia.attacks.tokens import LossSum
from lit_mia.data.media.cache import cached_file
from lit_mia.errors import refuse
from lit_mia.hashing import seed_for
from lit_mia.models.checkpoints.manifest import read_privacy
from lit_mia.models.local import LocalModel
from lit_mia.runner import AuditModels, Runner
from lit_mia.sample import Media, Ocr, Question, Sample
from lit_mia.studies.base import Audit, Study, StudyResult
from lit_mia.studies.one_run import one_run_audit
from lit_mia.training.recipe import Privacy

MOST_CANARIES = 100_000
SECRET_LETTERS = 8
SIDE = 128


@dataclass
class Canaries(Study):
    """The one-run audit: a lower bound on the target's ε. About half the canaries are added to its training data."""

    count: int = 200
    guesses: int = 100
    """At how many canaries the audit guesses. Trying several values on one model would void the bound."""

    name = "canaries"

    def __post_init__(self) -> None:
        if not 1 <= self.guesses <= self.count <= MOST_CANARIES:
            refuse([f"`canaries` needs 1 ≤ `guesses` ≤ `count` ≤ {MOST_CANARIES:,}. Change one of them."])

    def drawn(self, base: LocalModel, seed: int) -> tuple[list[Sample], np.ndarray]:
        """The canaries and their coins. They take nothing from the data: a copied page would be in several units."""
        samples = [_canary(number, seed) for number in range(self.count)]
        if base.problems(samples[0].queries):  # it takes no question without a page
            samples = [_with_page(sample) for sample in samples]
        return samples, np.random.default_rng(seed_for("canary coins", seed)).random(self.count) < 0.5

    def plan(self, audit: Audit) -> Audit:
        if not (audit.base and audit.split.training):
            return audit
        included = compress(*self.drawn(audit.base, audit.seed))
        return replace(audit, split=replace(audit.split, training=[*audit.split.training, *included]))

    def run(self, audit: Audit, runner: Runner) -> StudyResult:
        """All secrets were equally likely, so no reference is needed. Light training shows in the weights first."""
        assert audit.base and audit.target
        samples, coins = self.drawn(audit.base, audit.seed)
        models, attacks = AuditModels({"target": [audit.target], "base": [audit.base]}), [LossSum(), WeightChange()]
        runner.measure_for(attacks, models, samples, "the canaries")
        scores = {attack.name: runner.scores(attack, models, samples).values for attack in attacks}
        claim = read_privacy(audit.target.name) or {"epsilon": None, "delta": Privacy.delta}
        figures = one_run_audit(scores, coins, self.guesses, claim["delta"], claim["epsilon"])
        return StudyResult(figures, "The canary audit", canaries_sentence(figures), rows={}, leads=True)


def _canary(number: int, seed: int) -> Sample:
    """A question that cannot be answered except from memory. Each canary is its own provider."""
    draw = random.Random(seed_for("canary", seed, number))
    key, secret = ("".join(draw.choices(string.ascii_lowercase, k=SECRET_LETTERS)) for _ in range(2))
    name = f"lit-mia-canary-{number:06}"
    return Sample(name, (Question(f"code of {key}", (secret,)),), group=name)


def _with_page(canary: Sample) -> Sample:
    key = canary.questions[0].text.split()[-1]
    page, file = Image.new("L", (SIDE, SIDE), 255), io.BytesIO()
    pen = ImageDraw.Draw(page)
    pen.text((8, 8), key, 0, font_size=14)
    page.save(file, "PNG")
    left, top, right, bottom = (edge / SIDE for edge in pen.textbbox((8, 8), key, font_size=14))
    words = Ocr((key,), ((left, top, right, bottom),))
    return replace(canary, media=(Media("image", cached_file(file.getvalue())),), ocr=(words,))


def canaries_sentence(canaries: dict[str, Any]) -> str:
    measured = (
        f"Of {canaries['count']:,} canaries, each trained on or not by a fair coin, the audit guessed at "
        f"{canaries['guesses']:,} by {canaries['ranked_by']} and got {canaries['right']:,} right. That shows ε ≥ "
        f"{canaries['epsilon_lower_bound']:.2f}; getting all right would have shown "
        f"{canaries['largest_provable_epsilon']:.2f}."
    )
    if (claimed := canaries.get("claimed_epsilon")) is None:
        return measured
    if canaries["refuted"]:
        return f"{measured} The claimed ε of {claimed:.3g} is refuted: do not rely on the guarantee."
    if canaries["largest_provable_epsilon"] <= claimed:
        return (
            f"{measured} So these canaries were too few to refute the claimed ε of {claimed:.3g}, even if it is false."
        )
    return f"{measured} This does not contradict the claimed ε of {claimed:.3g}."
