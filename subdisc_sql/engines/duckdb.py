"""DuckDB."""

import logging
import re
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb
import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import (
    STORE_SCHEMA,
    Access,
    Engine,
    ForeignKey,
    enum_order,
    first_line,
    kind_named,
    unique_name,
)
from subdisc_sql.errors import EngineError, InputError
from subdisc_sql.progress import counting_down, progress_log
from subdisc_sql.queries.build import Sql, call, column, literal, named, sql, table

if TYPE_CHECKING:
    import pyarrow as pa


_T = TypeVar("_T")
_Job = TypeVar("_Job")

_folders: dict[object, tuple[str, int]] = {}
_lock = threading.Lock()


@contextmanager
def spill_folder(path: str) -> Iterator[str]:
    """DuckDB refuses a second connection to a file unless its settings are the same."""
    key = object() if path == ":memory:" else Path(path).resolve()
    with _lock:
        folder, users = _folders.get(key) or (tempfile.mkdtemp(prefix="subdisc-"), 0)
        _folders[key] = folder, users + 1
    try:
        yield folder
    finally:
        with _lock:
            _, users = _folders.pop(key)
            if users > 1:
                _folders[key] = folder, users - 1
            else:
                shutil.rmtree(folder, ignore_errors=True)


class CtrlCWatcher:
    """Calls `cancel` from a thread of its own. Python still raises KeyboardInterrupt."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel
        self._running: tuple[socket.socket, threading.Thread] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._running = self._running or self._start()
        earlier = signal.set_wakeup_fd(self._running[0].fileno(), warn_on_full_buffer=False)
        try:
            try:
                if earlier != -1:
                    # An event loop is waiting for the same signals, and must not miss one.
                    signal.set_wakeup_fd(earlier)
                yield
            finally:
                signal.set_wakeup_fd(earlier)
        except BaseException:
            # A late call of `cancel` must not hit the statements that clean up.
            self.stop()
            raise

    def stop(self) -> None:
        if self._running:
            (sender, thread), self._running = self._running, None
            sender.shutdown(socket.SHUT_WR)
            thread.join()
            sender.close()

    def _start(self) -> tuple[socket.socket, threading.Thread]:
        sender, receiver = socket.socketpair()
        sender.setblocking(False)
        thread = threading.Thread(target=self._listen, args=(receiver,), daemon=True)
        thread.start()
        return sender, thread

    def _listen(self, receiver: socket.socket) -> None:
        with receiver:
            while numbers := receiver.recv(64):
                # A program may handle other signals, such as SIGTERM, as it handles Ctrl-C.
                if signal.getsignal(signal.SIGINT) in map(signal.getsignal, numbers):
                    self._cancel()


_KINDS = {
    Kind.TEXT: r"VARCHAR|UUID|ENUM\(.*\)",
    Kind.BOOLEAN: r"BOOLEAN",
    Kind.INTEGER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    Kind.FLOAT: r"FLOAT|DOUBLE",
    Kind.DECIMAL: r"DECIMAL\(\d+, ?\d+\)",
    Kind.DATE: r"DATE",
    Kind.TIMESTAMP: r"TIMESTAMP(_S|_MS|_NS)?",
    Kind.TIMESTAMPTZ: r"TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ(_NS)?",
}
_FAULTS_OF_INPUT = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ConversionException,
    duckdb.InvalidInputException,
    duckdb.ParserException,
)
_MOST_BRANCHES = 8
# Further threads would only wait for Python's lock.
_MOST_SESSIONS = 4
_SESSION_SETTINGS = "SET enable_progress_bar = false; SET TimeZone = 'UTC'"
# With these, DuckDB keeps track of a statement's progress, and prints nothing.
_TRACKING = "SET enable_progress_bar_print = false; SET enable_progress_bar = true"
_SHORT_LIST = 500
_CATALOG = """SELECT database_name, schema_name, name,
  in_search_path(database_name, schema_name) AS is_on_path, is_table AND type = 'duckdb'
FROM (
  SELECT database_name, schema_name, table_name AS name, TRUE AS is_table FROM duckdb_tables()
  UNION ALL
  SELECT database_name, schema_name, view_name, FALSE FROM duckdb_views() WHERE NOT internal
) JOIN duckdb_databases() USING (database_name)
ORDER BY database_name <> 'temp', database_name <> current_database(),
  schema_name <> current_schema(), database_name, schema_name, name"""

_DEFINITIONS = """SELECT view_name, schema_name, sql FROM duckdb_views()
WHERE NOT internal AND sql <> ''
UNION ALL
SELECT function_name, schema_name, macro_definition FROM duckdb_functions()
WHERE NOT internal AND macro_definition IS NOT NULL"""
_COMMENT = """SELECT comment FROM (
  SELECT database_name, schema_name, table_name AS name, comment FROM duckdb_tables()
  UNION ALL
  SELECT database_name, schema_name, view_name, comment FROM duckdb_views()
) AS listed WHERE [database_name, schema_name, name] = [:parts]"""
_FOREIGN_KEYS = """SELECT constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints()
WHERE constraint_type = 'FOREIGN KEY' AND [database_name, schema_name, table_name] = [:parts]
ORDER BY constraint_index"""
_MACRO_COMMENTS = """SELECT comment FROM duckdb_functions()
WHERE function_type = 'table_macro' AND NOT internal AND lower(function_name) = lower(:name)
  AND list_contains([:places], lower(database_name || '.' || schema_name))"""


class DuckDBEngine(Engine):
    dialect = "duckdb"
    max_items = 20_000
    batch_width = 256
    reads_lists_quickly = True
    inserts_from_json = True
    views_see_own_schema = True
    # How many jobs `map` does at once.
    _sessions = 1
    _is_cancelled = False

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Work on the caller's connection, which stays open and keeps its settings."""
        super().__init__()
        self.connection = connection
        # DuckDB looks for signals only between tasks, and one task can be a whole statement.
        self._watcher = CtrlCWatcher(connection.interrupt)
        [(threads,)] = self.rows(sql("SELECT current_setting('threads')"))
        self.parallel_branches = min(threads, _MOST_BRANCHES)

    @classmethod
    def open(
        cls,
        path: str = ":memory:",
        *,
        read_only: bool = False,
        threads: int | None = None,
        memory_limit: str | None = None,
    ) -> Self:
        """Work on a connection of our own."""
        config: dict[str, Any] = {"autoinstall_known_extensions": False}
        if threads is not None:
            config["threads"] = threads
        if memory_limit is not None:
            config["memory_limit"] = memory_limit
        with ExitStack() as resources:
            # A file opened only to be read may lie in a folder that we cannot write to.
            if path == ":memory:" or read_only:
                config["temp_directory"] = resources.enter_context(spill_folder(path))
            try:
                connection = duckdb.connect(path, read_only=read_only, config=config)
            except duckdb.ConnectionException as error:
                advice = "This process has it open already: pass that connection as connection=."
                raise InputError(f"DuckDB cannot open {path}. {advice}") from error
            except duckdb.Error as error:
                raise InputError(f"DuckDB cannot open {path}: {first_line(error)}") from error
            engine = cls(resources.enter_context(connection)).owning(resources)
        engine.execute(_SESSION_SETTINGS)
        if progress_log.isEnabledFor(logging.INFO):
            engine.execute(_TRACKING)
        # Sessions share no temporary table, and only a database of our own may hold others.
        # They would also have to share a limit that was meant for one.
        if path == ":memory:" and memory_limit is None:
            engine._sessions = min(engine.parallel_branches, _MOST_SESSIONS)
        return engine

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._watcher.stop()

    @contextmanager
    def statement(self, statement: Sql | str) -> Iterator[str]:
        if self._is_cancelled:
            raise KeyboardInterrupt
        with (
            super().statement(statement) as text,
            self._watcher.watching(),
            counting_down("this scan", self._share_done),
        ):
            yield text

    def _share_done(self) -> float:
        # The connection may have closed since the status line looked.
        with suppress(duckdb.Error):
            return self.connection.query_progress() / 100
        return 0

    def materialise_shared(self, query: Sql) -> exp.Table:
        if self._sessions == 1:
            return self.materialise(query)
        scratch = self.qualified("main", unique_name())
        self._scratch_tables.append(scratch)
        self.create("TABLE", scratch, query)
        return scratch.copy()

    def map(self, work: Callable[[Engine, _Job], _T], jobs: Sequence[_Job]) -> list[_T]:
        """Python works on one job while DuckDB works on another."""
        if self._sessions == 1:
            return super().map(work, jobs)
        idle: list[DuckDBEngine] = []

        def on_a_session(job: _Job) -> _T:
            session = idle.pop()
            try:
                return work(session, job)
            finally:
                idle.append(session)

        with ExitStack() as opened, ThreadPoolExecutor(self._sessions) as pool:
            sessions = [opened.enter_context(self._session()) for _ in range(self._sessions)]
            idle += sessions
            try:
                futures = [pool.submit(on_a_session, job) for job in jobs]
                for future in as_completed(futures):
                    future.result()
            finally:
                # After an error or Ctrl-C, no further job starts and the running ones fail.
                pool.shutdown(wait=False, cancel_futures=True)
                for session in sessions:
                    session._is_cancelled = True
                while len(idle) < len(sessions):
                    for session in sessions:
                        session.connection.interrupt()
                    time.sleep(0.01)
        return [future.result() for future in futures]

    @contextmanager
    def _session(self) -> Iterator["DuckDBEngine"]:
        """Another connection to the same database. Its temporary tables end with it."""
        with self.connection.cursor() as cursor:
            session = DuckDBEngine(cursor)
            try:
                session.execute(_SESSION_SETTINGS)
                yield session
            finally:
                session._watcher.stop()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._is_in_transaction():
            yield
            return
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def can_run(self, test: Sql, source: Sql) -> bool:
        if not self._is_in_transaction():
            return super().can_run(test, source)
        # Any failed statement would end the caller's transaction. Building a relation does not.
        query = "SELECT 1 FROM :source WHERE TRY(COALESCE(:test, FALSE)) IS NULL LIMIT 1"
        with suppress(InputError), self.statement(sql(query, source=source, test=test)) as text:
            return not self.connection.sql(text).fetchall()
        return False

    def qualified(self, schema: str, name: str) -> exp.Table:
        # The schema alone is ambiguous where the file has the same name.
        return table(self._name, schema, name)

    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        *path, wanted = (part.lower() for part in parts)
        for catalog, schema, found, is_on_path, _ in self._catalog():
            paths = [[schema.lower()], [catalog.lower(), schema.lower()]]
            paths += [[catalog.lower()]] if schema == "main" else []
            if found.lower() == wanted and (path in paths if path else is_on_path):
                return table(catalog, schema, found)
        return None

    def table_names(self) -> list[str]:
        return [
            self.typed_name([catalog, schema, found][2 if is_on_path else catalog == self._name :])
            for catalog, schema, found, is_on_path, _ in self._catalog()
            if schema != STORE_SCHEMA
        ]

    def is_view(self, found: exp.Table) -> bool:
        return found not in [table(*entry[:3]) for entry in self._catalog() if entry[4]]

    def foreign_keys(self, found: exp.Table) -> list[ForeignKey]:
        listed = self.rows(sql(_FOREIGN_KEYS, parts=[literal(part.name) for part in found.parts]))
        return [ForeignKey(*each) for each in listed]

    def comment(self, found: exp.Table) -> str | None:
        listed = self.rows(sql(_COMMENT, parts=[literal(part.name) for part in found.parts]))
        return listed[0][0] if listed else None

    def macro_comments(self, parts: Sequence[str]) -> list[str | None]:
        """The comment on each table macro that one of this name could take the place of."""
        *path, wanted = parts
        [(catalog, schema)] = self.rows("SELECT current_database(), current_schema()")
        places = [path or [catalog, schema]]
        if len(path) == 1:
            places = [[catalog, *path], [*path, "main"], [*path, schema]]
        dotted = [call("lower", literal(".".join(each))) for each in places]
        query = sql(_MACRO_COMMENTS, name=literal(wanted), places=dotted)
        return [comment for (comment,) in self.rows(query)]

    def freeze(self, source: Sql) -> tuple[Sql, Sql | None]:
        if not isinstance(source, exp.Table) or self.is_view(source):
            source = self.materialise(sql("SELECT * FROM :source", source=source))
        return source, self.row_id(self.columns(source))

    def row_id(self, columns: Sequence[Column]) -> Sql | None:
        return None if any(each.name.lower() == "rowid" for each in columns) else sql("rowid")

    def position_among(self, source: Column, texts: Sequence[str]) -> Sql:
        if source.type_name != "VARCHAR":
            return super().position_among(source, texts)
        # Unlike CASE, a function runs once for each entry of a compressed column's dictionary.
        listed = exp.Array(expressions=[literal(text) for text in texts])
        return call("list_position", listed, column(source.name))

    def matrix(self, query: Sql) -> Floats:
        with self.statement(query) as text:
            columns = self.connection.execute(text).fetchnumpy().values()
        return np.column_stack([np.asarray(values, dtype=np.float64) for values in columns])

    def columns(self, source: Sql) -> tuple[Column, ...]:
        described = self.rows(exp.Describe(this=sql("SELECT * FROM :source", source=source)))
        return tuple(
            Column(name, kind_named(type_name, _KINDS), type_name, order=_order(type_name))
            for name, type_name, *_ in described
        )

    def collated(self, source: Sql, columns: Sequence[Column]) -> set[str]:
        # No catalog names a column's collation, but its comparisons give it away.
        spellings = ("Aé", "ae", "ae\N{COMBINING ACUTE ACCENT}")
        probe = " OR ".join(f"COALESCE(:x, 'aé') = '{other}'" for other in spellings)
        names = [each.name for each in columns if each.type_name.startswith("VARCHAR")]
        return {name for name, found in self._for_each_type(source, names, probe).items() if found}

    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        with self.statement(query) as text:
            return self.connection.execute(text).to_arrow_reader()

    def inline_list(self, values: Ints) -> Sql:
        return exp.Var(this=f"CAST('{values.tolist()}' AS BIGINT[])")

    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        if max(map(len, columns.values())) <= _SHORT_LIST:
            unnested = "unnest(CAST(:text AS INTEGER[]))"
            fields = [
                named(sql(unnested, text=literal(str(values.tolist()))), alias)
                for alias, values in columns.items()
            ]
            return sql("SELECT :fields", fields=fields)
        # Splitting a string is far quicker than parsing a list of literals, provided that it
        # comes through a column, where the optimiser does not fold it into such a list.
        texts = [
            named(literal(",".join(map(str, values.tolist()))), f"{alias}_text")
            for alias, values in columns.items()
        ]
        split = "CAST(unnest(string_split(:text, ',')) AS INTEGER)"
        fields = [named(sql(split, text=column(f"{alias}_text")), alias) for alias in columns]
        return sql("SELECT :fields FROM (SELECT :texts) AS texts", fields=fields, texts=texts)

    @cached_property
    def _name(self) -> str:
        return str(self.rows(sql("SELECT current_database()"))[0][0])

    def _catalog(self) -> list[tuple[str, str, str, bool, bool]]:
        """Catalog, schema, name, whether the bare name finds it, whether DuckDB stores it."""
        return self.rows(_CATALOG)

    def _list_definitions(self) -> list[tuple[Any, ...]]:
        return self.rows(_DEFINITIONS)

    def _files_behind(self, source: exp.Table) -> Iterator[str | None]:
        paths = list(super()._files_behind(source))
        yield from paths
        if paths:
            [(folders,)] = self.rows("SELECT current_setting('file_search_path')")
            for folder in filter(None, folders.split(",")):
                yield from (str(Path(folder, path)) for path in paths if path)

    def _is_in_transaction(self) -> bool:
        # A second BEGIN would abort the caller's transaction, so it cannot serve as the test.
        return self.rows("SELECT txid_current()") == self.rows("SELECT txid_current()")

    def _fetch(self, text: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(text).fetchall()

    def _execute(self, text: str) -> None:
        self.connection.execute(text)

    def _explain(self, error: Exception, text: str) -> BaseException | None:
        if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
            return KeyboardInterrupt()
        if isinstance(error, duckdb.OutOfMemoryException):
            advice = "Raise --memory-limit, or lower --threads."
            return EngineError(f"DuckDB ran out of memory. {advice}", text)
        if isinstance(error, _FAULTS_OF_INPUT):
            return InputError(first_line(error))
        return EngineError(first_line(error), text) if isinstance(error, duckdb.Error) else None


def connect(target: Any, access: Access) -> DuckDBEngine:
    if isinstance(target, duckdb.DuckDBPyConnection):
        return DuckDBEngine(target)
    if "://" in str(target):
        raise InputError("A DuckDB file must be on disk: download it first.")
    path = Path(target).expanduser()
    if (access.is_source or not access.write) and not path.exists():
        raise InputError(f"No file {str(target)!r}.")
    engine = DuckDBEngine.open(
        str(path),
        read_only=not access.write,
        threads=access.threads,
        memory_limit=access.memory_limit,
    )
    engine.location = str(target)
    return engine


def _order(type_name: str) -> tuple[str, ...]:
    labels = re.findall(r"'((?:[^']|'')*)'", type_name) if type_name.startswith("ENUM(") else []
    return enum_order([each.replace("''", "'") for each in labels])
