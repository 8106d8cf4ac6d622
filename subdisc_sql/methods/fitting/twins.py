"""Columns that say the same as another column."""

import math

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.residuals.counter import ResidualCounter
from subdisc_sql.counting.residuals.grid import Axis
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Family
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.problem import Twins, plain_moments

_RANK_STEPS = 256


def find_twins(counter: ResidualCounter, family: Family, plain: Floats) -> Twins:
    """Find the columns that put the rows in nearly the same order, or its reverse.

    `plain` has the sums of all rows by code. Values without an order are ranked by their outcome.
    """
    grid = counter.grid
    ranks = [_ranks(axis, plain[:, grid.binning.codes(at)]) for at, axis in enumerate(grid.axes)]
    products = counter.products(np.concatenate(ranks))
    spreads = np.sqrt(np.diag(products))
    correlations = (np.abs(products) / (np.outer(spreads, spreads) + 1e-9)).round(6)
    np.fill_diagonal(correlations, 0)
    # Columns that are mostly one value agree in rank, however they differ in the other rows.
    low, high = np.array(
        [_explained(plain[:, grid.binning.codes(at)], family) for at in range(len(ranks))]
    ).T
    falls_short = high[:, None] < low * (1 - limits.TWIN_GAP)
    correlations[falls_short | falls_short.T] = 0
    return Twins(
        *(
            _neighbours(correlations >= x)
            for x in (limits.TWIN_CORRELATION, limits.COPY_CORRELATION)
        )
    )


def _neighbours(pairs: Flags) -> dict[int, list[int]]:
    return {at: np.flatnonzero(each).tolist() for at, each in enumerate(pairs) if each.any()}


def _explained(by_bin: Floats, family: Family) -> tuple[float, float]:
    """Rough bounds on the chi-square of a column's bins, less what chance gives."""
    weights, totals = by_bin[:2, by_bin[WEIGHT] > 0]
    mean, variance = plain_moments(family, by_bin)
    excess = ((totals - weights * mean) ** 2 / weights).sum() / (variance + 1e-9) - len(weights)
    margin = limits.CLEAR_STANDARD_ERRORS * math.sqrt(2 * len(weights))
    return round(excess - margin, 6), round(max(excess, 0) + margin, 6)


def _ranks(axis: Axis, by_bin: Floats) -> Floats:
    """Each bin's middle rank, centred, as a whole number. A missing number is in the middle."""
    weights = by_bin[WEIGHT].copy()
    if axis.bins.is_ordered:
        keys, weights[axis.bins.missing] = np.arange(len(weights), dtype=np.float64), 0
    else:
        keys = (by_bin[OBSERVED] / (weights + 1e-9)).round(6)
    order = np.argsort(keys, kind="stable")
    below = np.empty(len(weights))
    below[order] = (weights[order].cumsum() - weights[order] / 2) / (weights.sum() + 1e-9)
    return np.asarray(np.rint((2 * below - 1) * _RANK_STEPS) * (weights > 0))
