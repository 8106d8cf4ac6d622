"""The rule tables on any engine: opening, creating and upgrading them, and their rows."""

import json
import os
import pkgutil
import random
import re
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.engines.base import STORE_SCHEMA, Engine
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import EngineError, InputError, StoreError
from subdisc_sql.queries.build import Sql, all_of, column, literal, name, sql
from subdisc_sql.sources.databases import is_duckdb_file, open_engine
from subdisc_sql.store import Store, store_file

Row = dict[str, Any]

# Each script in `sql/` adds one format's tables and views to those of the scripts before it.
_SCRIPTS = ("schema.sql", "schema_2.sql")
FORMAT_VERSION = len(_SCRIPTS)
LOCK_WAIT_SECONDS = 8.0

# Every DuckDB from 1.2 on can open the file, and a small store takes kilobytes, not megabytes.
_FILE_FORMAT = "STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384"
# A run has so few rows that threads and compression cost more than they save.
_WRITING: dict[str, Any] = {"threads": 1, "force_compression": "uncompressed"}
# DuckDB's lock keeps out other processes, but not other threads.
_one_thread_at_a_time = threading.RLock()


class _StoreEngine(DuckDBEngine):
    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        """A table by its schema and name, ten times as fast as by listing the catalog.

        A miss would abort a transaction, so this comes before one.
        """
        wanted = self.qualified(*parts)
        try:
            self.columns(wanted)
        except InputError:
            return None
        return wanted


@contextmanager
def open_file(path: Path, *, write: bool) -> Iterator[DuckDBEngine]:
    with _one_thread_at_a_time:
        try:
            _check_file(path, write)
            connection = _connect_when_free(path, write)
        except OSError as error:
            raise StoreError(f"Cannot open the store {path}: {error.strerror}.") from error
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"Cannot open the store {path}: {cause}") from error
        with connection, _StoreEngine(connection) as engine:
            engine.location = str(path)
            yield engine


def _check_file(path: Path, write: bool) -> None:
    if not path.exists():
        if write:
            return
        raise InputError(f"No store {str(path)!r}. Mine first, or name another with --store.")
    # DuckDB would take a CSV or Parquet file for a database in memory, and keep nothing.
    if not is_duckdb_file(path):
        raise InputError(f"{path} is not a DuckDB file, so it cannot serve as the store.")


def _connect_when_free(path: Path, write: bool) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return _connect(path, write)
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("Could not set lock", "already open")):
                raise
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The store {path} is locked by another program: close it there."
                ) from error
        time.sleep(random.uniform(0.02, 0.2))


def _connect(path: Path, write: bool) -> duckdb.DuckDBPyConnection:
    address = path.absolute()
    if write and not address.exists():
        return _create(address)
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(address, read_only=not write, config=_WRITING if write else {})
    # The caller has the file open. With no settings of our own, DuckDB shares it.
    return duckdb.connect(address)


def _create(path: Path) -> duckdb.DuckDBPyConnection:
    """Make an empty database appear all at once: a half-made one could never be opened."""
    with ExitStack() as on_failure:
        # One instance attaches both files, as starting another takes longer than the rest.
        connection = on_failure.enter_context(duckdb.connect(config=_WRITING))
        # DuckDB discards the log of a deleted store only if it makes the file itself.
        if not Path(f"{path}.wal").exists():
            with tempfile.TemporaryDirectory(prefix=".subdisc-", dir=path.parent) as folder:
                draft = Path(folder, "store.duckdb")
                connection.execute(f"{_attach(draft)}; DETACH store")
                # If another run was quicker, its file serves. Without hard links, ATTACH makes it.
                with suppress(OSError):
                    os.link(draft, path)
        connection.execute(f"{_attach(path)}; USE store")
        on_failure.pop_all()
    return connection


def _attach(path: Path) -> str:
    return f"ATTACH {render(literal(str(path)))} AS store ({_FILE_FORMAT})"


# The script is handled as text, since parsing it takes longer than DuckDB takes to run it.
_STATEMENT = re.compile(r"^(?:-- ([^\n]*)\n)?(CREATE .*?);$", re.MULTILINE | re.DOTALL)
_NAME = re.compile(rf"\b{STORE_SCHEMA}\.(\w+)")
_COLUMN_REMARK = re.compile(r"^ +(\w+) .* -- (.*)", re.MULTILINE)


def _create_tables(engine: Engine, file_names: Sequence[str]) -> None:
    """Run some of the schema's scripts. They may be run again after an interruption."""
    script = ";\n".join(each for file in file_names for each in _statements(engine, file))
    if engine.dialect == "duckdb":
        engine.execute(script)
        return
    for statement in filter(None, sqlglot.parse(script, read="duckdb")):
        engine.execute(statement)


def _statements(engine: Engine, file_name: str) -> Iterator[str]:
    """The script with its names in full, and its remarks turned into the database's comments."""
    for remark, text in _STATEMENT.findall(_script(file_name)):
        statement = re.sub(" -- .*", "", text)
        if not (subject := _NAME.search(statement)):
            yield statement
            continue
        head, body = statement[: subject.start()], statement[subject.end() :]
        full_name = render(engine.qualified(STORE_SCHEMA, subject[1]))
        # Unqualified, the names in a view still hold when the file is renamed.
        yield head + full_name + (_NAME.sub(r"\1", body) if engine.views_see_own_schema else body)
        if remark:
            yield _comment("VIEW" if "VIEW" in head else "TABLE", full_name, remark)
        for field, meaning in _COLUMN_REMARK.findall(text):
            yield _comment("COLUMN", f"{full_name}.{field}", meaning)


@cache
def _script(file_name: str) -> str:
    return "\n".join((pkgutil.get_data("subdisc_sql.sql", file_name) or b"").decode().splitlines())


def _comment(kind: str, subject: str, remark: str) -> str:
    escaped = remark.replace("'", "''")
    return f"COMMENT ON {kind} {subject} IS '{escaped}'"


_ROWS_PER_INSERT = 2_000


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

    def upgrade(self) -> None:
        """Add the tables of each format that the store lacks. No table is altered."""
        if self.version == FORMAT_VERSION:
            return
        _create_tables(self.engine, _SCRIPTS[self.version :])
        # Last, so that without transactions an interrupted upgrade leaves the earlier format.
        self.insert("meta", [{"format_version": FORMAT_VERSION}])
        if self.version and self.engine.has_transactions:
            earlier = "DELETE FROM :meta WHERE format_version < :now"
            self.engine.execute(sql(earlier, meta=self._table("meta"), now=FORMAT_VERSION))
        self.version = FORMAT_VERSION

    def select(self, table: str, *columns: str, **wanted: str) -> list[Row]:
        """The rows that have the wanted values, in no order, with these columns or else all.

        A table that came after the store's format has none.
        """
        created = f"EXISTS {STORE_SCHEMA}.{table} ("
        if any(created in _script(later) for later in _SCRIPTS[self.version :]):
            return []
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
        if not tables.version:
            raise InputError(
                f"There are no rule tables in {engine.location}. "
                "Mine first, or name another store with --store."
            )
        yield tables


@contextmanager
def writing(store: Store) -> Iterator[RuleTables]:
    """The rule tables, made or upgraded if need be, for one writer and one transaction."""
    with _open(store, write=True) as engine:
        try:
            engine.lock_store()
            tables = RuleTables(engine)
            with engine.transaction():
                tables.upgrade()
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
    for batch in batched(rows, _ROWS_PER_INSERT):
        yield exp.Values(expressions=[exp.Tuple(expressions=[*map(literal, row)]) for row in batch])
