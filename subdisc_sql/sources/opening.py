"""From whatever the user passed to a relation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.queries.build import call, literal, sql, table
from subdisc_sql.rules.columns import Kind
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.relation import Relation


@contextmanager
def open_source(
    source: Any, options: SourceOptions, kinds: Mapping[str, Kind] | None = None
) -> Iterator[Relation]:
    """Open a source for the length of a `with` block, then drop all scratch tables.

    `kinds` gives the types that a stored run expects, for files that carry none.
    """
    with DuckDBEngine.open(
        threads=options.get("threads"), memory_limit=options.get("memory_limit")
    ) as engine:
        if hasattr(source, "columns"):
            engine.connection.register("frame", source)
            rows = engine.materialise(sql("SELECT * FROM :rows", rows=table("frame")))
            yield Relation(engine, rows, engine.columns(rows), "DataFrame", sql("rowid"))
        elif str(source).endswith(".parquet"):
            files = call("read_parquet", literal(str(source)))
            yield Relation(
                engine, files, engine.columns(files), str(source), sql("file_row_number")
            )
        else:
            read = "SELECT * FROM read_csv(:path, auto_type_candidates=['BIGINT', 'DOUBLE'])"
            rows = engine.materialise(sql(read, path=literal(str(source))))
            yield Relation(engine, rows, engine.columns(rows), str(source), sql("rowid"))
