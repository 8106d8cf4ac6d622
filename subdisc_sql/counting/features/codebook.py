"""Every column as a few numbered cells, and every condition as a range of those cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.columns import Column, Value, value_text
from subdisc_sql.counting.features.cuts import find_cuts, thresholds, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.errors import InputError
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    Operator,
    condition_from,
    simplified,
)
from subdisc_sql.model.options import Options

MOST_CATEGORIES = 256
NO_HOLE = -1

# A rule's conditions as positions in `Codebook.selectors`, in the order they were added.
CodedRule = tuple[int, ...]


@dataclass(frozen=True)
class CodedColumn:
    """A column's cells, from `first` on: one for each value or cut, the rest, and missing.

    `by_frequency` holds the cells of a category's values, the commonest first.
    """

    column: Column
    is_ordered: bool
    values: Sequence[Value]
    first: int
    by_frequency: Sequence[int] = ()

    @property
    def rest(self) -> int:
        return self.first + len(self.values)

    @property
    def missing(self) -> int:
        return self.rest + 1

    def condition(self, operator: Operator, value: Value | None = None) -> Condition:
        return condition_from(self.column.name, self.column.kind, operator, value)


class Selector(NamedTuple):
    """A condition that holds in the cells from `low` to `high` of one column, but the `hole`.

    Among rows of which none is in its `edge` cell, it only repeats a neighbouring selector.
    """

    condition: Condition
    column: int
    low: int
    high: int
    edge: int
    hole: int = NO_HOLE


@dataclass(frozen=True)
class Codebook:
    """The coded columns, and their `selectors` in the order that breaks ties: column, value."""

    columns: tuple[CodedColumn, ...]
    selectors: tuple[Selector, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, profile: Profile, options: Options) -> Self:
        columns: list[CodedColumn] = []
        selectors: list[Selector] = []
        notes = []
        for counted in profile.columns:
            coded = _coded(counted, columns[-1].missing + 1 if columns else 0, options)
            distinct = counted.distinct if isinstance(counted, Categories) else 0
            if coded.is_ordered:
                selectors += _bounds(coded, len(columns))
            else:
                selectors += _equalities(coded, len(columns), options.negations and distinct > 2)
            if distinct > len(coded.values):
                notes.append(
                    f"Only the {len(coded.values):,} commonest of the {distinct:,} values of "
                    f"{coded.column.name!r} were tried."
                )
            if counted.missing.any():
                cell = coded.missing
                is_missing = coded.condition(Operator.MISSING)
                selectors.append(Selector(is_missing, len(columns), cell, cell, cell))
            columns.append(coded)
        return cls(tuple(columns), tuple(selectors), tuple(notes))

    @property
    def cell_count(self) -> int:
        return self.columns[-1].missing + 1 if self.columns else 0

    @cached_property
    def cell_ranges(self) -> Ints:
        """The selectors' low, high, edge and hole, as [4, selectors]."""
        ranges = [(each.low, each.high, each.edge, each.hole) for each in self.selectors]
        return np.array(ranges, dtype=np.int64).reshape(-1, 4).T

    @cached_property
    def selector_columns(self) -> Ints:
        return np.array([each.column for each in self.selectors], dtype=np.int64)

    def conditions(self, rule: CodedRule) -> Conjunction:
        return simplified(self.selectors[position].condition for position in rule)

    def plainest(self, position: int, occupied: Flags) -> int:
        """Of the bounds that select the same occupied cells, the shortest, then the middle one."""
        selector = self.selectors[position]
        coded = self.columns[selector.column]
        # The two bounds at each cut point alternate.
        match selector.condition.operator:
            case Operator.AT_MOST:
                beyond, step = occupied[selector.high + 1 : coded.rest], 2
            case Operator.ABOVE:
                beyond, step = occupied[coded.first + 1 : selector.low][::-1], -2
            case _:
                return position
        empty = int(np.argmax(beyond)) if beyond.any() else len(beyond)
        middle = position + step * empty / 2
        return min(
            range(position, position + step * (empty + 1), step),
            key=lambda each: (_digits(self.selectors[each].condition), abs(each - middle), each),
        )


def _coded(counted: Categories | Histogram, first: int, options: Options) -> CodedColumn:
    column = counted.column
    if isinstance(counted, Categories):
        kept = _commonest(counted)
        by_frequency = first + np.argsort(-counted.counts[kept].sum(axis=1), kind="stable")
        values = [counted.values[position] for position in kept]
        return CodedColumn(column, False, values, first, by_frequency.tolist())
    if counted.lows[0] == counted.highs[-1]:
        return CodedColumn(
            column, False, [typed_value(counted.lows[0], column.kind)], first, [first]
        )
    if options.discretize == "auto":
        return CodedColumn(column, True, thresholds(counted, options.bins), first)
    if options.discretize == "fuzzy":
        raise InputError(f"{options.method} has crisp thresholds: leave out --discretize fuzzy.")
    cuts = sorted(find_cuts(counted, options.discretize, options.bins).values())
    return CodedColumn(column, True, [typed_value(cut, column.kind) for cut in cuts], first)


def _bounds(coded: CodedColumn, column: int) -> Iterator[Selector]:
    for cell, cut in enumerate(coded.values, coded.first):
        yield Selector(coded.condition(Operator.AT_MOST, cut), column, coded.first, cell, cell)
        yield Selector(coded.condition(Operator.ABOVE, cut), column, cell + 1, coded.rest, cell + 1)


def _equalities(coded: CodedColumn, column: int, negations: bool) -> Iterator[Selector]:
    cells = list(enumerate(coded.values, coded.first))
    for cell, value in cells:
        yield Selector(coded.condition(Operator.EQUALS, value), column, cell, cell, cell)
    for cell, value in cells if negations else ():
        differs = coded.condition(Operator.DIFFERS, value)
        yield Selector(differs, column, coded.first, coded.rest, edge=cell, hole=cell)


def _commonest(categories: Categories) -> Ints:
    """The positions of the values that are commonest in any class."""
    class_sizes = categories.counts.sum(axis=0)
    shares = (categories.counts / np.where(class_sizes > 0, class_sizes, 1)).max(axis=1)
    return np.sort(np.argsort(-shares.round(12), kind="stable")[:MOST_CATEGORIES])


def _digits(bound: Condition) -> int:
    return len(re.sub(r"e.*|\D", "", value_text(bound.value or 0)).strip("0"))
