"""Which attacks run, and why the others cannot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib import import_module

from lit_mia.attacks.base import Attack
from lit_mia.attacks.baselines import ANSWERS
from lit_mia.attacks.docmia import ProbeAttack
from lit_mia.attacks.redaction import Redaction
from lit_mia.catalog import ATTACKS, BLIND, STRONGEST_FIRST
from lit_mia.models.base import Access, Model
from lit_mia.sample import Sample


@dataclass
class Means:
    """What the attacks have to work with."""

    target: Model
    samples: Sequence[Sample]
    has_proxy: bool
    no_references: str | None
    """Why there are none, if so."""
    same_tokens: bool
    """Whether the references share the target's tokenizer."""

    def obstacle(self, attack: Attack) -> str | None:
        roles = {need.role for need in attack.needs()}
        asks_more = any(need.role == "target" and need != ANSWERS for need in attack.needs())
        if attack.access > self.target.access:
            remedy = "; describe a `proxy` to run it" if isinstance(attack, ProbeAttack) else ""
            return (
                f"it needs {attack.access.name.lower()}, and the target gives {self.target.access.name.lower()}{remedy}"
            )
        if asks_more and not self.target.takes_new_questions:
            return "it asks altered questions, which recorded answers do not cover"
        if "proxy" in roles and not self.has_proxy:
            return "no `proxy` is described"
        if "references" in roles and self.no_references:
            return self.no_references
        if attack.needs_same_tokens and not self.same_tokens:
            return "the references do not share the target's tokenizer"
        return attack.unsuited(self.samples)

    def fitted(self, attack: Attack) -> Attack:
        """The attack with its open choices made."""
        if isinstance(attack, ProbeAttack) and attack.model is None:
            return replace(attack, model="proxy" if self.has_proxy else "target")
        if isinstance(attack, Redaction) and self.no_references:
            return replace(attack, references=False)
        return attack


@dataclass
class Selection:
    attacks: list[Attack] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    strongest_missing: str | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def headline(self) -> Attack | None:
        """The attack that ranks documents. It is fixed before any score is seen."""
        order = {name: place for place, name in enumerate(STRONGEST_FIRST)}
        main = [attack for attack in self.attacks if not attack.ablation]
        return min(main, key=lambda a: (a.subset is not None, order.get(a.usual_name, len(order))), default=None)


def by_name(name: str) -> Attack:
    module, _, class_name = ATTACKS[name].class_path.partition(".")
    return getattr(import_module(f"lit_mia.attacks.{module}"), class_name)()


def name_problems(wanted: Sequence[str | Attack]) -> list[str]:
    known = [*ATTACKS, BLIND, "default"]
    guesses = {
        name: get_close_matches(name, known, 1) for name in wanted if isinstance(name, str) and name not in known
    }
    return [
        f"there is no attack `{name}`. " + (f"Did you mean {close[0]}?" if close else "`lit-mia list` shows them all.")
        for name, close in guesses.items()
    ]


def select(wanted: Sequence[str | Attack], means: Means) -> Selection:
    """A default attack that cannot run is skipped with its reason. One that was asked for is an error."""
    asked = [
        by_name(item) if isinstance(item, str) else item
        for item in wanted
        if not isinstance(item, str) or item in ATTACKS
    ]
    names = Counter(attack.name for attack in asked)
    defaults = [by_name(n) for n, entry in ATTACKS.items() if "default" in wanted and entry.default and n not in names]
    selection = Selection()
    selection.problems = [
        f"two attacks are called `{name}`. Give each a `name` of its own."
        for name, count in names.items()
        if count > 1 or name in (BLIND, "id", "member")
    ]
    for attack in map(means.fitted, [*defaults, *asked]):
        if (reason := means.obstacle(attack)) is None:
            selection.attacks.append(attack)
        elif attack.name in names:
            selection.problems.append(f"attack {attack.name} cannot run: {reason}.")
        elif attack.unsuited(means.samples) is None:
            selection.skipped[attack.name] = reason
    strongest = "calibrated" if means.target.access >= Access.LOGITS else "calibrated_answers"
    if not any(a.usual_name == strongest and not a.ablation and a.subset is None for a in selection.attacks):
        selection.strongest_missing = f"{strongest} did not run: {means.no_references or 'it was not asked for'}"
    return selection
