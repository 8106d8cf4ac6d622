"""What mining gives: rules, the rule set whose votes predict, and its run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import DerivedColumn, Kind
from subdisc_sql.model.conditions import Condition, Conjunction, columns_read, describe
from subdisc_sql.model.estimates import Estimate, Interval, RateFigures, SurvivalCurve
from subdisc_sql.model.options import Options
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.results.segment import FuzzyCounts, Holdout, Segment
from subdisc_sql.targets.base import Target, Wording
from subdisc_sql.targets.registry import wording_of

# Probabilities this close are equal, so that the order of summation decides nothing.
TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Contribution:
    """What one clause adds: the rule's figures without it.

    `rate_without` is the target's estimate, such as the confidence or the mean.
    """

    text: str
    size_without: int
    rate_without: float | None


@dataclass(frozen=True)
class Spelling:
    """Other conditions for nearly the same rows. `overlap` is the Jaccard index."""

    text: str
    predicate: str
    overlap: float


@dataclass(frozen=True)
class Bin:
    """A part of one of a rule's columns, counted over the rows that meet its other conditions.

    `inside` says whether the rule takes that part in.
    """

    column: str
    label: str
    size: int
    estimate: float | None
    inside: bool


@dataclass(frozen=True, kw_only=True)
class Rule(Segment):
    """Conditions, the class that they point to if the target has classes, and their segment.

    `class_counts` and `votes` follow the order of the rule set's classes; for a numeric target
    `votes` holds the one value that the rule predicts. `new_rows` counts the rows that no earlier
    rule covers, and `new_estimate` is their figure. `caught` is the share of the whole outcome that
    lies in those rows and the earlier rules' new rows. `shared_rows` counts the rows in common with
    each earlier rule.
    """

    rank: int
    conditions: Conjunction
    predicate: str
    quality: float
    votes: tuple[float, ...]
    target_class: str | None = None
    class_counts: tuple[int, ...] = ()
    new_rows: int | None = None
    new_estimate: float | None = None
    caught: float | None = None
    shared_rows: tuple[int, ...] = ()
    contributions: tuple[Contribution, ...] = ()
    spellings: tuple[Spelling, ...] = ()
    breakdown: tuple[Bin, ...] = ()
    fuzzy: FuzzyCounts | None = None
    holdout: Holdout | None = None
    curve: SurvivalCurve = ()

    @property
    def text(self) -> str:
        return describe(self.conditions, whole=True)

    @property
    def brief(self) -> str:
        """The text, with each long set shortened to its first values and a count."""
        return describe(self.conditions)

    @property
    def has_degrees(self) -> bool:
        """Whether a row can meet the rule in part."""
        return any(condition.has_degrees for condition in self.conditions)

    # The commonest figures, under their JSON keys. Those of another kind of target are None.

    @property
    def confidence(self) -> float | None:
        return None if self.target_class is None else self.counted.value

    @property
    def mean(self) -> float | None:
        """The estimate of any numeric target."""
        return self.estimate.value if self.target_class is None else None

    @property
    def positives(self) -> int | None:
        return None if self._rates.positives is None else round(self._rates.positives)

    @property
    def support(self) -> float | None:
        return self._rates.support

    @property
    def lift(self) -> float | None:
        return self._rates.lift

    @property
    def wracc(self) -> float | None:
        return self._rates.wracc

    @property
    def interval(self) -> Interval | None:
        return self.counted.interval

    @property
    def p_value(self) -> float | None:
        return self.test.p_value

    @property
    def p_adjusted(self) -> float | None:
        return self.test.p_adjusted

    @property
    def _rates(self) -> RateFigures:
        figures = self.counted.figures
        return figures if isinstance(figures, RateFigures) else RateFigures(None, None, None, None)


@dataclass(frozen=True)
class TargetClass:
    """One class of the target.

    `share` is the base rate (survey-weighted, if the run was); `default_share` is the class's share
    among the rows that no rule covers.
    """

    label: str
    count: int
    share: float
    default_share: float
    intercept: float = 0.0


class Combine(StrEnum):
    """How the `votes` of the rules that fire become a prediction.

    Each vote is scaled by its rule's firing degree, which is 0 or 1 for a crisp rule.
    Where no rule fires, the default rule predicts. Tied classes go to the first.

    Drivers go with `SOFTMAX`, `ADD` and `MULTIPLY`. Their steps vote as rules do, and the
    intercepts then serve every row, so that the default rule predicts none.
    """

    SUM = "sum"  # add the votes of each class, then normalise
    FIRST = "first"  # a decision list: the first rule that fires, normalised
    SOFTMAX = "softmax"  # add the votes to the classes' intercepts, then softmax
    STRONGEST = "strongest"  # each class takes its largest vote, then normalise
    AVERAGE = "average"  # numeric target: the mean of the votes
    ADD = "add"  # numeric target: add the votes to the baseline
    MULTIPLY = "multiply"  # numeric target: the baseline times the exponential of the votes' sum


class TNorm(StrEnum):
    MINIMUM = "minimum"
    PRODUCT = "product"


@dataclass(frozen=True)
class RuleSet:
    """Rules, with all that is needed to predict from them.

    A class target has `classes`. Any other has its `overall` estimate, and `default_mean`, the
    estimate over the rows that no rule covers. Added votes start from that, unless there is an
    `intercept`. `uncovered_estimate` is the figure of those rows, for the first rule's class.

    `terms` holds every term of every fuzzy partition, used by a rule or not. `derived` holds
    the derived columns that the run needs, each after those that it reads. The time to an event
    has the survival `curve` of all rows, as each rule has its own. A ratio that `is_rate` reads
    in percent.
    """

    target: str
    rows: int
    rules: tuple[Rule, ...]
    combine: Combine
    classes: tuple[TargetClass, ...] = ()
    overall: Estimate | None = None
    default_mean: float | None = None
    target_kind: Kind = Kind.TEXT
    uncovered_rows: int = 0
    t_norm: TNorm = TNorm.MINIMUM
    terms: tuple[Condition, ...] = ()
    derived: tuple[DerivedColumn, ...] = ()
    target_type: str = "class"
    drivers: tuple[Driver, ...] = ()
    intercept: float | None = None
    uncovered_estimate: float | None = None
    curve: SurvivalCurve = ()
    is_rate: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps of all the drivers, in order."""
        return tuple(step for driver in self.drivers for step in driver.steps)

    @property
    def voters(self) -> tuple[Rule | Step, ...]:
        """All that has a vote in a prediction: the rules, and then the steps."""
        return (*self.rules, *self.steps)

    @property
    def baseline(self) -> float:
        """What a numeric target's votes are added to."""
        return self.default_votes[0] if self.intercept is None else self.intercept

    @property
    def is_numeric(self) -> bool:
        return not self.classes

    @property
    def wording(self) -> Wording:
        return wording_of(self.target_type, self.is_rate)

    @property
    def mean(self) -> float | None:
        """A numeric target's estimate over all rows."""
        return self.overall.value if self.overall else None

    @property
    def default_votes(self) -> tuple[float, ...]:
        """What the default rule predicts, laid out as a rule's votes are."""
        if self.is_numeric:
            return (float((self.mean if self.default_mean is None else self.default_mean) or 0),)
        return tuple(float(each.default_share) for each in self.classes)

    def base(self, rule: Rule | Driver) -> float:
        """The estimate that a rule or a driver shows, taken over all rows."""
        if rule.target_class is None:
            return self.mean or 0.0
        return self.class_named(rule.target_class).share

    def left_by_list(self, label: str | None) -> tuple[int, float] | None:
        """The rows that are left after the rules, and their figure for this class.

        Of more than two classes each has a list of its own, so only that class's rules count.
        """
        if len(self.classes) <= 2:
            if (figure := self.uncovered_estimate) is None:
                return None
            is_first_class = label == self.rules[0].target_class
            return self.uncovered_rows, figure if is_first_class else 1 - figure
        share = self.class_named(label or "").share
        rows, weight, caught = self.rows, 1.0, 0.0
        for rule in (
            each for each in self.rules if each.target_class == label and each.new_rows != 0
        ):
            if rule.caught is None or not rule.new_estimate:
                return None
            rows -= rule.new_rows or 0
            weight -= share * (rule.caught - caught) / rule.new_estimate
            caught = rule.caught
        return (rows, round(share * (1 - caught) / weight, 9)) if rows and weight > 0 else None

    def classes_under(self, target: Target) -> list[int]:
        """Which of the target's classes each rule points to."""
        return [
            target.class_of(rule.target_class, rule.mean or 0, self.mean or 0)
            for rule in self.rules
        ]

    @property
    def columns(self) -> dict[str, Kind]:
        """The columns that the rules and drivers test, derived ones included."""
        return columns_read(each for voter in self.voters for each in voter.conditions)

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


@dataclass(frozen=True)
class Run(Provenance):
    """A rule set, with how and on what it was mined.

    `categories` lists the values seen in each categorical column that a rule uses, unless there
    were too many to be a vocabulary rather than data.
    """

    rule_set: RuleSet
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def settings(self) -> Options:
        """The `options`, typed. One that the run's release did not have takes its default."""
        known = self.options.keys() & {each.name for each in fields(Options)}
        return Options(**{name: self.options[name] for name in known})

    @property
    def subject(self) -> str:
        return self.rule_set.target

    @property
    def segments(self) -> tuple[Rule, ...]:
        return self.rule_set.rules

    @property
    def derived(self) -> tuple[DerivedColumn, ...]:
        return self.rule_set.derived


def combine_votes(rule_set: RuleSet, degrees: Floats) -> Floats:
    """Firing degrees [patterns, voters] become probabilities [patterns, classes].

    A numeric target gives one column, the predicted value. `prediction/scoring.py` does the same
    in SQL.
    """
    default = np.array(rule_set.default_votes)
    predictions = np.tile(default, (len(degrees), 1))
    if rule_set.voters:
        scores, totals = _scores(rule_set, np.asarray(degrees, dtype=np.float64))
        np.divide(scores, totals[:, None], out=predictions, where=totals[:, None] > 0)
    return predictions


def predicted_classes(probabilities: Floats) -> Ints:
    """The index of each row's most probable class. Tied classes go to the first."""
    is_best = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE_TOLERANCE
    return np.asarray(is_best.argmax(axis=1), dtype=np.int64)


def _scores(rule_set: RuleSet, degrees: Floats) -> tuple[Floats, Floats]:
    """Each class's score, and what to divide it by: 0 where the default rule predicts."""
    votes = np.array([voter.votes for voter in rule_set.voters], dtype=np.float64)
    fires = degrees > 0
    match rule_set.combine:
        case Combine.AVERAGE:
            return degrees @ votes, degrees.sum(axis=1)
        case Combine.ADD:
            return degrees @ votes + rule_set.baseline, np.ones(len(degrees))
        case Combine.MULTIPLY:
            return np.exp(degrees @ votes) * rule_set.baseline, np.ones(len(degrees))
        case Combine.SUM:
            scores = degrees @ votes
        case Combine.FIRST:
            scores = votes[fires.argmax(axis=1)]
        case Combine.STRONGEST:
            scores = np.column_stack([(degrees * column).max(axis=1) for column in votes.T])
        case Combine.SOFTMAX:
            logits = degrees @ votes + [each.intercept for each in rule_set.classes]
            scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    return scores, scores.sum(axis=1) * (fires.any(axis=1) | bool(rule_set.drivers))
