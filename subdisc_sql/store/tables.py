"""Reading and adding rows of the rule tables, on any engine."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.engines.base import STORE_SCHEMA, Engine
from subdisc_sql.errors import StoreError
from subdisc_sql.queries.build import Sql, all_of, column, literal, name, sql
from subdisc_sql.store.rows import Row
from subdisc_sql.store.schema import FORMAT_VERSION

# Trino takes a million, and casts and quotes add to what is counted here.
_CHARACTERS_PER_INSERT = 300_000


class RuleTables:
    """The store in one database. `version` is its format, or 0 if there is no store yet."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.version = 0
        if meta := engine.find_table([STORE_SCHEMA, "meta"]):
            query = sql("SELECT COALESCE(max(format_version), 0) FROM :meta", meta=meta)
            [(self.version,)] = engine.rows(query)
        if self.version > FORMAT_VERSION:
            raise StoreError(
                f"The store {engine.location} has format {self.version}, but this release reads "
                f"format {FORMAT_VERSION}: upgrade subdisc, or name another store with --store."
            )

    def columns(self, table: str) -> list[str]:
        """The columns that a table has in this database."""
        return [each.name for each in self.engine.columns(self.named(table))]

    def select(self, table: str, columns: Collection[str], **wanted: str) -> list[Row]:
        """These columns of the rows that have the wanted values, in no order."""
        query = sql(
            "SELECT :fields FROM :table WHERE :tests",
            fields=[column(each) for each in columns],
            table=self.named(table),
            tests=all_of([sql(":x = :y", x=column(key), y=literal(wanted[key])) for key in wanted]),
        )
        return [dict(zip(columns, row, strict=True)) for row in self.engine.rows(query)]

    def insert(self, table: str, rows: Sequence[Row], **shared: str) -> None:
        """Add rows that all have the same keys. The `shared` values go into each."""
        if not rows:
            return
        names = [*shared, *rows[0]]
        as_queries = _as_json if self.engine.inserts_from_json else _as_values
        for query in as_queries([(*shared.values(), *row.values()) for row in rows]):
            target = exp.Schema(this=self.named(table), expressions=[*map(name, names)])
            self.engine.execute(exp.Insert(this=target, expression=query))

    def named(self, table: str) -> exp.Table:
        return self.engine.qualified(STORE_SCHEMA, table)


def _as_json(rows: Sequence[Sequence[Any]]) -> Iterator[Sql]:
    """One short statement, however many rows and columns there are."""
    yield sql(
        "SELECT r.* FROM (SELECT unnest(from_json(:records, :types)) AS r) AS records",
        records=literal(json.dumps([dict(enumerate(row)) for row in rows], default=str)),
        types=literal(json.dumps([dict.fromkeys(range(len(rows[0])), "VARCHAR")])),
    )


def _as_values(rows: Sequence[Sequence[Any]]) -> Iterator[Sql]:
    longest = max(len(repr(row)) for row in rows)
    for batch in batched(rows, max(_CHARACTERS_PER_INSERT // longest, 1)):
        yield exp.Values(expressions=[exp.Tuple(expressions=[*map(literal, row)]) for row in batch])
