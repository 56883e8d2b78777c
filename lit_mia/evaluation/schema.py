"""The types of results.json. docs/outputs.md says what each key holds."""

from typing import Any, Literal, TypedDict

Status = Literal["leak", "no_leak_found", "inconclusive"]
Interval = list[float]
Figures = dict[str, Any]


class Check(TypedDict):
    name: str
    title: str
    passed: bool | None
    """None where it does not apply."""
    finding: str
    remedy: str


class Verdict(TypedDict):
    status: Status
    reasons: list[str]
    compared: str | None
    p_value: float | None
    p_values: dict[str, float]
    found_by: list[str]
    needed_per_class: int
    strongest_missing: str | None


class WorstCase(TypedDict):
    attack: str
    auc: float
    auc_interval: Interval
    attack_at_fpr: dict[str, str]
    tpr_at_fpr: dict[str, float]
    tpr_at_fpr_interval: dict[str, Interval]
    attacks_tried: int


class Shift(TypedDict):
    found: bool
    auc: float
    auc_interval: Interval
    p_value: float


class Control(TypedDict):
    found: bool
    p_value: float
    auc: dict[str, float]


class Suspect(TypedDict):
    id: str
    p_value: float
    q_value: float


class Suspects(TypedDict):
    attack: str
    count: int
    known_non_members: int
    withheld: str | None
    set_p_value: float | None
    estimated_share: float | None
    estimated_share_interval: Interval | None
    fdr: float | None
    flagged_count: int
    flagged: list[Suspect]
    smallest_possible_p_value: float


class Limit(TypedDict):
    metric: str
    limit: float
    upper_end: float
    attack: str
    met: bool


class PolicyOutcome(TypedDict):
    met: bool
    reasons: list[str]
    checks: list[Limit]
    limits: Figures


class Metrics(TypedDict, total=False):
    """A figure is None unless both classes have scores."""

    members: int
    non_members: int
    auc: float | None
    auc_interval: Interval | None
    balanced_accuracy: float | None
    balanced_accuracy_interval: Interval | None
    balanced_accuracy_spread: float | None
    f1: float | None
    f1_interval: Interval | None
    f1_spread: float | None
    tpr_at_fpr: dict[str, float | None]
    tpr_at_fpr_interval: dict[str, Interval | None]
    counts_at_fpr: dict[str, dict[str, int] | None]


class AttackResult(Metrics, total=False):
    ablation: bool
    accuracy_by_questions: Figures
    scored: int
    flagged: float
    decided_by: str
    notes: list[str]
    details: Figures
    roc: Figures | None
    histogram: Figures | None
    distance_histogram: Figures | None
    features: Figures | None


class DataSummary(TypedDict):
    name: str
    documents: int
    members: int
    non_members: int
    unlabelled: int
    copies: int
    by_group: bool
    fingerprint: str | None


class ExtractionCounts(TypedDict):
    """Numbers of records: those tested, those with a span that greedy decoding gives, and that it or sampling does."""

    members: int
    non_members: int
    unlabelled: int
    members_extracted: int
    non_members_extracted: int
    unlabelled_extracted: int
    members_sampled: int
    non_members_sampled: int


class ExtractedField(ExtractionCounts):
    kind: str
    found: bool
    median_samples: float | None


class ExtractedRecord(TypedDict):
    id: str
    fields: list[str]
    samples: float | None


class Extraction(ExtractionCounts):
    found: bool
    by_field: dict[str, ExtractedField]
    by_role: dict[str, int]
    repeated: int
    records: list[ExtractedRecord]
    samples: int
    untested: list[str]


class CheckpointPoint(TypedDict):
    step: int
    name: str
    auc: float | None
    auc_interval: Interval | None
    tpr: float | None
    members_extracted: int | None
    held_out_loss: float | None
    held_out_anls: float | None
    meets_policy: bool | None
    """None without a policy, or where a later checkpoint meets it."""


class Checkpoints(TypedDict):
    points: list[CheckpointPoint]
    last_within_policy: str | None


class Remedy(TypedDict):
    name: str
    title: str
    text: str


class Section(TypedDict):
    """How the report shows a study."""

    study: str
    title: str
    text: str
    rows: list[tuple[str, str]]
    leads: bool
    """Whether it belongs beside the verdict, and in the terminal."""


class Results(TypedDict):
    format_version: int
    date: str | None
    version: str | None
    verdict: Verdict
    checks: list[Check]
    worst_case: WorstCase | None
    by_access: dict[str, WorstCase | None]
    extraction: Extraction | None
    checkpoints: Checkpoints | None
    remedies: list[Remedy]
    policy: PolicyOutcome | None
    shift: Shift | None
    control: Control | None
    suspects: Suspects | None
    model: Figures
    data: DataSummary
    utility: dict[str, dict[str, float | None]]
    loss: dict[str, float | None]
    headline: str | None
    attacks: dict[str, AttackResult]
    most_exposed: list[Figures]
    providers: Figures | None
    curves: dict[str, list[Figures]]
    studies: dict[str, Figures]
    sections: list[Section]
    skipped: dict[str, str]
    notes: list[str]
    paper: str | None
    confidence: float
    seed: int
