"""The part of a plan that `detector:` adds."""

from dataclasses import replace

from lit_mia.attacks.base import Attack
from lit_mia.attacks.fimmia import Fimmia
from lit_mia.attacks.neighbourhood import Neighbourhood
from lit_mia.data.splits import Split
from lit_mia.errors import InputError
from lit_mia.experiment.fimmia import Detection, three_figures, train_detector
from lit_mia.experiment.workshop import Workshop
from lit_mia.models.base import Model
from lit_mia.models.checkpoint import open_local
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample
from lit_mia.signals import helpers
from lit_mia.store import Store


def with_fimmia(wanted: list[str | Attack], attack: Fimmia) -> list[str | Attack]:
    """The attacks with this one added, and with `neighbourhood` on the same neighbours."""
    shared = Neighbourhood(neighbours=attack.helpers.neighbours)
    return [*(shared if item == "neighbourhood" else item for item in wanted if item != "fimmia"), attack]


class DetectorPlan:
    def __init__(self, detection: Detection, clean: Model | None, split: Split, store: Store, questions: int) -> None:
        """`clean` is the target's base, or else the target. The detector may be trained with another, on other data."""
        if not isinstance(clean, LocalModel):
            raise InputError("`detector` needs a target whose weights are at hand. Name one, or remove `detector`.")

        def limited(whole: Split) -> Split:
            return replace(whole, spare=[sample.with_at_most(questions) for sample in whole.spare])

        base = detection.base or clean
        self.detection, self.clean, self.split = detection, clean, limited(split)
        self.base = open_local(base, trust_remote_code=clean.trust_remote_code) if isinstance(base, str) else base
        self.source = limited(detection.data.split) if detection.data else self.split
        self.attack = detection.attack(self.base, self.source, store)

    def problems(self) -> list[str]:
        control = self.clean.problems([query for sample in self.split.spare for query in sample.queries])
        return [*self.detection.problems(self.base, self.source), *control]

    def train(self, samples: list[Sample], workshop: Workshop) -> None:
        """All that needs the helper models comes first, so that they need not share a device with training."""
        workshop.measure(self.clean, self.detection.helpers.signals[1:], samples, "neighbours")
        train_detector(self.detection, self.base, self.source, workshop)
        helpers.loaded.cache_clear()

    def figures(self, target: Model, samples: list[Sample], workshop: Workshop) -> dict[str, float | None]:
        split = replace(self.split, audited=samples)
        return three_figures(self.attack, self.detection, self.clean, target, split, workshop)

    def __str__(self) -> str:
        return (
            f"Train the detector, unless stored: tune {self.base.name} on {len(self.source.spare)} spare samples, and "
            f"a control on {len(self.split.spare)}, for {self.detection.leaked.epochs} epochs; "
            f"write {self.attack.detector}."
        )
