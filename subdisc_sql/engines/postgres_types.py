"""PostgreSQL's types as kinds of column, as Python values and as Arrow batches."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import tuple_row
from psycopg.types.datetime import TimestamptzLoader
from psycopg.types.string import TextLoader

from subdisc_sql.columns import Column, Kind
from subdisc_sql.dialects.registry import render
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import Sql, column, sql

if TYPE_CHECKING:
    import pyarrow as pa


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
    types = {
        int(type_id): (Kind.TEXT if is_enum else _KINDS.get(short_name, Kind.OTHER), full_name)
        for type_id, short_name, is_enum, full_name in engine.rows(
            "SELECT oid, typname, typtype = 'e', format_type(oid, NULL) FROM pg_type"
            f" WHERE oid IN ({type_ids})"
        )
    }
    decimals = [field.name for field in fields if types[field.type_code][0] is Kind.DECIMAL]
    # A NUMERIC can be NaN or infinite, and must then be guarded as a float is.
    not_finite = "bool_or(CAST(:x AS TEXT) IN ('NaN', 'Infinity', '-Infinity'))"
    is_float = _per_column(engine, source, decimals, not_finite)
    return tuple(
        Column(field.name, Kind.FLOAT if is_float.get(field.name) else kind, type_name)
        for field in fields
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
    query = render(source.this, engine.dialect)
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
