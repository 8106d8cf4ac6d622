"""Sums by code over a coded table: the histograms of all its columns in one statement.

Tests and amounts come as text, which is quicker than trees. They must hold only numbers, our own
field names, and SQL that is the same in every dialect.
"""

from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.queries.build import (
    Sql,
    call,
    literal,
    sql,
    union_all,
)

# Spark groups by at most 64 columns at once.
MOST_SETS = 63


def flag(test: str, value: int = 1) -> str:
    return f"CASE WHEN {test} THEN {value} ELSE 0 END"


def kept_rows(source: Sql, kept: str, fields: Mapping[str, str]) -> Sql:
    query = "SELECT :fields FROM :source WHERE :kept"
    return sql(query, fields=_named(fields), source=source, kept=_text(kept))


def sums_by_unnesting(
    source: Sql, kept: str, group: str, amounts: Sequence[str], keys: Sequence[str]
) -> Sql:
    """Sum each amount by group and code, in the form that is quicker to plan."""
    named = _aliased(amounts)
    return sql(
        "SELECT k, code, :sums FROM (SELECT k, :amounts, unnest(codes) AS code FROM"
        " (SELECT :fields, [:keys] AS codes FROM :source WHERE :kept) AS keyed"
        ") AS spread GROUP BY k, code",
        sums=_sums(named),
        amounts=_text(*named),
        fields=_named({"k": group, **named}),
        keys=_text(*keys),
        source=source,
        kept=_text(kept),
    )


def sums_by_grouping_sets(
    source: Sql, kept: str, group: str, amounts: Sequence[str], keys: Sequence[str]
) -> Sql:
    """Sum each amount by group and code, in the form that is quicker to run."""
    named = _aliased(amounts)
    return union_all(
        [
            sql(
                "SELECT k, :code, :sums FROM (SELECT *, :fields FROM :source WHERE :kept)"
                " AS keyed GROUP BY GROUPING SETS (:sets)",
                code=call("COALESCE", _text(*part)),
                sums=_sums(named),
                fields=_named({"k": group, **named}),
                source=source,
                kept=_text(kept),
                sets=_text(*(f"(k, {code})" for code in part)),
            )
            for part in batched(keys, MOST_SETS)
        ]
    )


def sums_by_keys(source: Sql, kept: str, keys: Sequence[str], amounts: Sequence[str]) -> Sql:
    return sql(
        "SELECT :keys, :sums FROM :source WHERE :kept GROUP BY :positions",
        keys=[_text(each) for each in keys],
        sums=_sums(amounts),
        source=source,
        kept=_text(kept),
        positions=[literal(position + 1) for position in range(len(keys))],
    )


def _aliased(amounts: Sequence[str]) -> dict[str, str]:
    """Name the amounts for a SELECT of their own, or they would be computed for every column."""
    return {f"a{position}": amount for position, amount in enumerate(amounts)}


def _named(fields: Mapping[str, str]) -> Sql:
    return _text(
        *(name if name == value else f"{value} AS {name}" for name, value in fields.items())
    )


def _sums(amounts: Iterable[str]) -> list[Sql]:
    return [_text(f"SUM({amount})") for amount in amounts]


def _text(*expressions: str) -> Sql:
    return exp.Var(this=", ".join(expressions))
