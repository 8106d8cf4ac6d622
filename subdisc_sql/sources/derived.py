"""A relation's derived columns: the user's own, and the parts that a type offers."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.columns import Column, DerivedColumn, Kind
from subdisc_sql.engines.dialects.recipes import WORD_CHARACTERS, can_write, written
from subdisc_sql.engines.dialects.registry import parse_condition, render
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql, aliased, column, name, named, sql
from subdisc_sql.sources.given_orders import with_given_orders
from subdisc_sql.sources.options import COLUMN_CHOICES, SourceOptions, as_list
from subdisc_sql.sources.relation import Relation, columns_in, on_source, without_zero_divisors
from subdisc_sql.text import unquoted

# What a column of no kind of ours holds, by the name of its type in any engine.
_SHAPES = {
    "list": r".*\[\d*\]|array[<(].*",
    "field": r"struct[<(].*|(tuple|row)\((\w+|`.*`|\".*\") .*",
    "time": r"time(_ns|(64)?\(\d\))?( without time zone)?",
    "duration": r"interval(?! year| month).*",
}
CALENDAR = (Kind.HOUR, Kind.WEEKDAY, Kind.MONTH)
_DEFINITION = re.compile(r'\s*(?:"([^"]+)"|([^="<>!()]*[^="<>!()\s]))\s*=(?!=)(.*\S.*)', re.DOTALL)
_PLAIN_ITEM = re.compile(r"(?!(.* )?(has|lacks|AND)( |$))[^\s'\"](.*\S)?")
_MEMBER = re.compile(r"""(.+?) has ('.*'|".*"|(?!has )(?:(?! has ).)+)""", re.DOTALL)
_MEMBER_VALUES = {"word": f"[{WORD_CHARACTERS}]+", "number item": r"-?\d+", "item": "(?s).*"}


def shape_of(found: Column) -> str | None:
    """Whether a column holds a `list`, a struct's `field`s, a `time` of day or a `duration`."""
    shapes = _SHAPES.items() if found.kind is Kind.OTHER else ()
    return next((key for key, names in shapes if re.fullmatch(names, found.type_name, re.I)), None)


def parts_of(relation: Relation, found: Column) -> list[DerivedColumn]:
    """What a column offers by its type alone: calendar parts, seconds, or a struct's fields."""
    inputs, shape = {found.name: found.kind}, shape_of(found)
    if found.kind.is_temporal:
        zone = relation.time_zone if found.kind is Kind.TIMESTAMPTZ else None
        return [
            DerivedColumn(f"{kind}({found.name})", kind, kind.value, inputs, time_zone=zone)
            for kind in CALENDAR[found.kind is Kind.DATE :]
        ]
    if shape in (None, "list") or not can_write(shape, relation.engine.dialect):
        return []
    if shape != "field":
        return [DerivedColumn(f"seconds({found.name})", Kind(shape), shape, inputs)]
    rows = aliased(sql("SELECT :x AS the_struct FROM :t", x=column(found.name), t=relation.source))
    fields = _columns_of(relation, exp.Column(this=exp.Star(), table=name("the_struct")), rows)
    # ClickHouse keeps the struct's name in front of a field's.
    kinds = {each.name.removeprefix("the_struct."): each.kind for each in fields}
    return [
        DerivedColumn(f"{found.name}.{field}", kind, shape, inputs, field)
        for field, kind in kinds.items()
    ]


def member_recipe(relation: Relation, found: Column) -> str | None:
    """The recipe that tests a column for one word or item, if it is text or a list of labels."""
    if found.kind is Kind.TEXT:
        return "word"
    if shape_of(found) != "list":
        return None
    items = written("each item", relation.engine.dialect, column(found.name))
    [item] = _columns_of(relation, named(items, "item"), relation.source)
    return {Kind.TEXT: "item", Kind.INTEGER: "number item"}.get(item.kind)


def each_member(values: Sql, recipe: str, dialect: str) -> Sql:
    """For a SELECT list: a row for each of a text's words or a list's items."""
    if recipe == "word":
        values = written("all matches", dialect, values, f"[{WORD_CHARACTERS}]+")
    return written("each item", dialect, values)


def member(found: Column, recipe: str, value: str, *, quoted: bool = False) -> DerivedColumn:
    """Whether a column has a word or item. An item is shown in quotes only where it must be."""
    is_plain = _PLAIN_ITEM.fullmatch(value) and value.isprintable() and not quoted
    shown = f'"{value}"' if recipe == "word" else value if is_plain else repr(value)
    return DerivedColumn(
        f"{found.name} has {shown}", Kind.HAS, recipe, {found.name: found.kind}, value
    )


def with_named(relation: Relation, wanted: str) -> Relation | None:
    """The relation with the column that rules call `wanted`, such as `hour(at)`, if it has one."""
    if relation.has_column(wanted):
        return relation
    if (relation := relation.with_mentioned(wanted)).has_column(wanted):
        return relation
    for found in relation.columns:
        for part in parts_of(relation, found) if found.name in wanted else ():
            if part.name in wanted and not relation.has_column(part.name):
                # It may be the field of a struct, which has parts of its own.
                extended = relation.with_derived([part])
                if deeper := with_named(extended, wanted):
                    return deeper
    match = _MEMBER.fullmatch(wanted)
    if match and relation.has_column(match[1]):
        found, text = relation.column(match[1]), match[2]
        if recipe := member_recipe(relation, found):
            value = unquoted(text).lower() if recipe == "word" else unquoted(text)
            if re.fullmatch(_MEMBER_VALUES[recipe], value):
                return relation.with_derived([replace(member(found, recipe, value), name=wanted)])
    return None


def with_field(relation: Relation, wanted: str) -> Relation:
    """The relation with a struct's field as a column, if the text names one: `order.late`."""
    extended = with_named(relation, wanted) if "." in wanted else None
    if extended is None or extended is relation:
        return relation
    return extended if extended.derived[-1].recipe == "field" else relation


def check_names(relation: Relation, names: Iterable[str]) -> None:
    """Refuse a name that is neither a column nor one that can be derived."""
    for wanted in names:
        is_related = relation.related and relation.related.knows(wanted)
        if not is_related and with_named(relation, wanted) is None:
            raise unknown("column", wanted, (each.name for each in relation.columns))


def with_chosen_columns(relation: Relation, options: SourceOptions) -> Relation:
    """Apply `--time-zone`, `--add`, `--order` and `--only` to a source that was just opened."""
    if zone := options.get("time_zone"):
        relation = replace(relation, time_zone=_checked_zone(zone))
    for definition in as_list(options.get("add")):
        relation = _with_added(relation, definition)
    relation = with_given_orders(relation, as_list(options.get("order")))
    only = as_list(options.get("only"))
    check_names(relation, only)
    relation = relation.with_mentioned(*only)
    for wanted in only:
        relation = with_named(relation, wanted) or relation
    given = {key: options.get(key) for key in COLUMN_CHOICES if options.get(key)}
    return replace(relation, only=tuple(only), read_options={**relation.read_options, **given})


def _with_added(relation: Relation, definition: str) -> Relation:
    match = _DEFINITION.fullmatch(definition)
    if not match:
        raise InputError(
            f'--add takes a name and a SQL expression, as in "margin = price - cost", '
            f"not {definition!r}."
        )
    wanted, dialect = match[1] or match[2], relation.engine.dialect
    if relation.unused_name(wanted) != wanted:
        raise InputError(f"--add cannot make {wanted!r}: there is such a column. Use another name.")
    tree = parse_condition(match[3].strip(), dialect, "--add")
    if tree.find(exp.AggFunc, exp.Window, exp.Query, exp.Explode, exp.Rand):
        raise InputError(
            f"--add {wanted!r} must follow from each row's own values. "
            "For aggregates, windows, subqueries and random numbers, use --query."
        )
    inputs = {each: relation.column(each).kind for each in sorted(columns_in(tree, relation))}
    tree = on_source(without_zero_divisors(tree), relation).unnest()
    try:
        [made] = _columns_of(relation, named(tree, "added"), relation.source)
    except InputError as error:
        raise InputError(f"--add {wanted!r} does not work: {error}") from error
    added = DerivedColumn(wanted, made.kind, "sql", inputs, render(tree, dialect), dialect=dialect)
    return relation.with_derived([added])


def _columns_of(relation: Relation, fields: Sql, source: Sql) -> tuple[Column, ...]:
    query = sql("SELECT :fields FROM :source", fields=fields, source=source)
    return relation.engine.columns(aliased(query))


def _checked_zone(zone: str) -> str:
    from zoneinfo import available_timezones

    zones = {each.casefold(): each for each in available_timezones()}
    if zone.casefold() not in zones:
        raise unknown("time zone", zone, sorted(zones.values()))
    return zones[zone.casefold()]
