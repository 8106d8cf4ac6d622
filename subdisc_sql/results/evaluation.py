"""What an evaluation finds. Every field is under its JSON key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, Self

from subdisc_sql.columns import Skipped
from subdisc_sql.model.messages import Message
from subdisc_sql.results.serialise import FLAT, Json


class Measure(StrEnum):
    """A figure of a rule set on rows that it has not seen."""

    N_RULES = auto()
    N_RULES_WITH_DEFAULT = auto()
    N_DRIVERS = auto()
    CONDITIONS = auto()
    COVERAGE = auto()
    COVERAGE_WITH_DEFAULT = auto()
    SUPPORT = auto()
    SIGNIFICANCE = auto()
    WRACC = auto()
    ACCURACY = auto()
    BASELINE = auto()
    AUC = auto()
    AUC_HULL = auto()
    MEAN_SHIFT = auto()
    RMSE = auto()
    BASELINE_RMSE = auto()
    R2 = auto()
    CONCORDANCE = auto()
    PINBALL_SKILL = auto()


@dataclass(frozen=True)
class MeasureValues:
    """The value of each measure and, where that is a mean, its standard deviation."""

    values: Mapping[Measure, float | None]
    deviations: Mapping[Measure, float | None] = field(default_factory=dict)

    def __getitem__(self, measure: Measure) -> float | None:
        """The measure's value, or None where it does not apply."""
        return self.values.get(measure)

    @property
    def n_rules(self) -> float:
        return self[Measure.N_RULES] or 0.0

    def json_value(self) -> Json:
        keys: Json = {}
        for measure, value in self.values.items():
            keys[measure.value] = value
            if measure in self.deviations:
                keys[f"{measure}_std"] = self.deviations[measure]
        return keys

    @classmethod
    def from_json_value(cls, keys: Json) -> Self:
        return cls(
            {each: keys[each] for each in Measure if each in keys},
            {each: keys[f"{each}_std"] for each in Measure if f"{each}_std" in keys},
        )


@dataclass(frozen=True)
class FoldResult:
    """The figures of one fold. Both `repeat` and `fold` count from 1."""

    repeat: int
    fold: int
    figures: MeasureValues = field(metadata=FLAT)


@dataclass(frozen=True)
class MethodResult:
    """How one method did on one source, as means over the folds.

    `confusion` is [actual, predicted] in the order of `classes`. `roc` has each class's curve.
    """

    dataset: str
    method: str
    target: str
    rows: int
    figures: MeasureValues = field(metadata=FLAT)
    source: str
    target_type: str
    weight: str | None
    timed_out: bool
    skipped: tuple[Skipped, ...]
    classes: tuple[str, ...]
    confusion: tuple[tuple[float, ...], ...] | None
    roc: Mapping[str, tuple[tuple[float, ...], ...]]
    by_fold: tuple[FoldResult, ...]


@dataclass(frozen=True)
class MethodSummary:
    """How one method did, as means over so many `datasets`."""

    method: str
    datasets: int
    figures: MeasureValues = field(metadata=FLAT)


@dataclass(frozen=True)
class MethodComparison:
    """Two methods on one measure. `method` wins where it does better than `against`."""

    method: str
    against: str
    measure: Measure
    over: Literal["datasets", "folds"]
    difference: float
    wins: int
    losses: int
    draws: int
    p_value: float | None


@dataclass(frozen=True)
class EvaluationResult:
    """How each method did on each source. `folds` is None where a test table was used.

    `comparisons` set each method against the first, and `leads` the best against the second best.
    """

    run: str | None
    folds: int | None
    repeats: int
    results: tuple[MethodResult, ...]
    summary: tuple[MethodSummary, ...]
    comparisons: tuple[MethodComparison, ...]
    notes: tuple[Message, ...]
    leads: tuple[MethodComparison, ...] = ()
