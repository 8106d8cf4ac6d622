"""What `compare` finds: how far a metric moved, and the segments that account for it."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, NamedTuple

from subdisc_sql.columns import DerivedColumn
from subdisc_sql.model.conditions import Conjunction, describe
from subdisc_sql.results.provenance import Provenance, derived_json
from subdisc_sql.results.serialise import Json, json_object, to_json

PERIODS = ("before", "after")
# The columns of a CSV file. Only mined rules have `new_rows`, so that one is empty.
RECORD_KEYS = (
    *("rank", "text", "predicate", "size", "coverage", "before", "after", "contribution"),
    *("rate_effect", "mix_effect", "share_before", "share_after", "rows_before", "rows_after"),
    *("reason", "against", "quality", "p_value", "p_adjusted", "new_rows"),
)


class Reason(StrEnum):
    """What moved in a segment."""

    RATE = "rate"
    MIX = "mix"
    VOLUME = "volume"
    APPEARED = "appeared"
    VANISHED = "vanished"


class Pattern(StrEnum):
    """The verdict on the whole move."""

    ALIKE = "alike"  # no segment moved unlike the rest
    SIMPSON = "simpson"  # each segment and the other rows moved against the total
    MIX = "mix"  # segments changed in size, but hardly in themselves
    SEGMENTS = "segments"


class Noise(StrEnum):
    """What the tests took to be independent."""

    ROWS = "rows"
    UNITS = "units"
    CELLS = "cells"


class Sharing(StrEnum):
    """How the change was shared out among the segments."""

    SUMS = "sums"  # by the metric's own sums
    DISTINCT = "distinct"  # each distinct value is shared equally among its rows in a period
    PERCENTILE = "percentile"  # as the change in the share of rows above the overall percentile is


@dataclass(frozen=True)
class Lengths:
    """How many days, or other `unit`s, two periods of unequal length have."""

    before: float
    after: float
    unit: str


@dataclass(frozen=True, kw_only=True)
class Move:
    """The metric over all rows and, with `rest_`, over those in no segment.

    `change_margin` is half the 95% interval of the `change`. `unexplained` is the part of it that
    falls to the rest. The effects are None for a sum. `sources` names what was read.
    A ratio that `is_rate` reads in percent.
    """

    metric: str
    sources: tuple[str, ...]
    before: float
    rows_before: int
    after: float
    rows_after: int
    change: float
    change_margin: float | None
    unexplained: float
    rate_effect: float | None
    mix_effect: float | None
    rest_before: float | None
    rest_rows_before: int
    rest_after: float | None
    rest_rows_after: int
    verdict: Pattern
    noise: Noise
    sharing: Sharing = Sharing.SUMS
    lengths: Lengths | None = None
    is_rate: bool = False

    @property
    def is_ratio(self) -> bool:
        return self.rate_effect is not None

    @property
    def rows(self) -> int:
        return self.rows_before + self.rows_after

    @property
    def rest_rows(self) -> int:
        return self.rest_rows_before + self.rest_rows_after


@dataclass(frozen=True)
class Point:
    """The metric over a period's `size` rows. The data may cut a first or last period short."""

    period: str
    value: float | None
    size: int
    is_complete: bool


class Shape(StrEnum):
    STEP = "step"  # to a new level
    SPIKE = "spike"  # up or down, for a few periods


@dataclass(frozen=True)
class SeriesMove:
    """A move that stands out in a series, with the metric in a typical period after it and before.

    If the total hides it, those are the figures of the `segment` that shows it.
    """

    shape: Shape
    first_period: str
    last_period: str | None
    baseline: float | None
    value: float | None
    p_adjusted: float
    segment: str | None


@dataclass(frozen=True)
class History:
    """The metric `over` a column, `every` day or so, and its `moves`, the clearest first.

    The comparison is of the first move, or else of the latest periods.
    """

    over: str
    every: str | None
    series: tuple[Point, ...]
    moves: tuple[SeriesMove, ...]
    periods_before: tuple[str, ...]
    periods_after: tuple[str, ...]

    @property
    def changed_at(self) -> str | None:
        return self.moves[0].first_period if self.moves else None


@dataclass(frozen=True, kw_only=True)
class SegmentMove:
    """The metric over a segment, and its `contribution` to the whole change.

    The shares are of a ratio's denominator, or else of the rows. `against` says that the
    contribution and the change have opposite signs.
    """

    before: float | None
    rows_before: int
    after: float | None
    rows_after: int
    contribution: float
    rate_effect: float | None
    mix_effect: float | None
    share_before: float
    share_after: float
    reason: Reason
    against: bool

    @property
    def figures(self) -> Json:
        """These figures by their JSON keys."""
        return {each.name: to_json(getattr(self, each.name)) for each in fields(SegmentMove)}


@dataclass(frozen=True, kw_only=True)
class MovedSegment(SegmentMove):
    """A segment that moved unlike the rest, with its test.

    `quality` is how much of its move is unusual. `units` is None unless rows share units.
    """

    rank: int
    conditions: Conjunction
    predicate: str
    size: int
    units: int | None
    coverage: float
    quality: float
    p_value: float
    p_adjusted: float
    series: tuple[Point, ...] = ()

    @property
    def text(self) -> str:
        return describe(self.conditions, whole=True)

    @property
    def brief(self) -> str:
        """The text, with each long set shortened to its first values and a count."""
        return describe(self.conditions)

    def to_record(self) -> Json:
        values = {**vars(self), "text": self.text, "new_rows": None}
        return {key: to_json(values[key]) for key in RECORD_KEYS}


class Conditions(NamedTuple):
    """The periods and the filter as the user wrote them. Two sources need no such periods."""

    before: str | None
    after: str | None
    where: str | None


@dataclass(frozen=True, kw_only=True)
class Comparison(Provenance):
    """A metric's move, and its segments in rank order.

    `derived` holds the derived columns that it needs, each after those that it reads.
    """

    move: Move
    segments: tuple[MovedSegment, ...]
    derived: tuple[DerivedColumn, ...] = ()
    history: History | None = None

    @property
    def subject(self) -> str:
        return self.move.metric

    @property
    def asked(self) -> Conditions:
        return Conditions(*(self.options[name] for name in Conditions._fields))

    def to_dict(self) -> Json:
        """The documented JSON object. It has a mined run's keys too, so one reader serves both."""
        move, history = self.move, self.history
        findings = {
            "target": move.metric,
            "target_type": "move",
            "contribution": move.change,
            **json_object(move),
            **(json_object(history) | {"changed_at": history.changed_at} if history else {}),
            "rules": [_segment_dict(each) for each in self.segments],
            "default_rule": {"size": move.rest_rows, "contribution": move.unexplained},
            "combine": "add",
            "terms": [],
            "derived_columns": derived_json(self.derived),
        }
        described: Json = to_json(self.json_around(move.rows, findings))
        return described


def _segment_dict(segment: MovedSegment) -> dict[str, Any]:
    return {
        **segment.to_record(),
        "units": segment.size if segment.units is None else segment.units,
        "interval": None,
        "conditions": [each.to_dict() for each in segment.conditions],
        "contributions": [],
        "spellings": [],
        **({"series": segment.series} if segment.series else {}),
    }
