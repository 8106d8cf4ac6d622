"""A scratch table of positions, and sums over the rows that premises cover."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy_cells import Cells, Premise
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries import fuzzy
from subdisc_sql.queries.build import Sql, column, named, sql
from subdisc_sql.rules.rule_set import TNorm
from subdisc_sql.sources.population import Population

# From a row's degree of membership, the aggregates that are wanted.
Sums = Callable[[Sql], list[Sql]]


@dataclass(frozen=True)
class FuzzyRows:
    """`table` has `id`, `cls`, the weight `w`, a position `p0`, `p1`, ... on each axis, the
    degrees `d0`, `d1`, ... of fuzzy classes, and a numeric target's `y`."""

    engine: Engine
    cells: Cells
    t_norm: TNorm
    classes: int
    table: exp.Table

    @classmethod
    def of(cls, population: Population, cells: Cells, t_norm: TNorm, scale: float) -> Self:
        """The population's rows, with their weights multiplied by `scale`."""
        engine, target = population.engine, population.target
        degrees = {f"d{at}": degree for at, degree in enumerate(target.degrees)}
        positions = [
            named(sql("CAST(:p AS DOUBLE)", p=position), f"p{axis}")
            for axis, position in enumerate(cells.positions(population))
        ]
        kept = [column(name) for name in (*degrees, *(["y"] if target.is_numeric else []))]
        query = sql(
            "SELECT :id AS id, cls, :scale * CAST(w AS DOUBLE) AS w, :fields FROM :rows",
            id=engine.row_ordinal([]),
            scale=scale,
            fields=positions + kept,
            rows=population.rows(cells.source_columns, extra=degrees),
        )
        return cls(engine, cells, t_norm, population.class_count, engine.materialise(query))

    @property
    def source(self) -> Sql:
        """The table under the alias `t`."""
        return exp.alias_(self.table.copy(), "t", table=True, quoted=True, copy=False)

    def derived(self, query: Sql) -> Self:
        """The rows of a query on `source`, which must keep its columns."""
        return replace(self, table=self.engine.materialise(query))

    def drop(self) -> None:
        """Free the table before its scratch scope ends."""
        self.engine.drop(self.table)

    def fired(self, premises: Sequence[Premise], at_least: float = 0) -> Sql:
        """The rows, once for each `premise` that they meet to a degree `m` above 0."""
        steps = [
            (self.engine.inline_table(edges), np.unique(edges["axis"]).tolist())
            for edges in self.cells.trie(premises)
        ]
        return fuzzy.firing(self.source, steps, self.t_norm, at_least)

    def by_premise(self, premises: Sequence[Premise], sums: Sums) -> Floats:
        """[premises, classes, sums], in one statement."""
        aggregates = sums(column("m"))
        totals = np.zeros((len(premises), self.classes, len(aggregates)))
        if premises:
            query = "SELECT premise, cls, :sums FROM :fired GROUP BY premise, cls"
            found = self.engine.matrix(sql(query, sums=aggregates, fired=self.fired(premises)))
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
        here, beyond = sums(column("here")), sums(column("beyond"))
        wanted = {"pair": np.arange(len(pairs)), "parent": parents, "axis": axes}
        query = fuzzy.by_cell(
            self.fired(premises, at_least),
            self.engine.inline_table(wanted),
            np.unique(axes).tolist(),
            self.t_norm,
            here + beyond,
        )
        found = self.engine.matrix(query)
        pair, cls, cell = found[:, :3].astype(int).T
        sizes = self.cells.axis_sizes[axes]
        totals = np.zeros((len(pairs), sizes.max(), self.classes, len(here)))
        for side, values in enumerate(np.hsplit(found[:, 3:], 2)):
            is_cell = (cell >= 0) & (cell + side < sizes[pair])
            totals[pair[is_cell], cell[is_cell] + side, cls[is_cell]] += values[is_cell]
        return totals
