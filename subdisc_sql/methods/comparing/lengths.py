"""How long two periods are, since a sum over two days says nothing beside one over seven."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.methods.comparing.clock import DAY, HOUR, Ticks, count_ticks
from subdisc_sql.queries.build import sql
from subdisc_sql.results.comparison import Lengths
from subdisc_sql.sources.derived import parts_of
from subdisc_sql.sources.key_names import words_of
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation

_UNITS = ("hour", "day", "week", "month", "quarter", "year")
_DAY_NAME = re.compile(r"(week )?day( of (week|month|year)| name)?|weekday|dow")
# With fewer rows to a date, the dates that have none are chance.
_ROWS_OF_A_FULL_DAY = 5
# The first and last rows never stand at the very ends, so lengths this near each other are equal.
_TOLERANCE = 0.03


@dataclass(frozen=True)
class Calendar:
    """The periods' `lengths`, if those differ.

    If it `is_uneven`, they do not hold the same weekdays and hours, or not equally often.
    """

    lengths: Lengths | None = None
    is_uneven: bool = False

    def explains(self, held: Column) -> bool:
        """Whether the calendar alone would move the rows from some of its values to others."""
        return self.is_uneven and (held.kind in (Kind.HOUR, Kind.WEEKDAY) or _names_days(held))


def calendar_of(
    population: Population, defining: Collection[str], dates: Sequence[str]
) -> Calendar:
    """Go by a date that tells the periods apart, or else by a column that numbers their days.

    The periods' conditions read the `defining` columns, and the `dates` restate them.
    """
    relation = population.relation
    own = [each for each in relation.columns if each.name in defining]
    clocks = [*(each for each in own if each.kind.is_temporal), *map(relation.column, dates)]
    if clocks:
        return _by_date(count_ticks(population, clocks[0]))
    for held, unit in _counters(population, own):
        query = "SELECT count(DISTINCT :x) FROM :rows GROUP BY cls ORDER BY cls"
        rows = population.rows([held.name])
        counts = population.engine.matrix(sql(query, x=population.field(held.name), rows=rows))
        if (calendar := _compared(counts[:, 0], unit)).lengths:
            return calendar
    return Calendar()


def weekday_columns(relation: Relation) -> list[str]:
    """The names of the columns, and of the parts of dates, that name a row's day."""
    dates = (each for each in relation.columns if each.kind.is_temporal)
    parts = [x.name for each in dates for x in parts_of(relation, each) if x.kind is Kind.WEEKDAY]
    return [*parts, *(each.name for each in relation.columns if _names_days(each))]


def _counters(population: Population, own: Sequence[Column]) -> Iterator[tuple[Column, str]]:
    """The columns whose distinct values count a period's length, each with its unit."""
    if len(own) == 1 and (unit := words_of(own[0].name)[-1]) in _UNITS:
        yield own[0], unit
    yield from ((each, "day") for each in population.relation.columns if _names_days(each))


def _names_days(held: Column) -> bool:
    is_label = held.kind in (Kind.INTEGER, Kind.TEXT)
    return is_label and bool(_DAY_NAME.fullmatch(" ".join(words_of(held.name))))


def _by_date(ticks: Ticks) -> Calendar:
    periods = [ticks.of_class(at) for at in (0, 1)]
    if not all(each.rows.sum() >= _ROWS_OF_A_FULL_DAY or not ticks.has_times for each in periods):
        return Calendar()
    if not all(len(each.rows) for each in periods):
        return Calendar()
    if ticks.has_times and max(hours := [x.span / HOUR for x in periods]) < 20:
        return _compared(np.round(hours, 1), "hour", tolerance=0.2)
    days = [_days(each) for each in periods]
    if not all(map(len, days)):
        return Calendar()
    lengths = [
        len(own) - 1 + ticks.share_until(each.last.max(), np.floor(ticks.last / DAY) * DAY)
        for own, each in zip(days, periods, strict=True)
    ]
    before, after = (np.bincount(own.astype(int) % 7, minlength=7) / len(own) for own in days)
    calendar = _compared(np.round(lengths, 2), "day")
    return Calendar(calendar.lengths, calendar.is_uneven or not np.allclose(before, after))


def _days(ticks: Ticks) -> Floats:
    """The days that a period covers. None if its rows are too sparse to show that."""
    days = np.unique(np.floor(ticks.first / DAY))
    if ticks.rows.sum() >= _ROWS_OF_A_FULL_DAY * len(days) or len(days) == np.ptp(days) + 1:
        # A day without rows among those with some is an outage, and still a day.
        return np.arange(days[0], days[-1] + 1) if 2 * len(days) > np.ptp(days) else days
    return days[:0]


def _compared(lengths: Floats, unit: str, tolerance: float = _TOLERANCE) -> Calendar:
    if lengths.min() <= 0 or lengths.max() <= (1 + tolerance) * lengths.min():
        return Calendar()
    before, after = lengths.tolist()
    return Calendar(Lengths(before, after, unit), is_uneven=True)
