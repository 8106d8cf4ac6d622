"""Conversions to the type that holds a kind of value."""

from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.rules.columns import Kind

TYPE_NAMES = {
    Kind.TEXT: "VARCHAR",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.DECIMAL: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.OTHER: "JSON",
}


def cast(value: Sql, type_name: str, *, or_null: bool = False) -> Sql:
    """`type_name` is one of DuckDB's, and never comes from a user."""
    return sql(f"{'TRY_CAST' if or_null else 'CAST'}(:value AS {type_name})", value=value)
