"""How large a stored table is, by its database's catalog. No row is read."""

from typing import NamedTuple

from sqlglot import exp

from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import literal

# By dialect, in which each is written. They take the last parts of a table's full name.
_STATEMENTS = {
    "duckdb": "SELECT estimated_size, NULL FROM duckdb_tables()"
    " WHERE database_name = {2} AND schema_name = {1} AND table_name = {0}",
    # The rows are -1 until the table has been analysed, and a partitioned one has no bytes.
    "postgres": "SELECT NULLIF(reltuples, -1), NULLIF(pg_table_size(c.oid), 0) FROM pg_class AS c"
    " JOIN pg_namespace AS n ON n.oid = relnamespace WHERE nspname = {1} AND relname = {0}",
    "clickhouse": "SELECT total_rows, total_bytes FROM system.tables"
    " WHERE database = {1} AND name = {0}",
}


class Size(NamedTuple):
    """A catalog's figures may be estimates, and are None where it has none."""

    rows: int | None = None
    bytes: int | None = None


def stored_size(engine: Engine, found: exp.Table) -> Size:
    """The size of a table that `find_table` gave."""
    if (statement := _STATEMENTS.get(engine.dialect)) is None:
        return Size()
    parts = [literal(part.name).sql(engine.dialect) for part in found.parts[::-1]]
    listed = engine.rows(statement.format(*parts, "NULL", "NULL")) or [()]
    return Size(*(None if each is None else int(each) for each in listed[0]))
