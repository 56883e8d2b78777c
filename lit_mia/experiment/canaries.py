"""Made-up documents, each trained on or not by a fair coin, that test a target's privacy claim."""

import io
import random
import string
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from lit_mia.attacks.calibrated import log_probability
from lit_mia.data.cache import cached_file
from lit_mia.errors import refuse
from lit_mia.evaluation.one_run import one_run_audit
from lit_mia.experiment.workshop import Workshop
from lit_mia.hashing import seed_for
from lit_mia.models.checkpoint import privacy_of
from lit_mia.models.local import LocalModel
from lit_mia.sample import Media, Ocr, Question, Sample
from lit_mia.signals.base import Shelf
from lit_mia.signals.basic import TokenStatistics
from lit_mia.training.recipe import Privacy

MOST_CANARIES = 100_000
SECRET_LETTERS = 8
SIDE = 128


@dataclass
class Canaries:
    """The one-run audit: a lower bound on the target's ε. About half the canaries are added to its training data."""

    count: int = 200
    guesses: int = 100
    """At how many canaries the audit guesses. Trying several values on one model would void the bound."""

    def __post_init__(self) -> None:
        if not 1 <= self.guesses <= self.count <= MOST_CANARIES:
            refuse([f"`canaries` needs 1 ≤ `guesses` ≤ `count` ≤ {MOST_CANARIES:,}. Change one of them."])


class CanaryAudit:
    """Canaries take nothing from the data: a copy of a real page would put that page in several units."""

    def __init__(self, settings: Canaries, base: LocalModel, seed: int) -> None:
        self.guesses = settings.guesses
        self.samples = [_canary(number, seed) for number in range(settings.count)]
        if base.problems(self.samples[0].queries):  # it takes no question without a page
            self.samples = [_with_page(sample) for sample in self.samples]
        self.coins = np.random.default_rng(seed_for("canary coins", seed)).random(settings.count) < 0.5

    @property
    def included(self) -> list[Sample]:
        return [sample for sample, coin in zip(self.samples, self.coins, strict=True) if coin]

    def study(self, target: LocalModel, workshop: Workshop) -> dict[str, Any]:
        """All secrets were equally likely, so the target's probability of each is its score."""
        workshop.measure(target, [TokenStatistics()], self.samples, "the canaries")
        shelf = Shelf(workshop.store, target, TokenStatistics())
        scores = [log_probability(query, shelf.required(query)) for sample in self.samples for query in sample.queries]
        claim = privacy_of(target) or {"epsilon": None, "delta": Privacy.delta}
        return one_run_audit(np.array(scores), self.coins, self.guesses, claim["delta"], claim["epsilon"])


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
