"""What an audit finds. Every field is an aggregate that may be shown, under its JSON key."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from subdisc_sql.columns import Skipped
from subdisc_sql.model.messages import Message
from subdisc_sql.results.serialise import from_json

# The name under which a row's place in its file, from 1, is audited like a column.
POSITION = "row position"
# The method of the guess that reads no released column.
GUESSING = "guessing the commonest class"


class Status(StrEnum):
    """An audit's verdict, from the best to the worst."""

    CLEAR = "clear"
    UNDECIDED = "undecided"
    LEAK = "leak"

    @classmethod
    def of(cls, leak: bool, doubts: Sequence[Message]) -> "Status":
        return cls.LEAK if leak else cls.UNDECIDED if doubts else cls.CLEAR


def worst_status(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index, default=Status.CLEAR)


@dataclass(frozen=True)
class AttackAccuracy:
    """How often one way of guessing is right on rows that it did not learn from.

    `baseline` is the share of the commonest class. `interval` is the 95% interval of the
    accuracy, widened for the number of ways that were tried.
    """

    method: str
    classes: int
    baseline: float
    accuracy: float
    interval: tuple[float, float]
    advantage: float
    leak: bool


@dataclass(frozen=True)
class ClassRisk:
    """How well one class is singled out, on held-out rows.

    Of the rows that `found_by` points at, `confidence` are in the class: `lift` times its
    `share`, and at least `lift_low` times. They are `recall` of the class. These are None where
    nothing beats chance on enough rows. `range` holds the values of a class of numbers.
    """

    label: str
    classes: int
    range: str | None
    rows: int
    share: float
    leak: bool = False
    found_by: str | None = None
    confidence: float | None = None
    lift: float | None = None
    lift_low: float | None = None
    recall: float | None = None


@dataclass(frozen=True)
class ColumnRisk:
    """How much one released column gives away.

    `importance` is the share of the uncertainty about the sensitive column that this one removes on
    held-out rows: alone or, if that is more, beyond what `partner` removes.

    `accuracy` is what the column reaches alone. Both figures may be of presence, and then say
    how well it tells whether the sensitive column has a value at all.
    """

    column: str
    importance: float
    accuracy: float
    partner: str | None = None
    is_of_presence: bool = False


@dataclass(frozen=True)
class ShownRule:
    """A rule, counted on the rows that meet the SQL condition `population`.

    `text` reads `TAXINC is high -> AGI is high`.
    """

    text: str
    predicate: str
    method: str
    target_class: str
    columns: tuple[str, ...]
    size: int
    positives: int
    confidence: float
    lift: float
    population: str | None = None


@dataclass(frozen=True)
class Formula:
    """Arithmetic that gives the sensitive column. `text` reads `total = pay + other`.

    Of the unseen `rows` that have its `columns`, it gives the share `exact` to within 1%; `leak`
    says that this alone is a leak. `explained` is its R² on the rows that it was fitted to.
    """

    text: str
    sql: str
    columns: tuple[str, ...]
    rows: int
    exact: float
    explained: float
    leak: bool


@dataclass(frozen=True)
class Presence:
    """The audit of whether the sensitive column has a value at all."""

    status: Status
    strongest: AttackAccuracy
    classes: tuple[ClassRisk, ...]


@dataclass(frozen=True)
class AuditedModel:
    """One cell of the grid. `terms` and `nauck` are None for a crisp method.

    `accuracy` is the mean over held-out folds and `accuracy_best` the best fold. The rules and
    their interpretability are those learned from all rows.
    """

    method: str
    classes: int
    terms: int | None
    baseline: float
    accuracy: float
    accuracy_best: float
    interval: tuple[float, float]
    nor: int
    trl: int
    arl: float
    nauck: float | None
    nauck_complexity: float | None
    nauck_partition: float | None
    nauck_coverage: float | None
    rules: tuple[ShownRule, ...]
    withheld_rules: int


@dataclass(frozen=True)
class TermShape:
    """A triangle. Without `left` or `right` it stays at 1 on that side."""

    label: str
    left: float | None
    peak: float
    right: float | None


@dataclass(frozen=True)
class HistogramBar:
    """The rows above `low` and up to `high`. The end bars also hold all that lies beyond."""

    low: float
    high: float
    rows: int


@dataclass(frozen=True)
class Memberships:
    """The fuzzy terms of a column that a rule uses, over a coarse histogram."""

    column: str
    terms: tuple[TermShape, ...]
    histogram: tuple[HistogramBar, ...]


class IdentifierKind(StrEnum):
    NAME = "name"
    EMAIL = "e-mail address"
    PHONE = "phone number"
    NATIONAL_ID = "official number"
    ADDRESS = "address"
    BIRTH_DATE = "birth date"
    KEY = "key or free text"
    NEARLY_UNIQUE = "nearly unique"


@dataclass(frozen=True)
class Identifier:
    """A column that names people, or is so nearly unique that it links rows to another table."""

    column: str
    distinct_share: float
    kind: IdentifierKind = IdentifierKind.NEARLY_UNIQUE

    @property
    def is_direct(self) -> bool:
        return self.kind is not IdentifierKind.NEARLY_UNIQUE


@dataclass(frozen=True)
class Uniqueness:
    """Of so many `people`, `unique` are the only ones with their values in these `columns`."""

    columns: tuple[str, ...]
    unique: int
    people: int


@dataclass(frozen=True)
class Anonymity:
    """The worst figures over the groups of rows that agree on all `quasi` columns.

    `k` and `l` count people. `small_group_rows` counts the rows in groups of fewer than
    `--min-cell` of them, and `failing_rows` those in groups that fail `--min-k` or `--min-l`.
    """

    quasi: tuple[str, ...]
    k: int
    l: int  # noqa: E741
    entropy_l: int
    p: int
    t: float
    groups: int
    small_group_rows: int
    failing_rows: int = 0


@dataclass(frozen=True)
class Reidentification:
    """The chance that a row is matched to the right one of a `population`, by its `quasi` columns.

    `expected` is the sum of those chances: the number of rows that would be matched.
    """

    quasi: tuple[str, ...]
    population: float
    expected: float
    mean_risk: float
    max_risk: float


@dataclass(frozen=True)
class ExcessRisk:
    """How often an attack succeeds on `members` of the original, and on the `control` rows.

    `risk` is (members - control) / (1 - control), from 0 to 1, and `interval` is its 95% interval.
    """

    members: float
    control: float
    risk: float
    interval: tuple[float, float]
    member_rows: int
    control_rows: int
    status: Status


@dataclass(frozen=True)
class Suggestion:
    """Columns to withhold, and what a second audit found without them."""

    withhold: tuple[str, ...]
    leak: bool
    baseline: float
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class AuditSettings:
    """The options by which an audit reached its verdict."""

    method: tuple[str, ...]
    folds: int
    repeats: int
    max_advantage: float
    max_lift: float
    min_cell: int


@dataclass(repr=False)
class Findings:
    """All that an audit found.

    `strongest` is the best way of guessing that was tried. `rules` are those that give a class
    away; `withheld_rules` counts the others, which did so on fewer than `min_cell` rows.
    `columns` run from the worst. `doubts` say what keeps a verdict undecided, and `failed_gates`
    which of `min_k`, `min_l` and `max_t` are not met. An audit against a control has
    `inference`, `membership` and `copies`. Of several `audits`, the other fields are the worst's.

    `unit` is the column that says whose a row is. `order_leaks` is None if the rows have no order.
    `people_at_risk` are those whom the widest leak exposes, of so many `people`.
    """

    leak: bool
    source: str
    sensitive: str
    rows: int
    strongest: AttackAccuracy
    classes: tuple[ClassRisk, ...] = ()
    rules: tuple[ShownRule, ...] = ()
    withheld_rules: int = 0
    columns: tuple[ColumnRisk, ...] = ()
    models: tuple[AuditedModel, ...] = ()
    memberships: tuple[Memberships, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    identifiers: tuple[Identifier, ...] = ()
    anonymity: Anonymity | None = None
    suggestion: Suggestion | None = None
    exposed_rows: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    rows_without_value: int = 0
    name: str | None = None
    status: Status = Status.UNDECIDED
    doubts: tuple[Message, ...] = ()
    formulas: tuple[Formula, ...] = ()
    presence: Presence | None = None
    failed_gates: tuple[Message, ...] = ()
    reidentification: Reidentification | None = None
    inference: ExcessRisk | None = None
    membership: ExcessRisk | None = None
    copies: ExcessRisk | None = None
    audits: tuple["Findings", ...] = ()
    unit: str | None = None
    people: int = 0
    people_at_risk: int = 0
    order_leaks: bool | None = None
    uniqueness: Uniqueness | None = None

    @property
    def settings(self) -> AuditSettings:
        return from_json(AuditSettings, self.options)
