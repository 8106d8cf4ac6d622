"""Counts of rows, with their survey weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints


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

    def against_rest(self, class_index: int | Ints) -> "Tally":
        """Merge the classes into two: one class, or one for each rule, and all the others."""

        def split(values: Floats) -> Floats:
            is_own = np.arange(values.shape[-1]) == np.asarray(class_index)[..., None]
            return np.stack([(values * is_own).sum(-1), (values * ~is_own).sum(-1)], axis=-1)

        return self.map(split)

    def effective(self) -> Floats:
        """The weights, scaled to add up to Kish's effective sample size over the last axis."""
        weight, squares = self.weight.sum(-1, keepdims=True), self.squares.sum(-1, keepdims=True)
        scale = np.divide(weight, squares, out=np.zeros_like(weight), where=self._has_rows)
        return np.asarray(np.maximum(self.weight * scale, 0))

    @property
    def _has_rows(self) -> Flags:
        return np.asarray(self.rows.sum(-1, keepdims=True) > 0.5)
