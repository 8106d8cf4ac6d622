"""Reading an aggregate's name back, as it is printed or nearly so."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.related import Aggregate, Function, Relationships, TableColumn
from subdisc_sql.text import QUOTED, unquoted

_WINDOW = r"last (?:(?P<length>[1-9]\d{0,5}) )?(?P<unit>[a-z]+)"
_FORMS = tuple(
    re.compile(each, re.IGNORECASE | re.DOTALL)
    for each in (
        r"(?P<unit>[a-z]+) (?P<function>since(?: first| last)?) (?P<rows>.+)",
        rf"(?P<function>any) (?P<rows>.+?)(?: in (?:the )?{_WINDOW})?",
        rf"(?P<function>count\(distinct |(?:count|share|sum|mean|avg|min|max)\()"
        rf"(?P<rows>.+?)(?:, ?{_WINDOW})?\)",
    )
)
_LABELLED = re.compile(r"(.+?)(?: with (.+?) ?= ?(.+))?", re.IGNORECASE | re.DOTALL)
_SPELLINGS = {"avg": "mean", "count(distinct": "count distinct"}
_AND = re.compile(rf"(?<![^ (])(?:{QUOTED})|(\s+AND\s+|\Z)", re.IGNORECASE | re.DOTALL)
_SIGN = re.compile(r"\s*[<>!]?=|\s*[<>]|\s(?:is|in|not in)\b|\Z", re.IGNORECASE)
_LOWER_END = re.compile(r"[-\d.e+]+\s*<=?\s*")


def possible_names(text: str, columns: Mapping[str, TableColumn]) -> Iterator[list[str]]:
    """For each value that a rule or name may mention, the ways to read its name, shortest first."""
    start = 0
    for end in (each for each in _AND.finditer(text) if each[1] is not None):
        part, start = text[start : end.start()].strip(), end.end()
        if some := re.fullmatch(r"(?is)(?:any|no) (.+)", part):
            yield [f"any {some[1]}"]
            continue
        part = part[lower.end() :] if (lower := _LOWER_END.match(part)) else part
        yield [unquoted(part[: sign.start()]) for sign in _SIGN.finditer(part) if sign.start()]
        # In SQL a name is quoted, and a parent's column may have parts, as in month(plans.begun).
        yield from ([each] for each in re.findall(r'"([^"]+)"', part))
        inner = re.match(r"(?:hour|weekday|month)\((.+?)\)|(.+?) (?:has|lacks) ", part)
        yield [x for x in (inner.groups() if inner else ()) if x and x.casefold() in columns]


def read_aggregate(
    text: str, relationships: Relationships, columns: Mapping[str, TableColumn]
) -> Aggregate | None:
    """The aggregate that a name means, or None if it is about no related table.

    `columns` has each related column under its name in lower case. A name that is about a related
    table but has a slip in it is an error.
    """
    if held := columns.get(text.casefold()):
        is_lent = relationships.child_above(held.table) is None
        return Aggregate(held.table, Function.VALUE, held) if is_lent else None
    form = next(filter(None, (each.fullmatch(text) for each in _FORMS)), None)
    if not form or not (rows := _LABELLED.fullmatch(form["rows"])):
        return None
    subject, label_name, label = rows.groups()
    tables = {each.name.casefold(): each.name for each in relationships.tables}
    argument, table = columns.get(subject.casefold()), tables.get(subject.casefold())
    if argument is None and table is None:
        if subject.rpartition(".")[0].casefold() in tables and " with " not in subject:
            raise unknown("related column", subject, (each.name for each in columns.values()))
        return None
    table = argument.table if argument else str(table)
    child = relationships.child_above(table)
    spelled = form["function"].lower().strip().removesuffix("(")
    unit = (form["unit"] or "days").lower().removesuffix("s") + "s"
    found = Aggregate(
        child.name if child else table,
        Function(_SPELLINGS.get(spelled, spelled)),
        argument,
        unit=unit,
    )
    if form["unit"] and not found.function.is_since:
        found = replace(found, window=int(form["length"] or 1))
    if label_name:
        own = f"{found.table}.{label_name}"
        labelled = columns.get(own.casefold()) or columns.get(label_name.casefold())
        if labelled is None:
            raise unknown("related column", own, (each.name for each in columns.values()))
        found = replace(found, label_column=labelled, label=unquoted(label))
    if (child is None) != (found.function is Function.SINCE) or (
        not argument and table != found.table
    ):
        many = "many rows" if child and child.name == table else "one row"
        raise InputError(
            f"{text!r} does not suit {table}, which has {many} for each that it joins."
        )
    return found
