"""Counting for learners that refine one rule at a time, on rows that earlier rules left."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.counting.cell_encoding import encoded_rows
from subdisc_sql.counting.cell_statements import (
    MARKS_PER_COLUMN,
    kept_rows,
    sums_by_grouping_sets,
    sums_by_keys,
    sums_by_unnesting,
)
from subdisc_sql.counting.cell_sums import Overlaps, Sums
from subdisc_sql.counting.cell_tests import bits, conjunction, first_true, flag, meets
from subdisc_sql.engines.base import Engine
from subdisc_sql.features.codebook import Codebook, CodedRule
from subdisc_sql.sources.population import Population

# Rows are grouped by which tests they pass, so each further test may double the result.
TESTS_AT_ONCE = 6
# From so many rows on, grouping sets repay the time that it takes to plan them.
MANY_ROWS = 40_000
# Every statement repeats the changes not yet written, and writing them copies every row.
_MOST_PENDING_CONDITIONS = 10


@dataclass
class CellCounter:
    """The rows still in play, each in one of `groups`. At first the groups are the classes.

    `size` is how many rows there were at first.
    """

    engine: Engine
    codebook: Codebook
    table: exp.Table
    size: int
    groups: int
    is_weighted: bool
    _group_terms: tuple[str, ...] = ("g",)
    _filters: tuple[str, ...] = ()
    _marks: Mapping[str, str] = field(default_factory=dict)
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
            engine.materialise(encoded_rows(population, codebook, scale)),
            population.size,
            groups=population.class_count,
            is_weighted=population.weight is not None,
        )

    @contextmanager
    def branch(self, positive: int | None = None) -> Iterator[Self]:
        """A copy to change freely. Given a `positive` group, that is its 1 and the rest its 0."""
        self.settle()
        copy = replace(self, _owns_table=False)
        if positive is not None:
            copy._group_terms, copy.groups = (flag(f"{self._group} = {positive}"),), 2
        with self.engine.scratch_scope():
            yield copy

    def covered(self, rule: CodedRule, *, only_positives: bool = False) -> str:
        """A test for the rule's rows. The positives are those outside group 0."""
        test = meets(self.codebook, rule)
        return f"{self._group_terms[0]} > 0 AND {test}" if only_positives else test

    def remove(self, rule: CodedRule, *, only_positives: bool = False) -> None:
        self._filters += (f"NOT ({self.covered(rule, only_positives=only_positives)})",)
        self._pending_conditions += len(rule)

    def promote(self, rule: CodedRule) -> None:
        """Move the rule's positives up one group."""
        self._group_terms += (flag(self.covered(rule, only_positives=True)),)
        self.groups += 1
        self._pending_conditions += len(rule)

    def mark(self, rules: Sequence[CodedRule]) -> None:
        """From the next `write` on, have each row carry which of these rules it meets."""
        tests, step = [self.covered(rule) for rule in rules], MARKS_PER_COLUMN
        self._marks = {
            f"m{place}": " + ".join(bits(tests[start : start + step]))
            for place, start in enumerate(range(0, len(tests), step))
        }

    def overlaps(
        self, within: str, rules: Sequence[CodedRule], rows: float, copies: str = "n"
    ) -> Overlaps:
        """The rows `within` a test, about so many, by which of the `rules` they meet.

        `copies` is how many times each counts.
        """
        key = " + ".join([*bits([self.covered(rule) for rule in rules], self.groups), self._group])
        form = sums_by_grouping_sets if rows >= MANY_ROWS else sums_by_unnesting
        kept = conjunction([within, *self._filters])
        query = form(self.table, kept, key, self._amounts(copies), self._cells)
        found = self.engine.matrix(query).T
        keys, cells = found[:2].astype(np.int64)
        patterns, groups = np.divmod(keys, self.groups)
        shape = self.codebook.cell_count, self.groups
        return Overlaps(patterns, cells * self.groups + groups, found[2:], shape)

    def by_first_rule(self, rules: Sequence[CodedRule]) -> Sums:
        """[rules + 1, groups]: the rows that each rule of a list decides, then the rest."""
        first = first_true([self.covered(rule) for rule in rules])
        [sums] = self.by_keys([(first, len(rules) + 1)], "n")
        return sums

    def by_keys(self, keys: Sequence[tuple[str, int]], *copies: str) -> list[Sums]:
        """Sums as [*keys, groups] for each of `copies`. A key comes with its number of values."""
        shape = (*(size for _, size in keys), self.groups)
        fields = [*(key for key, _ in keys), self._group]
        amounts = [amount for each in copies for amount in self._amounts(each)]
        query = sums_by_keys(self.table, conjunction(self._filters), fields, amounts)
        found = self.engine.matrix(query).T
        sums = np.zeros((len(amounts), *shape))
        sums[(slice(None), *found[: len(shape)].astype(np.intp))] = found[len(shape) :]
        return [Sums(measures) for measures in np.split(sums, len(copies))]

    def settle(self) -> None:
        """Write the pending changes, once that is cheaper than repeating them."""
        if self._pending_conditions > _MOST_PENDING_CONDITIONS:
            self.write()

    def write(self, **extra: str) -> None:
        """Copy the rows in play to a new table, with `extra` columns that last until the next."""
        carried = ["n", "h", *self._cells, *(["w"] if self.is_weighted else [])]
        fields = {"g": self._group, **{name: name for name in carried}, **self._marks, **extra}
        stale = self.table
        self.table = self.engine.materialise(kept_rows(stale, conjunction(self._filters), fields))
        if self._owns_table:
            self.engine.drop(stale)
        self._group_terms, self._filters = ("g",), ()
        self._marks = {name: name for name in self._marks}
        self._pending_conditions, self._owns_table = 0, True

    @property
    def _group(self) -> str:
        return " + ".join(self._group_terms)

    @property
    def _cells(self) -> list[str]:
        return [f"k{position}" for position in range(len(self.codebook.columns))]

    def _amounts(self, copies: str) -> list[str]:
        return [copies, f"({copies}) * w"] if self.is_weighted else [copies]
