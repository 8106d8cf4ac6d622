"""Trees become text in one dialect."""

from sqlglot import ErrorLevel

from subdisc_sql.queries.build import Sql


def render(tree: Sql, dialect: str = "duckdb", *, pretty: bool = False) -> str:
    # Trees are built in DuckDB's dialect, so writing that one changes nothing and needs no copy.
    return tree.sql(
        dialect, copy=dialect != "duckdb", pretty=pretty, unsupported_level=ErrorLevel.RAISE
    )
