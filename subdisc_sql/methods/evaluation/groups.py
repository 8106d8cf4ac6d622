"""The groups of `check --by`: a column's values, or a date's months."""

from datetime import date
from typing import Any

from subdisc_sql.columns import Kind, in_words, value_text
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, case, column, literal, sql, without_nan
from subdisc_sql.sources.population import Population

MAX_GROUPS = 1000


def groups_of(population: Population, name: str) -> tuple[list[str | None], Sql]:
    """The groups' labels in order, with None last for missing values, and each row's index."""
    by = population.relation.column(name)
    if by.kind is Kind.OTHER:
        raise InputError(f"--by cannot group by {name!r}, which holds {by.type_name} values.")
    key = without_nan(column(name), by.kind)
    if by.kind.is_temporal:
        key = _month(key, by.kind)
    query = sql(
        "SELECT DISTINCT grp FROM :rows LIMIT :limit",
        rows=population.rows(extra={"grp": key}),
        limit=MAX_GROUPS + 1,
    )
    found = [value for (value,) in population.engine.rows(query)]
    if len(found) > MAX_GROUPS:
        raise InputError(
            f"--by {name!r} gives more than {MAX_GROUPS:,} groups, which is the limit."
        )
    values = sorted(value for value in found if value is not None)
    labels: list[str | None] = [_label(value, by.kind) for value in values]
    branches = [(literal(value), literal(at)) for at, value in enumerate(values)]
    return labels + [None] * (None in found), case(branches, literal(len(values)), subject=key)


def _month(moment: Sql, kind: Kind) -> Sql:
    """The months since the year 0, in UTC. An infinite date has none."""
    # DuckDB 2.0.1 can give a wrong year for a timestamp in nanoseconds, but not for its date.
    day = sql("CAST(:x AS DATE)", x=moment)
    if kind is Kind.TIMESTAMPTZ:
        # That cast would use the session's time zone.
        day = sql(
            "CASE WHEN abs(epoch(:x)) < 1e14"
            " THEN :start + CAST(floor(epoch(:x) / 86400) AS INTEGER) END",
            x=moment,
            start=literal(date(1970, 1, 1)),
        )
    return sql("CAST(EXTRACT(YEAR FROM :x) * 12 + EXTRACT(MONTH FROM :x) - 1 AS INTEGER)", x=day)


def _label(value: Any, kind: Kind) -> str:
    if kind.is_temporal:
        return f"{value // 12:04}-{value % 12 + 1:02}"
    return in_words(value, kind) or value_text(value)
