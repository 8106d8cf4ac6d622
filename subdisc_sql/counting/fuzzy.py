"""Sigma-counts: premises in, sums of memberships out."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy_cells import Cells, Premise
from subdisc_sql.queries import fuzzy
from subdisc_sql.queries.build import Sql, aliased, column, named, sql
from subdisc_sql.rules.rule_set import TNorm
from subdisc_sql.sources.population import Population

# Sums of doubles vary in their last digits with the order of the rows. Decisions must not.
_SHARE_DIGITS = 10


@dataclass(frozen=True)
class Masses:
    """The sigma-count of some fuzzy sets, and of their intersections with each class.

    `by_class` has one more axis than `size`. Only crisp classes add up to the size.
    """

    size: Floats
    by_class: Floats

    @property
    def truths(self) -> Floats:
        """The subsethood in each class: 0 for an empty set."""
        sizes = np.where(self.size > 0, self.size, 1)
        return np.round(self.by_class / sizes[..., None], _SHARE_DIGITS)

    def joined(self, runs: Ints) -> "Masses":
        """From the masses of all cells, those of runs of them: [..., first and last cell]."""
        first, last = runs[..., 0], runs[..., 1]

        def sums(values: Floats) -> Floats:
            if np.array_equal(first, last):
                return np.asarray(values[first])
            before = np.cumsum(values, axis=0) - values
            return np.asarray(np.round(before[last] - before[first] + values[last], 5))

        return Masses(sums(self.size), sums(self.by_class))

    def __getitem__(self, index: Any) -> "Masses":
        return Masses(np.asarray(self.size[index]), self.by_class[index])


class FuzzyCounter:
    """Counts over a scratch table of positions.

    Survey weights are scaled to add up to the effective sample size, so that a mass is a
    number of rows as far as evidence goes.
    """

    def __init__(self, population: Population, cells: Cells, t_norm: TNorm) -> None:
        self.cells, self.engine, self.t_norm = cells, population.engine, t_norm
        self._classes = population.class_count
        degrees = {f"d{at}": degree for at, degree in enumerate(population.target.degrees)}
        self._fuzzy_classes = len(degrees)
        totals = population.totals
        scale = float(totals.weight.sum() / totals.squares.sum())
        positions = [sql("CAST(:p AS DOUBLE)", p=each) for each in cells.positions(population)]
        query = sql(
            "SELECT :id AS id, cls, :scale * CAST(w AS DOUBLE) AS w, :fields FROM :rows",
            id=self.engine.row_ordinal([]),
            scale=scale,
            fields=[named(each, f"p{axis}") for axis, each in enumerate(positions)]
            + [column(name) for name in (*degrees, *(["y"] if population.target.value else []))],
            rows=population.rows(cells.source_columns, extra=degrees),
        )
        self._table = self.engine.materialise(query)

    @property
    def rows(self) -> Sql:
        """A table of `id`, `cls`, the weight `w`, the positions and the classes' degrees."""
        return aliased(sql("SELECT * FROM :table", table=self._table.copy()))

    def fired(self, premises: Sequence[Premise], rows: Sql | None = None) -> Sql:
        """The rows, once for each `premise` that they meet to a degree `m` above 0."""
        steps = [
            (self.engine.inline_table(edges), np.unique(edges["axis"]).tolist())
            for edges in self.cells.trie(premises)
        ]
        return fuzzy.firing(rows or self.rows, steps, self.t_norm)

    def count(self, premises: Sequence[Premise]) -> Masses:
        """The masses of the premises, in one statement."""
        sums = np.zeros((len(premises), self._classes, 1 + self._fuzzy_classes))
        if premises:
            query = sql(
                "SELECT premise, cls, :sums FROM :fired GROUP BY premise, cls",
                sums=self._sums(column("m")),
                fired=self.fired(premises),
            )
            found = self.engine.matrix(query)
            sums[tuple(found[:, :2].astype(int).T)] = found[:, 2:]
        return self._masses(sums)

    def extend(
        self, premises: Sequence[Premise], alphas: Sequence[float] = (0,), within: float = 0
    ) -> list[Masses]:
        """The masses of every premise with every cell, [premises, cells], in one statement.

        There is a result for each of the `alphas`, in which lower degrees count as 0. Only rows
        that meet the premise to the degree `within` are counted.
        """
        fired = self.fired(premises)
        if within:
            strong = "SELECT * FROM :fired WHERE m >= :within"
            fired = aliased(sql(strong, fired=fired, within=within - fuzzy.SLACK))
        aggregates = [
            aggregate
            for side in ("here", "beyond")
            for alpha in alphas
            for aggregate in self._sums(
                fuzzy.alpha_cut(column(side), alpha) if alpha else column(side)
            )
        ]
        axis_count = len(self.cells.axis_sizes)
        axes = self.engine.inline_table({"axis": np.arange(axis_count)})
        found = self.engine.matrix(fuzzy.by_cell(fired, axes, axis_count, self.t_norm, aggregates))
        premise, cls, axis, cell = found[:, :4].astype(int).T
        measures = (len(alphas), 1 + self._fuzzy_classes)
        sides = found[:, 4:].reshape(-1, 2, *measures)
        sums = np.zeros((len(premises), len(self.cells), self._classes, *measures))
        for side in (0, 1):
            on_axis = (cell >= 0) & (cell + side < self.cells.axis_sizes[axis])
            number = self.cells.axis_starts[axis] + cell + side
            sums[premise[on_axis], number[on_axis], cls[on_axis]] += sides[on_axis, side]
        return [self._masses(sums[..., at, :]) for at in range(len(alphas))]

    def without(self, premise: Premise, alpha: float) -> Self:
        """A counter of the rows that meet the premise to less than `alpha`, or not at all."""
        query = sql(
            "SELECT * FROM :rows WHERE NOT EXISTS (SELECT 1 FROM :covered WHERE covered.id = t.id)",
            rows=self.rows,
            covered=aliased(
                sql(
                    "SELECT id FROM :fired WHERE m >= :alpha",
                    fired=self.fired([premise]),
                    alpha=alpha - fuzzy.SLACK,
                ),
                "covered",
            ),
        )
        rest = copy.copy(self)
        rest._table = self.engine.materialise(query)
        return rest

    def close(self) -> None:
        """Free the table before its scratch scope ends."""
        self.engine.drop(self._table)

    def _sums(self, degree: Sql) -> list[Sql]:
        return fuzzy.sigma_counts(degree, self._fuzzy_classes, self.t_norm)

    def _masses(self, sums: Floats) -> Masses:
        """From sums whose last axes are the crisp class and the aggregates of `_sums`."""
        by_class = sums[..., 1:].sum(axis=-2) if self._fuzzy_classes else sums[..., 0]
        return Masses(sums[..., 0].sum(axis=-1).round(9), by_class.round(9))
