"""Counting for learners that refine one rule at a time, on rows that earlier rules left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.counting import cell_statements as cells
from subdisc_sql.engines.base import Engine
from subdisc_sql.features.codebook import Codebook, CodedRule
from subdisc_sql.queries.build import Sql, all_of, column, folded, literal, sql
from subdisc_sql.sources.population import Population

# Rows are grouped by which parents they meet, so each further parent may double the result.
_PARENTS_AT_ONCE = 6
# Every statement repeats the changes not yet written, and writing them copies every row.
_MOST_PENDING_CONDITIONS = 10


@dataclass(frozen=True)
class Sums:
    """`measures` is [1 or 2, ..., groups]: rows and, with `--weight`, their weight.

    Weights are scaled to add up to the effective sample size, so that tests and estimates can
    take them for counts.
    """

    measures: Floats

    @property
    def rows(self) -> Floats:
        return np.asarray(self.measures[0])

    @property
    def weight(self) -> Floats:
        return np.asarray(self.measures[-1])

    def __getitem__(self, index: Any) -> "Sums":
        return Sums(self.measures[(slice(None), *np.index_exp[index])])

    def total(self, *axes: int) -> "Sums":
        return Sums(self.measures.sum(axis=tuple(axis + 1 for axis in axes)))


@dataclass
class CellCounter:
    """The rows still in play, each in one of `groups`. At first the groups are the classes."""

    engine: Engine
    codebook: Codebook
    table: exp.Table
    groups: int
    is_weighted: bool
    _group_terms: list[Sql] = field(default_factory=lambda: [column("g")])
    _filters: list[Sql] = field(default_factory=list)
    _pending_conditions: int = 0
    _owns_table: bool = False

    @classmethod
    def of(cls, population: Population, codebook: Codebook) -> Self:
        """The codebook must have a column."""
        totals, engine = population.totals, population.engine
        scale = float(totals.weight.sum() / totals.squares.sum())
        return cls(
            engine,
            codebook,
            engine.materialise(cells.encoded_rows(population, codebook, scale)),
            groups=population.class_count,
            is_weighted=population.weight is not None,
        )

    @contextmanager
    def branch(self, positive: int | None = None) -> Iterator[Self]:
        """A copy to change freely. Given a `positive` group, that is its 1 and the rest its 0."""
        self.settle()
        copy = replace(self, _owns_table=False)
        if positive is not None:
            copy._group_terms = [cells.either(sql(":g = :c", g=self.group, c=positive), 1)]
            copy.groups = 2
        with self.engine.scratch_scope():
            yield copy

    def remove(self, rule: CodedRule, only_group: int | None = None) -> None:
        covered = cells.meets(self.codebook, rule)
        if only_group is not None:
            covered = all_of([sql(":g = :c", g=self.group, c=only_group), covered])
        self._filters = [*self._filters, cells.negated(covered)]
        self._pending_conditions += len(rule)

    def promote(self, rule: CodedRule) -> None:
        """Move the rule's rows up one group, except those of group 0."""
        is_promoted = all_of(
            [sql(":g > 0", g=self._group_terms[0]), cells.meets(self.codebook, rule)]
        )
        self._group_terms = [*self._group_terms, cells.either(is_promoted, 1)]
        self.groups += 1
        self._pending_conditions += len(rule)

    @property
    def group(self) -> Sql:
        return folded(exp.Add, self._group_terms)

    def by_cell(self, parents: Sequence[CodedRule], copies: Sql | None = None) -> Sums:
        """Each parent's rows as [parents, cells, groups]. `copies` stands in for `n`."""
        self.settle()
        batches = [
            self._by_cell(parents[start : start + _PARENTS_AT_ONCE], copies)
            for start in range(0, len(parents), _PARENTS_AT_ONCE)
        ]
        return Sums(np.concatenate(batches, axis=1))

    def by_first_rule(self, rules: Sequence[CodedRule]) -> Sums:
        """[rules + 1, groups]: the rows that each rule of a list decides, then the rest."""
        [sums] = self.by_keys([(cells.first_met(self.codebook, rules), len(rules) + 1)])
        return sums

    def by_keys(self, keys: Sequence[tuple[Sql, int]], *copies: Sql) -> list[Sums]:
        """Sums as [*keys, groups] for each of `copies`. A key comes with its number of values."""
        shape = (*(size for _, size in keys), self.groups)
        fields = [*(key for key, _ in keys), self.group]
        amounts = [amount for each in copies or [None] for amount in self._amounts(each)]
        found = self.engine.matrix(
            cells.sums_by_keys(self.table, all_of(self._filters), fields, amounts)
        ).T
        sums = np.zeros((len(amounts), *shape))
        sums[(slice(None), *found[: len(shape)].astype(np.intp))] = found[len(shape) :]
        return [Sums(measures) for measures in np.split(sums, len(copies) or 1)]

    def settle(self) -> None:
        """Write the pending changes to a new table, once that is cheaper than repeating them."""
        if self._pending_conditions <= _MOST_PENDING_CONDITIONS:
            return
        stale, kept = self.table, all_of(self._filters)
        self.table = self.engine.materialise(
            cells.kept_rows(stale, kept, self.group, self.codebook, self.is_weighted)
        )
        if self._owns_table:
            self.engine.drop(stale)
        self._group_terms, self._filters = [column("g")], []
        self._pending_conditions, self._owns_table = 0, True

    def _by_cell(self, parents: Sequence[CodedRule], copies: Sql | None) -> Floats:
        tests = [cells.meets(self.codebook, parent) for parent in parents]
        if len(parents) == 1:
            key, kept = self.group, all_of([*self._filters, *tests])
        else:
            bits = [cells.either(test, self.groups << bit) for bit, test in enumerate(tests)]
            key = folded(exp.Add, [*bits, self.group, literal(-self.groups)])
            kept = all_of(self._filters)
        query = cells.sums_by_cell(self.table, kept, key, self._amounts(copies))
        keys, found_cells, *amounts = self.engine.matrix(query).T
        patterns, groups = np.divmod(keys.astype(np.intp) + self.groups, self.groups)
        places = found_cells.astype(np.intp) * self.groups + groups
        size = self.codebook.cell_count * self.groups
        sums = [
            [np.bincount(places, amount * (patterns >> bit & 1), size) for bit in range(len(tests))]
            for amount in amounts
        ]
        return np.array(sums, dtype=np.float64).reshape(len(amounts), len(tests), -1, self.groups)

    def _amounts(self, copies: Sql | None) -> list[Sql]:
        rows = copies.copy() if copies else column("n")
        return [rows, sql(":n * w", n=rows.copy())] if self.is_weighted else [rows]
