"""Rules together with all that is needed to predict from them."""

from dataclasses import dataclass
from enum import StrEnum

from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.conditions import Condition
from subdisc_sql.rules.rule import Rule

# Probabilities this close are equal, so that the order of summation decides nothing.
TIE_TOLERANCE = 1e-9


class Combine(StrEnum):
    """How the `votes` of the rules that fire become a prediction.

    Each vote is scaled by its rule's firing degree, which is 0 or 1 for a crisp rule.
    Where no rule fires, the default rule predicts. Tied classes go to the first.
    """

    SUM = "sum"  # add the votes of each class, then normalise
    FIRST = "first"  # a decision list: the first rule that fires, normalised
    SOFTMAX = "softmax"  # add the votes to the classes' intercepts, then softmax
    STRONGEST = "strongest"  # each class takes its largest vote, then normalise
    AVERAGE = "average"  # numeric target: the mean of the votes


class TNorm(StrEnum):
    MINIMUM = "minimum"
    PRODUCT = "product"


@dataclass(frozen=True)
class TargetClass:
    """`share` is the base rate (survey-weighted, if the run was); `default_share` is the
    class's share among the rows that no rule covers."""

    label: str
    count: int
    share: float
    default_share: float
    intercept: float = 0.0


@dataclass(frozen=True)
class RuleSet:
    """A class target has `classes`; a numeric one has `mean` and `default_mean` instead.

    `terms` holds every term of every fuzzy partition, used by a rule or not.
    """

    target: str
    rows: int
    rules: tuple[Rule, ...]
    combine: Combine
    classes: tuple[TargetClass, ...] = ()
    mean: float | None = None
    default_mean: float | None = None
    target_kind: Kind = Kind.TEXT
    uncovered_rows: int = 0
    t_norm: TNorm = TNorm.MINIMUM
    terms: tuple[Condition, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return not self.classes

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(target_class.label for target_class in self.classes)

    @property
    def default_class(self) -> TargetClass:
        """The class that the default rule predicts. Tied classes go to the first."""
        most = max(each.default_share for each in self.classes)
        return next(each for each in self.classes if each.default_share >= most - TIE_TOLERANCE)

    def class_named(self, label: str) -> TargetClass:
        return self.classes[self.labels.index(label)]
