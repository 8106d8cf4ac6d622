"""A run as a standalone scoring query."""

from pathlib import PurePath

from subdisc_sql.prediction.inputs import expected_kinds
from subdisc_sql.queries.build import Sql, aliased, call, literal, table
from subdisc_sql.queries.dialects import dialect_named, render
from subdisc_sql.queries.scored_rows import Input, scored_rows
from subdisc_sql.queries.scoring import Threshold
from subdisc_sql.queries.user_sql import parse_query
from subdisc_sql.rules.run import Run
from subdisc_sql.sources.databases import table_parts


def scoring_sql(run: Run, dialect: str, table_name: str | None, threshold: Threshold | None) -> str:
    dialect = dialect_named(dialect)
    source = table(*table_parts(table_name, dialect)) if table_name else _mined_source(run, dialect)
    rows = Input(source, expected_kinds(run.rule_set))
    return render(scored_rows(run.rule_set, rows, dialect, threshold), dialect, pretty=True)


def _mined_source(run: Run, dialect: str) -> Sql:
    if "table" in run.read_options:
        return table(*table_parts(run.read_options["table"], dialect))
    if "query" in run.read_options:
        return aliased(parse_query(run.read_options["query"], dialect, "The run's --query"))
    if dialect == "duckdb" and run.source.endswith(".parquet"):
        return call("read_parquet", literal(run.source))
    return table(PurePath(run.source).name.partition(".")[0])
