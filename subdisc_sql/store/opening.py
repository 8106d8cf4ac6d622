"""Opening a store to read or to write, and the care that a DuckDB file needs."""

import os
import random
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import EngineError, InputError, StoreError
from subdisc_sql.queries.build import literal
from subdisc_sql.sources.databases import is_duckdb_file, open_engine
from subdisc_sql.store import Store, store_file
from subdisc_sql.store.tables import RuleTables
from subdisc_sql.store.upgrade import upgrade

LOCK_WAIT_SECONDS = 8.0

# Every DuckDB from 1.2 on can open the file, and a small store takes kilobytes, not megabytes.
_FILE_FORMAT = "STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384"
# A run has so few rows that threads and compression cost more than they save.
_WRITING: dict[str, Any] = {"threads": 1, "force_compression": "uncompressed"}
# DuckDB's lock keeps out other processes, but not other threads.
_one_thread_at_a_time = threading.RLock()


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
                upgrade(tables)
                yield tables
        except (EngineError, InputError) as error:
            raise StoreError(f"Cannot write to the store {engine.location}: {error}") from error


def _open(store: Store, *, write: bool) -> AbstractContextManager[Engine]:
    path = store_file(store)
    return open_engine(store, write=write) if path is None else open_file(path, write=write)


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
