"""PostgreSQL's types as kinds of column and as Python values."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import tuple_row
from psycopg.types.datetime import TimestamptzLoader
from psycopg.types.string import TextLoader

from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import Sql, column, sql
from subdisc_sql.rules.columns import Column, Kind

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
    is_float = per_column(engine, source, decimals, not_finite)
    return tuple(
        Column(field.name, Kind.FLOAT if is_float.get(field.name) else kind, type_name)
        for field in fields
        for kind, type_name in [types[field.type_code]]
    )


def per_column(engine: Engine, source: Sql, names: Sequence[str], aggregate: str) -> dict[str, Any]:
    if not names:
        return {}
    aggregates = [sql(aggregate, x=column(each)) for each in names]
    [values] = engine.rows(sql("SELECT :values FROM :source", values=aggregates, source=source))
    return dict(zip(names, values, strict=True))
