"""Weighted counts, and the tests and intervals made from them, on whole arrays.

SciPy has both, but importing it takes longer than mining a small table.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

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


Z_95 = 1.959963984540054


def log_p_value(inside: Tally, everywhere: Tally) -> Floats:
    """The log p-value of Fisher's one-sided exact test.

    It tests for a higher rate inside than elsewhere. Both tallies are [..., (for, against)].
    """
    return _log_p(_cells(inside, everywhere))


def is_significant(inside: Tally, everywhere: Tally, log_level: Floats | float) -> Flags:
    """Whether `log_p_value` is at most the level. Clear cases skip the summation."""
    cells = _cells(inside, everywhere)
    a, b, c, d = cells
    level = np.broadcast_to(log_level, a.shape)
    lowest = _log_probability(cells)
    # The tail's terms fall at least as fast as its first two do.
    highest = lowest - np.log(np.maximum(1 - b * c / ((a + 1) * (d + 1)), 1e-300))
    unclear = (lowest <= level) & (highest > level)
    highest[unclear] = _log_p(cells[:, unclear])
    return np.asarray(highest <= level)


def wilson_interval(
    successes: ArrayLike, trials: ArrayLike, z: float = Z_95
) -> tuple[Floats, Floats]:
    hits, size = np.asarray(successes, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    centre = hits + z * z / 2
    spread = z * np.sqrt(np.maximum(hits * (size - hits), 0) / np.maximum(size, 1e-300) + z * z / 4)
    low, high = (centre - spread) / (size + z * z), (centre + spread) / (size + z * z)
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def _cells(inside: Tally, everywhere: Tally) -> Floats:
    return np.concatenate([inside.effective(), (everywhere - inside).effective()], axis=-1).T


def _log_p(cells: Floats) -> Floats:
    a, b, c, d = cells
    # Below its expectation a count has a long upper tail, so sum the short lower one instead.
    is_low = a * d < b * c
    found = np.zeros(len(a))
    found[~is_low] = _log_tail(cells[:, ~is_low])
    flip = is_low & (a >= 1) & (d >= 1)
    lower = np.exp(_log_tail(np.array([b + 1, a - 1, d - 1, c + 1])[:, flip]))
    found[flip] = np.log1p(-np.minimum(lower, 1 - 1e-16))
    return np.minimum(found, 0)


def _log_tail(cells: Floats) -> Floats:
    total, last = np.ones(cells.shape[1]), np.ones(cells.shape[1])
    active, done, block = np.arange(cells.shape[1]), 0, 16
    while len(active):
        a, b, c, d = cells[:, active, None]
        step = np.arange(done, done + block)
        ratios = (
            np.maximum(b - step, 0) * np.maximum(c - step, 0) / ((a + step + 1) * (d + step + 1))
        )
        terms = last[active, None] * ratios.cumprod(axis=1)
        total[active] += terms.sum(axis=1)
        last[active] = terms[:, -1]
        active = active[last[active] > 1e-14 * total[active]]
        done, block = done + block, min(2 * block, 1024)
    return np.asarray(_log_probability(cells) + np.log(total))


def _log_probability(cells: Floats) -> Floats:
    a, b, c, d = cells
    margins = _log_factorial(np.array([a + b, c + d, a + c, b + d])).sum(axis=0)
    return np.asarray(margins - _log_factorial(cells).sum(axis=0) - _log_factorial(a + b + c + d))


def _log_factorial(values: Floats) -> Floats:
    distinct, places = np.unique(values, return_inverse=True)
    logs = np.array([math.lgamma(value + 1) for value in distinct.tolist()])
    return logs[places].reshape(values.shape)
