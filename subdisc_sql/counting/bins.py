"""A column as numbered bins: the SQL that finds a row's bin, and the conditions that bins make.

Whoever needs bins chooses the cut points or the values, and the rest is the same for all. A row's
bin is found by the very tests that rules print, so the two agree on every row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from subdisc_sql.arrays import Ints
from subdisc_sql.columns import Column, Kind, Value
from subdisc_sql.model.conditions import (
    AtMost,
    Condition,
    Conjunction,
    Equals,
    Field,
    IsMissing,
    IsPresent,
    OneOfOrMissing,
    between,
    one_of,
)
from subdisc_sql.model.orders import Order
from subdisc_sql.queries.build import Sql, case, literal

# What the SQL gives for each bin, in the order of their numbers. None is NULL.
Codes = Sequence[float | None]

_BRANCHES_PER_CASE = 8


def range_code(is_up_to: Callable[[int], Sql], codes: Codes) -> Sql:
    """The code of the first range that a row `is_up_to` the end of, or else of the last.

    The CASEs are nested, so that a row meets only a few of the tests.
    """

    def among(first: int, last: int) -> Sql:
        if first == last:
            return literal(codes[first])
        step = -(-(last - first + 1) // _BRANCHES_PER_CASE)
        *starts, final = range(first, last + 1, step)
        branches = [(is_up_to(at + step - 1), among(at, at + step - 1)) for at in starts]
        return case(branches, among(final, last))

    return among(0, len(codes) - 1)


@dataclass(frozen=True)
class Bins(ABC):
    """A column's bins, numbered from 0: one for each of the `values`, the `rest`, and `missing`.

    Every row is in exactly one, also a row with a value that was never seen.
    """

    column: Column
    values: tuple[Value, ...]

    # Whether a condition takes a run of neighbouring bins, and not just any of them.
    is_ordered: ClassVar[bool]

    @property
    def rest(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> int:
        return self.rest + 1

    @property
    def count(self) -> int:
        return self.rest + 2

    @property
    def is_cyclic(self) -> bool:
        """Whether a run of bins may wrap round from the last to the first."""
        return self.column.kind.is_cyclic

    def code(self, read: Field, codes: Codes | None = None) -> Sql:
        """Write the SQL for a row's bin: its number, or its entry in `codes`.

        `read` turns the column's name into SQL, in which NaN must already be NULL.
        """
        codes = range(self.count) if codes is None else codes
        is_missing = IsMissing(self.column.name, self.column.kind).test(read)
        return case([(is_missing, literal(codes[self.missing]))], self._code(read, codes))

    def condition(self, numbers: Collection[int]) -> Condition:
        """Make the plainest condition for the rows of these bins.

        They are `missing` alone, or any of the others.
        """
        if self.missing in numbers:
            return self._missing_condition()
        if len(numbers) == self.missing:
            return self._present_condition()
        return self._condition(set(numbers))

    def conditions(self, number: int) -> Conjunction:
        """Make the conditions for the rows of one bin, with a range as its bounds."""
        return self.condition([number]).parts

    def label(self, numbers: Collection[int]) -> str:
        """Give these bins together a short name."""
        is_all = set(numbers) == set(range(self.missing))
        return "any value" if is_all else self.condition(numbers).brief

    def _missing_condition(self) -> Condition:
        return IsMissing(self.column.name, self.column.kind)

    def _present_condition(self) -> Condition:
        return IsPresent(self.column.name, self.column.kind)

    def is_run(self, numbers: Collection[int]) -> bool:
        """Whether the bins are neighbours, if the last is taken for the one before the first."""
        return sum((at - 1) % self.missing not in numbers for at in numbers) <= 1

    def _run(self, numbers: set[int]) -> tuple[int, int]:
        """The first of a run of bins, and the one after its last; lower, if it wraps round."""
        [start] = (at for at in numbers if (at - 1) % self.missing not in numbers)
        [stop] = (at + 1 for at in numbers if (at + 1) % self.missing not in numbers)
        return start, stop

    def _code(self, read: Field, codes: Codes) -> Sql:
        """The code of a row that has a value."""
        branches = [
            (self._condition({at}).test(read), literal(codes[at])) for at in range(self.missing)
        ]
        return case(branches, literal(codes[self.missing]))

    @abstractmethod
    def _condition(self, numbers: set[int]) -> Condition:
        """The condition for some bins other than `missing`."""


@dataclass(frozen=True)
class ValueBins(Bins):
    """A bin for each of some values. The `rest` holds all other values.

    `sizes` has about how many rows have each value, so that the SQL tests the commonest first.
    """

    sizes: Sequence[float] = field(default=(), compare=False)

    is_ordered = False

    def _code(self, read: Field, codes: Codes) -> Sql:
        name, kind, numbers = self.column.name, self.column.kind, list(range(self.rest))
        if self.sizes:
            numbers.sort(key=self.sizes.__getitem__, reverse=True)
        branches = [
            (Equals(name, kind, self.values[at]).test(read), literal(codes[at])) for at in numbers
        ]
        return case(branches, literal(codes[self.rest]))

    def _condition(self, numbers: set[int]) -> Condition:
        name, kind, is_negated = self.column.name, self.column.kind, self.rest in numbers
        listed = [each for at, each in enumerate(self.values) if (at in numbers) != is_negated]
        if kind is Kind.HAS and is_negated and len(listed) == 1:
            return one_of(name, kind, [not listed[0]])
        return one_of(name, kind, listed, negated=is_negated)


@dataclass(frozen=True)
class RangeBins(Bins):
    """Ranges between ascending cut points, which are the `values`.

    A bin holds what is above the cut before it and at most its own. The `rest` is above the last.
    `points` has the one value of each bin that reads better as that value than as a range.
    """

    points: Mapping[int, Value] = field(default_factory=dict, compare=False)

    is_ordered = True

    def ends(self, start: int, stop: int) -> tuple[Value | None, Value | None]:
        """The cuts round the bins from `start` on and before `stop`. An open end is None."""
        low = self.values[start - 1] if start else None
        return low, self.values[stop - 1] if stop <= self.rest else None

    def between(self, start: int, stop: int) -> Condition:
        """Make the range of the bins from `start` on and before `stop`. It may wrap round."""
        return between(self.column.name, self.column.kind, *self.ends(start, stop))

    def conditions(self, number: int) -> Conjunction:
        """Give the bin's bounds. The only range of a column without cuts has none."""
        if number == self.missing:
            return super().conditions(number)
        return self.between(number, number + 1).parts if self.values else ()

    def _code(self, read: Field, codes: Codes) -> Sql:
        def is_up_to(at: int) -> Sql:
            return AtMost(self.column.name, self.column.kind, self.values[at]).test(read)

        return range_code(is_up_to, codes[: self.missing])

    def _condition(self, numbers: set[int]) -> Condition:
        """Describe one run of bins, which may wrap round from the last to the first."""
        start, stop = self._run(numbers)
        name, kind, (low, high) = self.column.name, self.column.kind, self.ends(start, stop)
        if len(numbers) == 1 and start in self.points:
            return one_of(name, kind, [self.points[start]])
        if kind.is_whole and isinstance(low, int) and high == low + 1:
            return one_of(name, kind, [high])
        return self.between(start, stop)


@dataclass(frozen=True)
class OrderedBins(Bins):
    """A bin for each category of an `order`. The `rest` is the last, and `values` are the others.

    The `unplaced` categories, such as "refused", and any that were never seen are in `missing`.
    """

    order: Order
    unplaced: tuple[Value, ...] = ()
    has_missing: bool = True

    is_ordered = True

    @property
    def is_cyclic(self) -> bool:
        return self.order.is_cyclic

    def _condition(self, numbers: set[int]) -> Condition:
        if self.is_run(numbers):
            return self.order.stretch(*self._run(numbers))
        listed = [self.order.values[at] for at in sorted(numbers)]
        return one_of(self.column.name, self.column.kind, listed)

    def _present_condition(self) -> Condition:
        return one_of(self.column.name, self.column.kind, self.order.values)

    def _missing_condition(self) -> Condition:
        name, kind = self.column.name, self.column.kind
        if not self.unplaced:
            return IsMissing(name, kind)
        if self.has_missing:
            return OneOfOrMissing(name, kind, self.unplaced)
        return one_of(name, kind, self.unplaced)


@dataclass(frozen=True)
class Binning:
    """The bins of several columns, numbered in one sequence, so that a code also tells its column.

    A column's codes start at its entry in `firsts`, and end before the next.
    """

    columns: Sequence[Bins]

    @cached_property
    def firsts(self) -> Ints:
        return np.cumsum([0, *(bins.count for bins in self.columns)])

    @property
    def code_count(self) -> int:
        return int(self.firsts[-1])

    def codes(self, position: int) -> range:
        """The codes of one column's bins."""
        return range(self.firsts[position], self.firsts[position + 1])
