"""When a population's rows fall: their number in each hour, on the clock of their time zone."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.features.profile_sql import as_number
from subdisc_sql.queries.build import column, sql
from subdisc_sql.sources.population import Population

HOUR, DAY = 3600, 86_400
# Seconds since 1970. Beyond lie the marks for "never" and "always", such as the year 9999.
_EARLIEST, _LATEST = -1e10, 1e10
# A period is unfinished if it lacks this share of the usual rows, and they would be so many.
_LEAST_MISSING_SHARE, _FEWEST_MISSING_ROWS = 0.03, 7


@dataclass(frozen=True)
class Ticks:
    """For each class and hour that has rows: their number, and the first and last one's time.

    Times are seconds since 1970 on the local clock, in ascending order.
    """

    classes: Floats
    rows: Floats
    first: Floats
    last: Floats

    def __getitem__(self, kept: Flags | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[kept] for each in fields(self)))

    def of_class(self, index: int) -> Self:
        return self[self.classes == index]

    @property
    def span(self) -> float:
        return float(self.last.max() - self.first.min())

    @property
    def has_times(self) -> bool:
        """Whether the rows differ in their time of day."""
        return len(np.unique(np.append(self.first, self.last) % DAY)) > 1

    def share_until(self, moment: float, starts: Floats) -> float:
        """How far the period that holds a moment has got by then, in the rows of the other periods.

        `starts` has the start of each tick's period. It is 1 unless a fair part is clearly missing.
        """
        own = starts[np.abs(self.last - moment).argmin()]
        others = starts != own
        if not others.any():
            return 1.0
        first, last = (each[others] - starts[others] for each in (self.first, self.last))
        parts = np.clip((moment - own - first + 1e-3) / (last - first + 1e-3), 0, 1)
        share = float(np.average(parts, weights=self.rows[others]))
        missing = self.rows[~others].sum() * (1 - share) / max(share, 1e-9)
        # A table of totals has a row for every date, so even one that it lacks is no chance.
        is_clear = missing >= _FEWEST_MISSING_ROWS or not (self.has_times or np.ptp(self.rows))
        return share if is_clear and share < 1 - _LEAST_MISSING_SHARE else 1.0

    def reversed(self) -> Self:
        """The same with time running backwards, so that a late start looks like an early end."""
        return type(self)(self.classes, self.rows, -self.last, -self.first)


def count_ticks(population: Population, held: Column) -> Ticks:
    query = sql(
        "SELECT cls, sum(n), min(t), max(t) FROM :rows WHERE t BETWEEN :earliest AND :latest"
        " GROUP BY cls, floor(t / :hour)",
        rows=population.rows(extra={"t": as_number(column(held.name), held.kind)}),
        earliest=_EARLIEST,
        latest=_LATEST,
        hour=float(HOUR),
    )
    found = population.engine.matrix(query)
    classes, rows, first, last = found[np.lexsort(found.T[[0, 2]])].T
    if held.kind is Kind.TIMESTAMPTZ:
        zone = ZoneInfo(population.relation.time_zone)
        offsets = [datetime.fromtimestamp(each, zone).utcoffset() for each in first.tolist()]
        shifts = np.array([each.total_seconds() if each else 0.0 for each in offsets])
        first, last = first + shifts, last + shifts
    return Ticks(classes, rows, first, last)
