"""Times that a table holds as text or as numbers: 2025-10-01, 20251001, or seconds since 1970."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from subdisc_sql.columns import Column, Kind
from subdisc_sql.model.related import Spelling
from subdisc_sql.queries.build import TYPE_NAMES, Sql, aliased, cast, column, sql
from subdisc_sql.sources.related.names import is_time
from subdisc_sql.sources.relation import Relation

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[ T]\d\d:\d\d(:[\d.]+)?(?P<zone> ?(Z|[+-][\d:]+))?)?")
_DIGITS = re.compile(r"(19|20|21|99)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
# From 1979 to 2096.
_EARLIEST_SECOND, _LATEST_SECOND = 3e8, 4e9
_ROWS_GLANCED_AT = 1000
_KINDS = {
    Spelling.DIGITS: Kind.DATE,
    Spelling.SECONDS: Kind.TIMESTAMPTZ,
    Spelling.MILLISECONDS: Kind.TIMESTAMPTZ,
}


def as_time(value: Sql, spelling: str | None, kind: Kind) -> Sql:
    """The date or timestamp that a value with this spelling stands for."""
    match spelling:
        case Spelling.TEXT:
            return cast(sql("NULLIF(:x, '')", x=value), TYPE_NAMES[kind])
        case Spelling.DIGITS:
            parts = "substr(:x, 1, 4) || '-' || substr(:x, 5, 2) || '-' || substr(:x, 7, 2)"
            return cast(sql(parts, x=cast(value, "VARCHAR")), "DATE")
        case Spelling.SECONDS:
            return sql("to_timestamp(:x)", x=value)
        case Spelling.MILLISECONDS:
            return sql("to_timestamp(:x / 1e3)", x=value)
    return value


def number_spelling(number: float) -> Spelling | None:
    """How a number spells a moment, if it is too large to count days."""
    if _DIGITS.fullmatch(str(number)):
        return Spelling.DIGITS
    for spelling, scale in ((Spelling.SECONDS, 1), (Spelling.MILLISECONDS, 1000)):
        if _EARLIEST_SECOND <= number / scale <= _LATEST_SECOND:
            return spelling
    return None


def with_times_read(relation: Relation) -> tuple[Relation, dict[str, Spelling]]:
    """The relation in which such columns have the kind of their times, and their spellings.

    Its rows stay as they are, so a statement must take these columns `as_time`.
    """
    columns = [each for each in relation.columns if _may_be_time(each)]
    first = sql("SELECT * FROM :t LIMIT :n", t=relation.source, n=_ROWS_GLANCED_AT)
    glanced = zip(columns, _ends(relation, aliased(first), columns), strict=True)
    columns = [held for held, ends in glanced if ends[0] is None or _read(held, ends)]
    found = {
        held.name: read
        for held, ends in zip(columns, _ends(relation, relation.source, columns), strict=True)
        if ends[0] is not None and (read := _read(held, ends))
    }
    typed = (replace(x, kind=found[x.name][1]) if x.name in found else x for x in relation.columns)
    return replace(relation, columns=tuple(typed)), {key: x for key, (x, _) in found.items()}


def _may_be_time(held: Column) -> bool:
    if held.kind is Kind.TEXT:
        return bool(re.search("(?i)char|text|string", held.type_name)) and not held.order
    return held.kind is Kind.INTEGER and is_time(held, among_numbers=True)


def _ends(relation: Relation, rows: Sql, columns: Sequence[Column]) -> list[tuple[Any, Any]]:
    """Each column's least and greatest value."""
    fields = [
        sql(f"{end}(NULLIF(:x, ''))" if x.kind is Kind.TEXT else f"{end}(:x)", x=column(x.name))
        for x in columns
        for end in ("min", "max")
    ]
    if not fields:
        return []
    [found] = relation.engine.rows(sql("SELECT :fields FROM :rows", fields=fields, rows=rows))
    return [*zip(found[::2], found[1::2], strict=True)]


def _read(held: Column, ends: tuple[Any, Any]) -> tuple[Spelling, Kind] | None:
    if held.kind is not Kind.TEXT:
        low, high = map(number_spelling, ends)
        return (low, _KINDS[low]) if low and low is high else None
    matches = [found for each in ends if (found := _ISO.fullmatch(str(each)))]
    if len(matches) < len(ends):
        return None
    if any(each["zone"] for each in matches):
        return Spelling.TEXT, Kind.TIMESTAMPTZ
    return Spelling.TEXT, Kind.TIMESTAMP if any(each["time"] for each in matches) else Kind.DATE
