"""Rows into and out of the rule tables, on any engine."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlglot import exp

from subdisc_sql.engines.base import STORE_SCHEMA, Engine
from subdisc_sql.errors import EngineError, InputError, StoreError
from subdisc_sql.queries.build import Sql, all_of, column, literal, name, sql
from subdisc_sql.sources.databases import open_engine
from subdisc_sql.store.files import open_file
from subdisc_sql.store.location import Store, store_file
from subdisc_sql.store.schema import create_tables

Row = dict[str, Any]

FORMAT_VERSION = 1
_ROWS_PER_INSERT = 2_000


class RuleTables:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def exist(self) -> bool:
        """Whether the database holds a store. One of a newer format is refused."""
        meta = self.engine.find_table([STORE_SCHEMA, "meta"])
        if meta is None:
            return False
        [(found,)] = self.engine.rows(sql("SELECT max(format_version) FROM :meta", meta=meta))
        if found is not None and found > FORMAT_VERSION:
            raise StoreError(
                f"The store {self.engine.location} has format {found}, but this release reads "
                f"format {FORMAT_VERSION}: upgrade subdisc, or name another store with --store."
            )
        return found is not None

    def select(self, table: str, *columns: str, **wanted: str) -> list[Row]:
        """The rows that have the wanted values, in no order, with these columns or else all."""
        names = columns or [each.name for each in self.engine.columns(self._table(table))]
        query = sql(
            "SELECT :fields FROM :table WHERE :tests",
            fields=[column(each) for each in names],
            table=self._table(table),
            tests=all_of([sql(":x = :y", x=column(key), y=literal(wanted[key])) for key in wanted]),
        )
        return [dict(zip(names, row, strict=True)) for row in self.engine.rows(query)]

    def insert(self, table: str, rows: Sequence[Row], **shared: str) -> None:
        """Add rows that all have the same keys. The `shared` values go into each."""
        if not rows:
            return
        names = [*shared, *rows[0]]
        as_queries = _as_json if self.engine.inserts_from_json else _as_values
        for query in as_queries([(*shared.values(), *row.values()) for row in rows]):
            target = exp.Schema(this=self._table(table), expressions=[*map(name, names)])
            self.engine.execute(exp.Insert(this=target, expression=query))

    def _table(self, table: str) -> exp.Table:
        return self.engine.qualified(STORE_SCHEMA, table)


@contextmanager
def reading(store: Store) -> Iterator[RuleTables]:
    with _open(store, write=False) as engine:
        tables = RuleTables(engine)
        if not tables.exist():
            raise InputError(
                f"There are no rule tables in {engine.location}. "
                "Mine first, or name another store with --store."
            )
        yield tables


@contextmanager
def writing(store: Store) -> Iterator[RuleTables]:
    """The rule tables, made if need be, for one writer and one transaction."""
    with _open(store, write=True) as engine:
        try:
            engine.lock_store()
            tables = RuleTables(engine)
            is_new = not tables.exist()
            with engine.transaction():
                if is_new:
                    create_tables(engine)
                yield tables
        except (EngineError, InputError) as error:
            raise StoreError(f"Cannot write to the store {engine.location}: {error}") from error


def _open(store: Store, *, write: bool) -> AbstractContextManager[Engine]:
    path = store_file(store)
    return open_engine(store, write=write) if path is None else open_file(path, write=write)


def _as_json(rows: Sequence[Sequence[Any]]) -> Iterator[Sql]:
    """One short statement, however many rows and columns there are."""
    yield sql(
        "SELECT r.* FROM (SELECT unnest(from_json(:records, :types)) AS r) AS records",
        records=literal(json.dumps([dict(enumerate(row)) for row in rows], default=str)),
        types=literal(json.dumps([dict.fromkeys(range(len(rows[0])), "VARCHAR")])),
    )


def _as_values(rows: Sequence[Sequence[Any]]) -> Iterator[Sql]:
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        batch = rows[start : start + _ROWS_PER_INSERT]
        yield exp.Values(expressions=[exp.Tuple(expressions=[*map(literal, row)]) for row in batch])
