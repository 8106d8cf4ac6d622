"""Columns that stand in for a part of the target, and so explain nothing."""

from collections.abc import Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting import histogram_sql as queries
from subdisc_sql.counting.coded_table import CodedTable
from subdisc_sql.counting.residuals.grid import Grid
from subdisc_sql.methods.fitting import limits
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.population import Population


def stand_ins(population: Population, grid: Grid, kept: Sequence[str]) -> list[str]:
    """The amounts that all but give a target's denominator, or whatever else is its exposure.

    A total charge rises with tenure, and so would seem to explain any rate per month of tenure.
    """
    exposure = population.target.exposure(population.means)
    amounts = [
        axis
        for axis in grid.axes
        if axis.bins.column.kind.is_number and axis.bins.column.name not in kept
        if axis.bins.is_ordered and axis.bins.rest >= limits.FEWEST_CUTS_OF_AN_AMOUNT
    ]
    if exposure is None or not amounts:
        return []
    binning = Grid(amounts, len(amounts)).binning
    # Bounded, so that a few huge exposures do not decide.
    bounded = sql("1e0 / (1e0 + abs(:x))", x=exposure)
    rows = CodedTable.of(population, binning, extra={"u": bounded})
    query = queries.sums_by_unnesting(
        rows.source, "TRUE", "0 * n", ["n", "n * u", "n * u * u"], rows.keys
    )
    found = population.engine.matrix(query)
    by_code = np.zeros((3, binning.code_count))
    by_code[:, found[:, 1].astype(int)] = found[:, 2:].T
    return [
        axis.bins.column.name
        for at, axis in enumerate(amounts)
        if round(share_between(by_code[:, binning.codes(at)]), 6) >= limits.STAND_IN_SHARE
    ]


def share_between(cells: Floats) -> float:
    """The share of a variance that lies between some cells, adjusted for their number.

    `cells` is [3, cells], with their weights, totals and squares.
    """
    weights, totals, squares = cells[:, cells[0] > 0]
    size = weights.sum()
    if size < 2 * len(weights):
        return 0.0
    within = (squares.sum() - (totals**2 / weights).sum()) / (size - len(weights))
    overall = (squares.sum() - totals.sum() ** 2 / size) / (size - 1)
    return float(1 - within / overall) if overall > 1e-9 * squares.sum() / size else 0.0
