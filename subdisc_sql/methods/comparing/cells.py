"""The rows of both periods, merged into cells: one for each combination of the grid's codes.

The search for segments reads only this table, which on a large source is a sample. It has the
codes `k0`, `k1` and so on, and for the periods 0 and 1 the rows `n`, the metric's sums `a` and
`b`, and the sums of their products `aa`, `ab` and `bb`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.bins import Binning
from subdisc_sql.counting.coded_table import CodedTable, key
from subdisc_sql.counting.features.grid import Axis, Box, Grid
from subdisc_sql.counting.histogram_sql import sums_by_grouping_sets
from subdisc_sql.counting.residuals import sums_by_pattern
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import Sql, column, literal, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.move import MoveTarget

_SUMS = {"n": "n"} | {name: " * ".join(["n", *name]) for name in ("a", "b", "aa", "ab", "bb")}
# A larger table of cells is fitted on a sample of about so many codes.
SAMPLE_CODES = 600_000
# The table keeps about so many codes and sums, which bounds the memory that it and its copies take.
_MOST_VALUES = 8_000_000
_PROBED_CELLS = 200_000
# A sample keeps at least so many rows of the smaller period.
_FEWEST_ROWS = 200
# Cells are sampled in buckets of their hash. A bucket with this share of the rows is always kept.
_BUCKETS, _HEAVY = 2**16, 1 / 2048
# Cells are paired if their rows in the two periods differ under half as much as chance makes them.
_PAIRED_IMBALANCE = 0.5
# The evidence, in nats, that it takes to believe so.
_PAIRING_EVIDENCE = 7
# A few cells of many rows each show their noise better by their rows than by their scatter.
_FEW_CELLS, _MANY_ROWS = 30, 64


class Layout(NamedTuple):
    """How the rows fall into cells.

    `imbalance` is the mean chi-square of a cell's rows in the two periods: about 1 if rows are
    drawn independently, and 0 if each period has a row for every cell. `most_rows` is the
    fullest cell of the sparser period, and `unevenness` the variance of the cells' rows over
    their mean.
    """

    cells: float
    in_both: float
    rows: float
    most_rows: float
    imbalance: float
    unevenness: float

    @property
    def is_paired(self) -> bool:
        """Whether the periods hold the same cells by design, as pre-aggregated rows do."""
        if self.most_rows == 1 and 2 * self.in_both >= self.cells:
            return True
        if self.cells < _FEW_CELLS and self.rows > _MANY_ROWS * self.cells:
            return False
        imbalance = max(self.imbalance, 0.01)
        evidence = self.cells / 2 * (imbalance - 1 - math.log(imbalance))
        return imbalance < _PAIRED_IMBALANCE and evidence > _PAIRING_EVIDENCE

    @property
    def is_cube(self) -> bool:
        """Whether all cells have about the same few rows, such as one for each day."""
        return self.is_paired and self.unevenness < 0.5 and self.rows < _MANY_ROWS * self.cells


@dataclass(frozen=True)
class Cells:
    """`table` holds about a `share` of the cells. `rows` is every source row, with its codes."""

    engine: Engine
    grid: Grid
    table: Sql
    share: float
    rows: Sql

    @classmethod
    def of(cls, population: Population, target: MoveTarget, grid: Grid) -> Self:
        rows = _coded(population, target, grid.binning)
        share, kept = _sample(population, grid, rows)
        # Putting the periods side by side is dear, so the rows are merged first.
        sums = {f"s{name}": sql(f"CAST(sum({x}) AS DOUBLE)") for name, x in _SUMS.items()}
        by_period = {
            f"{name}{at}": sql(f"sum({_in_period(at, f's{name}')})")
            for name in _SUMS
            for at in (0, 1)
        }
        table = rows.merged(["cls"], sums, where=kept).merged([], by_period).materialised()
        return cls(population.engine, grid, table.source, share, rows.source)

    @property
    def keys(self) -> list[Sql]:
        return [column(key(at)) for at in range(len(self.grid.axes))]

    def by_pattern(
        self, boxes: Sequence[Box], names: Sequence[str] = "nab"
    ) -> tuple[Flags, Floats]:
        """Each combination of boxes, and these sums of all its rows: [patterns, names, periods]."""
        table, amounts = self.table, _stored(names)
        if self.share < 1:
            table, amounts = self.rows, [_in_period(at, _SUMS[x]) for x in names for at in (0, 1)]
        fires, sums = sums_by_pattern(self.engine, self.grid, table, boxes, amounts)
        return fires, sums.reshape(-1, len(names), 2)

    @cached_property
    def totals(self) -> Floats:
        """[n a b, periods] of the table."""
        _, sums = sums_by_pattern(self.engine, self.grid, self.table, [], _stored("nab"))
        return sums.reshape(3, 2)

    @cached_property
    def is_signed(self) -> bool:
        """Whether some cell's sums are negative, so that a change in percent has no sense."""
        query = sql("SELECT min(LEAST(a0, a1, b0, b1)) FROM :table", table=self.table)
        return bool(self.engine.rows(query)[0][0] < 0)

    @cached_property
    def layout(self) -> Layout:
        return _layout(self.engine, self.table, self.totals[0])


def layout_over(population: Population, target: MoveTarget, axes: Sequence[Axis]) -> Layout:
    """How the rows would fall into the cells of these axes. Of many cells, a sample tells."""
    rows = _coded(population, target, Binning([axis.bins for axis in axes]))
    sizes = {f"n{at}": sql(f"sum({_in_period(at, 'n')})") for at in (0, 1)}
    kept = _drawn(rows, _PROBED_CELLS / most_cells(population, axes))
    return _layout(population.engine, rows.merged([], sizes, kept).source, population.totals.rows)


def _layout(engine: Engine, table: Sql, rows: Floats) -> Layout:
    before, after = map(float, rows)
    figures = (
        *("count(*)", "count(CASE WHEN n0 > 0 AND n1 > 0 THEN 1 END)", "sum(n0 + n1)"),
        "LEAST(max(n0), max(n1))",
        "avg(power(n1 * :before - n0 * :after, 2) / (n0 + n1)) / :before / :after",
        "var_pop(n0 + n1) / avg(n0 + n1)",
    )
    fields = [sql(f"COALESCE({each}, 0)", before=before, after=after) for each in figures]
    query = sql("SELECT :fields FROM :table", fields=fields, table=table)
    return Layout(*engine.matrix(query)[0].round(9).tolist())


def most_cells(population: Population, axes: Sequence[Axis]) -> int:
    return min(population.size, math.prod(int(np.count_nonzero(axis.sizes)) for axis in axes))


def margins(population: Population, target: MoveTarget, grid: Grid) -> dict[str, Floats]:
    """Each sum but `n` over all rows, by each axis alone: [codes, periods]."""
    amounts = {name: each for name, each in _SUMS.items() if name != "n"}
    rows = _coded(population, target, grid.binning)
    query = sums_by_grouping_sets(rows.source, "TRUE", "cls", [*amounts.values()], rows.keys)
    periods, codes, *sums = population.engine.matrix(query).T
    found = np.zeros((len(amounts), grid.binning.code_count, 2))
    found[:, codes.astype(int), periods.astype(int)] = sums
    return dict(zip(amounts, found, strict=True))


def _coded(population: Population, target: MoveTarget, binning: Binning) -> CodedTable:
    rows = CodedTable.of(population, binning, extra={"a": target.a, "b": target.b})
    return rows.select({name: column(name) for name in ("cls", "n", "a", "b")})


def _sample(population: Population, grid: Grid, rows: CodedTable) -> tuple[float, Sql]:
    """The share of the cells that there is room for, and a test for their rows.

    Whole cells are drawn, so that pairs stay together. A crowded one may be the finding, and stays.
    """
    room = _MOST_VALUES // (len(grid.axes) + 2 * len(_SUMS))
    if most_cells(population, grid.axes) <= room:
        return 1, sql("TRUE")
    # Every 64th bucket tells how many cells there are.
    query = sql(
        "SELECT h % :buckets, sum(n), count(DISTINCT CASE WHEN h % 64 = 0 THEN h END)"
        " FROM (SELECT n, :digest AS h FROM :rows) AS hashed GROUP BY h % :buckets",
        buckets=_BUCKETS,
        digest=rows.content_hash(),
        rows=rows.source,
    )
    buckets, sizes, cells = population.engine.matrix(query).T
    share = max(room / max(64 * cells.sum(), 1), _FEWEST_ROWS / population.totals.rows.min())
    heavy = np.sort(buckets[sizes > _HEAVY * sizes.sum()]).astype(int).tolist()
    return min(float(share), 1), _drawn(rows, share, heavy)


def _drawn(rows: CodedTable, share: float, heavy: Sequence[int] = ()) -> Sql:
    """A test for the rows of this share of the cells, and for those in the `heavy` buckets."""
    if share >= 1:
        return sql("TRUE")
    return sql(
        ":bucket < :end" + " OR :bucket IN (:heavy)" * bool(heavy),
        bucket=sql(":digest % :buckets", digest=rows.content_hash(), buckets=_BUCKETS),
        end=math.ceil(share * _BUCKETS),
        heavy=[literal(each) for each in heavy],
    )


def _stored(names: Sequence[str]) -> list[str]:
    return [f"{name}{at}" for name in names for at in (0, 1)]


def _in_period(period: int, amount: str) -> str:
    return f"CASE WHEN cls = {period} THEN {amount} ELSE 0 END"
