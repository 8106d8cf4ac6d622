"""What mining gives: rules, the rule set whose votes predict, and its run, also as JSON."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import DerivedColumn, Kind, value_text
from subdisc_sql.model.conditions import Condition, Conjunction, columns_read, describe
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.results.serialise import to_json
from subdisc_sql.targets.base import Target, Wording
from subdisc_sql.targets.outcomes import TIE_TOLERANCE, Outcome, TargetClass, default_class
from subdisc_sql.targets.registry import target_named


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


@dataclass(frozen=True)
class Rule:
    """Conditions, the class they point to, and what was counted.

    The class figures are None unless the target has classes. Otherwise `mean` holds its
    estimate, such as a mean or a ratio.
    `class_counts` and `votes` follow the order of the rule set's classes; for a numeric
    target `votes` holds the one value that the rule predicts. `interval` is the 95% interval
    of the confidence or mean. `shared_rows` counts the rows in common with each earlier rule.
    `units` counts the units that its rows belong to, if the run has a unit.
    `extras` holds further figures under their JSON keys, and each is an attribute too.
    """

    rank: int
    conditions: Conjunction
    predicate: str
    size: int
    coverage: float
    quality: float
    votes: tuple[float, ...]
    target_class: str | None = None
    class_counts: tuple[int, ...] = ()
    positives: int | None = None
    support: float | None = None
    confidence: float | None = None
    lift: float | None = None
    wracc: float | None = None
    mean: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    interval: tuple[float, float] | None = None
    new_rows: int | None = None
    contributions: tuple[Contribution, ...] = ()
    spellings: tuple[Spelling, ...] = ()
    breakdown: tuple[Bin, ...] = ()
    shared_rows: tuple[int, ...] = ()
    units: int | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return describe(self.conditions, whole=True)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in vars(self).get("extras", ()):
                raise AttributeError(f"This rule has no {name!r}.")
            return self.extras[name]

    @property
    def figures(self) -> dict[str, Any]:
        """Every attribute and extra, by name."""
        return {**vars(self), **self.extras}

    @property
    def brief(self) -> str:
        """The text, with each long set shortened to its first values and a count."""
        return describe(self.conditions)

    @property
    def has_degrees(self) -> bool:
        """Whether a row can meet the rule in part."""
        return any(condition.has_degrees for condition in self.conditions)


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
    ADD = "add"  # numeric target: add the votes to what the default rule predicts


class TNorm(StrEnum):
    MINIMUM = "minimum"
    PRODUCT = "product"


@dataclass(frozen=True)
class RuleSet:
    """Rules, with all that is needed to predict from them.

    A class target has `classes`. Any other has `mean` and `default_mean`, its estimate over all
    rows and over those that no rule covers, and may have further `figures`, by JSON key.

    `terms` holds every term of every fuzzy partition, used by a rule or not. `derived` holds
    the derived columns that the run needs, each after those that it reads. `figures` are the
    target's own figures over all rows, under their JSON keys.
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
    derived: tuple[DerivedColumn, ...] = ()
    target_type: str = "class"
    figures: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_numeric(self) -> bool:
        return not self.classes

    @property
    def wording(self) -> Wording:
        return target_named(self.target_type).wording

    @property
    def outcome(self) -> Outcome:
        target = target_named(self.target_type)
        figures = self.classes, self.mean, self.default_mean
        return target.outcome(self.target, target.wording.key, *figures)

    def estimate(self, rule: Rule) -> float | None:
        """The figure that a rule is about, weighted if the run was."""
        key, figures = self.wording.key, rule.figures
        estimate: float | None = figures.get(f"weighted_{key}", figures[key])
        return estimate

    def base(self, rule: Rule) -> float:
        """The same figure over all rows."""
        return self.outcome.base(rule.target_class)

    def classes_under(self, target: Target) -> list[int]:
        """Which of the target's classes each rule points to."""
        return [
            target.class_of(rule.target_class, rule.mean or 0, self.mean or 0)
            for rule in self.rules
        ]

    @property
    def columns(self) -> dict[str, Kind]:
        """The columns that the rules test, derived ones included."""
        return columns_read(each for rule in self.rules for each in rule.conditions)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(target_class.label for target_class in self.classes)

    @property
    def default_class(self) -> TargetClass:
        return default_class(self.classes)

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
    def subject(self) -> str:
        return self.rule_set.target

    @property
    def segments(self) -> tuple[Rule, ...]:
        return self.rule_set.rules

    @property
    def derived(self) -> tuple[DerivedColumn, ...]:
        return self.rule_set.derived


def combine_votes(rule_set: RuleSet, degrees: Floats) -> Floats:
    """Firing degrees [patterns, rules] become probabilities [patterns, classes].

    A numeric target gives one column, the predicted value. `prediction/scoring.py` does the same
    in SQL.
    """
    default = np.array(rule_set.outcome.default)
    predictions = np.tile(default, (len(degrees), 1))
    if rule_set.rules:
        scores, totals = _scores(rule_set, np.asarray(degrees, dtype=np.float64))
        np.divide(scores, totals[:, None], out=predictions, where=totals[:, None] > 0)
    return predictions


def predicted_classes(probabilities: Floats) -> Ints:
    """The index of each row's most probable class. Tied classes go to the first."""
    is_best = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE_TOLERANCE
    return np.asarray(is_best.argmax(axis=1), dtype=np.int64)


def _scores(rule_set: RuleSet, degrees: Floats) -> tuple[Floats, Floats]:
    """Each class's score, and what to divide it by: 0 where the default rule predicts."""
    votes = np.array([rule.votes for rule in rule_set.rules], dtype=np.float64)
    fires = degrees > 0
    match rule_set.combine:
        case Combine.AVERAGE:
            return degrees @ votes, degrees.sum(axis=1)
        case Combine.ADD:
            return degrees @ votes + rule_set.outcome.default, np.ones(len(degrees))
        case Combine.SUM:
            scores = degrees @ votes
        case Combine.FIRST:
            scores = votes[fires.argmax(axis=1)]
        case Combine.STRONGEST:
            scores = np.column_stack([(degrees * column).max(axis=1) for column in votes.T])
        case Combine.SOFTMAX:
            logits = degrees @ votes + [each.intercept for each in rule_set.classes]
            scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    return scores, scores.sum(axis=1) * fires.any(axis=1)


def plain(value: Any) -> Any:
    """The same data in JSON's types. NaN and infinity, which JSON lacks, become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | str() | int():
            return value
        case Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case _:
            return value_text(value)


def figure_names(rule_set: RuleSet) -> tuple[str, ...]:
    """The attributes of a rule that hold one value each, for this kind of target."""
    tests = ("quality", "p_value", "p_adjusted", "new_rows")
    return ("rank", "text", "predicate", *rule_set.wording.figure_names, *tests)


def run_dict(run: Run) -> dict[str, Any]:
    rule_set, outcome = run.rule_set, run.rule_set.outcome
    findings = {
        "target": rule_set.target,
        "target_type": rule_set.target_type,
        **outcome.run_keys(),
        **rule_set.figures,
        "rules": [_rule_dict(rule, rule_set) for rule in rule_set.rules],
        "default_rule": {"size": rule_set.uncovered_rows, **outcome.default_keys()},
        "combine": rule_set.combine.value,
        "terms": [
            {"column": each.column, **asdict(each.term)} for each in rule_set.terms if each.term
        ],
        "derived_columns": [
            {"name": each.name, "expression": each.expression, "time_zone": each.time_zone}
            for each in rule_set.derived
        ],
    }
    described: dict[str, Any] = to_json(run.json_around(rule_set.rows, findings))
    return described


def _rule_dict(rule: Rule, rule_set: RuleSet) -> dict[str, Any]:
    described = {name: getattr(rule, name) for name in figure_names(rule_set)}
    described["units"] = rule.size if rule.units is None else rule.units
    described["interval"] = rule.interval
    described |= rule_set.outcome.rule_keys(rule.class_counts, rule.votes)
    described["conditions"] = [each.to_dict() for each in rule.conditions]
    described["contributions"] = [vars(each) for each in rule.contributions]
    described["spellings"] = [vars(each) for each in rule.spellings]
    return {**described, **rule.extras}
