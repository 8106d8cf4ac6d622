"""The rows of both periods, merged into cells: one for each combination of the grid's codes.

The search for segments reads only this table, which on a large source is a sample. It has the
codes `k0`, `k1` and so on, and for the periods 0 and 1 the rows `n`, the metric's sums `a` and
`b`, and the sums of their products `aa`, `ab` and `bb`. Where rows share units, each unit has cells
of its own, under its `unit_key`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bins import Binning
from subdisc_sql.counting.coded_table import HASH_MODULUS, CodedTable, key
from subdisc_sql.counting.histogram_sql import sums_by_grouping_sets
from subdisc_sql.counting.residuals.counter import marks, sums_by_pattern
from subdisc_sql.counting.residuals.grid import Axis, Box, Grid
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.sampling import is_cell_drawn, survey_cells
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.queries.build import Sql, aliased, call, column, named, sql
from subdisc_sql.sources.population import Population

SUMS = {"n": "n"} | {name: " * ".join(["n", *name]) for name in ("a", "b", "aa", "ab", "bb")}


class CellLayout(NamedTuple):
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
        if self.cells < limits.FEW_CELLS and self.rows > limits.MANY_ROWS * self.cells:
            return False
        imbalance = max(self.imbalance, 0.01)
        evidence = self.cells / 2 * (imbalance - 1 - math.log(imbalance))
        return imbalance < limits.PAIRED_IMBALANCE and evidence > limits.PAIRING_EVIDENCE

    @property
    def is_cube(self) -> bool:
        """Whether all cells have about the same few rows, such as one for each day."""
        return (
            self.is_paired
            and self.unevenness < limits.CUBE_UNEVENNESS
            and self.rows < limits.MANY_ROWS * self.cells
        )


@dataclass(frozen=True)
class Cells:
    """The merged rows. `table` holds about a `share` of the cells.

    `rows` is every source row, with its codes. `unit_fields` names the unit's key, if there is one.
    `aggregated` says whether the rows are totals, if that is known beforehand.
    """

    engine: Engine
    grid: Grid
    table: Sql
    share: float
    rows: Sql
    unit_fields: tuple[str, ...]
    aggregated: bool | None

    @classmethod
    def of(
        cls, population: Population, metric: Metric, grid: Grid, aggregated: bool | None
    ) -> Self:
        rows = _coded(population, metric, grid.binning)
        share, kept = _sample(population, grid, rows)
        # Putting the periods side by side is dear, so the rows are merged first.
        sums = {f"s{name}": sql(f"CAST(sum({x}) AS DOUBLE)") for name, x in SUMS.items()}
        by_period = {
            f"{name}{at}": sql(f"sum({_in_period(at, f's{name}')})")
            for name in SUMS
            for at in (0, 1)
        }
        unit = _unit_fields(population)
        table = rows.merged(["cls", *unit], sums, where=kept).merged(unit, by_period).materialised()
        return cls(population.engine, grid, table.source, share, rows.source, unit, aggregated)

    @cached_property
    def is_paired(self) -> bool:
        """Whether the cells' scatter is all that shows the noise. Units would show it too."""
        if self.unit_fields or self.aggregated is not None:
            return bool(self.aggregated) and not self.unit_fields
        return _layout_of(self.engine, self.table, self.totals[0]).is_paired and self._are_steady

    @property
    def keys(self) -> list[Sql]:
        return [column(key(at)) for at in range(len(self.grid.axes))]

    def by_pattern(
        self, boxes: Sequence[Box], names: Sequence[str] = "nab"
    ) -> tuple[Flags, Floats]:
        """Each combination of boxes, and these sums of all its rows: [patterns, names, periods]."""
        table, amounts = self.table, _stored(names)
        if self.share < 1:
            table, amounts = self.rows, [_in_period(at, SUMS[x]) for x in names for at in (0, 1)]
        fires, sums = sums_by_pattern(self.engine, self.grid, table, boxes, amounts)
        return fires, sums.reshape(-1, len(names), 2)

    def flags(self, boxes: Sequence[Box]) -> dict[str, Sql]:
        """A field for each box, which is 1 in its rows and 0 in the others."""
        return {f"x{at}": marks(self.engine, self.grid, [box]) for at, box in enumerate(boxes)}

    def count_units(self, boxes: Sequence[Box]) -> Ints:
        """How many units have a row in each box. A row without a key is a unit by itself."""
        table, rows = (self.rows, "n") if self.share < 1 else (self.table, "n0 + n1")
        flags = self.flags(boxes)
        merged = sql(
            f"SELECT unit_key, sum({rows}) AS n_rows, :flags FROM"
            " (SELECT *, :fields FROM :table) AS marked GROUP BY unit_key, :flags",
            flags=[*map(column, flags)],
            fields=[named(value, name) for name, value in flags.items()],
            table=table,
        )
        counts = [
            sql(
                f"count(DISTINCT CASE WHEN {x} = 1 THEN unit_key END)"
                f" + sum(CASE WHEN {x} = 1 AND unit_key IS NULL THEN n_rows ELSE 0 END)"
            )
            for x in flags
        ]
        query = sql("SELECT :counts FROM :merged", counts=counts, merged=aliased(merged))
        return np.asarray(self.engine.matrix(query)[0].round(), dtype=np.int64)

    @cached_property
    def totals(self) -> Floats:
        """The table's sums, as [n a b, periods]."""
        _, sums = sums_by_pattern(self.engine, self.grid, self.table, [], _stored("nab"))
        return sums.reshape(3, 2)

    @cached_property
    def is_signed(self) -> bool:
        """Whether some cell's sums are negative, so that a change in percent has no sense."""
        query = sql("SELECT min(LEAST(a0, a1, b0, b1)) FROM :table", table=self.table)
        return bool(self.engine.rows(query)[0][0] < 0)

    @property
    def _are_steady(self) -> bool:
        """Whether the amounts could be totals. A timetable also repeats its rows, but each of
        those is one case, whose amount says little of the next one's."""
        (rows, tops, bottoms), figures = self.totals, "count(*), COALESCE(avg(swing), 0)"
        if not np.array_equal(rows, bottoms):
            return True
        before, after = (np.abs(tops) / rows + 1e-300).tolist()
        query = sql(
            f"SELECT {figures} FROM (SELECT abs(x1 - x0) / (abs(x1) + abs(x0)) AS swing FROM"
            " (SELECT a0 / NULLIF(n0, 0) * :before AS x0, a1 / NULLIF(n1, 0) * :after AS x1"
            " FROM :table) AS scaled WHERE abs(x1) + abs(x0) > 0) AS swings",
            before=1.0 if self.is_signed else after / (before + after),
            after=1.0 if self.is_signed else before / (before + after),
            table=self.table,
        )
        [[cells, swing]] = self.engine.matrix(query).round(6)
        return bool(cells < limits.FEW_CELLS or swing < limits.ERRATIC_SWING)


def layout_over(
    population: Population, metric: Metric, axes: Sequence[Axis], *, by_unit: bool = False
) -> CellLayout:
    """How the rows would fall into the cells of these axes, and perhaps of each unit.

    Of many cells, a sample tells.
    """
    unit = _unit_fields(population) if by_unit else ()
    rows = _coded(population, metric, Binning([axis.bins for axis in axes]))
    sizes = {f"n{at}": sql(f"sum({_in_period(at, 'n')})") for at in (0, 1)}
    cells = population.size if unit else most_cells(population, axes)
    kept = is_cell_drawn(_cell_hash(rows, unit), limits.PROBED_CELLS / cells)
    return _layout_of(
        population.engine, rows.merged(unit, sizes, kept).source, population.totals.rows
    )


def _layout_of(engine: Engine, table: Sql, rows: Floats) -> CellLayout:
    before, after = map(float, rows)
    figures = (
        *("count(*)", "count(CASE WHEN n0 > 0 AND n1 > 0 THEN 1 END)", "sum(n0 + n1)"),
        "LEAST(max(n0), max(n1))",
        "avg(power(n1 * :before - n0 * :after, 2) / (n0 + n1)) / :before / :after",
        "var_pop(n0 + n1) / avg(n0 + n1)",
    )
    fields = [sql(f"COALESCE({each}, 0)", before=before, after=after) for each in figures]
    query = sql("SELECT :fields FROM :table", fields=fields, table=table)
    return CellLayout(*engine.matrix(query)[0].round(9).tolist())


def most_cells(population: Population, axes: Sequence[Axis]) -> int:
    return min(population.size, math.prod(int(np.count_nonzero(axis.sizes)) for axis in axes))


def marginal_sums(population: Population, metric: Metric, grid: Grid) -> dict[str, Floats]:
    """Each sum over all rows, by each axis alone: [codes, periods]."""
    rows = _coded(population, metric, grid.binning)
    query = sums_by_grouping_sets(rows.source, "TRUE", "cls", [*SUMS.values()], rows.keys)
    periods, codes, *sums = population.engine.matrix(query).T
    found = np.zeros((len(SUMS), grid.binning.code_count, 2))
    found[:, codes.astype(int), periods.astype(int)] = sums
    return dict(zip(SUMS, found, strict=True))


def _coded(population: Population, metric: Metric, binning: Binning) -> CodedTable:
    extra = {"a": metric.a, "b": metric.b}
    if population.unit:
        extra["unit_key"] = population.unit.key
    rows = CodedTable.of(population, binning, extra=extra)
    return rows.select({name: column(name) for name in ("cls", "n", *extra)})


def _unit_fields(population: Population) -> tuple[str, ...]:
    return ("unit_key",) if population.unit else ()


def _cell_hash(rows: CodedTable, unit_fields: Sequence[str]) -> Sql:
    small = "CAST(abs(:hash % :modulus) AS BIGINT)"
    keys = (sql(small, hash=call("hash", column(x)), modulus=HASH_MODULUS) for x in unit_fields)
    return rows.content_hash(*keys)


def _sample(population: Population, grid: Grid, rows: CodedTable) -> tuple[float, Sql]:
    """The share of the cells that there is room for, and a test for their rows.

    Whole cells are drawn, so that pairs stay together. A crowded one may be the finding, and stays.
    A unit may lose some of its cells: the tests still sum by unit, and even a few large units are
    all there.
    """
    room = limits.MOST_VALUES // (len(grid.axes) + 2 * len(SUMS))
    if (population.size if population.unit else most_cells(population, grid.axes)) <= room:
        return 1, sql("TRUE")
    digest = _cell_hash(rows, _unit_fields(population))
    cells, crowded = survey_cells(population.engine, rows.source, digest, limits.CROWDED_SHARE)
    share = max(room / cells, limits.FEWEST_SAMPLED_ROWS / population.totals.rows.min())
    return min(float(share), 1), is_cell_drawn(digest, share, crowded)


def _stored(names: Sequence[str]) -> list[str]:
    return [f"{name}{at}" for name in names for at in (0, 1)]


def _in_period(period: int, amount: str) -> str:
    return f"CASE WHEN cls = {period} THEN {amount} ELSE 0 END"
