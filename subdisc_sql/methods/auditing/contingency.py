"""Contingency tables: the classes of the rows that share a value or range of some columns."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.bins import Binning, Bins
from subdisc_sql.counting.coded_table import CodedTable, key
from subdisc_sql.counting.features.cuts import typed_value
from subdisc_sql.counting.features.profile_sql import as_category, as_number
from subdisc_sql.model.conditions import Conjunction, Equals, Field, IsMissing
from subdisc_sql.queries.build import Sql, aliased, case, column, literal, named, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Target

# Up to here, planning a statement for each table takes longer than counting it.
_STACKED_ROWS = 50_000
_MOST_STACKED = 256
DAY = 86_400

# The positions of the one or two factors of a table.
Places = tuple[int, ...]
# A cell's code under each of them.
Codes = tuple[Any, ...]


@dataclass(frozen=True)
class Factor:
    """A side of a contingency table: a column by its `bins` or, without any, by value.

    `levels` is about how many different codes there are. Values of fewer than `least_rows` rows
    are counted, but stay in the database. With a `prefix`, so many characters are the value.
    A part of a column, such as its weekday or one of its words, names that as its `whole`.
    One that `is_position` reads a row's place in its file, and no released column.
    Ranges that were cut from a histogram come with their `table`, for the `target` that it counted.
    """

    column: Column
    levels: int
    bins: Bins | None = None
    least_rows: int = 1
    prefix: int = 0
    whole: str | None = None
    is_position: bool = False
    table: "Contingency | None" = field(default=None, compare=False)
    target: Target | None = field(default=None, compare=False)

    @classmethod
    def of(cls, bins: Bins) -> "Factor":
        return cls(bins.column, bins.count, bins)

    @property
    def released(self) -> str:
        """The name of the released column that it reads."""
        return self.whole or self.column.name

    @property
    def title(self) -> str:
        name = self.column.name
        return f"the first {self.prefix} characters of {name}" if self.prefix else name

    @property
    def code_type(self) -> str:
        """Codes of one type can share a column of a result."""
        if self.bins:
            return "bin"
        is_text = self.prefix or self.column.kind is Kind.TEXT
        return Kind.TEXT if is_text else self.column.type_name

    def code(self, read: Field) -> Sql:
        """SQL for a row's bin or value. It is NULL where the column is missing."""
        if self.bins:
            return self.bins.code(read, [*range(self.bins.missing), None])
        value = read(self.column.name)
        if self.prefix:
            return sql("substring(CAST(:x AS TEXT), 1, :length)", x=value, length=self.prefix)
        return as_category(value, self.column.kind)

    def conditions(self, code: Any) -> Conjunction:
        """The rows with this code. Empty if no condition describes them."""
        name, kind = self.column.name, self.column.kind
        if self.bins:
            return self.bins.conditions(self.bins.missing if code is None else code)
        if code is None:
            return (IsMissing(name, kind),)
        if not kind.is_temporal:
            return (Equals(name, kind, code),)
        return (Equals(name, kind, typed_value(code, kind)),) if math.isfinite(code) else ()


@dataclass(frozen=True)
class Contingency:
    """The rows of each class in each cell of a table.

    `counts` is [cells, classes]. Cells with the same counts share a row, `repeats` times.
    That is all it takes to judge a table, so a column's values stay in the database.
    """

    counts: Floats
    repeats: Floats

    @property
    def cells(self) -> int:
        return int(self.repeats.sum())


def tabulate(
    population: Population, factors: Sequence[Factor], tables: Sequence[Places]
) -> list[Contingency]:
    """The table of the one or two `factors` at each of these places."""
    found: dict[Places, Contingency] = {}
    by_types = defaultdict(list)
    for places in tables:
        first = factors[places[0]]
        if len(places) == 1 and first.table and first.target is population.target:
            found[places] = first.table
        else:
            by_types[tuple(factors[at].code_type for at in places)].append(places)
    step = _MOST_STACKED if len(tables) > 1 and population.size <= _STACKED_ROWS else 1
    with population.engine.scratch_scope():
        # Pairs use each code many times, so those are worked out once.
        is_reused = any(len(places) > 1 for places in tables)
        shared = is_reused and _coded(population, factors, tables).materialised()
        for batch in (each for alike in by_types.values() for each in batched(alike, step)):
            coded = shared or _coded(population, factors, batch)
            found.update(zip(batch, _counted(population, coded.source, batch), strict=True))
    return [found[places] for places in tables]


def named_cells(population: Population, *factors: Factor) -> tuple[list[Codes], Floats]:
    """The cells of one table that may be named: their codes, and counts as [cells, classes]."""
    places = tuple(range(len(factors)))
    coded = _coded(population, factors, [places])
    keys = [column(each) for each in coded.keys]
    cells = _by_class(population, coded.source, keys)
    rows = population.engine.rows(
        sql(
            "SELECT :fields FROM :cells WHERE size >= :least",
            fields=[*keys, *_class_counts(population)],
            cells=cells,
            least=max(each.least_rows for each in factors),
        )
    )
    # Sorted, so that ties do not depend on the order in which the engine answers.
    rows.sort(key=lambda row: [(code is None, code) for code in row[: len(keys)]])
    counts = np.array([row[len(keys) :] for row in rows], dtype=np.float64)
    return [row[: len(keys)] for row in rows], counts.reshape(-1, population.class_count)


def count_by_bin(population: Population, bins: Bins) -> Floats:
    """Count the rows as [bins, classes]."""
    coded = CodedTable.of(population, Binning([bins])).merged(["cls"], {"size": sql("count(*)")})
    query = sql("SELECT k0, cls, size FROM :rows", rows=coded.source)
    numbers, classes, sizes = population.engine.matrix(query).T
    counts = np.zeros((bins.count, population.class_count))
    counts[numbers.astype(int), classes.astype(int)] = sizes
    return counts


def shares_class_with_cell(population: Population, factor: Factor) -> Sql:
    """The condition that a row's code is also that of other rows, all of its own class."""
    query = (
        ":code IN (SELECT k0 FROM :coded GROUP BY k0 HAVING count(*) > 1 AND min(cls) = max(cls))"
    )
    coded = _coded(population, [factor], [(0,)]).source
    return sql(query, code=factor.code(column), coded=coded)


def _coded(
    population: Population, factors: Sequence[Factor], tables: Sequence[Places]
) -> CodedTable:
    """Each row's class, and its code under each factor that the tables use."""
    used = {at: factors[at] for places in tables for at in places}
    codes = {at: each.code(population.field) for at, each in used.items()}
    names = (each.column.name for each in used.values())
    return CodedTable.of_codes(population, codes, names).select({"cls": column("cls")})


def _counted(population: Population, coded: Sql, batch: Sequence[Places]) -> list[Contingency]:
    """Count some tables in one statement, for which each row is repeated once for each."""
    sides = dict(zip(("a", "b"), np.array(batch).T, strict=False))
    keys = [named(_code_at(side, places), f"{side}_code") for side, places in sides.items()]
    stacked = sql("SELECT 0 AS item, cls, :keys FROM :coded", keys=keys, coded=coded)
    if len(batch) > 1:
        wanted = population.engine.inline_table({"item": np.arange(len(batch)), **sides})
        query = "SELECT item, cls, :keys FROM :coded CROSS JOIN :wanted"
        stacked = sql(query, keys=keys, coded=coded, wanted=aliased(wanted, "wanted"))
    names = ["item", *(each.alias for each in keys)]
    found = population.engine.matrix(
        sql(
            "SELECT item, count(*), :counts FROM :cells GROUP BY item, :counts",
            counts=_class_counts(population),
            cells=_by_class(population, aliased(stacked), list(map(column, names))),
        )
    )
    # Sorted, so that sums do not depend on the order in which the engine answers.
    found = found[np.lexsort(found.T[::-1])]
    parts = np.split(found, np.searchsorted(found[:, 0], range(1, len(batch))))
    return [Contingency(part[:, 2:], part[:, 1]) for part in parts]


def _code_at(side: str, places: Ints) -> Sql:
    codes = [(literal(at), column(key(at))) for at in np.unique(places).tolist()]
    return case(codes[:-1], codes[-1][1], subject=column(side))


def _by_class(population: Population, rows: Sql, keys: Sequence[Sql]) -> Sql:
    """One row for each value of the `keys`, with its `size` and its `_class_counts`."""
    counts = [
        named(sql("sum(CASE WHEN cls = :at THEN n ELSE 0 END)", at=at), each.name)
        for at, each in enumerate(_class_counts(population))
    ]
    query = """SELECT :keys, sum(n) AS size, :counts
               FROM (SELECT :keys, cls, count(*) AS n FROM :rows GROUP BY :keys, cls) AS t
               GROUP BY :keys"""
    return aliased(sql(query, keys=keys, counts=counts, rows=rows))


def _class_counts(population: Population) -> list[Sql]:
    return [column(f"n{at}") for at in range(population.class_count)]


def quantity(source: Column) -> Sql:
    """An ordered column as a double. Dates and times count in days."""
    value = sql("CAST(:x AS DOUBLE)", x=as_number(column(source.name), source.kind))
    return sql(":x / :day", x=value, day=float(DAY)) if source.kind.is_temporal else value
