"""Contingency tables: the classes of the rows that share a value or range of some columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.queries.build import Sql, aliased, case, column, literal, named, sql
from subdisc_sql.rules.columns import Column, Kind
from subdisc_sql.rules.conditions import Condition, Conjunction, Operator
from subdisc_sql.rules.values import Value
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Coding:
    """A column by the ranges that `cuts` part or, with None, by value. Missing is its own code.

    `codes` is about how many different codes there are.
    """

    column: Column
    cuts: tuple[Value, ...] | None
    codes: int

    def code(self, value: Sql) -> Sql:
        if self.cuts is None:
            return sql("CAST(:x AS TEXT)", x=value) if self.column.kind is Kind.TEXT else value
        ranges = [
            (sql(":x <= :cut", x=value, cut=literal(cut)), literal(index))
            for index, cut in enumerate(self.cuts)
        ]
        return case([*ranges, (sql(":x IS NOT NULL", x=value), literal(len(self.cuts)))])

    def conditions(self, code: Any) -> Conjunction:
        """The rows with this code. Empty if no condition can say that a value is just present."""
        tests: list[tuple[Operator, Value | None]]
        if code is None:
            tests = [(Operator.MISSING, None)]
        elif self.cuts is None:
            tests = [(Operator.EQUALS, code)]
        else:
            tests = [(Operator.ABOVE, cut) for cut in self.cuts[max(code - 1, 0) : code]]
            tests += [(Operator.AT_MOST, cut) for cut in self.cuts[code : code + 1]]
        return tuple(Condition(self.column.name, self.column.kind, *test) for test in tests)


@dataclass(frozen=True)
class Contingency:
    """`counts` is [cells, classes]; `codes` holds each cell's code for each of the `codings`."""

    codings: tuple[Coding, ...]
    codes: list[tuple[Any, ...]]
    counts: Floats


def count_values(population: Population, name: str) -> tuple[int, int]:
    """How many different values a column has, and in how many rows it has one."""
    query = "SELECT count(DISTINCT :x), count(:x) FROM :rows"
    [(distinct, present)] = population.engine.rows(
        sql(query, x=population.field(name), rows=population.rows([name]))
    )
    return int(distinct), int(present)


def tabulate(population: Population, coding: Coding) -> Contingency:
    return _grouped(population, aliased(_coded(population, [coding])), (coding,), [0])


def tabulate_pairs(
    population: Population, codings: Sequence[Coding], pairs: Sequence[tuple[int, int]]
) -> Iterator[Contingency]:
    """The table of each pair of `codings`, which are worked out once for all pairs."""
    if not pairs:
        return
    with population.engine.scratch_scope():
        coded = population.engine.materialise(_coded(population, codings))
        for first, second in pairs:
            yield _grouped(population, coded, (codings[first], codings[second]), [first, second])


def _coded(population: Population, codings: Sequence[Coding]) -> Sql:
    codes = [
        named(coding.code(population.field(coding.column.name)), f"k{place}")
        for place, coding in enumerate(codings)
    ]
    rows = population.rows(coding.column.name for coding in codings)
    return sql("SELECT cls, :codes FROM :rows", codes=codes, rows=rows)


def _grouped(
    population: Population, coded: Sql, codings: tuple[Coding, ...], places: Sequence[int]
) -> Contingency:
    keys = [column(f"k{place}") for place in places]
    query = "SELECT cls, count(*), :keys FROM :coded GROUP BY cls, :keys"
    found = population.engine.rows(sql(query, keys=keys, coded=coded))
    # Sorted, so that sums and ties do not depend on the order in which the engine answers.
    codes = sorted(
        {row[2:] for row in found}, key=lambda cell: [(code is None, code) for code in cell]
    )
    index = {cell: at for at, cell in enumerate(codes)}
    counts = np.zeros((len(codes), population.class_count))
    for row in found:
        counts[index[row[2:]], row[0]] = row[1]
    return Contingency(codings, codes, counts)
