"""A PostgreSQL query's rows as Arrow batches."""

import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import psycopg

from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.postgres_types import open_cursor, per_column
from subdisc_sql.queries.build import Sql
from subdisc_sql.queries.dialects import render
from subdisc_sql.rules.columns import Column, Kind

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_DIGITS = 38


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
    # A NUMERIC need not declare its digits, so its values must tell.
    decimals = [each.name for each in columns if each.kind is Kind.DECIMAL]
    scales = per_column(engine, source, decimals, "COALESCE(max(scale(:x)), 0)")
    largest = per_column(engine, source, decimals, "COALESCE(max(abs(:x)), 0)")
    for each in decimals:
        if largest[each] < 10 ** (_MOST_DIGITS - scales[each]) and scales[each] <= _MOST_DIGITS:
            types[each] = pa.decimal128(_MOST_DIGITS, scales[each])
    return types
