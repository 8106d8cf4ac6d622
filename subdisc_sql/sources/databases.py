"""Which engine serves an address or connection, and how its tables and queries become relations."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import SPARK_SESSION, Access, Engine
from subdisc_sql.engines.dialects.registry import parse_query
from subdisc_sql.engines.input_guard import will_read
from subdisc_sql.errors import InputError, MissingExtraError, unknown
from subdisc_sql.queries.build import Sql, aliased
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.relation import Relation, renaming_notes


@dataclass(frozen=True)
class _EngineEntry:
    title: str
    # The engine's module, which has a `connect` function. Its extra and dialect have its name.
    module: str
    # A pattern for the engine's addresses, and one for the full class names of its connections.
    address: str
    connection: str


_DUCKDB = _EngineEntry(
    "DuckDB", "duckdb", r"(?i).*\.(duckdb|ddb)", r"_?duckdb\..*DuckDBPyConnection"
)
_ENTRIES = (
    _EngineEntry("PostgreSQL", "postgres", r"postgres(ql)?(\+\w+)?://.*", r"psycopg\.Connection"),
    _EngineEntry(
        "Spark",
        "spark",
        r"(sc|spark|k8s)://.*|local(-cluster)?\[[\d*, ]+\]|yarn",
        r"pyspark\.sql\..*\.(SparkSession|DataFrame)",
    ),
    _EngineEntry(
        "ClickHouse",
        "clickhouse",
        r"(chdb|clickhouse(s|db|\+\w+)?)://.*",
        r"clickhouse_connect\.driver\.client\.Client",
    ),
    _EngineEntry("Trino", "trino", r"trino://.*", r"trino\.dbapi\.Connection"),
    _DUCKDB,
)


def is_known(target: Any) -> bool:
    """Whether this is the address of a database, or a connection to one."""
    return _entry_for(target) is not None


def unwrapped(connection: Any) -> Any:
    """The DuckDB connection inside the `session` that dbt gives a Python model."""
    is_dbts = type(connection).__module__.startswith("dbt.adapters.duckdb")
    return getattr(connection, "_cursor", connection) if is_dbts else connection


def dialect_at(location: str) -> str:
    """The dialect of the engine that has this `location`."""
    if location == SPARK_SESSION:
        return "spark"
    return (_entry_for(location) or _DUCKDB).module


def connect(target: Any, access: Access) -> Engine:
    """An engine on an address, a caller's connection, or else the path of a DuckDB file."""
    target = unwrapped(target)
    entry = _entry_for(target) or _entry_for_path(target)
    if entry is _DUCKDB and isinstance(target, str | os.PathLike):
        will_read(Path(target))
    try:
        module = import_module(f"subdisc_sql.engines.{entry.module}")
    except ImportError as error:
        raise MissingExtraError(entry.title, entry.module) from error
    engine: Engine = module.connect(target, access)
    return engine


def _entry_for(target: Any) -> _EngineEntry | None:
    if isinstance(target, str | os.PathLike):
        matches = (entry for entry in _ENTRIES if re.fullmatch(entry.address, str(target), re.S))
    else:
        names = [f"{kind.__module__}.{kind.__name__}" for kind in type(target).__mro__]
        matches = (
            entry for entry in _ENTRIES for name in names if re.fullmatch(entry.connection, name)
        )
    return next(matches, None)


def _entry_for_path(target: Any) -> _EngineEntry:
    if not isinstance(target, str | os.PathLike):
        raise InputError(
            "A connection must be of DuckDB, psycopg 3, clickhouse-connect or trino, or a "
            f"SparkSession, not a {type(target).__module__}.{type(target).__name__}."
        )
    # The rest of the URL may hold a password.
    if url := re.match(r"[\w+]+://", str(target)):
        raise InputError(
            f"No engine for {url[0]} addresses. Use a DuckDB file, postgresql://, clickhouse://, "
            "chdb://, trino://, sc:// or spark://."
        )
    return _DUCKDB


_TABLES_LISTED = 12


def is_database(source: Any, options: SourceOptions) -> bool:
    """Whether `open_database` is the one to open this source."""
    return options.get("connection") is not None or is_known(source) or is_duckdb_file(source)


def is_on_server(source: Any, options: SourceOptions) -> bool:
    """Whether the source is a table of another engine than DuckDB."""
    target = source if (given := options.get("connection")) is None else unwrapped(given)
    return _entry_for(target) not in (None, _DUCKDB)


def open_engine(target: Any, *, write: bool) -> Engine:
    """An engine on a path, a URL or the caller's connection, to be used in a `with` block."""
    return connect(target, Access(write))


@contextmanager
def locate_in_database(
    source: Any, options: SourceOptions, *, write: bool = False
) -> Iterator[tuple[Engine, Sql, str, dict[str, str]]]:
    """The engine, the table or query, its title and its `read_options`. No row is read yet."""
    target, table_name, query = _locate(source, options)
    access = Access(
        write,
        is_source=True,
        threads=options.get("threads"),
        memory_limit=options.get("memory_limit"),
        scratch_schema=options.get("scratch_schema"),
    )
    with connect(target, access) as engine:
        read_options: dict[str, str] = {}
        if (rows := engine.given_rows()) is not None:
            if table_name or query:
                raise InputError("A DataFrame takes neither table nor query.")
            title = "a DataFrame"
        elif query is not None:
            rows, title = aliased(parse_query(query, engine.dialect, "--query")), "a query"
            read_options = {"query": query}
        else:
            title = _lone_table(engine) if table_name is None else table_name
            rows, read_options = _table_named(engine, title), {"table": title}
        yield engine, rows, title, read_options


@contextmanager
def open_database(
    source: Any, options: SourceOptions, *, write: bool = False
) -> Iterator[Relation]:
    """Open a database's table or query. With a `connection`, the source names the table."""
    with locate_in_database(source, options, write=write) as (engine, rows, title, read_options):
        selected = rows.this.named_selects if isinstance(rows.this, exp.Query) else []
        rows, row_id = engine.freeze(rows)
        columns = _columns(engine, rows)
        notes = renaming_notes(selected, columns)
        description = f"{title} in {engine.location}"
        version = engine.snapshot(rows)
        yield Relation(engine, rows, columns, description, row_id, read_options, notes, version)


def table_relation(engine: Engine, text: str) -> Relation:
    """Another table or view of a database that is open."""
    rows, row_id = engine.freeze(_table_named(engine, text))
    description = f"{text} in {engine.location}"
    return Relation(engine, rows, _columns(engine, rows), description, row_id, {"table": text})


def given_source(engine: Engine, read_options: Mapping[str, Any]) -> Sql | None:
    """The table or query that a relation was read from, and not its copy."""
    if "query" in read_options:
        return aliased(parse_query(read_options["query"], engine.dialect, "--query"))
    if "table" in read_options:
        return _table_named(engine, read_options["table"])
    return engine.given_rows()


def source_dialect(description: str, read_options: Mapping[str, Any]) -> str:
    """The dialect in which a relation's table or query was typed."""
    title = read_options.get("table", "a query")
    return dialect_at(description.removeprefix(f"{title} in "))


def table_parts(text: str, dialect: str) -> list[str]:
    """A table's name as typed, split at its dots. What is not valid SQL is one plain name."""
    try:
        parsed = sqlglot.parse_one(text, read=dialect, into=exp.Table)
    except sqlglot.errors.SqlglotError:
        return [text]
    parts = parsed.parts
    is_plain = all(isinstance(part, exp.Identifier) for part in parts)
    has_more = any(value for key, value in parsed.args.items() if key not in exp.TABLE_PARTS)
    return [part.name for part in parts] if is_plain and not has_more else [text]


def _locate(source: Any, options: SourceOptions) -> tuple[Any, str | None, str | None]:
    """The database, and the table's name or the query."""
    target, table_name, query = source, options.get("table"), options.get("query")
    if options.get("connection") is not None:
        if not isinstance(source, str | None):
            raise InputError("With a connection, the source must be the name of a table.")
        if source and (table_name or query):
            raise InputError("Name the table as the source, or give table or query, not both.")
        target, table_name = options["connection"], source or table_name
    if table_name is not None and query is not None:
        raise InputError("Give --table or --query, not both.")
    return target, table_name, query


def _columns(engine: Engine, rows: Sql) -> tuple[Column, ...]:
    columns = engine.columns(rows)
    collated = engine.collated(rows, [each for each in columns if each.kind is Kind.TEXT])
    return tuple(replace(each, is_collated=each.name in collated) for each in columns)


def _table_named(engine: Engine, text: str) -> Sql:
    found = engine.find_table(table_parts(text, engine.dialect)) or engine.find_table([text])
    if found is None:
        raise unknown("table", text, engine.table_names())
    return found


def _lone_table(engine: Engine) -> str:
    names = engine.table_names()
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError(f"There is no table in {engine.location}.")
    listed = ", ".join(names[:_TABLES_LISTED]) + (", ..." if names[_TABLES_LISTED:] else "")
    raise InputError(
        f"There are {len(names):,} tables in {engine.location}: {listed}. "
        "Choose one with --table, or give --query."
    )


def is_duckdb_file(source: Any) -> bool:
    try:
        if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
            return False
        with Path(source).open("rb") as file:
            return file.read(12)[8:] == b"DUCK" and b"\0" in file.read(8)
    except OSError:
        return False
