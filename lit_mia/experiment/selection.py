"""Which attacks run, and why the others cannot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib import import_module

from lit_mia.attacks.base import Attack, Role
from lit_mia.attacks.baselines import ANSWERS, TOKENS
from lit_mia.catalog import ATTACKS, BLIND, STRONGEST, STRONGEST_FIRST
from lit_mia.models.base import Access, Model
from lit_mia.models.local import LocalModel
from lit_mia.sample import Sample, Scope


@dataclass(frozen=True)
class Capabilities:
    """What the attacks have to work with."""

    target: Model
    samples: Sequence[Sample]
    has_proxy: bool
    no_references: str | None
    """Why there are none, if so."""
    trained_on: Scope | None
    """Which tokens of a conversation the target was trained on, if that is known."""
    same_tokens: bool
    """Whether the references share the target's tokenizer."""
    base: LocalModel | None = None
    no_base: str = ""
    """Why there is none, if so."""
    own_references: bool = False
    """Whether the references are the user's, which saw none of the data."""

    @property
    def asks_nothing(self) -> bool:
        return all(query.is_plain_text for sample in self.samples for query in sample.queries)

    def unsuited(self, attack: Attack) -> str | None:
        """Why it cannot run on this kind of data."""
        if attack.access == Access.TEXT and attack.asks_questions and self.asks_nothing:
            return "it reads answers, and plain text asks no question"
        return attack.unsuited(self.samples)

    def by_scope(self, attack: Attack) -> list[Attack]:
        """An attack on tokens for each part of a conversation that may have been trained on, or that may show more."""
        chats = [
            sample
            for sample in self.samples
            if (own := sample.questions[0].transcript) and (own.turns or sample.questions[0].text)
        ]
        scores_tokens = attack.scores_tokens or any(need.signal == TOKENS.signal for need in attack.needs())
        if attack.tokens or not chats or not scores_tokens:
            return [attack]
        if attack.access == Access.TEXT:  # it compares the references with one answer
            return [replace(attack, tokens="completion")]
        # A trainer's loss on all tokens covers the placeholders of media too, which say nothing of membership.
        both = self.trained_on is None or (self.trained_on == "all" and any(sample.media for sample in chats))
        if not both:
            return [replace(attack, tokens=self.trained_on)]
        return [replace(attack, tokens="assistant"), replace(attack, tokens="all", name=f"{attack.name}_all")]

    def obstacle(self, attack: Attack) -> str | None:
        roles = {need.role for need in attack.needs()}
        asks_more = any(need.role == "target" and need != ANSWERS for need in attack.needs())
        if lacking := [capability for capability in attack.capabilities if not self.target.offers(capability)]:
            return "; ".join(
                filter(None, [f"it needs {lacking[0].noun}, which the target does not give", attack.remedy])
            )
        if asks_more and not self.target.takes_new_questions:
            return "it asks altered questions, which recorded answers do not cover"
        if "proxy" in roles and not self.has_proxy:
            return "no `proxy` is described"
        if roles & {"references", "stand_in"} and self.no_references:
            return self.no_references
        if "stand_in" in roles and self.own_references:
            return "it learns from references that saw half of the data, and `references.models` saw none"
        if attack.needs_same_tokens and "references" in roles and not self.same_tokens:
            return "the references do not share the target's tokenizer"
        return (self._base_obstacle(attack) if attack.needs_base else None) or self.unsuited(attack)

    def _base_obstacle(self, attack: Attack) -> str | None:
        target = self.target
        if self.base is None:
            return self.no_base
        if attack.needs_same_tokens and not (isinstance(target, LocalModel) and target.shares_tokens(self.base)):
            return "the base model is not known to share the target's tokenizer"
        is_out_of_reach = attack.access == Access.WEIGHTS and self.hides_its_change
        return "quantised weights cannot be compared with the base's" if is_out_of_reach else None

    @property
    def hides_its_change(self) -> bool:
        return isinstance(self.target, LocalModel) and self.target.is_quantized and not self.target.adapter

    def reason_to_wait(self, attack: Attack) -> str | None:
        """Why a default attack that could run is left for those who ask: it costs much, and finds no more."""
        is_slow = ATTACKS[attack.name].slow and not self.has_proxy
        is_outdone = not attack.asks_questions and self.target.access > Access.TEXT
        return (
            f"it is slow, and seldom finds more; `--attacks default,{attack.name}` runs it"
            if is_slow or is_outdone
            else None
        )


@dataclass(frozen=True)
class Selection:
    attacks: tuple[Attack, ...] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    strongest_missing: str | None = None
    problems: tuple[str, ...] = ()

    def uses(self, role: Role) -> bool:
        return any(need.role == role for attack in self.attacks for need in attack.needs())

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


def select(wanted: Sequence[str | Attack], at_hand: Capabilities) -> Selection:
    """A default attack that cannot run is skipped with its reason. One that was asked for is an error."""
    asked = [
        by_name(item) if isinstance(item, str) else item
        for item in wanted
        if not isinstance(item, str) or item in ATTACKS
    ]
    names = Counter(attack.name for attack in asked)
    defaults = [by_name(n) for n, entry in ATTACKS.items() if "default" in wanted and entry.default and n not in names]
    problems = [
        f"two attacks are called `{name}`. Give each a `name` of its own."
        for name, count in names.items()
        if count > 1 or name in (BLIND, "id", "member")
    ]
    attacks: list[Attack] = []
    skipped = {}
    for wished in [*defaults, *asked]:
        attack = wished.fitted(has_proxy=at_hand.has_proxy, has_references=not at_hand.no_references)
        attack = attack.narrowed(lambda part: at_hand.obstacle(part) is None)
        reason = at_hand.obstacle(attack) or (None if attack.name in names else at_hand.reason_to_wait(attack))
        if attack.name not in names and ANSWERS in attack.needs() and at_hand.asks_nothing:
            continue
        if reason is None:
            attacks += at_hand.by_scope(attack)
        elif attack.name in names:
            problems.append(f"attack {attack.name} cannot run: {reason}.")
        elif at_hand.unsuited(attack) is None:
            skipped[attack.name] = reason
    return Selection(tuple(attacks), skipped, _strongest_missing(attacks, at_hand), tuple(problems))


def _strongest_missing(attacks: Sequence[Attack], at_hand: Capabilities) -> str | None:
    covered = {*attack.covers for attack in attacks if not attack.ablation and attack.subset is None}
    for attack in map(by_name, STRONGEST[at_hand.target.access.name.lower()]):
        is_beyond_any_attacker = attack.access == Access.WEIGHTS and at_hand.hides_its_change
        if attack.name not in covered and not at_hand.unsuited(attack) and not is_beyond_any_attacker:
            return f"{attack.name}: {at_hand.obstacle(attack) or 'it was not asked for on all documents'}"
    return None
