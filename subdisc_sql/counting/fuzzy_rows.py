"""A scratch table of positions, and sums over the rows that premises cover."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy_cells import Cells, Premise, Selector
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries import fuzzy
from subdisc_sql.queries.build import Sql, aliased, column, named, sql
from subdisc_sql.rules.rule_set import TNorm
from subdisc_sql.sources.population import Population

# From here on, planning a scan for each premise pays.
_FEWEST_ROWS_TO_SCAN = 50_000
# Engines limit how deep a statement may nest, and each scan is one more level.
_MOST_SCANS = 400
_FEWEST_ROWS_TO_MERGE = 5_000

# From a row's degree of membership, the aggregates that are wanted.
Sums = Callable[[Sql], list[Sql]]


@dataclass(frozen=True)
class FuzzyRows:
    """`table` has at most `size` rows, with an `id`, `cls`, the weight `w`, a position `p0`,
    `p1`, ... on each axis, and the `amounts`: the degrees `d0`, `d1`, ... of fuzzy classes, or a
    numeric target's `y`."""

    engine: Engine
    cells: Cells
    t_norm: TNorm
    classes: int
    table: exp.Table
    size: int
    amounts: tuple[str, ...]

    @classmethod
    def of(cls, population: Population, cells: Cells, t_norm: TNorm, scale: float) -> Self:
        """The population's rows, with their weights multiplied by `scale`."""
        engine, target, own_id = population.engine, population.target, population.relation.row_id
        degrees = {f"d{at}": degree for at, degree in enumerate(target.degrees)}
        positions = [
            named(each, f"p{axis}") for axis, each in enumerate(cells.positions(population))
        ]
        amounts = (*degrees, *(["y"] if target.is_numeric else []))
        query = sql(
            "SELECT :id AS id, cls, :scale * CAST(w AS DOUBLE) AS w, :fields FROM :rows",
            # A window would keep the scan on one thread.
            id=column("own_id") if own_id else engine.row_ordinal([]),
            scale=scale,
            fields=[*positions, *map(column, amounts)],
            rows=population.rows(
                cells.source_columns, extra=degrees | ({"own_id": own_id} if own_id else {})
            ),
        )
        table = engine.materialise(query)
        return cls(engine, cells, t_norm, population.class_count, table, population.size, amounts)

    @property
    def source(self) -> Sql:
        """The table under the alias `t`."""
        return exp.alias_(self.table.copy(), "t", table=True, quoted=True, copy=False)

    def derived(self, query: Sql, amounts: Sequence[str] = ()) -> Self:
        """The rows of a query on `source`, which keeps its columns and may add `amounts`."""
        return replace(
            self, table=self.engine.materialise(query), amounts=(*self.amounts, *amounts)
        )

    def merged_for(self, selectors: Iterable[Selector]) -> Self:
        """Fewer rows, which give the same sums for premises of these crisp selectors."""
        if self.size < _FEWEST_ROWS_TO_MERGE:
            return self
        stretches = [self.cells.stretch(each) for each in selectors]
        merged = self.derived(fuzzy.merged(self.source, stretches, self.engine.row_ordinal([])))
        [(size,)] = self.engine.rows(sql("SELECT count(*) FROM :rows", rows=merged.source))
        return replace(merged, size=int(size))

    def drop(self) -> None:
        """Free the table before its scratch scope ends."""
        self.engine.drop(self.table)

    def fired(
        self,
        premises: Sequence[Premise],
        carried: Sequence[str] = ("id",),
        at_least: float = 0,
        **labels: Ints,
    ) -> Sql:
        """The `carried` columns of the rows, once for each premise that they meet above 0.

        Each comes with its degree `m`, the number of its `premise`, and that one's `labels`.
        """
        labels["premise"] = np.arange(len(premises))
        stretches = [[self.cells.stretch(each) for each in premise] for premise in premises]
        if len(premises) <= (_MOST_SCANS if self.size >= _FEWEST_ROWS_TO_SCAN else 1):
            listed = {name: values.tolist() for name, values in labels.items()}
            query = fuzzy.fired_by_branch(self.source, carried, stretches, listed, self.t_norm)
        else:
            places: dict[fuzzy.Stretch, int] = {}
            picks = np.ones((max(*map(len, premises), 1), len(premises)), dtype=np.int64)
            for at, own in enumerate(stretches):
                picks[: len(own), at] = [places.setdefault(each, len(places) + 2) for each in own]
            table = self.engine.inline_table(
                labels | {f"pick{at}": values for at, values in enumerate(picks)}
            )
            query = fuzzy.fired_by_list(self.source, carried, list(places), table, self.t_norm)
        return aliased(fuzzy.above(query, at_least - fuzzy.SLACK) if at_least else query)

    def by_premise(self, premises: Sequence[Premise], sums: Sums) -> Floats:
        """[premises, classes, sums], in one statement."""
        aggregates = sums(column("m"))
        totals = np.zeros((len(premises), self.classes, len(aggregates)))
        if premises:
            query = "SELECT premise, cls, :sums FROM :fired GROUP BY premise, cls"
            fired = self.fired(premises, ["cls", "w", *self.amounts])
            found = self.engine.matrix(sql(query, sums=aggregates, fired=fired))
            totals[tuple(found[:, :2].astype(int).T)] = found[:, 2:]
        return totals

    def by_cell(
        self, premises: Sequence[Premise], pairs: Ints, sums: Sums, at_least: float = 0
    ) -> Floats:
        """Of premises with each cell of an axis, in one statement.

        `pairs` is [pairs, premise and axis], and the result is [pairs, cells, classes, sums].
        Only rows that meet the premise to the degree `at_least` are counted.
        """
        parents, axes = pairs.T
        distinct_axes = np.unique(axes).tolist()
        is_crisp = self.cells.is_crisp[np.isin(self.cells.axis_of, distinct_axes)].all()
        sides = [sums(column(name)) for name in (["here"] if is_crisp else ["here", "beyond"])]
        carried = ["cls", "w", *self.amounts, *(f"p{axis}" for axis in distinct_axes)]
        query = fuzzy.by_cell(
            self.fired(premises, carried, at_least),
            self.engine.inline_table(
                {"pair": np.arange(len(pairs)), "parent": parents, "axis": axes}
            ),
            distinct_axes,
            None if is_crisp else self.t_norm,
            [total for side in sides for total in side],
        )
        found = self.engine.matrix(query)
        pair, cls, cell = found[:, :3].astype(int).T
        sizes = self.cells.axis_sizes[axes]
        totals = np.zeros((len(pairs), sizes.max(), self.classes, len(sides[0])))
        for side, values in enumerate(np.hsplit(found[:, 3:], len(sides))):
            is_cell = (cell >= 0) & (cell + side < sizes[pair])
            totals[pair[is_cell], cell[is_cell] + side, cls[is_cell]] += values[is_cell]
        return totals
