"""A scratch table of each row's position among fuzzy terms, and sums over premises on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy import fuzzy_sql
from subdisc_sql.counting.fuzzy.partitions import FuzzyPartition, PartitionKind
from subdisc_sql.engines.base import Engine
from subdisc_sql.model.conditions import Condition, Conjunction, Operator
from subdisc_sql.queries.build import Sql, aliased, column, named, sql
from subdisc_sql.results.rule_set import TNorm
from subdisc_sql.sources.population import Population


class CellRun(NamedTuple):
    """One cell or, of a partition into ranges, a run of them."""

    first: int
    last: int


Premise = tuple[CellRun, ...]


class Fork(NamedTuple):
    """A premise as its `stem`, and then the cell at one `place` of an `axis`."""

    stem: Premise
    axis: int = fuzzy_sql.NO_AXIS
    place: int = 0


def premise_of(cells: Sequence[int]) -> Premise:
    return tuple(CellRun(cell, cell) for cell in cells)


class FuzzyGrid:
    """Numbers the cells of some partitions, and lays them along axes.

    A partition is one axis, but each ready-made membership column is an axis of its own.
    """

    def __init__(self, partitions: Sequence[FuzzyPartition]) -> None:
        self.partitions = partitions
        self.each = [cell for partition in partitions for cell in partition.cells]
        sizes = [len(partition.cells) for partition in partitions]
        self.spans = [range(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
        self.partition_of = np.repeat(np.arange(len(sizes)), np.array(sizes, dtype=np.int64))
        self.axis_sizes = np.array(
            [
                size
                for each in partitions
                for size in ([1] * len(each.cells) if _is_ready_made(each) else [len(each.cells)])
            ],
            dtype=np.int64,
        )
        self.is_crisp = np.repeat([each.is_crisp for each in partitions], sizes)
        # Each cell's axis, and its place on it.
        self.axis_of = np.repeat(np.arange(len(self.axis_sizes)), self.axis_sizes)
        starts = np.cumsum(self.axis_sizes) - self.axis_sizes
        self.place_of = np.arange(len(self.each)) - starts[self.axis_of]

    def __len__(self) -> int:
        return len(self.each)

    @property
    def source_columns(self) -> list[str]:
        return [name for partition in self.partitions for name in _source_columns(partition)]

    @property
    def terms(self) -> tuple[Condition, ...]:
        return tuple(term for partition in self.partitions for term in partition.terms)

    @cached_property
    def selectors(self) -> Ints:
        """Every cell, and the runs on either side of a cut, as [selectors, first and last]."""
        runs = {(cell, cell) for cell in range(len(self))}
        for partition, span in zip(self.partitions, self.spans, strict=True):
            if partition.kind is PartitionKind.RANGES:
                last = span.start + len(partition.values) - 1
                runs |= {(span.start, end) for end in range(span.start, last)}
                runs |= {(end + 1, last) for end in range(span.start, last)}
        return np.array(sorted(runs), dtype=np.int64)

    def positions(self, population: Population) -> list[Sql]:
        """The position on each axis, as SQL over `population.rows`."""
        return [
            sql(
                "CAST(:p AS SMALLINT)" if partition.is_crisp else "CAST(:p AS DOUBLE)",
                p=_position(partition, population, name),
            )
            for partition in self.partitions
            for name in _source_columns(partition)
        ]

    def conditions(self, premise: Premise) -> Conjunction:
        return tuple(
            condition
            for first, last in premise
            for condition in (
                *(each for each in self.each[first] if each.operator is not Operator.AT_MOST),
                *(each for each in self.each[last] if each.operator is Operator.AT_MOST),
            )
        )

    def premise_with(self, conditions: Conjunction) -> Premise:
        """The cells that make up these conditions, which use a column in one cell at most."""
        by_column = groupby(conditions, key=lambda condition: condition.column)
        return premise_of([self.each.index(tuple(cell)) for _, cell in by_column])

    def used_by(self, premise: Premise) -> list[int]:
        """The partitions that a premise tests."""
        return [int(self.partition_of[selector.first]) for selector in premise]

    def forks(self, premises: Sequence[Premise]) -> list[Fork]:
        """Take apart each premise that differs from another only in its last fuzzy term."""
        split = [
            Fork(each[:-1], *self.cell_range(each[-1])[:2])
            if each and not self.is_crisp[each[-1].first]
            else Fork(each)
            for each in premises
        ]
        siblings = Counter(each[:2] for each in split)
        return [
            fork if siblings[fork[:2]] > 1 else Fork(premise)
            for fork, premise in zip(split, premises, strict=True)
        ]

    def are_crisp(self, axes: Sequence[int]) -> bool:
        return bool(self.is_crisp[np.isin(self.axis_of, axes)].all())

    def cell_range(self, selector: CellRun) -> fuzzy_sql.CellRange:
        low, high = self.place_of[list(selector)].tolist()
        axis, is_crisp = self.axis_of[selector.first], self.is_crisp[selector.first]
        return fuzzy_sql.CellRange(int(axis), low, high, bool(is_crisp))


def _is_ready_made(partition: FuzzyPartition) -> bool:
    return partition.kind is PartitionKind.DEGREES


def _source_columns(partition: FuzzyPartition) -> list[str]:
    if _is_ready_made(partition):
        return [each.term.degree_column or "" for each in partition.terms]
    return [partition.column.name]


def _position(partition: FuzzyPartition, population: Population, name: str) -> Sql:
    cells = len(partition.values)
    if_missing = cells if partition.has_missing else fuzzy_sql.NOWHERE
    if bins := partition.bins:
        without_cell = [fuzzy_sql.NOWHERE] * (bins.missing - cells)
        return bins.code(population.field, [*range(cells), *without_cell, if_missing])
    if _is_ready_made(partition):
        return fuzzy_sql.from_degree(population.field(name))
    peaks = [each.term.peak or 0.0 for each in partition.terms]
    return fuzzy_sql.among_triangles(population.field(name).name, peaks, if_missing)


# From here on, planning a scan for each premise pays.
_FEWEST_ROWS_TO_SCAN = 50_000
# Engines limit how deep a statement may nest, and each scan is one more level.
_MOST_SCANS = 400
_FEWEST_ROWS_TO_MERGE = 5_000

# From a row's degree of membership, the aggregates that are wanted.
Aggregates = Callable[[Sql], list[Sql]]


@dataclass(frozen=True)
class FuzzyRows:
    """Sums degrees of membership over a scratch table of positions.

    `table` has at most `size` rows, with an `id`, `cls`, the weight `w`, a position `p0`,
    `p1`, ... on each axis, and the `amounts`: the degrees `d0`, `d1`, ... of fuzzy classes, or a
    target's `score`.
    """

    engine: Engine
    cells: FuzzyGrid
    t_norm: TNorm
    classes: int
    table: exp.Table
    size: int
    amounts: tuple[str, ...]

    @classmethod
    def of(cls, population: Population, cells: FuzzyGrid, t_norm: TNorm, scale: float) -> Self:
        """Encode the population's rows, with their weights multiplied by `scale`."""
        engine, target, own_id = population.engine, population.target, population.relation.row_id
        degrees = {f"d{at}": degree for at, degree in enumerate(target.degrees)}
        placed = [named(each, f"p{axis}") for axis, each in enumerate(cells.positions(population))]
        amounts = (*degrees, *population.score_fields)
        query = sql(
            "SELECT :id AS id, cls, :scale * CAST(w AS DOUBLE) AS w, :fields FROM :rows",
            # A window would keep the scan on one thread.
            id=column("own_id") if own_id else engine.row_ordinal([], [x.this for x in placed]),
            scale=scale,
            fields=[*placed, *map(column, amounts)],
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
        """Store the rows of a query on `source`, which keeps its columns and may add `amounts`."""
        return replace(
            self, table=self.engine.materialise(query), amounts=(*self.amounts, *amounts)
        )

    def merged_for(self, selectors: Iterable[CellRun]) -> Self:
        """Merge the rows that premises of these crisp selectors cannot tell apart."""
        if self.size < _FEWEST_ROWS_TO_MERGE:
            return self
        ranges = [self.cells.cell_range(each) for each in selectors]
        merged = self.derived(fuzzy_sql.merged(self.source, ranges, self.engine.row_ordinal))
        [(size,)] = self.engine.rows(sql("SELECT count(*) FROM :rows", rows=merged.source))
        return replace(merged, size=int(size))

    def drop(self) -> None:
        """Free the table before its scratch scope ends."""
        self.engine.drop(self.table)

    def degree(self, premise: Premise) -> Sql:
        """The degree to which a row meets a premise."""
        ranges = [self.cells.cell_range(each) for each in premise]
        return fuzzy_sql.firing_degree(ranges, self.t_norm)

    def fired(
        self,
        premises: Sequence[Premise],
        carried: Sequence[str],
        at_least: float = 0,
        **labels: Ints,
    ) -> Sql:
        """Select the rows' `carried` columns, once for each premise that they meet above 0.

        Each comes with its degree `m`, the number of its `premise`, and that one's `labels`.
        """
        labels["premise"] = np.arange(len(premises))
        ranges = [[self.cells.cell_range(each) for each in premise] for premise in premises]
        scans_are_worth_it = self.size >= _FEWEST_ROWS_TO_SCAN and self.engine.has_scratch_tables
        if len(premises) <= (_MOST_SCANS if scans_are_worth_it else 1):
            listed = {name: values.tolist() for name, values in labels.items()}
            query = fuzzy_sql.fired_by_branch(self.source, carried, ranges, listed, self.t_norm)
        else:
            places: dict[fuzzy_sql.CellRange, int] = {}
            picks = np.ones((max(*map(len, premises), 1), len(premises)), dtype=np.int64)
            for at, own in enumerate(ranges):
                picks[: len(own), at] = [places.setdefault(each, len(places) + 2) for each in own]
            table = self.engine.inline_table(
                labels | {f"pick{at}": values for at, values in enumerate(picks)}
            )
            query = fuzzy_sql.fired_by_list(
                self.source, carried, list(places), table, len(picks), self.t_norm
            )
        return aliased(fuzzy_sql.above(query, at_least - fuzzy_sql.SLACK) if at_least else query)

    def by_premise(self, premises: Sequence[Premise], sums: Aggregates) -> Floats:
        """Sum over each premise in one statement, as [premises, classes, sums]."""
        aggregates = sums(column("m"))
        totals = np.zeros((len(premises), self.classes, len(aggregates)))
        if premises:
            query = "SELECT premise, cls, :sums FROM :fired GROUP BY premise, cls"
            fired = self.fired(premises, ["cls", "w", *self.amounts])
            found = self.engine.matrix(sql(query, sums=aggregates, fired=fired))
            totals[tuple(found[:, :2].astype(int).T)] = found[:, 2:]
        return totals

    def by_cell(
        self, premises: Sequence[Premise], pairs: Ints, sums: Aggregates, at_least: float = 0
    ) -> Floats:
        """Sum over premises with each cell of an axis, in one statement.

        `pairs` is [pairs, premise and axis], and the result is [pairs, cells, classes, sums].
        Only rows that meet the premise to the degree `at_least` are counted.
        """
        # A row meets two neighbouring terms at once, so siblings are counted in one pass.
        forks = [Fork(each) for each in premises] if at_least else self.cells.forks(premises)
        families: dict[tuple[Premise, int], int] = {}
        family_of = np.array([families.setdefault(fork[:2], len(families)) for fork in forks])
        places = np.array([fork.place for fork in forks])
        parents, axes = pairs.T
        wanted, wanted_of = np.unique(
            np.column_stack([family_of[parents], axes]), axis=0, return_inverse=True
        )
        keys, values = self._by_family(list(families), wanted, sums, at_least)
        pair, cls, branch, cell = keys.T

        # Spare places at the end take the rows that are in no cell, whose index is below 0,
        # and a spare slot those of the siblings that nobody asked for.
        slot_of = np.full((len(wanted), self.cells.axis_sizes.max() + 4), len(pairs))
        slot_of[wanted_of, places[parents]] = np.arange(len(pairs))
        width = self.cells.axis_sizes[axes].max()
        totals = np.zeros((len(pairs) + 1, width + 4, self.classes, values.shape[-1]))
        for fork_side, side in np.ndindex(*values.shape[1:3]):
            slots = slot_of[pair, branch + fork_side]
            totals[slots, cell + side, cls] += values[:, fork_side, side]
        return totals[slot_of[wanted_of, places[parents]], :width]

    def _by_family(
        self,
        families: Sequence[tuple[Premise, int]],
        wanted: Ints,
        sums: Aggregates,
        at_least: float,
    ) -> tuple[Ints, Floats]:
        """For each `wanted` family and axis, the rows grouped by where they lie on both axes.

        A family is a stem and the axis on which it forks. The keys are (index in `wanted`, class,
        cell on the fork's axis, cell on the other), and the sums are [groups, that cell or the
        next on the fork's axis, the same on the other, sums].
        """
        stems, fork_axes = zip(*families, strict=True)
        axes, forked = np.unique(wanted[:, 1]).tolist(), sorted(set(fork_axes))
        read = sorted({*axes, *forked} - {fuzzy_sql.NO_AXIS})
        carried = ["cls", "w", *self.amounts, *(f"p{axis}" for axis in read)]
        fired = self.fired(stems, carried, at_least, fork=np.array(fork_axes))
        branches = fuzzy_sql.spread(fired, [column("m")], "fork", forked, self.t_norm)
        table = {"pair": np.arange(len(wanted)), "parent": wanted[:, 0], "axis": wanted[:, 1]}
        rows = fuzzy_sql.paired(branches.rows, self.engine.inline_table(table))
        t_norm = None if self.cells.are_crisp(axes) else self.t_norm
        cells = fuzzy_sql.spread(rows, branches.degrees, "axis", axes, t_norm)
        query = sql(
            "SELECT pair, cls, :branch, :cell, :sums FROM :rows GROUP BY 1, 2, 3, 4",
            branch=branches.cell,
            cell=cells.cell,
            sums=[total for degree in cells.degrees for total in sums(degree)],
            rows=cells.rows,
        )
        found = self.engine.matrix(query)
        shape = len(found), len(branches.degrees), 2 if t_norm else 1, len(sums(column("m")))
        return found[:, :4].astype(np.int64), found[:, 4:].reshape(shape)
