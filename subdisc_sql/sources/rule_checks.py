"""A typed condition, held against the table: slips are refused, and absent values remarked on."""

import difflib
import re
from collections.abc import Iterator
from itertools import compress
from typing import Any

from sqlglot import exp

from subdisc_sql.columns import Column, Kind, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.conditions import (
    Condition,
    Differs,
    Equals,
    NoneOf,
    OneOf,
    SqlCondition,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.model.related import RELATED
from subdisc_sql.queries.build import Sql, aliased, as_exact, column, literal, sql
from subdisc_sql.sources.derived import each_member
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import counted

_VALUES_COMPARED = 10_000
_MOST_REMARKS = 5


def remarks_on(relation: Relation, condition: Condition, flag: str) -> Iterator[Message]:
    """Refuse what is surely a slip, and remark on any other value that the table lacks."""
    if isinstance(condition, SqlCondition):
        if not condition.columns:
            raise InputError(f"{flag} must test a column, and {condition.text!r} does not.")
        query = "SELECT 1 FROM :source WHERE :test LIMIT 0"
        relation.engine.rows(sql(query, source=relation.source, test=condition.test()))
        if condition.test().find(exp.DayOfWeek):
            yield Message(
                f"{condition.text!r} was read as SQL, which numbers the days in its own way.",
                "Names are safer, as in weekday(at) >= Sat.",
            )
    elif condition.kind is Kind.HAS:
        yield from _remarks_on_member(relation, condition.column)
    if absent := _absent(relation, condition):
        yield from _remarks_on_absent(relation, condition, absent)


def _remarks_on_absent(
    relation: Relation, condition: Condition, absent: list[str]
) -> Iterator[Message]:
    known = commonest(relation, condition.column)
    for value in absent[:_MOST_REMARKS]:
        if re.search(r"\sor\s.*[=<>]", value, re.IGNORECASE):
            raise InputError(
                f"No {condition.column!r} value {value!r}. To join tests with OR, write SQL, "
                "with text in single quotes."
            )
        error = unknown(f"{condition.column!r} value", value, known)
        is_near = difflib.get_close_matches(value.casefold(), map(str.casefold, known), n=1)
        if isinstance(condition, Equals) and is_near:
            raise error
        yield Message(str(error))
    if others := len(absent[_MOST_REMARKS:]):
        more = counted(others, "more listed value")
        yield Message(f"Column {condition.column!r} lacks {more}.")


def _remarks_on_member(relation: Relation, name: str) -> Iterator[Message]:
    """Remark on a word or item that no row has."""
    derived = next((each for each in relation.derived if each.name == name), None)
    if not derived or derived.recipe == RELATED:
        return
    if relation.count_where([Equals(name, Kind.HAS, True).test()]) == [0]:
        [source] = derived.inputs
        members = each_member(column(source), derived.recipe, relation.engine.dialect)
        rows = sql("SELECT :x AS member FROM :source", x=members, source=relation.source)
        what, known = f"{source!r} {derived.recipe}", commonest(relation, "member", aliased(rows))
        yield Message(str(unknown(what, str(derived.argument), known)))


def names_no_value(relation: Relation, condition: Condition) -> bool:
    """Whether no row holds any of the texts that it names: then they are more likely SQL."""
    absent = _absent(relation, condition)
    return bool(absent) and condition.value in (absent[0], tuple(absent))


def _absent(relation: Relation, condition: Condition) -> list[str]:
    """The texts that the condition names, and that no row holds."""
    if not isinstance(condition, Equals | Differs | OneOf | NoneOf):
        return []
    values: list[Any] = [each for each in condition.values if isinstance(each, str)]
    held = held_among(relation, Column(condition.column, condition.kind), values)
    return [value for value in values if value not in held]


def held_among(relation: Relation, tested: Column, values: list[Any]) -> set[Any]:
    """Those of the values that some row holds, by one scan."""
    if len(values) <= relation.engine.batch_width:
        # The engine's own `=` knows the column's collation and padding.
        tests = [Equals(tested.name, tested.kind, each).test() for each in values]
        return set(compress(values, relation.count_where(tests)))
    query = sql(
        "SELECT DISTINCT :x FROM :source WHERE :is_listed",
        x=as_exact(column(tested.name), tested.kind),
        source=relation.source,
        is_listed=exp.In(this=column(tested.name), expressions=[*map(literal, values)]),
    )
    return {value for (value,) in relation.engine.rows(query)}


def commonest(relation: Relation, name: str, source: Sql | None = None) -> list[str]:
    """The values to suggest in place of a mistyped one, from the relation or another `source`."""
    query = sql(
        "SELECT :x FROM :source WHERE :present GROUP BY :x ORDER BY count(*) DESC, :x LIMIT :n",
        x=column(name),
        source=source or relation.source,
        present=sql(":x IS NOT NULL", x=column(name)),
        n=_VALUES_COMPARED,
    )
    return [value_text(value) for (value,) in relation.engine.rows(query)]
