"""Counts of rows, with their survey weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from subdisc_sql.arrays import Floats


@dataclass(frozen=True)
class Tally:
    """Arrays of one shape, usually [rules, classes]: rows, their weights, and squared weights.

    Without `--weight` the three are equal. `--count` is already part of all three.
    """

    rows: Floats
    weight: Floats
    squares: Floats

    @classmethod
    def of(cls, measures: Floats) -> Self:
        """From an array whose last axis is (rows,) or (rows, weight, squares)."""
        if measures.shape[-1] == 1:
            return cls(measures[..., 0], measures[..., 0], measures[..., 0])
        return cls(measures[..., 0], measures[..., 1], measures[..., 2])

    def map(self, function: Callable[[Floats], Any]) -> "Tally":
        return Tally(function(self.rows), function(self.weight), function(self.squares))

    def __getitem__(self, index: Any) -> "Tally":
        return self.map(lambda values: values[index])

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows - other.rows, self.weight - other.weight, self.squares - other.squares
        )
