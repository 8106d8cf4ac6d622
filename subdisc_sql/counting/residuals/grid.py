"""The conditions that a fitted rule may use, and what it costs to describe each one.

A cost is in nats: minus the log of the condition's share of its column. The shares of a column
add up to at most 1, so the same number is the complexity penalty of a choice in the fit and the
Bonferroni correction for having made it.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Kind, Value
from subdisc_sql.counting.bins import Binning, Bins, OrderedBins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import find_cuts, roundest, short_mdl_cuts, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram
from subdisc_sql.model.conditions import Above, Condition, Conjunction, IsMissing

_MOST_VALUES = 256
# A rarer value, such as a typing error, would join a set on the luck of its rows.
FEWEST_ROWS_OF_A_VALUE = 3
# The ordered columns share this many cut points, since each one lengthens a statement.
_MOST_CUTS = 1500
_MOST_MDL_CUTS = 7
# Fewer cuts than this are too precious to be spent on round numbers.
_FEWEST_ROUND_BINS = 16
_HALF = math.log(2)


class Span(NamedTuple):
    """A condition as some bins of one axis: bit i of the `mask` stands for bin i."""

    axis: int
    mask: int

    @property
    def places(self) -> list[int]:
        return [at for at, bit in enumerate(reversed(f"{self.mask:b}")) if bit == "1"]


# A conjunction with at most one span on each axis, in the order of the axes.
Box = tuple[Span, ...]


def mask_of(places: Ints) -> int:
    """Turn the numbers of some bins into the `mask` of a span."""
    return sum(1 << at for at in places.tolist())


@dataclass(frozen=True)
class Axis:
    """A column's `bins`, with what it costs to name some of them in a condition.

    `sizes` counts each bin's rows. Ordered bins have `cut_costs`, one for each cut point.
    `word_cost` is that of choosing a derived word or item out of all that were screened. If the
    target had a say in which values got a bin, `passed_over` counts the others.
    """

    bins: Bins
    sizes: Floats
    cut_costs: Floats | None = None
    word_cost: float = 0.0
    passed_over: int = 0

    @cached_property
    def end_costs(self) -> Floats:
        """The cost of ending a range before each bin, or after the last. An open end is free."""
        assert self.cut_costs is not None
        return np.concatenate([[0], self.cut_costs, [0]])

    @cached_property
    def shape_cost(self) -> float:
        """The cost of saying which ends a range has, or whether a set is negated."""
        ranges = 2 if self.bins.rest < 2 else 3 + self.bins.is_cyclic
        shapes = ranges + self.may_have_gaps if self.bins.is_ordered else 1 + self._may_negate
        return math.log(shapes + bool(self.sizes[self.bins.missing])) + self.screening_cost

    @property
    def may_have_gaps(self) -> bool:
        """Named months and weekdays have an order, yet April and November may well go together."""
        return isinstance(self.bins, OrderedBins) and self.bins.is_cyclic and self.bins.rest > 2

    @cached_property
    def gap_costs(self) -> Floats:
        """The cost of a set with gaps, by the number of its values: at most half of them."""
        count, costs = self.bins.missing, np.full(self.bins.missing + 1, np.inf)
        for listed in range(2, count // 2 + 1):
            choice = math.log(math.comb(count, listed))
            costs[listed] = self.shape_cost + (listed - 1) * _HALF + choice
        return costs

    @property
    def screening_cost(self) -> float:
        """The cost of choosing the column out of the words or aggregates that were screened."""
        stands_for = self.bins.column.stands_for
        return math.log(stands_for) if stands_for > 1 else self.word_cost

    @cached_property
    def set_costs(self) -> Floats:
        """A set's cost, as [plain or negated, values listed]. Its longer form is infinite."""
        count = self.bins.rest
        costs = np.full((2, count + 1), np.inf)
        has_others = self.has_others
        longest = count if has_others else max(count // 2, min(count, 1))
        for listed in range(1, longest + 1):
            length = min(listed, longest - 1) * _HALF
            choice = math.log(math.comb(count + self.passed_over, listed))
            costs[:, listed] = self.shape_cost + length + choice
            if not self._may_negate or (2 * listed == count and not has_others):
                costs[1, listed] = np.inf
        # The lack of a word is seldom the plain way to say a thing.
        costs[1] += self.word_cost
        return costs

    def cost(self, mask: int) -> float:
        if mask >> self.bins.missing:
            return self.shape_cost
        if self._has_gaps(mask):
            return float(self.gap_costs[mask.bit_count()])
        if self.bins.is_ordered:
            return self.shape_cost + float(self.end_costs[self._ends(mask)].sum())
        return float(self.set_costs[mask >> self.bins.rest, self.value_count(mask)])

    def value_count(self, mask: int) -> int:
        """How many values the condition names."""
        if mask >> self.bins.missing:
            return 1
        if self._has_gaps(mask):
            return mask.bit_count()
        if self.bins.is_ordered:
            return sum(0 < end < self.bins.missing for end in self._ends(mask))
        return self.bins.missing - mask.bit_count() if mask >> self.bins.rest else mask.bit_count()

    def mask_near(self, condition: Condition) -> int:
        """The bins that come closest to a bound, a value or `is missing`, if any do."""
        if isinstance(condition, IsMissing):
            return bool(self.sizes[self.bins.missing]) << self.bins.missing
        if self.bins.column.kind is Kind.HAS:
            return 1 << (not condition.value)
        if isinstance(self.bins, OrderedBins):
            # A value without a place comes after the last, in the bin of the missing ones.
            return 1 << (*self.bins.order.values, condition.value).index(condition.value)
        if not self.bins.is_ordered:
            return sum(
                1 << at for at, each in enumerate(self.bins.values) if each == condition.value
            )
        end = min(bisect_left(self.bins.values, condition.value) + 1, self.bins.rest)
        return _run(end, self.bins.missing) if isinstance(condition, Above) else _run(0, end)

    def plainest(self, mask: int) -> int:
        """The same rows, as a list of values or a negated one, whichever is shorter.

        A few rows with values that have no bin may change sides.
        """
        if self.bins.is_ordered or mask >> self.bins.missing or self.has_others:
            return mask
        ways = filter(None, (mask, mask ^ 1 << self.bins.rest))
        return min(ways, key=lambda each: (self.cost(each), each))

    @property
    def has_others(self) -> bool:
        """Whether the values that have no bin of their own are more than a stray row or two."""
        return bool(self.sizes[self.bins.rest] >= FEWEST_ROWS_OF_A_VALUE)

    def _has_gaps(self, mask: int) -> bool:
        return self.may_have_gaps and not self.bins.is_run(Span(0, mask).places)

    def _ends(self, mask: int) -> list[int]:
        """The first bin of a range, and the one after its last; lower, if it wraps round."""
        if mask & 1 and mask >> self.bins.rest:
            return self._ends(mask ^ _run(0, self.bins.missing))[::-1]
        return [(mask & -mask).bit_length() - 1, mask.bit_length()]

    def mask_between(self, start: int, stop: int) -> int:
        """The bins from `start` on and before `stop`, wrapping round if that is lower."""
        return _run(start, stop) if start < stop else _run(start, self.bins.missing) | _run(0, stop)

    @property
    def _may_negate(self) -> bool:
        return self.bins.rest > 2 or self.bins.column.kind is Kind.HAS


@dataclass(frozen=True)
class Grid:
    """The axes of the columns that a fit may use.

    `column_count` includes the columns that were passed over for these.
    """

    axes: Sequence[Axis]
    column_count: int

    @classmethod
    def of(
        cls,
        profiles: Sequence[Categories | Histogram],
        bins: int,
        column_count: int,
        screened: int = 0,
    ) -> "Grid":
        """Give each column an axis. So many other words were `screened` and passed over."""
        ordered = sum(isinstance(each, Histogram) for each in profiles)
        bins = min(bins, _MOST_CUTS // max(ordered, 1))
        return cls([axis_of(each, bins, screened) for each in profiles], column_count)

    @cached_property
    def binning(self) -> Binning:
        return Binning([axis.bins for axis in self.axes])

    def spans_cost(self, box: Box) -> float:
        return sum(self.axes[span.axis].cost(span.mask) for span in box)

    def value_count(self, box: Box) -> int:
        return sum(self.axes[span.axis].value_count(span.mask) for span in box)

    def conditions(self, box: Box) -> Conjunction:
        return tuple(self.axes[span.axis].bins.condition(span.places) for span in box)

    def box_near(self, conditions: Conjunction) -> Box:
        """Find the box that comes closest to some simple conditions, or else the empty box."""
        places = {axis.bins.column.name: at for at, axis in enumerate(self.axes)}
        if any(each.column not in places for each in conditions):
            return ()
        axes = [places[each.column] for each in conditions]
        box = [
            Span(at, self.axes[at].mask_near(each))
            for at, each in zip(axes, conditions, strict=True)
        ]
        return tuple(sorted(box)) if all(span.mask for span in box) else ()


def axis_of(profile: Categories | Histogram, bins: int, screened: int = 0) -> Axis:
    """Give a column its bins: its commonest values, or at most `bins` ranges."""
    column, sizes, missing = profile.column, profile.counts.sum(axis=1), profile.missing.sum()
    if column.kind in (Kind.HOUR, Kind.WEEKDAY, Kind.MONTH):
        # That a date is missing is for its own column to say.
        missing = 0
    if isinstance(profile, Categories) and column.kind is Kind.HAS:
        has = sizes @ np.array(profile.values, dtype=bool)
        by_bin = np.array([has, sizes.sum() - has, missing])
        return Axis(ValueBins(column, (True,)), by_bin, word_cost=math.log(1 + screened))
    if isinstance(profile, Categories) and (in_order := profile.ordered_bins):
        by_text = dict(zip(profile.values, sizes.tolist(), strict=True))
        placed = [by_text.pop(each) for each in in_order.order.values]
        cut_costs = np.full(in_order.rest, math.log(in_order.rest))
        return Axis(in_order, np.array([*placed, missing + sum(by_text.values())]), cut_costs)
    if isinstance(profile, Categories):
        kept = np.sort(np.argsort(-sizes.round(6), kind="stable")[:_MOST_VALUES])
        values = tuple(profile.values[at] for at in kept)
        # Each value that the profile left out has at least a row.
        rest = np.delete(sizes, kept).sum() + profile.distinct - len(sizes)
        others = profile.distinct - len(values) if profile.rare_share else 0
        by_value = ValueBins(column, values, sizes[kept].tolist())
        return Axis(by_value, np.append(sizes[kept], [rest, missing]), passed_over=others)
    if len(sizes) == 1:
        values = (typed_value(profile.lows[0], column.kind),) * (profile.lows == profile.highs)
        return Axis(ValueBins(column, values), np.array([sizes[0], 0, missing][1 - len(values) :]))
    costs = _cut_costs(profile, bins)
    cuts = sorted(costs)
    places = [bisect_left(cuts, low) for low in profile.lows]
    values = tuple(typed_value(cut, column.kind) for cut in cuts)
    return Axis(
        RangeBins(column, values, _points(profile, places)),
        np.append(np.bincount(places, sizes, len(cuts) + 1), missing),
        np.array([costs[cut] for cut in cuts]),
    )


def _points(histogram: Histogram, places: Sequence[int]) -> dict[int, Value]:
    """The bins whose one value is a grade, a month or the like, or the zero of an amount.

    `places` has each bucket's bin.
    """
    kind, lows, buckets = histogram.column.kind, histogram.lows, Counter(places)
    has_names = histogram.is_scale or kind in (Kind.MONTH, Kind.WEEKDAY)
    return {
        place: typed_value(low, kind)
        for place, low, high in zip(places, lows, histogram.highs, strict=True)
        if low == high and buckets[place] == 1
        if has_names or (kind.is_number and low == 0 == place)
    }


def _cut_costs(histogram: Histogram, bins: int) -> dict[float, float]:
    """Choose short cut points, and give each its cost. The rounder a cut, the cheaper."""
    gaps = len(histogram.lows) - 1
    if gaps < bins:
        return _round_cuts(histogram, np.arange(gaps))
    if bins < _FEWEST_ROUND_BINS:
        return dict.fromkeys(find_cuts(histogram, "auto", bins, 1 / bins).values(), math.log(gaps))
    most_sharp = min(_MOST_MDL_CUTS, bins // 4)
    # Stretches of rows are narrower in the tails, where small segments lie.
    stretches = min(bins - 1 - most_sharp, 2 * math.isqrt(round(histogram.sizes.sum())))
    below = histogram.sizes.cumsum()[:-1] / histogram.sizes.sum()
    slots = (np.arcsin(np.sqrt(below.round(9))) * 2 / np.pi * stretches).round(9).astype(int)
    firsts = np.unique(np.minimum(slots, stretches - 1), return_index=True)[1]
    costs = {cut: cost + math.log(4 / 3) for cut, cost in _round_cuts(histogram, firsts).items()}
    # A sharp step may lie inside a stretch. The target chose these cuts out of every gap.
    return dict.fromkeys(short_mdl_cuts(histogram, most_sharp), math.log(4 * gaps)) | costs


def _round_cuts(histogram: Histogram, firsts: Ints) -> dict[float, float]:
    """The roundest cut in each stretch of gaps. Its share is 1 over the cuts that are as round."""
    ends = [*firsts[1:].tolist(), len(histogram.lows) - 1]
    units = dict(
        _short_cut(histogram.highs[first], histogram.lows[end], histogram.column.kind)
        for first, end in zip(firsts.tolist(), ends, strict=True)
    )
    roundness = np.array([*units.values()])
    shares = 1 / (roundness >= roundness[:, None]).sum(axis=1)
    return dict(zip(units, np.log(shares.sum() / shares).tolist(), strict=True))


def _short_cut(low: float, high: float, kind: Kind) -> tuple[float, float]:
    """The `roundest` cut and its unit, with a multiple of five as half a digit rounder."""
    cut, unit = roundest(low, high, kind)
    if kind.is_number and isinstance(cut, int | float) and 0 < abs(cut) < 1e15 and abs(unit) < 15:
        five = type(cut)(round(round(cut / (5 * 10**unit)) * 5 * 10**unit, -int(unit)))
        # Single precision must not blur the cut with the value above it.
        if five == cut or low <= five < high - abs(high) * 1e-6:
            return five, unit + 0.5
    return cut, unit


def _run(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)
