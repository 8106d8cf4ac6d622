"""What the counter of coded rows returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats, Ints


@dataclass(frozen=True)
class Sums:
    """`measures` is [1 or 2, ..., groups]: rows and, with `--weight`, their weight.

    Weights are scaled to add up to the effective sample size, so that tests and estimates can
    take them for counts.
    """

    measures: Floats

    @property
    def rows(self) -> Floats:
        return np.asarray(self.measures[0])

    @property
    def weight(self) -> Floats:
        return np.asarray(self.measures[-1])

    def __getitem__(self, index: Any) -> "Sums":
        return Sums(self.measures[(slice(None), *np.index_exp[index])])

    def total(self, *axes: int) -> "Sums":
        return Sums(self.measures.sum(axis=tuple(axis + 1 for axis in axes)))


@dataclass(frozen=True)
class Overlaps:
    """Sums by cell and group, kept apart by which of a few tests the rows pass.

    Each entry has the tests passed as bits in `patterns`, a place in an array of the `shape`
    [cells, groups], and a column of `measures`.
    """

    patterns: Ints
    places: Ints
    measures: Floats
    shape: tuple[int, int]

    def passing(self, tests: Iterable[int]) -> Sums:
        """The rows that pass all the tests at these positions, as [1, cells, groups]."""
        wanted = sum(1 << position for position in set(tests))
        kept = self.patterns & wanted == wanted
        size = self.shape[0] * self.shape[1]
        sums = [np.bincount(self.places, measure * kept, size) for measure in self.measures]
        return Sums(np.array(sums, dtype=np.float64).reshape(-1, 1, *self.shape))
