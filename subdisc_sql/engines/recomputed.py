"""Working without scratch tables: each statement computes under WITH those that it reads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.dialects.registry import render, traits_of
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, name, named, sql


class _Definition(NamedTuple):
    """A query is written out once, as many statements will hold it."""

    parts: tuple[str, ...]
    reads: frozenset[str]


class RecomputedTables:
    """The queries that stand in for scratch tables.

    An engine may compute one anew wherever a statement names it. So two readings can be matched
    by their rows' numbers only if `row_ordinal` was given the rows' content.
    """

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        # A dropped table stays, since later ones may be made from it.
        self._definitions: dict[str, _Definition] = {}

    def add(self, scratch: exp.Table, query: Sql) -> None:
        """Define a table, or add rows to one that no other reads yet."""
        parts, reads = self._definitions.pop(scratch.name, ((), frozenset[str]()))
        text = render(query, self._dialect)
        self._definitions[scratch.name] = _Definition((*parts, text), reads | {*self._named(query)})

    def defined_in(self, statement: Sql) -> Sql:
        """The statement, with a definition of each table that it reads, directly or not."""
        needed = set(self._named(statement)) if self._definitions else set()
        if not needed:
            return statement
        common: list[Sql] = []
        for scratch, definition in reversed(self._definitions.items()):
            if scratch in needed:
                needed |= definition.reads
                common.insert(0, self._common_table(scratch, definition))
        statement = statement.copy()
        query = next(statement.find_all(exp.Query))
        query.set("with_", exp.With(expressions=[*common, *query.ctes]))
        return statement

    def _named(self, query: Sql) -> Iterator[str]:
        return (each.name for each in query.find_all(exp.Table) if each.name in self._definitions)

    def _common_table(self, scratch: str, definition: _Definition) -> Sql:
        first, *more = definition.parts
        text = " UNION ALL ".join(f"({each})" for each in definition.parts) if more else first
        return exp.CTE(
            this=exp.Var(this=text),
            alias=exp.TableAlias(this=name(scratch)),
            materialized=traits_of(self._dialect).materialises_common_tables or None,
        )


def checksums(source: Sql, columns: Sequence[Column]) -> Sql:
    """Some sums that change when the rows do.

    Floats are summed and not hashed, since a parallel `sum` may vary in its last digits.
    """
    floats = [column(each.name) for each in columns if each.kind is Kind.FLOAT]
    exact = [column(each.name) for each in columns if each.kind not in (Kind.FLOAT, Kind.OTHER)]
    size = "CASE WHEN abs(:x) < 1e308 THEN 1 + ln(1 + abs(:x)) ELSE 0 END"
    fields = [named(sql("1 + abs(:hash % 1009)", hash=call("hash", literal(0), *exact)), "mark")]
    fields += [named(sql(size, x=each), f"size{at}") for at, each in enumerate(floats)]
    return sql(
        "SELECT count(*), :sums FROM :rows",
        sums=[
            sql("COALESCE(sum(CAST(mark AS DOUBLE) * :x), 0)", x=column(each.alias))
            for each in fields
        ],
        rows=aliased(sql("SELECT :fields FROM :source", fields=fields, source=source)),
    )
