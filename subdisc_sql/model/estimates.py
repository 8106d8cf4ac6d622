"""A target's estimate on some rows, its interval, its test, and each kind of target's figures."""

from dataclasses import dataclass
from typing import NamedTuple


class Interval(NamedTuple):
    """A 95% interval. The estimate need not lie in its middle."""

    low: float
    high: float


@dataclass(frozen=True)
class Significance:
    """The test of a segment against the other rows, before and after correction for the search.

    Both are None where there was no test.
    """

    p_value: float | None = None
    p_adjusted: float | None = None


@dataclass(frozen=True)
class TargetFigures:
    """What a target says beside its estimate. A subclass's fields are JSON keys.

    A mean or a slope has nothing to add.
    """


@dataclass(frozen=True)
class RateFigures(TargetFigures):
    """The rows in the class, and what they are to all rows. A holdout has no support or WRAcc."""

    positives: float | None
    support: float | None
    lift: float | None
    wracc: float | None


@dataclass(frozen=True)
class RatioFigures(TargetFigures):
    numerator: float | None
    denominator: float | None


@dataclass(frozen=True)
class EffectFigures(TargetFigures):
    """Each arm's rows and its outcome, and the effect in all the other rows."""

    treated_size: int
    treated: float | None
    control_size: int
    control: float | None
    effect_elsewhere: float | None = None


@dataclass(frozen=True)
class SurvivalFigures(TargetFigures):
    """The events, those that the hazard of all rows would give, and the median time to one.

    The median is None until half have had the event. A holdout and a check have none.
    """

    events: float
    expected: float
    hazard_ratio_to_rest: float | None
    median: float | None = None


@dataclass(frozen=True)
class CurvePoint:
    """By this `duration`, the share `survival` had not had the event.

    `at_risk` rows were followed at least so long, and `events` came since the point before.
    """

    duration: float
    at_risk: int
    events: int
    survival: float


SurvivalCurve = tuple[CurvePoint, ...]


@dataclass(frozen=True)
class Estimate:
    """The rate, mean or other figure of some rows. It is None if they have none."""

    value: float | None
    interval: Interval | None = None
    figures: TargetFigures = TargetFigures()
