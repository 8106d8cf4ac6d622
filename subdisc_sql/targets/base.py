"""What every target must say: how it is read, which sums it needs, and what it makes of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.columns import Column, Kind, Value
from subdisc_sql.model.estimates import TargetFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.objective import Aim, Objective, Spread
from subdisc_sql.targets.parts import Means, Part
from subdisc_sql.targets.wording import Wording as Wording

Figures = dict[str, Any]
# One class for all sets of rows, or one for each.
Classes = int | Ints


@dataclass(frozen=True)
class Sums:
    """Sums over some sets of rows.

    `tally` is [..., classes]. `moments` is [..., amounts]: the weighted sum of each of the
    target's `amounts`. A target's `percentiles` follow from no sums, and are counted apart.
    """

    tally: Tally
    moments: Floats
    percentiles: Floats | None = None

    @classmethod
    def of_counts(cls, tally: Tally) -> Self:
        return cls(tally, tally.rows[..., :0])

    def __getitem__(self, index: Any) -> "Sums":
        percentiles = None if self.percentiles is None else self.percentiles[index]
        return Sums(self.tally[index], self.moments[index], percentiles)

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.tally - other.tally, self.moments - other.moments)

    def unweighted(self) -> "Sums":
        """The counts of rows alone."""
        return Sums.of_counts(Tally.of(self.tally.rows[..., None]))

    @property
    def rows(self) -> Floats:
        return np.asarray(self.tally.rows.sum(axis=-1))

    @property
    def weight(self) -> Floats:
        return np.asarray(self.tally.weight.sum(axis=-1))

    @property
    def effective_rows(self) -> Floats:
        return np.asarray(self.tally.effective().sum(axis=-1))


@dataclass(frozen=True)
class Operand:
    """A column of the source, or an expression on its columns. `column` has its name and type."""

    value: Sql
    column: Column
    is_expression: bool
    is_present: Sql

    def as_number(self) -> "Operand":
        """A condition as 1 where it holds and 0 where it does not. Anything else stays as it is."""
        if self.column.kind is not Kind.BOOLEAN:
            return self
        value = sql("CASE WHEN :y THEN 1 WHEN NOT :y THEN 0 END", y=self.value)
        return replace(self, value=value, column=replace(self.column, kind=Kind.INTEGER))

    def or_zero(self) -> "Operand":
        value = sql("CASE WHEN :has THEN :y ELSE 0 END", has=self.is_present, y=self.value)
        return replace(self, value=value)


class Contrast(NamedTuple):
    """One additive model, whose terms are rules. `classes` maps a term's sign to its rule's class.

    The `stages` are fitted in turn, each with terms of its own signs, given the earlier ones.
    `outcome` is the class whose log odds are modelled, or None for the score itself. That is
    modelled as the log of a hazard if it `counts_events`.
    """

    classes: Mapping[int, int]
    stages: tuple[tuple[int, ...], ...]
    outcome: int | None
    counts_events: bool = False


class Percentile(NamedTuple):
    """Below it lies the share `level` of the rows' `number`. `overall` is that of all rows.

    Effects on the number are taken to multiply if it is positive, and varies by a fair factor.
    """

    number: Sql
    level: float
    overall: float
    multiplies: bool


class FollowUp(NamedTuple):
    """How long a row was followed, and 1 if that ended with the event or 0 if it was censored."""

    time: Sql
    event: Sql


class Source(Protocol):
    """The table, as a target sees it while it is being read. `text` is the `--target`.

    Every column that an operand uses is withheld from the rules.
    """

    @property
    def text(self) -> str: ...

    @property
    def options(self) -> Options: ...

    @property
    def count(self) -> Sql:
        """How many rows each row stands for."""

    @property
    def weight(self) -> Sql | None:
        """Each row's survey weight."""

    def has_column(self, name: str) -> bool: ...

    def expression(self, text: str) -> Sql | None:
        """The text as SQL, unless it names a column or does not parse."""

    def operand(self, given: str | Sql, flag: str = "--target") -> Operand:
        """A column by its name, or an expression on single rows."""

    def require(self, condition: Sql) -> None:
        """Only the rows that meet this have a target."""

    def narrow(self, condition: Sql) -> None:
        """The question is only about the rows that meet this, as with `--where`."""

    def values(self, operand: Operand, most: int) -> list[Value] | None:
        """The sorted distinct values in the rows that have a target, or None if there are more."""

    def aggregates(self, *aggregates: Sql) -> tuple[Any, ...]:
        """Their values over the rows that have a target."""

    def percentile(self, number: Sql, level: float) -> float:
        """The exact percentile over the rows that have a target."""

    def rows(self, fields: Mapping[str, Sql]) -> Sql:
        """The rows that have a target as a table for FROM, with these fields and a weight `w`."""

    def looked_up(self, key: Sql, table: Sql) -> Sql:
        """Each row's `found` in the row of a table whose `wanted` is its key."""

    def note(self, message: Message) -> None:
        """Tell the user how the target was read."""


class Target(ABC):
    """The question asked of a segment.

    A target sorts the rows into classes, and a rule points to one of them. They are the user's
    own, with `labels`, or else the rows whose `score` lies on either side of zero. How its figures
    are named and reported is in its `wording`.
    """

    type_name: ClassVar[str]
    wording: ClassVar[Wording]
    # How its rules are judged on unseen rows: keys of `evaluation.measures.MEASURERS`.
    measures: ClassVar[tuple[str, ...]]
    # The default of `--direction`.
    usual_direction: ClassVar[str] = "high"
    # Whether the mean score of any rows is exactly their estimate less the overall one.
    is_linear: ClassVar[bool] = False
    # Columns that explain this share of its variance restate it.
    restated_share: ClassVar[float] = 0.95
    # The fewest units that a rule's estimate may rest on, whatever its test says.
    fewest_units: ClassVar[int] = 0

    name: str
    kind: Kind = Kind.FLOAT
    labels: tuple[str, ...] = ()
    # Each row's membership of each class, where the classes are fuzzy.
    degrees: tuple[Sql, ...] = ()
    # What one unit of the score is in the estimate's own unit.
    unit: float = 1.0
    # The estimate is `unit` times the sum of this and its `parts`.
    offset: float = 0.0
    # No estimate can lie below this.
    lowest: float = -math.inf
    # Whether it is a ratio that counts some of what its denominator counts.
    is_rate: bool = False

    # Reading it

    @classmethod
    @abstractmethod
    def read(cls, source: Source) -> "Target | None":
        """The target that the options ask for, or None if they ask for another type."""

    @classmethod
    def kind_to_read(cls, mined: Kind) -> Kind:
        """The type that its column must have in new data, given the one that was mined."""
        return mined

    def with_labels(self, labels: Sequence[str]) -> "Target":
        """The same target with these classes first, whether or not any row has them."""
        return self

    @abstractmethod
    def settings(self, options: Options) -> Mapping[str, Any]:
        """The fields of `Options` that it settles. With them, other rows give the same target."""

    @abstractmethod
    def require_classes(self, method: str) -> None:
        """Raise an `InputError` unless it suits a method that can only tell classes apart."""

    @abstractmethod
    def check_minable(self, everything: Sums, options: Options) -> None:
        """Raise an `InputError` unless these rows leave something to explain."""

    # What is counted

    @property
    @abstractmethod
    def class_count(self) -> int:
        """Into how many classes it sorts the rows."""

    @abstractmethod
    def class_tests(self, means: Mapping[str, float]) -> tuple[Sql, ...]:
        """A condition on the source's columns for each class."""

    @property
    def values(self) -> Sequence[Sql]:
        """What a row holds of the target, beyond its class."""
        return ()

    @property
    def amounts(self) -> Mapping[str, Sql]:
        """The expressions, by name, whose weighted sums it needs beside the rows in each class."""
        return {}

    @property
    def score_amounts(self) -> Mapping[str, Sql]:
        """The expressions whose means `score_fields` needs."""
        return self.amounts

    def score_fields(self, means: Mapping[str, float]) -> Mapping[str, Sql]:
        """Each row's `score`, if it has one, given the overall means of the `score_amounts`."""
        return {}

    @property
    def distance(self) -> Sql:
        """How strongly a row pulls towards its class."""
        return literal(1)

    def spread(self, aggregates: Callable[..., Sequence[Any]]) -> Spread:
        """How the `distance` varies. `aggregates` gives their values over rows of weight `w`."""
        return Spread()

    def exposure(self, means: Mapping[str, float]) -> Sql | None:
        """How far each row's score follows a change in the estimate, unless all do alike.

        Its mean is 1.
        """
        return None

    @property
    def nuisances(self) -> Sequence["Target"]:
        """Numbers that rules should explain first, so that the score can leave that part out."""
        return ()

    @property
    def arm(self) -> Sql | None:
        """1 for an experiment's treated rows and 0 for its control rows."""
        return None

    @property
    def percentile(self) -> Percentile | None:
        """The percentile that its estimate is, if it is one."""
        return None

    @property
    def follow_up(self) -> FollowUp | None:
        """If it is the time to an event. Its first amounts are then the events and the expected."""
        return None

    def adjusted(self, predictions: Sequence[Sql]) -> "Target":
        """The same target, given what rules predict for each of its `nuisances`."""
        return self

    # What is searched for

    @abstractmethod
    def classes_to_mine(self, sizes: Floats, options: Options) -> list[int]:
        """The classes to find rules for, in order. `sizes` holds the rows in each."""

    @abstractmethod
    def class_of(self, label: str | None, estimate: float, base: float) -> int:
        """The class that a stored rule points to."""

    def sign(self, class_index: int) -> int:
        """1 if a rule for this class has a high estimate, or -1 for a low one."""
        return 1

    @abstractmethod
    def objective(
        self, options: Options, aim: Aim, sizes: tuple[float, float], spread: Spread
    ) -> Objective:
        """The quality and its bound, for a class and the rest that have these `sizes`."""

    @abstractmethod
    def contrasts(self, classes: Sequence[int], sizes: Floats) -> list[Contrast]:
        """The models to fit, for rules of these classes."""

    @abstractmethod
    def sample_shares(self, sizes: Floats, rows: float) -> Floats:
        """The share of each class in a sample of so many rows that gives the same fit."""

    @abstractmethod
    def vote(self, options: Options) -> str:
        """How its rules vote: a key of `figures.voting.VOTES`."""

    def precision(self, sums: Sums) -> Floats:
        """How much each set's estimate counts in a least-squares fit."""
        return sums.weight

    # What is estimated

    @abstractmethod
    def estimate(self, sums: Sums, classes: Classes = 0) -> Floats:
        """The figure that a rule is about. It is NaN for rows that have none."""

    def excess(self, sums: Sums, everything: Sums, class_index: int) -> Floats:
        """How far the estimate of some rows lies above that of all, in the target's `unit`."""
        own, overall = (self.estimate(each, class_index) for each in (sums, everything))
        return np.asarray((own - overall) / self.unit)

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        """How much of the outcome some rows hold, in any unit. NaN if shares of it mean nothing."""
        return np.full(np.broadcast(sums.rows, classes).shape, np.nan)

    def figures(
        self, own: Sums, everything: Sums, classes: Ints, weight_unit: float | None
    ) -> Sequence[TargetFigures]:
        """What each set of rows has beside its estimate, of the class that its wording names.

        `weight_unit` turns the sums' weights into the user's. It is None without survey weights.
        """
        return [TargetFigures()] * len(classes)

    def overall(self, sums: Sums) -> float | None:
        """The one number that describes some rows, where no class need be named."""
        return None

    def suggests_leakage(
        self, estimate: float, base: float, coverage: float, spread: Spread
    ) -> bool:
        """Whether a rule is such as a column that restates the target would give."""
        return False

    def has_estimate(self, sums: Sums) -> Flags:
        """Whether each set of rows has one at all."""
        return ~np.isnan(self.estimate(sums))

    def can_be_rule(self, sums: Sums) -> Flags:
        """Whether each set of rows has an estimate that may be reported."""
        return self.has_estimate(sums)

    @abstractmethod
    def estimate_amounts(self, class_index: int) -> Mapping[str, Sql]:
        """The expressions, by name, from whose means the `parts` are made."""

    @abstractmethod
    def parts(self, means: Means) -> Sequence[Part]:
        """The terms of the estimate, with their scores. Every test and interval follows."""

    @abstractmethod
    def has_expected_sign(self, inside: Sums, everything: Sums, class_index: int) -> Flags:
        """Whether each set leans to the class more than all rows do, by a bitmap index's sums."""

    def expected(self, mined: float, mined_base: float, base: float) -> float:
        """What a rule would show over a new base, if it were as strong as when it was mined."""
        return base + mined - mined_base

    def untestable_reason(self, everything: Sums, class_index: int) -> str | None:
        """The verdict on a rule that these rows cannot test, however many they are."""
        return None

    def rms_error(self, sums: Sums, predicted: Floats) -> float | None:
        """The root mean squared error of predicting one number for each set of rows."""
        return None

    def subject(self, class_index: int) -> str:
        """What to call the search for one class."""
        return self.name


def defined(figure: Floats | float) -> float | None:
    return None if np.isnan(figure) else float(figure)
