"""How each cell differs between the periods, in volume or in rate, as SQL on the table of cells."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from subdisc_sql.counting.residuals.counter import marks
from subdisc_sql.counting.residuals.grid import Box
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.noise import (
    ClusteredRows,
    IndependentRows,
    PairedCells,
    PeriodContrast,
    materialised_fields,
)
from subdisc_sql.queries.build import Sql, aliased, sql

_RESIDUAL_SQUARES = [f"GREATEST(aa{t} - 2 * r{t} * ab{t} + r{t} * r{t} * bb{t}, 0)" for t in (0, 1)]


class _Amounts(NamedTuple):
    """A cell's figures as SQL. The squares are summed over its rows, the residuals' by period."""

    gap: str
    mass: str
    size: str
    size_squares: str
    residual_squares: Sequence[str]


def volume_contrast(cells: Cells, amount: str) -> PeriodContrast:
    """The change of each cell's sum of `a` or `b`."""
    x0, x1, xx0, xx1 = (f"{amount * power}{at}" for power in (1, 2) for at in (0, 1))
    before, after = np.abs(cells.totals["nab".index(amount)])
    p = float(after / (before + after or 1))
    source = sql("SELECT *, :p AS p FROM :cells", p=p, cells=cells.table)
    size = f"abs({x0}) + abs({x1})"
    squares = f"4 * {xx0}", f"4 * {xx1}"
    return _contrast(cells, source, _Amounts(f"{x1} - {x0}", size, size, f"{xx0} + {xx1}", squares))


def level_contrast(cells: Cells) -> PeriodContrast:
    """Not a change, but each cell's a / b in both periods together."""
    _, top, bottom = cells.totals.sum(axis=1).tolist()
    rates = "SELECT *, :r AS r0, :r AS r1, 0.5e0 AS p FROM :cells"
    source, size = sql(rates, r=top / (bottom or 1), cells=cells.table), "abs(b0) + abs(b1)"
    amounts = _Amounts("(a0 + a1) / 2", size, size, "bb0 + bb1", _RESIDUAL_SQUARES)
    return _contrast(cells, source, amounts)


def rate_contrast(cells: Cells, strata: Sequence[Box]) -> PeriodContrast:
    """The change of each cell's a / b, net of the change in mix.

    Within a stratum the periods are reweighted to the same volume, as Mantel and Haenszel do. A
    paired cell is its own stratum. Otherwise strata are the combinations of the given boxes, and
    each one's gaps are divided by its own rows' spread.
    """
    scope = "{}" if cells.is_paired else "sum({}) OVER (PARTITION BY stratum)"
    a0, a1, b0, b1 = (scope.format(each) for each in ("a0", "a1", "b0", "b1"))
    source = sql(
        f"SELECT * FROM (SELECT *, {b1} / NULLIF({b0} + {b1}, 0) AS p,"
        f" {a0} / NULLIF({b0}, 0) AS r0, {a1} / NULLIF({b1}, 0) AS r1"
        " FROM (SELECT *, :stratum AS stratum FROM :cells) AS marked) AS compared"
        " WHERE p > 0 AND p < 1",
        stratum=marks(cells.engine, cells.grid, strata),
        cells=cells.table,
    )
    spread = "1"
    if strata and not cells.is_paired:
        squares, volume = " + ".join(_RESIDUAL_SQUARES), "abs(b0) + abs(b1)"
        own = f"{scope.format(squares)} / {scope.format(volume)}"
        usual = f"NULLIF(sum({squares}) OVER (), 0) / sum({volume}) OVER ()"
        query = f"SELECT *, sqrt(COALESCE(({own}) / ({usual}), 1) + :least) AS spread FROM :rows"
        source, spread = (
            sql(query, least=limits.LEAST_STRATUM_VARIANCE, rows=aliased(source)),
            "spread",
        )
    # A typical rate makes a size comparable with a mass, and both shifts half a relative change.
    typical = "SELECT sum(abs(a0) + abs(a1)) / sum(abs(b0) + abs(b1)) FROM :cells"
    rate = float(cells.engine.matrix(sql(typical, cells=cells.table))[0, 0])
    size = f"((1 - p) * abs(b1) + p * abs(b0)) * {rate:.9e}"
    gap = "(1 - p) * a1 - p * a0 - (r0 + r1) / 2 * ((1 - p) * b1 - p * b0)"
    mass = size if cells.is_signed else "(1 - p) * a1 + p * a0"
    size_squares = f"((1 - p) * (1 - p) * bb1 + p * p * bb0) * {rate**2:.9e}"
    return _contrast(
        cells, source, _Amounts(gap, mass, size, size_squares, _RESIDUAL_SQUARES), spread
    )


def _contrast(cells: Cells, source: Sql, amounts: _Amounts, spread: str = "1") -> PeriodContrast:
    """Count the amounts, each over its cell's `spread`. `source` has `p`, the later share."""
    table = partial(materialised_fields, cells, aliased(source))
    scaled = {"gap": amounts.gap, "mass": amounts.mass, "size": amounts.size}
    fields = {"n": "n0 + n1", "volume": amounts.size}
    fields |= {name: f"({amount}) / {spread}" for name, amount in scaled.items()}
    if cells.is_paired:
        return PairedCells(cells, table(fields))
    before, after = (f"{each} / ({spread} * {spread})" for each in amounts.residual_squares)
    fields["pooled"] = f"p * (1 - p) * ({before} + {after})"
    fields["own"] = f"p * p * {before} + (1 - p) * (1 - p) * {after}"
    if not cells.unit_fields:
        return IndependentRows(cells, table(fields))
    fields |= {"unit_key": "unit_key", "volume_squares": amounts.size_squares}
    return ClusteredRows(cells, table(fields))
