"""Numbering rows on Spark, without gathering them in one partition."""

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call, sql

_NUMBERS_ROWS = "numbers_rows"
_PARTITION_BITS = 33


def row_ordinal(strata: list[Sql]) -> Sql:
    """Each partition numbers its own rows, in a range of its own."""
    ordinal = call("MONOTONICALLY_INCREASING_ID")
    if strata:
        window = "OVER (PARTITION BY spark_partition_id(), :strata ORDER BY 0)"
        ordinal = sql(
            f"(CAST(min(spark_partition_id()) {window} AS BIGINT) << :bits)"
            f" + row_number() {window} - 1",
            strata=strata,
            bits=_PARTITION_BITS,
        )
    ordinal.meta[_NUMBERS_ROWS] = True
    return ordinal


def numbered_subqueries(query: Sql) -> list[exp.Select]:
    """The subqueries that use `row_ordinal`, innermost first. They must be saved before use.

    A partition that is computed again may hold its rows in another order. Had a later stage
    read part of the first attempt, some rows would be counted twice.
    """
    numbers = [node for node in query.bfs() if node.meta_get(_NUMBERS_ROWS)]
    selects = {id(node.parent_select): node.parent_select for node in reversed(numbers)}
    return [select for select in selects.values() if select is not None and select is not query]
