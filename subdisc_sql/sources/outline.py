"""What can be said of a source before any row is read: by catalogs, listings and footers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlglot import exp

from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.engines.sizes import Size, stored_size
from subdisc_sql.errors import unknown
from subdisc_sql.queries.build import Sql, aliased, sql
from subdisc_sql.sources.databases import (
    is_database,
    is_on_server,
    locate_in_database,
    table_parts,
    unwrapped,
)
from subdisc_sql.sources.object_stores import is_in_bucket
from subdisc_sql.sources.opening import is_read_on_connection
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.readers import lakehouse, parquet
from subdisc_sql.sources.readers.files import (
    STANDARD_INPUT,
    archive_of,
    files_in_bucket,
    find_files,
    format_of,
)
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.sqlite import tables_in
from subdisc_sql.text import without_passwords


@dataclass(frozen=True)
class Outline:
    """A table's `columns` and `size`, as far as they are known.

    One that `is_copied` is read once, and all counting is done on the copy. One that `may_vary`
    is a view or a query of which there can be no copy, so it is read twice more, for a checksum.
    """

    name: str
    columns: tuple[str, ...] | None = None
    size: Size = Size()  # noqa: RUF009 (a tuple)
    is_copied: bool = True
    may_vary: bool = False
    has_scratch_tables: bool = True


def outlines(source: Any, options: SourceOptions, beside: Sequence[Any] = ()) -> list[Outline]:
    """Of a source, and then of the tables of its database, files or frames that go `beside` it."""
    if (connection := options.get("connection")) is not None:
        options = options | {"connection": unwrapped(connection)}
    if not is_database(source, options) or is_read_on_connection(source, options):
        is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
        own = tables_in(Path(source)) if is_file else {}
        return [_of_file(source, options)] + [
            Outline(f"{x} in {source}") if str(x).casefold() in own else _of_file(x, {})
            for x in beside
        ]
    with locate_in_database(source, options) as (engine, rows, title, _):

        def of_other(given: Any) -> Outline:
            if isinstance(given, str):
                parts = table_parts(given, engine.dialect)
                if found := engine.find_table(parts) or engine.find_table([given]):
                    return _of_table(engine, found, given)
            if is_on_server(source, options):
                raise unknown("table", str(given), engine.table_names())
            return _of_file(given, {})

        return [_of_table(engine, rows, title), *map(of_other, beside)]


def _of_table(engine: Engine, rows: Sql, title: str) -> Outline:
    stored = rows if isinstance(rows, exp.Table) and not engine.is_view(rows) else None
    # An engine may look at the rows to settle a column's kind.
    no_rows = aliased(sql("SELECT * FROM :rows LIMIT 0", rows=rows.copy()))
    return Outline(
        f"{title} in {engine.location}",
        tuple(each.name for each in engine.columns(no_rows)),
        stored_size(engine, stored) if stored else Size(),
        is_copied=not stored and engine.has_scratch_tables,
        may_vary=not (stored or engine.has_scratch_tables),
        has_scratch_tables=engine.has_scratch_tables,
    )


def _of_file(source: Any, options: SourceOptions) -> Outline:
    if not isinstance(source, str | os.PathLike):
        return _of_frame(source)
    source = os.fspath(source)
    path, outline = Path(source).expanduser(), Outline(without_passwords(source))
    if source == STANDARD_INPUT:
        return Outline("standard input")
    if path.is_fifo() or path.is_char_device() or lakehouse.table_format(source):
        return outline
    if is_in_bucket(source):
        files_in_bucket(source)
        return outline
    with DuckDBEngine.open() as engine:
        files = find_files(source, engine)
        lakehouse.refuse_parts_of_tables(source, [each.title for each in files])
        archives = [archive_of(each.path) for each in files]
        size = sum((x or file.path).stat().st_size for x, file in zip(archives, files, strict=True))
        if any(archives) or format_of(files, options.get("file_format")) != "parquet":
            return replace(outline, size=Size(bytes=size))
        columns, rows = parquet.footers(Request(files, source, engine, options, {}, {}))
    return Outline(outline.name, columns, Size(rows, size), is_copied=bool(options.get("query")))


def _of_frame(frame: Any) -> Outline:
    """Only a frame that is in memory is asked: a lazy one might work its rows out to answer."""
    library, kind = type(frame).__module__.partition(".")[0], type(frame).__name__
    if library not in ("pandas", "polars", "pyarrow") or kind not in ("DataFrame", "Table"):
        return Outline("the data frame")
    names = frame.column_names if library == "pyarrow" else frame.columns
    return Outline("the data frame", tuple(map(str, names)), Size(len(frame)))
