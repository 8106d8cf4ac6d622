"""The dialects that rules are exported to, but not mined in: BigQuery, Snowflake and SQLite."""

import re
from collections import defaultdict

from sqlglot import exp

from subdisc_sql.engines.dialects.registry import (
    QUOTED,
    TIMESTAMPS,
    Dialect,
    Rewrites,
    Traits,
    cast_double,
    equals_nan,
    typed_text,
)
from subdisc_sql.queries.build import Sql, call, literal, sql

_BIGQUERY_TRAITS = Traits(
    longest_name=300, forbidden_in_names=r"""[\x00-\x1f!"$()*,./;?@[\\\]^`{}~]"""
)


def _allowed_name(name: exp.Identifier) -> None:
    """A load with a character map puts underscores in the same places."""
    if isinstance(name.parent, exp.Column | exp.Alias):
        name.set("this", _BIGQUERY_TRAITS.fitted(name.name))


_INFINITIES = {"Infinity": "inf", "-Infinity": "-inf"}


def _fold_names(tree: Sql) -> None:
    """Snowflake keeps in upper case every name that was given without quotes.

    A table whose name the user quoted is taken to have quoted names throughout.
    """
    if any(each.meta.get(QUOTED) for each in tree.find_all(exp.Table)):
        return
    alike = defaultdict(list)
    for name in tree.find_all(exp.Identifier):
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name.name):
            alike[name.name.upper()].append(name)
    for folded, names in alike.items():
        if len({name.name for name in names if name.quoted}) == 1:
            for name in names:
                name.set("this", folded)


def _infinity(cast: exp.Cast) -> Sql | None:
    spelled = _INFINITIES.get(typed_text(cast, exp.DType.DOUBLE) or "")
    return sql("CAST(:text AS DOUBLE)", text=literal(spelled)) if spelled else None


_SNOWFLAKE_REWRITES: Rewrites = {
    exp.Literal: cast_double,
    exp.Cast: _infinity,
    exp.IsNan: equals_nan,
}


_NOT_FINITE = {"Infinity": "9e999", "-Infinity": "-9e999", "NaN": "NULL"}
_TIMES = (exp.DType.DATE, *TIMESTAMPS)


def _backticks(name: exp.Identifier) -> Sql | None:
    """In double quotes, the name of a missing column is silently read as a string."""
    escaped = name.name.replace("`", "``")
    return exp.Var(this=f"`{escaped}`") if name.quoted else None


def _not_finite(cast: exp.Cast) -> Sql | None:
    spelled = _NOT_FINITE.get(typed_text(cast, exp.DType.DOUBLE) or "")
    return exp.Var(this=spelled) if spelled else None


def _compare_times(test: exp.Binary) -> None:
    """As text, times would differ by their separator, their offset or a trailing zero."""
    if isinstance(test.expression, exp.Cast) and (time := typed_text(test.expression, *_TIMES)):
        test.set("this", call("JULIANDAY", test.this))
        test.set("expression", call("JULIANDAY", literal(time)))


def _list_times(test: exp.In) -> None:
    times = [isinstance(x, exp.Cast) and typed_text(x, *_TIMES) for x in test.expressions]
    if times and all(times):
        test.set("this", call("JULIANDAY", test.this))
        test.set("expressions", [call("JULIANDAY", literal(time)) for time in times])


def _limit(select: exp.Select) -> None:
    """OFFSET needs a LIMIT, which older releases of sqlglot do not add."""
    if select.args.get("offset") and not select.args.get("limit"):
        select.set("limit", exp.Limit(expression=literal(-1)))


# SQLite keeps dates and times as ISO 8601 text, and stores NaN as NULL.
_SQLITE_REWRITES: Rewrites = {
    exp.Select: _limit,
    exp.Identifier: _backticks,
    exp.Cast: _not_finite,
    exp.IsNan: lambda _: exp.false(),
    "greatest": lambda node: call("MAX", *node.expressions),
    "least": lambda node: call("MIN", *node.expressions),
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE), _compare_times),
    exp.In: _list_times,
}


DIALECTS = {
    "bigquery": Dialect({exp.Identifier: _allowed_name}, _BIGQUERY_TRAITS),
    "snowflake": Dialect(_SNOWFLAKE_REWRITES, fit_names=_fold_names),
    "sqlite": Dialect(_SQLITE_REWRITES, Traits(excludes_columns=False, inlines_subqueries=True)),
}
