"""Labels such as `28000 to 29999`, `£20k-£25k` or `2021-Q3`, as the numbers that a reader sees."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from subdisc_sql.columns import Column
from subdisc_sql.counting.bins import Bins
from subdisc_sql.model.conditions import Condition
from subdisc_sql.model.orders import Order
from subdisc_sql.model.text_ranges import text_ranges
from subdisc_sql.queries.build import Sql, case, column, literal, sql

_PERIOD = re.compile(r"(\d{4})-(?:Q([1-4])|(0[1-9]|1[0-2]))")
_DAYS_IN_A_YEAR = 365.25


@dataclass(frozen=True)
class RangeLabels:
    """The `middles` of a column's ranges, from the lowest, and how many rows each has."""

    column: Column
    middles: Mapping[str, float]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, source: Column, sizes: Mapping[str, int]) -> "RangeLabels | None":
        """Read a column whose values have these sizes, if most of its rows hold a range."""
        middles = _periods(sizes) or _ranges(sizes)
        middles = dict(sorted(middles.items(), key=lambda each: (each[1], each[0])))
        own = tuple(map(sizes.__getitem__, middles))
        is_most = 2 * sum(own) > sum(sizes.values())
        return cls(source, middles, own) if len(own) > 1 and is_most else None

    @property
    def number(self) -> Sql:
        """The middle of a row's range. It is NULL for any other label."""
        branches = [(literal(label), literal(middle)) for label, middle in self.middles.items()]
        return case(branches, subject=sql("CAST(:x AS TEXT)", x=column(self.column.name)))

    def stretches(self, count: int) -> "StretchBins":
        """Join neighbours into about so many bins of equal size."""
        ends = np.cumsum(self.sizes)
        places = (ends - np.array(self.sizes) / 2) * count // ends[-1]
        starts = tuple((np.flatnonzero(np.diff(places)) + 1).tolist())
        return StretchBins(self.column, starts, Order(self.column.name, tuple(self.middles)))


@dataclass(frozen=True)
class StretchBins(Bins):
    """Stretches of an `order`. The `values` are the places at which the second and later start.

    Labels that have no place in it share the bin of the missing values.
    """

    order: Order

    is_ordered = True

    def conditions(self, number: int) -> tuple[Condition, ...]:
        return () if number == self.missing else (self._condition({number}),)

    def _condition(self, numbers: set[int]) -> Condition:
        edges = [0, *(int(str(each)) for each in self.values), len(self.order.values)]
        return self.order.stretch(edges[min(numbers)], edges[max(numbers) + 1])


def _periods(labels: Collection[str]) -> dict[str, float]:
    """Months and quarters count in days since 1970, as dates do."""
    middles = {}
    for label in labels:
        if found := _PERIOD.fullmatch(label):
            year, quarter, month = found.groups()
            part = (int(quarter) - 0.5) / 4 if quarter else (int(month) - 0.5) / 12
            middles[label] = (int(year) - 1970 + part) * _DAYS_IN_A_YEAR
    return middles if 2 * len(middles) > len(labels) else {}


def _ranges(labels: Collection[str]) -> dict[str, float]:
    """A range with an open end is taken to be as wide as its neighbour."""
    ranges = text_ranges(labels, may_overlap=True)
    edges = sorted({end for each in ranges.values() for end in each if math.isfinite(end)})
    widths = [high - low for low, high in ranges.values() if math.isfinite(high - low)]
    widths = [each for each in widths if each] or [b - a for a, b in pairwise(edges)] or [1.0]

    def middle(low: float, high: float) -> float:
        if math.isinf(low):
            return high - widths[0] / 2
        return low + widths[-1] / 2 if math.isinf(high) else (low + high) / 2

    middles = {label: middle(*ends) for label, ends in ranges.items()}
    return {label: value for label, value in middles.items() if math.isfinite(value)}
