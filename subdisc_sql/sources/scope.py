"""Which rows a run counts, and for how much: `--where`, `--count` and `--weight`."""

from dataclasses import dataclass

from sqlglot import exp

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.options import Options
from subdisc_sql.queries.build import Sql, all_of, column, sql
from subdisc_sql.queries.conditions import without_nan
from subdisc_sql.queries.user_sql import parse_condition
from subdisc_sql.rules.columns import Column, Kind
from subdisc_sql.rules.values import value_text
from subdisc_sql.sources.relation import Relation


@dataclass(frozen=True)
class Scope:
    """The conditions that a row must meet, and its count and weight."""

    conditions: list[Sql]
    count: Sql | None
    weight: Sql | None


def select_scope(relation: Relation, options: Options) -> Scope:
    conditions: list[Sql] = []
    if options.where is not None:
        where = parse_condition(options.where, relation.engine.dialect, "--where")
        conditions.append(on_source(where, relation))
    amounts = {}
    for option, name in (("count", options.count), ("weight", options.weight)):
        if name is not None:
            _check_amounts(relation, relation.column(name), option, conditions)
            cast = "CAST(:x AS BIGINT)" if option == "count" else "CAST(:x AS DOUBLE)"
            amounts[option] = sql(cast, x=column(name))
            conditions.append(sql(":x > 0", x=column(name)))
    return Scope(conditions, amounts.get("count"), amounts.get("weight"))


def columns_in(test: Sql, relation: Relation) -> set[str]:
    """The source columns that a user's condition names."""
    names = [each.name for each in relation.columns]
    used = set()
    for reference in test.find_all(exp.Column):
        wanted = {reference.name.casefold(), reference.table.casefold()}
        matches = {name for name in names if name.casefold() in wanted}
        if not matches and not reference.find_ancestor(exp.Select):
            raise unknown("column", reference.name, names)
        used |= matches
    return used


def on_source(test: Sql, relation: Relation) -> Sql:
    """A user's condition, with NaN as a missing value. Engines take it to exceed every number."""
    used = map(relation.column, sorted(columns_in(test, relation)))
    with_nan = {name.casefold() for name in relation.nan_columns(used)}
    whole = exp.Paren(this=test)
    for reference in list(whole.find_all(exp.Column)):
        is_own = not reference.find_ancestor(exp.Select, exp.IsNan)
        if is_own and reference.name.casefold() in with_nan:
            reference.replace(without_nan(reference.copy(), Kind.FLOAT))
    return whole


def _check_amounts(relation: Relation, amounts: Column, option: str, scope: list[Sql]) -> None:
    wanted = "whole numbers from 0" if option == "count" else "finite numbers from 0"
    if not amounts.kind.is_number:
        raise InputError(f"--{option} needs {wanted}, but {amounts.name!r} holds {amounts.kind}.")
    is_good = ":x >= 0 AND :x < 1e18" + (" AND :x = floor(:x)" if option == "count" else "")
    query = sql(
        "SELECT :x FROM :source WHERE :scope AND NOT COALESCE(:is_good, FALSE) LIMIT 1",
        x=column(amounts.name),
        source=relation.source,
        scope=all_of(scope),
        is_good=sql(is_good, x=column(amounts.name)),
    )
    for (bad,) in relation.engine.rows(query):
        held = "a missing value" if bad is None else value_text(bad)
        raise InputError(f"--{option} needs {wanted}, but {amounts.name!r} holds {held}.")
