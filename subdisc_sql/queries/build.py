"""Names, literals and templates: the only way that anything enters a statement."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from subdisc_sql.columns import Column, Kind, Moment, Value, moment_at, value_text

Sql = exp.Expr
Part = Sql | Sequence[Sql] | int | float

WORD = "word"
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate)


def sql(template: str, /, **parts: Part) -> Sql:
    """Fill the `:name` places of a fixed DuckDB-dialect template.

    A part is a tree, a number, or a list of trees where SQL takes a list. Operators get the
    parentheses they need, and a query in FROM must be `aliased`. Text is refused on purpose:
    it must come through `name` or `literal`.
    """
    tree = _parsed(template).copy()
    for place in list(tree.find_all(exp.Placeholder)):
        part = parts[place.name]
        if isinstance(part, int | float):
            part = literal(part)
        if not isinstance(part, Sql):
            place.replace([_own(node) for node in part])
        elif isinstance(place.parent, exp.Table):
            place.parent.replace(_own(part))
        elif isinstance(place.parent, _OPERATORS):
            place.replace(_operand(part))
        else:
            place.replace(_own(part))
    return tree


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str) -> exp.Column:
    return exp.Column(this=name(text))


def word_column(stem: str, index: int) -> exp.Column:
    """One of a series of BIGINT columns, which may be more than a row has room for.

    A SELECT that makes the series must give them all, in order, each `as_word`.
    """
    found = column(f"{stem}{index}")
    found.this.meta[WORD] = (stem, index)
    return found


def as_word(value: Sql, stem: str, index: int) -> Sql:
    return exp.Alias(this=_own(value), alias=word_column(stem, index).this)


def table(*parts: str) -> exp.Table:
    """A table from its name, optionally preceded by its schema and catalog."""
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(name, parts[::-1]), strict=False)))


def literal(value: Value | None) -> Sql:
    match value:
        case None:
            return exp.Null()
        case bool():
            return exp.Boolean(this=value)
        case str():
            return exp.Literal.string(value)
        case float():
            return _double(value)
        case datetime():
            return _typed(value_text(value), "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP")
        case date():
            return _typed(value_text(value), "DATE")
        case Moment():
            return _typed(str(value), TYPE_NAMES[value.kind] + "_NS" * value.has_nanoseconds)
        case Decimal():
            return exp.Literal(this=value_text(value), is_string=False)
        case _:
            return exp.Literal(this=str(int(value)), is_string=False)


def without_nan(value: Sql, kind: Kind) -> Sql:
    """A value of this kind, with NULL in the place of NaN."""
    if kind is not Kind.FLOAT:
        return value
    return sql("CASE WHEN NOT isnan(:x) THEN :x END", x=value)


def finite_value(held: Column) -> Sql:
    """A column's value, which is missing where it is NaN or infinite."""
    if held.kind is not Kind.FLOAT:
        return column(held.name)
    return sql("CASE WHEN abs(:x) < :infinity THEN :x END", x=column(held.name), infinity=math.inf)


def as_exact(value: Sql, kind: Kind) -> Sql:
    """A value to group by, in a form that every engine returns alike, for `exact_value`.

    Drivers round or refuse some dates and timestamps. Their epoch, a double, may lose a fraction
    of a second, and their text depends on the session's settings, so both are returned.
    """
    if kind.is_temporal:
        both = "COALESCE(CAST(CAST(epoch(:x) AS DOUBLE) AS TEXT), '') || '|' || CAST(:x AS TEXT)"
        return sql(both, x=value)
    return sql("CAST(:x AS TEXT)", x=value) if kind is Kind.TEXT else value


def exact_value(returned: Any, kind: Kind) -> Any:
    """The value for which an engine has returned `as_exact`."""
    if not kind.is_temporal:
        return str(returned) if kind is Kind.TEXT else returned
    epoch, _, text = returned.partition("|")
    if text.endswith("infinity"):
        return moment_at(float(text), kind)
    digits = re.search(r":\d\d(\.\d+)", text)
    fraction = Fraction(digits[1] if digits else 0)
    return moment_at(round(float(epoch) - fraction) + fraction, kind)


def named(value: Sql, alias: str) -> Sql:
    return exp.Alias(this=_own(value), alias=name(alias))


def aliased(query: Sql, alias: str = "t") -> Sql:
    """A query as a table in FROM."""
    return exp.Subquery(this=_own(query), alias=exp.TableAlias(this=name(alias)))


def call(function: str, *arguments: Sql) -> Sql:
    return exp.Anonymous(this=function, expressions=[_own(argument) for argument in arguments])


def case(
    branches: Sequence[tuple[Sql, Sql]], default: Sql | None = None, subject: Sql | None = None
) -> Sql:
    if not branches:
        return _own(default) if default else exp.Null()
    return exp.Case(
        this=subject and _own(subject),
        ifs=[exp.If(this=_own(test), true=_own(result)) for test, result in branches],
        default=default and _own(default),
    )


def all_of(tests: Sequence[Sql]) -> Sql:
    return folded(exp.And, tests) if tests else exp.true()


def any_of(tests: Sequence[Sql]) -> Sql:
    return folded(exp.Or, tests) if tests else exp.false()


def folded(operator: type[exp.Binary], operands: Sequence[Sql]) -> Sql:
    """Join operands with an associative operator, in a tree too shallow to overflow a stack."""
    if len(operands) == 1:
        return _own(operands[0])
    is_logical = operator in (exp.And, exp.Or)
    nodes = [
        _own(node)
        if is_logical and isinstance(node, (exp.Predicate, exp.Not, operator))
        else _operand(node)
        for node in operands
    ]
    # Engines parse a flat chain as a deep one, so long chains also get parentheses.
    while len(nodes) > 64:
        nodes = [
            exp.Paren(this=folded(operator, nodes[at : at + 64])) for at in range(0, len(nodes), 64)
        ]
    return _balanced(nodes, lambda left, right: operator(this=left, expression=right))


def union_all(queries: Sequence[Sql]) -> Sql:
    """Queries with their own LIMIT or ORDER BY must first be wrapped in a plain SELECT."""
    return _balanced(
        [_own(query) for query in queries],
        lambda left, right: exp.Union(this=left, expression=right, distinct=False),
    )


def _balanced(nodes: Sequence[Sql], join: Callable[[Sql, Sql], Sql]) -> Sql:
    if len(nodes) == 1:
        return nodes[0]
    middle = len(nodes) // 2
    return join(_balanced(nodes[:middle], join), _balanced(nodes[middle:], join))


@cache
def _parsed(template: str) -> Sql:
    # DuckDB's own grammar reads `x :name` as an alias, so the places become its `$name`.
    # Without the last space, sqlglot 30.8 takes `$name ... ''` for an unfinished string.
    return sqlglot.parse_one(re.sub(r"(?<![:\w]):(?=[a-z_])", " $", template) + " ", read="duckdb")


def is_compared(node: Sql) -> bool:
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    comparisons = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
    return isinstance(node.parent, comparisons)


def _own(node: Sql) -> Sql:
    """A node has one parent, so one that is already in a tree is copied."""
    return node.copy() if node.parent else node


def _operand(node: Sql) -> Sql:
    is_negative = isinstance(node, exp.Literal) and not node.is_string and node.name[0] == "-"
    is_compound = isinstance(node, _OPERATORS) and not isinstance(node, exp.Paren)
    return exp.Paren(this=_own(node)) if is_compound or is_negative else _own(node)


def _double(value: float) -> Sql:
    if not math.isfinite(value):
        return _typed({"inf": "Infinity", "-inf": "-Infinity"}.get(str(value), "NaN"), "DOUBLE")
    # Without an exponent, engines read a DECIMAL, which may convert to another double.
    text = value_text(float(value))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)


def _typed(text: str, type_name: str) -> Sql:
    return exp.Cast(
        this=exp.Literal.string(text), to=exp.DataType.build(type_name, "duckdb", udt=True)
    )


TYPE_NAMES = {
    Kind.TEXT: "VARCHAR",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.DECIMAL: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.OTHER: "JSON",
}


def cast(value: Sql, type_name: str, *, or_null: bool = False) -> Sql:
    """Cast a value. `type_name` is one of DuckDB's, and never comes from a user."""
    return sql(f"{'TRY_CAST' if or_null else 'CAST'}(:value AS {type_name})", value=value)
