"""A store in a DuckDB file, which one process at a time may write."""

import gzip
import os
import random
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError, StoreError
from subdisc_sql.sources.databases import is_duckdb_file

LOCK_WAIT_SECONDS = 8.0

# The rule tables without runs. Copying them takes a fraction of the time of creating them.
# tests/store/make_empty_store.py writes this file, and a test holds it to sql/schema.sql.
EMPTY_STORE = Path(__file__).with_name("empty.duckdb.gz")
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
            if write and not path.exists():
                _create(path)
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


def _create(path: Path) -> None:
    """Make an empty store appear all at once: a half-made one could never be opened."""
    if Path(f"{path}.wal").exists():
        return  # The log of a deleted store, which DuckDB discards only if it makes the file.
    with tempfile.TemporaryDirectory(prefix=".subdisc-", dir=path.parent) as folder:
        draft = Path(folder, "store.duckdb")
        draft.write_bytes(gzip.decompress(EMPTY_STORE.read_bytes()))
        # If another run was quicker, its file serves. Without hard links, DuckDB makes the file.
        with suppress(OSError):
            os.link(draft, path)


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
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(address, read_only=not write, config=_WRITING if write else {})
    # The caller has the file open. With no settings of our own, DuckDB shares it.
    return duckdb.connect(address)
