"""A query's rows as a file or a DataFrame."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from subdisc_sql.columns import Kind
from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import EngineError, InputError
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.queries.build import Sql, aliased, any_of, column, literal, named, sql, table
from subdisc_sql.sources.object_stores import Destination, destination, whole_file
from subdisc_sql.text import FORMULA, HARMLESS, spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd

_FORMATS = {
    ".parquet": "FORMAT parquet",
    ".csv": "FORMAT csv, HEADER",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
    ".ndjson": "FORMAT json",
}


def check_output(output: str | PathLike[str]) -> Destination:
    """The file to write, once it is known to have a format and a folder."""
    path = destination(output)
    _copy_options(path)
    if isinstance(path, str):
        return path
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    return path


def holds_text(path: Destination | None) -> bool:
    """Whether the file has no types, so that it can have each cell just as it came."""
    return path is not None and "csv" in _copy_options(path)


def write_file(engine: Engine, query: Sql, path: Destination, *, is_release: bool = False) -> int:
    """Write the rows and return their number. The file appears only once it is whole.

    If it `is_release`, its order comes from a secret that is then forgotten.
    """
    options = _copy_options(path)
    engine.declare_files(query)
    with _in_duckdb(engine, query) as (local, rows):
        if "csv" in options:
            rows = _without_formulas(local, rows)
        if is_release:
            rows = _without_blank_lines(local, rows) if "csv" in options else rows
            order = "md5(:secret || CAST(row_number() OVER () AS VARCHAR))"
            parts = {"rows": aliased(rows), "secret": literal(secrets.token_hex())}
            rows = sql(f"SELECT * FROM :rows ORDER BY {order}", **parts)
        try:
            with whole_file(path) as draft:
                target = render(literal(str(draft)))
                [(count,)] = local.rows(f"COPY ({render(rows)}) TO {target} ({options})")
        except OSError as error:
            raise EngineError(f"Cannot write {path}: {error.strerror}.") from error
    return int(count)


def fetch_frame(engine: Engine, query: Sql) -> "pd.DataFrame":
    with _in_duckdb(engine, query) as (local, rows), local.statement(rows) as text:
        return local.connection.execute(text).df()


def _copy_options(path: Destination) -> str:
    suffix = Path(re.sub(r"(?<!\.parquet)\.(gz|zst)$", "", Path(path).name)).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(
            f"Cannot tell the format of {path}: end its name with .parquet, .csv, .tsv or .jsonl."
        )
    return _FORMATS[suffix]


@contextmanager
def _in_duckdb(engine: Engine, query: Sql) -> Iterator[tuple[DuckDBEngine, Sql]]:
    """The rows where DuckDB can write them. Those of a server stream into a scratch table."""
    if isinstance(engine, DuckDBEngine):
        yield engine, query
        return
    with DuckDBEngine.open() as local:
        local.connection.register("batches", engine.arrow_batches(query))
        rows = local.materialise(sql("SELECT * FROM :rows", rows=table("batches")))
        yield local, sql("SELECT * FROM :rows", rows=rows)


def _without_formulas(engine: DuckDBEngine, query: Sql) -> Sql:
    """The rows with an apostrophe before any text, or name, that a spreadsheet would run."""
    rows = aliased(query)
    columns = engine.columns(rows)
    tests = {
        each.name: _is_formula(column(each.name)) for each in columns if each.kind is Kind.TEXT
    }
    are_names_safe = all(spreadsheet_text(each.name) == each.name for each in columns)
    search = sql("SELECT 1 FROM :rows WHERE :any LIMIT 1", rows=rows, any=any_of([*tests.values()]))
    if are_names_safe and not engine.rows(search):
        return query
    announce(
        Message(
            "Text that a spreadsheet would run as a formula now starts with an apostrophe.",
            "Parquet and JSON Lines keep it as it is.",
        )
    )
    guard = "CASE WHEN :test THEN '''' || :x ELSE CAST(:x AS VARCHAR) END"
    fields = []
    for name in (each.name for each in columns):
        value = sql(guard, test=tests[name], x=column(name)) if name in tests else column(name)
        fields.append(named(value, spreadsheet_text(name)))
    return sql("SELECT :fields FROM :rows", fields=fields, rows=rows)


def _without_blank_lines(engine: DuckDBEngine, query: Sql) -> Sql:
    """Readers skip a line of empty cells, so a row without any value says NA in one of them."""
    rows = aliased(query)
    columns = engine.columns(rows)
    marked = next((each for each in columns if each.kind.is_number), columns[0])
    text = sql(
        "CASE WHEN :is_filled THEN CAST(:x AS VARCHAR) ELSE 'NA' END",
        is_filled=any_of([sql(":x IS NOT NULL", x=column(each.name)) for each in columns]),
        x=column(marked.name),
    )
    fields = [named(text, x.name) if x is marked else column(x.name) for x in columns]
    return sql("SELECT :fields FROM :rows", fields=fields, rows=rows)


def _is_formula(value: Sql) -> Sql:
    return sql(
        "regexp_matches(:text, :formula) AND NOT regexp_matches(:text, :harmless)",
        text=sql("CAST(:x AS VARCHAR)", x=value),
        formula=literal(FORMULA),
        harmless=literal(HARMLESS),
    )
