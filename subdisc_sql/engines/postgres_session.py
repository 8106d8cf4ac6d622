"""A PostgreSQL session: connecting, the transaction to work in, and the types that come back."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.types.datetime import TimestamptzLoader
from psycopg.types.string import TextLoader
from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import Access, Engine, enum_order, first_line, unique_name
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.queries.build import Sql, column, literal, sql

if TYPE_CHECKING:
    import pyarrow as pa


_BAD_URL = (
    "The PostgreSQL URL is not valid. Write postgresql://user:password@host:port/database, "
    "with %40 for @, %2F for / and %25 for % in a password; or set PGPASSWORD instead."
)


def open_url(url: str) -> psycopg.Connection[Any]:
    defaults = {
        "client_encoding": "UTF8",
        "fallback_application_name": "subdisc",
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
    }
    settings: dict[str, Any] = defaults | _parsed(url)
    try:
        return psycopg.connect(**settings, autocommit=True)
    except psycopg.Error as error:
        reason = first_line(error).removeprefix("connection failed: ")
    # Raised out here, it does not carry the driver's error, which holds the password.
    raise InputError(f"Cannot connect to PostgreSQL: {' '.join(reason.split())}")


def location(connection: psycopg.Connection[Any]) -> str:
    info = connection.info
    server = "" if info.host.startswith("/") else f"{info.host}:{info.port}"
    return f"postgresql://{server}/{info.dbname}"


def _parsed(url: str) -> dict[str, Any]:
    try:
        # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
        settings = conninfo_to_dict(re.sub(r"^[\w+]+://", "postgresql://", url))
    except psycopg.Error:
        raise InputError(_BAD_URL) from None
    # An unescaped @ or / moves part of a password into a field that errors would quote.
    host, port, database = (str(settings.get(key, "")) for key in ("host", "port", "dbname"))
    if "@" in host + database or not re.fullmatch(r"[\d,]*", port):
        raise InputError(_BAD_URL)
    return settings


# In PostgreSQL's kB, of 1,024 bytes.
_LEAST_WORK_MEM, _USUAL_WORK_MEM, _MOST_WORK_MEM = 64, 64 * 1024, 2**31 - 1
_SETTINGS = {
    # Compiling hundreds of aggregates can take longer than running them.
    "jit": "off",
    # What is sent and read as text must keep its meaning and its digits.
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    "DateStyle": "ISO",
    # A small sample is enough to plan joins of scratch tables.
    "default_statistics_target": "5",
    # A statement stops when its client is gone. Servers on Windows cannot check, and before
    # version 15 only those on Linux can.
    "client_connection_check_interval": "1s",
}


class Transaction:
    """It is rolled back in the end, unless something was written on purpose."""

    def __init__(self, engine: Engine, connection: psycopg.Connection[Any]) -> None:
        self._engine = engine
        self._connection = connection
        self._has_written = False

    @property
    def is_usable(self) -> bool:
        return self._connection.info.transaction_status == TransactionStatus.INTRANS

    @contextmanager
    def begun(self, access: Access) -> Iterator[None]:
        status = self._connection.info.transaction_status
        if status == TransactionStatus.INERROR:
            raise InputError("The connection's transaction has failed: roll it back first.")
        is_own = status == TransactionStatus.IDLE
        keep, undo = ("COMMIT", "ROLLBACK") if is_own else _savepoint_ends("subdisc")
        try:
            if not is_own or self._connection.autocommit:
                self._engine.execute("BEGIN" if is_own else "SAVEPOINT subdisc")
            if is_own:
                # A writer that waited for the store's lock must see what the last one wrote.
                level = "REPEATABLE READ" if access.is_source else "READ COMMITTED"
                self._engine.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            earlier = self._configure(_SETTINGS | _limits(access))
            yield
            if (access.write or self._has_written) and self.is_usable:
                self._configure(earlier)
                self._engine.execute(keep)
                return
        except BaseException:
            self._roll_back(undo)
            raise
        self._roll_back(undo)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What the block writes is undone if it fails, and otherwise kept in the end."""
        savepoint = unique_name()
        keep, undo = _savepoint_ends(savepoint)
        self._engine.execute(f"SAVEPOINT {savepoint}")
        try:
            yield
        except BaseException:
            self._roll_back(undo)
            raise
        self._engine.execute(keep)
        self._has_written = True

    @contextmanager
    def trying(self) -> Iterator[None]:
        """A statement that fails in the block leaves the transaction usable."""
        self._engine.execute("SAVEPOINT subdisc_trial")
        try:
            yield
        finally:
            self._roll_back(_savepoint_ends("subdisc_trial")[1])

    def _roll_back(self, statement: str) -> None:
        # On a lost connection the server has rolled back, and the first error must stand.
        with suppress(SubdiscError):
            self._engine.execute(statement)

    def _configure(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Change settings until the transaction ends, and return their earlier values."""
        checking = (
            "linux|darwin|bsd" if self._connection.info.server_version >= 150_000 else "linux"
        )
        pairs = [exp.Tuple(expressions=[*map(literal, pair)]) for pair in settings.items()]
        query = (
            "SELECT name, current_setting(name), set_config(name, wanted, TRUE)"
            f" FROM ({render(exp.Values(expressions=pairs), 'postgres')}) AS s (name, wanted)"
            f" WHERE name NOT LIKE 'client%' OR version() ~* '{checking}'"
        )
        return {setting: earlier for setting, earlier, _ in self._engine.rows(query)}


def _savepoint_ends(savepoint: str) -> tuple[str, str]:
    """The statements that keep what followed a savepoint, and that undo it."""
    return f"RELEASE {savepoint}", f"ROLLBACK TO {savepoint}; RELEASE {savepoint}"


def _limits(access: Access) -> dict[str, str]:
    kilobytes = _USUAL_WORK_MEM if access.memory_bytes is None else access.memory_bytes // 1024
    limits = {"work_mem": f"{min(max(kilobytes, _LEAST_WORK_MEM), _MOST_WORK_MEM)}kB"}
    if access.threads:
        limits["max_parallel_workers_per_gather"] = str(access.threads - 1)
    return limits


_KINDS = {
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "char", "uuid", "citext"), Kind.TEXT),
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("float4", "float8"), Kind.FLOAT),
    "bool": Kind.BOOLEAN,
    "numeric": Kind.DECIMAL,
    "date": Kind.DATE,
    "timestamp": Kind.TIMESTAMP,
    "timestamptz": Kind.TIMESTAMPTZ,
}


class _WholeOrDecimal(Loader):
    """A sum of BIGINTs comes back as a NUMERIC."""

    def load(self, data: Buffer) -> int | Decimal:
        text = bytes(data).decode()
        return int(text) if text.lstrip("-").isdigit() else Decimal(text)


class _Real(Loader):
    """The double that a REAL equals, which its shortest text does not give."""

    def load(self, data: Buffer) -> float:
        return float(np.float32(bytes(data).decode()))


class _Unpadded(TextLoader):
    def load(self, data: Buffer) -> Any:
        return str(super().load(data)).rstrip(" ")


class _InUtc(TimestamptzLoader):
    def load(self, data: Buffer) -> datetime:
        return super().load(data).astimezone(UTC)


def open_cursor(connection: psycopg.Connection[Any]) -> psycopg.Cursor[tuple[Any, ...]]:
    """A cursor whose rows do not depend on the factories and loaders of the connection."""
    cursor = psycopg.Cursor(connection, row_factory=tuple_row)
    own: dict[str, type[Loader]] = {
        "numeric": _WholeOrDecimal,
        "float4": _Real,
        "bpchar": _Unpadded,
        "timestamptz": _InUtc,
        "uuid": TextLoader,
    }
    for type_name, loader in own.items():
        cursor.adapters.register_loader(type_name, loader)
    return cursor


def describe(engine: Engine, source: Sql, fields: Sequence[psycopg.Column]) -> tuple[Column, ...]:
    type_ids = ", ".join(str(field.type_code) for field in fields) or "NULL"
    described = engine.rows(
        "SELECT t.oid, typname, typtype = 'e', format_type(t.oid, NULL), ARRAY(SELECT"
        " CAST(enumlabel AS TEXT) FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)"
        f" FROM pg_type AS t WHERE t.oid IN ({type_ids})"
    )
    types = {
        int(type_id): (Kind.TEXT if is_enum else _KINDS.get(short_name, Kind.OTHER), full_name)
        for type_id, short_name, is_enum, full_name, _ in described
    }
    orders = {int(type_id): enum_order(labels) for type_id, *_, labels in described}
    decimals = [field.name for field in fields if types[field.type_code][0] is Kind.DECIMAL]
    # A NUMERIC can be NaN or infinite, and must then be guarded as a float is.
    not_finite = "bool_or(CAST(:x AS TEXT) IN ('NaN', 'Infinity', '-Infinity'))"
    is_float = _per_column(engine, source, decimals, not_finite)
    return tuple(
        Column(field.name, Kind.FLOAT if is_float.get(field.name) else kind, type_name, order=order)
        for field in fields
        for order in [orders[field.type_code]]
        for kind, type_name in [types[field.type_code]]
    )


def _per_column(
    engine: Engine, source: Sql, names: Sequence[str], aggregate: str
) -> dict[str, Any]:
    if not names:
        return {}
    aggregates = [sql(aggregate, x=column(each)) for each in names]
    [values] = engine.rows(sql("SELECT :values FROM :source", values=aggregates, source=source))
    return dict(zip(names, values, strict=True))


_MOST_DIGITS = 38
_BEYOND_ARROW = "bool_or(:x < '0001-01-01' OR :x >= '10000-01-01')"


def arrow_reader(
    engine: Engine, connection: psycopg.Connection[Any], source: Sql, columns: Sequence[Column]
) -> "pa.RecordBatchReader":
    """The rows, through a temporary file. A type that Arrow lacks arrives as its text."""
    from pyarrow import csv

    types = _arrow_types(engine, source, columns)
    file = engine.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    query = engine.text(source.this)
    with (
        engine.statement(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER, ENCODING UTF8)") as text,
        open_cursor(connection).copy(text.encode(connection.info.encoding)) as copy,
    ):
        file.writelines(copy)
    file.seek(0)
    return csv.open_csv(
        file,
        csv.ReadOptions(block_size=1 << 24),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            true_values=["t"],
            false_values=["f"],
        ),
    )


def _arrow_types(
    engine: Engine, source: Sql, columns: Sequence[Column]
) -> dict[str, "pa.DataType"]:
    import pyarrow as pa

    by_kind = {
        Kind.BOOLEAN: pa.bool_(),
        Kind.INTEGER: pa.int64(),
        Kind.FLOAT: pa.float64(),
        Kind.DATE: pa.date32(),
        Kind.TIMESTAMP: pa.timestamp("us"),
        Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    }
    types = {
        each.name: pa.float32() if each.type_name == "real" else by_kind.get(each.kind, pa.string())
        for each in columns
    }
    temporal = [each.name for each in columns if each.kind.is_temporal]
    is_far = _per_column(engine, source, temporal, _BEYOND_ARROW)
    types |= {each: pa.string() for each in temporal if is_far[each]}
    # A NUMERIC need not declare its digits, so its values must tell.
    decimals = [each.name for each in columns if each.kind is Kind.DECIMAL]
    scales = _per_column(engine, source, decimals, "COALESCE(max(scale(:x)), 0)")
    largest = _per_column(engine, source, decimals, "COALESCE(max(abs(:x)), 0)")
    for each in decimals:
        if largest[each] < 10 ** (_MOST_DIGITS - scales[each]) and scales[each] <= _MOST_DIGITS:
            types[each] = pa.decimal128(_MOST_DIGITS, scales[each])
    return types
