"""Histograms of every column inside a rule, for learners that add one condition at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.counting.coded_table import key
from subdisc_sql.counting.histogram_sql import (
    flag,
    kept_rows,
    sums_by_grouping_sets,
    sums_by_keys,
    sums_by_unnesting,
)
from subdisc_sql.counting.histograms.codebook import Codebook, CodedRule
from subdisc_sql.counting.histograms.rule_sql import (
    MARKS_PER_COLUMN,
    bits,
    conjunction,
    distinct_rows,
    first_true,
    meets,
)
from subdisc_sql.engines.base import Engine
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class GroupCounts:
    """Counts by group. `measures` is [1 or 2, ..., groups]: rows and, with `--weight`, weight.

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

    def __getitem__(self, index: Any) -> "GroupCounts":
        return GroupCounts(self.measures[(slice(None), *np.index_exp[index])])

    def total(self, *axes: int) -> "GroupCounts":
        return GroupCounts(self.measures.sum(axis=tuple(axis + 1 for axis in axes)))


@dataclass(frozen=True)
class Overlaps:
    """Sums by code and group, kept apart by which of a few tests the rows pass.

    Each entry has the tests passed as bits in `patterns`, a place in an array of the `shape`
    [codes, groups], and a column of `measures`.
    """

    patterns: Ints
    places: Ints
    measures: Floats
    shape: tuple[int, int]

    def passing(self, tests: Iterable[int]) -> GroupCounts:
        """The rows that pass all the tests at these positions, as [1, codes, groups]."""
        wanted = sum(1 << position for position in set(tests))
        kept = self.patterns & wanted == wanted
        size = self.shape[0] * self.shape[1]
        sums = [np.bincount(self.places, measure * kept, size) for measure in self.measures]
        return GroupCounts(np.array(sums, dtype=np.float64).reshape(-1, 1, *self.shape))


# Rows are grouped by which tests they pass, so each further test may double the result.
TESTS_AT_ONCE = 6
# From so many rows on, grouping sets repay the time that it takes to plan them.
MANY_ROWS = 40_000
# Every statement repeats the changes not yet written, and writing them copies every row.
_MOST_PENDING_CONDITIONS = 10


@dataclass
class HistogramCounter:
    """Counts histograms of the rows still in play, each of which is in one of `groups`.

    At first the groups are the classes, and there are `size` rows. If it `is_by_unit`, only rows
    of one unit are merged, and `h` is the unit's hash.
    """

    engine: Engine
    codebook: Codebook
    table: exp.Table
    size: int
    groups: int
    is_weighted: bool
    is_by_unit: bool = False
    _group_terms: tuple[str, ...] = ("g",)
    _filters: tuple[str, ...] = ()
    _marks: Mapping[str, str] = field(default_factory=dict)
    _pending_conditions: int = 0
    _owns_table: bool = False

    @classmethod
    def of(cls, population: Population, codebook: Codebook, *, by_unit: bool = False) -> Self:
        """Encode the population. The codebook must have a column."""
        engine, unit = population.engine, population.unit if by_unit else None
        return cls(
            engine,
            codebook,
            engine.materialise(distinct_rows(population, codebook, unit).query),
            population.size,
            groups=population.class_count,
            is_weighted=population.weight is not None,
            is_by_unit=unit is not None,
        )

    @contextmanager
    def branch(self, positive: int | None = None) -> Iterator[Self]:
        """Give a copy to change freely. A `positive` group becomes its 1, and the rest its 0."""
        self.settle()
        copy = replace(self, _owns_table=False)
        if positive is not None:
            copy._group_terms, copy.groups = (flag(f"{self._group} = {positive}"),), 2
        with self.engine.scratch_scope():
            yield copy

    def covered(self, rule: CodedRule, *, only_positives: bool = False) -> str:
        """Write a test for the rule's rows. The positives are those outside group 0."""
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
        batches = batched([self.covered(rule) for rule in rules], MARKS_PER_COLUMN)
        self._marks = {f"m{at}": " + ".join(bits(tests)) for at, tests in enumerate(batches)}

    def overlaps(
        self, within: str, rules: Sequence[CodedRule], rows: float, copies: str = "n"
    ) -> Overlaps:
        """Count the rows `within` a test, about so many, by which of the `rules` they meet.

        `copies` is how many times each counts.
        """
        group = " + ".join(
            [*bits([self.covered(rule) for rule in rules], self.groups), self._group]
        )
        form = sums_by_grouping_sets if rows >= MANY_ROWS else sums_by_unnesting
        kept = conjunction([within, *self._filters])
        query = form(self.table, kept, group, self._amounts(copies), self._keys)
        found = self.engine.matrix(query).T
        keys, codes = found[:2].astype(np.int64)
        patterns, groups = np.divmod(keys, self.groups)
        shape = self.codebook.code_count, self.groups
        return Overlaps(patterns, codes * self.groups + groups, found[2:], shape)

    def by_first_rule(self, rules: Sequence[CodedRule]) -> GroupCounts:
        """Count the rows that each rule of a list decides, then the rest: [rules + 1, groups]."""
        first = first_true([self.covered(rule) for rule in rules])
        [sums] = self.by_keys([(first, len(rules) + 1)], "n")
        return sums

    def by_keys(self, keys: Sequence[tuple[str, int]], *copies: str) -> list[GroupCounts]:
        """Sum as [*keys, groups] for each of `copies`. A key comes with its number of values."""
        shape = (*(size for _, size in keys), self.groups)
        fields = [*(each for each, _ in keys), self._group]
        amounts = [amount for each in copies for amount in self._amounts(each)]
        query = sums_by_keys(self.table, conjunction(self._filters), fields, amounts)
        found = self.engine.matrix(query).T
        sums = np.zeros((len(amounts), *shape))
        sums[(slice(None), *found[: len(shape)].astype(np.intp))] = found[len(shape) :]
        return [GroupCounts(measures) for measures in np.split(sums, len(copies))]

    def settle(self) -> None:
        """Write the pending changes, once that is cheaper than repeating them."""
        if self._pending_conditions > _MOST_PENDING_CONDITIONS:
            self.write()

    def write(self, **extra: str) -> None:
        """Copy the rows in play to a new table, with `extra` columns that last until the next."""
        carried = ["n", "h", *self._keys, *(["w"] if self.is_weighted else [])]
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
    def _keys(self) -> list[str]:
        return [key(position) for position in range(len(self.codebook.columns))]

    def _amounts(self, copies: str) -> list[str]:
        return [copies, f"({copies}) * w"] if self.is_weighted else [copies]


class BeamCounter:
    """Counts rules by code, on `rows` that must change through this object alone.

    Every search starts with the empty rule and much the same rules of one condition, which cover
    the most rows. When a few rows leave, their counts are subtracted, and the rest not taken again.
    """

    def __init__(self, rows: HistogramCounter) -> None:
        self.rows = rows
        self._kept: dict[CodedRule, Floats] = {}

    def histograms(self, parents: Mapping[CodedRule, float]) -> GroupCounts:
        """Count each parent as [parents, codes, groups]. It comes with about how many rows."""
        self.rows.settle()
        counts = dict(self._kept)
        unknown = [rule for rule in parents if rule not in counts]
        for batch in batched(unknown, TESTS_AT_ONCE):
            # An engine applies the conditions that all share as it reads, which is far quicker.
            shared = tuple(each for each in batch[0] if all(each in rule for rule in batch))
            rests = [tuple(each for each in rule if each not in shared) for rule in batch]
            within = (
                f"{self.rows.covered(shared)} AND ({' OR '.join(map(self.rows.covered, rests))})"
            )
            found = self._counted(within, rests, sum(parents[rule] for rule in batch))
            counts.update(zip(batch, found, strict=True))
        if max(map(len, parents)) <= 1:
            # The empty rule needs no test. The others, the latest first, fill one statement.
            latest = list(dict.fromkeys([(), *parents, *self._kept]))[: 1 + TESTS_AT_ONCE]
            self._kept = {rule: counts[rule] for rule in latest if rule in counts}
        return GroupCounts(np.concatenate([counts[rule] for rule in parents], axis=1))

    def remove(self, rule: CodedRule, *, only_positives: bool = False) -> None:
        leaving = self.rows.covered(rule, only_positives=only_positives)
        parts = self._counted(leaving, list(self._kept), size=0)
        for kept, part in zip(list(self._kept), parts, strict=True):
            rest = self._kept[kept] - part
            # Subtracting weights leaves rounding errors where there are no rows.
            self._kept[kept] = np.where(rest[0] > 0, rest, 0)
        self.rows.remove(rule, only_positives=only_positives)

    def promote(self, rule: CodedRule) -> None:
        """Move the rule's positives up one group. They are too many to correct kept counts for."""
        self._kept = {}
        self.rows.promote(rule)

    def _counted(self, within: str, rules: Sequence[CodedRule], size: float) -> list[Floats]:
        """Each rule's share of the rows `within` a test, which are about so many."""
        tested = [rule for rule in rules if rule]
        found = self.rows.overlaps(within, tested, size)
        return [found.passing([tested.index(rule)] if rule else []).measures for rule in rules]
