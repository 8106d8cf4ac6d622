"""The conditions that CN2, CN2-SD and RIPPER may add to a rule, each as a range of codes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.columns import value_text
from subdisc_sql.counting.bins import Binning, Bins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import find_cuts, thresholds, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.errors import InputError
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    Operator,
    simplified,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options

MOST_CATEGORIES = 256
NO_HOLE = -1

# A rule's conditions as positions in `Codebook.selectors`, in the order they were added.
CodedRule = tuple[int, ...]


class Selector(NamedTuple):
    """A condition that holds for the codes from `low` to `high` of one column, but the `hole`.

    Among rows of which none has its `edge` code, it only repeats a neighbouring selector.
    """

    condition: Condition
    column: int
    low: int
    high: int
    edge: int
    hole: int = NO_HOLE


@dataclass(frozen=True)
class Codebook(Binning):
    """A binning with its `selectors`, in the order that breaks ties: by column, then by value."""

    selectors: tuple[Selector, ...]
    notes: tuple[Message, ...] = ()

    @classmethod
    def of(cls, profile: Profile, options: Options) -> Self:
        binning = Binning([_bins(each, options) for each in profile.columns])
        selectors: list[Selector] = []
        notes = []
        for at, (counted, bins) in enumerate(zip(profile.columns, binning.columns, strict=True)):
            codes = binning.codes(at)
            distinct = counted.distinct if isinstance(counted, Categories) else 0
            if isinstance(bins, RangeBins):
                selectors += _bounds(bins, at, codes)
            else:
                selectors += _equalities(bins, at, codes, options.negations and distinct > 2)
            if distinct > len(bins.values):
                notes.append(
                    Message(
                        f"Only the {len(bins.values):,} commonest of the {distinct:,} values of "
                        f"{bins.column.name!r} were tried."
                    )
                )
            if counted.missing.any():
                code = codes[bins.missing]
                selectors.append(Selector(bins.condition([bins.missing]), at, code, code, code))
        return cls(binning.columns, tuple(selectors), tuple(notes))

    @cached_property
    def code_ranges(self) -> Ints:
        """The selectors' low, high, edge and hole, as [4, selectors]."""
        ranges = [(each.low, each.high, each.edge, each.hole) for each in self.selectors]
        return np.array(ranges, dtype=np.int64).reshape(-1, 4).T

    @cached_property
    def selector_columns(self) -> Ints:
        return np.array([each.column for each in self.selectors], dtype=np.int64)

    def conditions(self, rule: CodedRule) -> Conjunction:
        return simplified(self.selectors[position].condition for position in rule)

    def plainest(self, position: int, occupied: Flags) -> int:
        """Choose the shortest bound that selects the same occupied bins, or else the middle one."""
        selector = self.selectors[position]
        codes, rest = self.codes(selector.column), self.columns[selector.column].rest
        # The two bounds at each cut point alternate.
        match selector.condition.operator:
            case Operator.AT_MOST:
                beyond, step = occupied[selector.high + 1 : codes[rest]], 2
            case Operator.ABOVE:
                beyond, step = occupied[codes[1] : selector.low][::-1], -2
            case _:
                return position
        empty = int(np.argmax(beyond)) if beyond.any() else len(beyond)
        middle = position + step * empty / 2
        return min(
            range(position, position + step * (empty + 1), step),
            key=lambda each: (_digits(self.selectors[each].condition), abs(each - middle), each),
        )


def _bins(counted: Categories | Histogram, options: Options) -> Bins:
    column = counted.column
    if isinstance(counted, Categories):
        kept = _commonest(counted)
        values = tuple(counted.values[position] for position in kept)
        return ValueBins(column, values, counted.counts[kept].sum(axis=1).tolist())
    if counted.lows[0] == counted.highs[-1]:
        return ValueBins(column, (typed_value(counted.lows[0], column.kind),))
    if options.discretize == "auto":
        return RangeBins(column, tuple(thresholds(counted, options.bins)))
    if options.discretize == "fuzzy":
        raise InputError(f"{options.method} has crisp thresholds: leave out --discretize fuzzy.")
    cuts = sorted(find_cuts(counted, options.discretize, options.bins).values())
    return RangeBins(column, tuple(typed_value(cut, column.kind) for cut in cuts))


def _bounds(bins: RangeBins, column: int, codes: range) -> Iterator[Selector]:
    """The two sides of each cut point."""
    first, last = codes[0], codes[bins.rest]
    for above in range(1, bins.missing):
        code = codes[above]
        yield Selector(bins.between(0, above), column, first, code - 1, edge=code - 1)
        yield Selector(bins.between(above, bins.missing), column, code, last, edge=code)


def _equalities(bins: Bins, column: int, codes: range, negations: bool) -> Iterator[Selector]:
    for at, code in enumerate(codes[: bins.rest]):
        yield Selector(bins.condition([at]), column, code, code, edge=code)
    for at, code in enumerate(codes[: bins.rest]) if negations else ():
        differs = bins.condition({*range(bins.missing)} - {at})
        yield Selector(differs, column, codes[0], codes[bins.rest], edge=code, hole=code)


def _commonest(categories: Categories) -> Ints:
    """The positions of the values that are commonest in any class."""
    class_sizes = categories.counts.sum(axis=0)
    shares = (categories.counts / np.where(class_sizes > 0, class_sizes, 1)).max(axis=1)
    return np.sort(np.argsort(-shares.round(12), kind="stable")[:MOST_CATEGORIES])


def _digits(bound: Condition) -> int:
    return len(re.sub(r"e.*|\D", "", value_text(bound.value or 0)).strip("0"))
