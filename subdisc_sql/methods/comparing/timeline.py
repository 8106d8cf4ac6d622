"""The periods of `--over`: days, weeks or months of a date, or the values of a period's number."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.columns import Column, Kind, Value, value_text
from subdisc_sql.counting.bins import range_code
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.clock import DAY, HOUR, Ticks, count_ticks
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, all_of, any_of, column, literal, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.text import counted

# numpy's unit for each grain. Its weeks start on Thursdays, so ours are made of days.
_UNITS = {"minute": "m", "hour": "h", "day": "D", "week": "D", "month": "M"}
_MONDAY = np.datetime64("1969-12-29")
# The rhythms that a grain is known to have, the longest first, and those that it may have.
_KNOWN_CYCLES = {"hour": (168, 24), "day": (7,)}
_POSSIBLE_CYCLES = {"week": (52,), "month": (3, 12), None: (4, 7, 12, 24)}
# A few rows beyond a gap of this share of the others' span have a placeholder or a mistyped date.
_STRAY_SHARE, _STRAY_GAP = 0.01, 0.5

_Moments = NDArray[np.datetime64]


@dataclass(frozen=True)
class Timeline:
    """Periods in their order. Each runs from its entry in `starts` to the next, or to the `end`.

    Without an end, each period is one value. `lengths` are relative to each other. Where the rows'
    times cannot show whether the first and last period are complete, it `has_blind_ends`.
    """

    column: Column
    grain: str | None
    starts: Sequence[Value]
    end: Value | None
    labels: Sequence[str]
    lengths: Floats
    is_complete: Flags
    has_blind_ends: bool = True
    notes: tuple[Message, ...] = ()

    @property
    def known_cycle(self) -> int | None:
        cycles = _KNOWN_CYCLES.get(self.grain or "", ())
        return next((each for each in cycles if self.is_complete.sum() >= 2 * each), None)

    @property
    def possible_cycles(self) -> Sequence[int]:
        return _POSSIBLE_CYCLES.get(self.grain, ())

    @property
    def number(self) -> Sql:
        """A row's period, from 0."""
        return range_code(lambda at: self._compared("<", at + 1), range(len(self.starts)))

    def test(self, periods: Collection[int]) -> Sql:
        """The condition for the rows of some periods."""
        tests = []
        for _, pairs in groupby(enumerate(sorted(periods)), lambda each: each[1] - each[0]):
            run = [at for _, at in pairs]
            if self.end is None and len(run) == 1:
                tests.append(self._compared("=", run[0]))
                continue
            upper = ("<=", run[-1]) if self.end is None else ("<", run[-1] + 1)
            tests.append(all_of([self._compared(">=", run[0]), self._compared(*upper)]))
        return any_of(tests)

    def _compared(self, operator: str, at: int) -> Sql:
        edge = self.starts[at] if at < len(self.starts) else self.end
        return sql(f":x {operator} :edge", x=column(self.column.name), edge=literal(edge))


def timeline_of(population: Population, held: Column, every: str | None) -> Timeline:
    if held.kind.is_temporal:
        return _of_dates(population, held, every)
    if every:
        raise InputError(f"--every needs dates, but {held.name!r} holds {held.kind} values.")
    return _of_values(population, held)


def _of_values(population: Population, held: Column) -> Timeline:
    """Whole numbers, or texts such as 2024-W05 that sort as their periods do."""
    query = sql(
        "SELECT DISTINCT :x FROM :rows WHERE :x IS NOT NULL LIMIT :most",
        x=population.field(held.name),
        rows=population.rows([held.name]),
        most=limits.MOST_PERIODS + 1,
    )
    found = population.engine.rows(query) if held.kind is not Kind.OTHER else []
    values = sorted(value for (value,) in found)
    shapes = {re.sub(r"\d", "0", each) for each in values if isinstance(each, str)}
    is_sortable = len(shapes) == 1 and re.match(r"\D*0000", min(shapes))
    if not (is_sortable or (held.kind.is_number and all(each % 1 == 0 for each in values))):
        raise InputError(
            f"--over takes dates, whole numbers, or texts that start with the year such as "
            f"2024-W05, but {held.name!r} holds other {held.kind} values."
        )
    if len(values) > limits.MOST_PERIODS:
        raise InputError(
            f"{held.name!r} has over {limits.MOST_PERIODS:,} values, which is the limit for "
            "periods. Make it a date, or keep fewer with --where."
        )
    labels = [each if isinstance(each, str) else value_text(int(each)) for each in values]
    ones = np.ones(len(values))
    return Timeline(held, None, values, None, labels, ones, ones > 0)


def _of_dates(population: Population, held: Column, every: str | None) -> Timeline:
    ticks = count_ticks(population, held)
    if not len(ticks.rows):
        raise InputError(f"{held.name!r} is missing in every row.")
    ticks = _without_strays(ticks)
    grain = every or _suitable_grain(ticks)
    if grain in ("minute", "hour") and not ticks.has_times:
        raise InputError(f"--every {grain} needs times of day, and {held.name!r} has none.")
    edges = _edges(ticks, grain)
    seconds = edges.astype("datetime64[s]").astype(np.float64)
    places = np.searchsorted(seconds, ticks.first, side="right") - 1
    is_complete = np.ones(len(edges) - 1, dtype=bool)
    offsets = np.unique((ticks.first - seconds[places]).round())
    # With one date to a period, as in a table of totals, that date stands for all of it.
    is_stamped = grain == "minute" or len(offsets) == 1 or len(np.unique(places)) == len(places)
    is_stamped &= grain == "minute" or bool((ticks.first == ticks.last).all())
    if not is_stamped:
        is_complete[-1] = ticks.share_until(ticks.last.max(), seconds[places]) == 1
        is_complete[0] = ticks.reversed().share_until(-ticks.first.min(), -seconds[places + 1]) == 1
    *starts, end = _as_values(edges, held, population.relation.time_zone)
    label_unit = "m" if grain in ("minute", "hour") else "D"
    left_out = population.size - round(ticks.rows.sum())
    fact = (
        f"Left out {counted(left_out, 'row')} whose {held.name!r} is missing, or far from the rest."
    )
    return Timeline(
        held,
        grain,
        starts,
        end,
        labels=edges[:-1].astype(f"datetime64[{label_unit}]").astype(str).tolist(),
        lengths=np.ones(len(starts)) if is_stamped else np.diff(seconds) / np.diff(seconds).mean(),
        # Where clocks go forward, an hour never happens.
        is_complete=is_complete & (np.array(starts) != np.array([*starts[1:], end])),
        has_blind_ends=is_stamped,
        notes=(Message(fact),) * bool(left_out),
    )


def _without_strays(ticks: Ticks) -> Ticks:
    shares = ticks.rows.cumsum() / ticks.rows.sum()
    low, high = np.searchsorted(shares, [_STRAY_SHARE, 1 - _STRAY_SHARE]).tolist()
    longest = max(_STRAY_GAP * (ticks.last[high] - ticks.first[low]), 32 * DAY)
    after_gaps = 1 + np.flatnonzero(ticks.first[1:] - ticks.last[:-1] > longest)
    start = max(after_gaps[after_gaps <= low], default=0)
    return ticks[start : min(after_gaps[after_gaps > high], default=len(shares))]


def _suitable_grain(ticks: Ticks) -> str:
    """The finest grain that has a rhythm to go by, enough rows in a period and not too many."""
    if ticks.has_times and ticks.span < 13 * DAY:
        return "minute" if ticks.span < 12 * HOUR else "hour"
    days = np.unique(np.floor(ticks.first / DAY))
    gap, span = np.median(np.diff(days)) if len(days) > 1 else 1, np.ptp(days) + 1
    is_regular = len(ticks.rows) == len(days) and np.ptp(ticks.rows) == 0
    for grain, length in (("day", 1), ("week", 7)):
        has_rows = is_regular or ticks.rows.sum() / span * length >= limits.FEWEST_ROWS_OF_A_PERIOD
        is_last_chance = span < limits.FEWEST_PERIODS * (7 if grain == "day" else 31)
        if (
            gap <= length
            and span / length <= limits.MOST_PERIODS / 2
            and (has_rows or is_last_chance)
        ):
            return grain
    return "month"


def _edges(ticks: Ticks, grain: str) -> _Moments:
    """The start of each period, and the end of the last."""
    moments = np.floor([ticks.first.min(), ticks.last.max()]).astype("datetime64[s]")
    first, last = moments.astype(f"datetime64[{_UNITS[grain]}]")
    step = 7 if grain == "week" else 1
    if grain == "week":
        first -= (first - _MONDAY).astype(int) % 7
    if (count := int((last - first).astype(int)) // step + 1) > limits.MOST_PERIODS:
        raise InputError(
            f"That would be {count:,} {grain}s, and the limit is {limits.MOST_PERIODS:,}. Choose "
            "a longer period with --every, or a shorter time with --where."
        )
    return np.asarray(first + step * np.arange(count + 1))


def _as_values(edges: _Moments, held: Column, zone: str) -> list[Value]:
    moments: list[datetime] = edges.astype("datetime64[s]").tolist()
    if held.kind is Kind.TIMESTAMPTZ:
        return [each.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for each in moments]
    return [each.date() if held.kind is Kind.DATE else each for each in moments]
