"""BigQuery."""

from sqlglot import exp

from subdisc_sql.queries.build import Sql
from subdisc_sql.queries.spelling.rewriting import joined_without_nulls, rewritten


def respell(tree: Sql) -> Sql:
    return rewritten(tree, {exp.ConcatWs: joined_without_nulls})
