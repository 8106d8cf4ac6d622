"""SQL that people read and paste, in plainer words that select the same rows."""

import re
from collections.abc import Callable, Collection, Mapping

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call, is_compared, sql

# How each engine that mines says that a number is finite.
_IS_FINITE: Mapping[str, Callable[[Sql], Sql]] = {
    "duckdb": lambda x: call("ISFINITE", x),
    "clickhouse": lambda x: call("isFinite", x),
    "trino": lambda x: call("IS_FINITE", x),
    **dict.fromkeys(
        ("postgres", "spark"), lambda x: sql(":x NOT IN ('NaN', 'Infinity', '-Infinity')", x=x)
    ),
}
# Every type of number, a 32-bit float too, holds the whole numbers below this.
_EXACT_IN_ANY_TYPE = 2**24


def readable(tree: Sql, dialect: str, doubles: Collection[str] = ()) -> Sql:
    """A copy with `42` for `42e0`, and the dialect's own test for a finite number.

    Beside the columns that are known to be `doubles`, it also has `0.3` for `0.3e0`.
    """

    def plainer(node: Sql) -> Sql:
        if dialect in _IS_FINITE and _is_finiteness_test(node):
            return _IS_FINITE[dialect](node.this.this.unnest())
        if isinstance(node, exp.Literal) and _is_whole_bound(node):
            return exp.Literal.number(int(float(node.name)))
        # In ClickHouse's dialect, a bare decimal is written as a call.
        if (
            isinstance(node, exp.Literal)
            and dialect != "clickhouse"
            and _is_short_bound(node, doubles)
        ):
            return exp.Literal.number(node.name.removesuffix("e0"))
        return node

    return tree.transform(plainer).transform(_is_not_null)


def as_operand(condition: Sql) -> Sql:
    """A condition that keeps its meaning when another is added with AND."""
    return exp.Paren(this=condition) if isinstance(condition, exp.Or) else condition


def _is_not_null(node: Sql) -> Sql:
    """sqlglot would write `NOT x IS NULL`."""
    test = node.this if isinstance(node, exp.Not) else None
    if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
        return exp.Is(this=test.this.transform(_is_not_null), expression=exp.Var(this="NOT NULL"))
    return node


def _is_finiteness_test(node: Sql) -> bool:
    is_bounded = isinstance(node, exp.LT) and isinstance(node.this, exp.Abs)
    return (
        is_bounded and isinstance(bound := node.expression, exp.Cast) and bound.name == "Infinity"
    )


def _is_short_bound(number: exp.Literal, doubles: Collection[str]) -> bool:
    """A decimal of a few digits converts to the nearest double on every engine."""
    is_short = not number.is_string and re.fullmatch(r"-?[\d.]{1,15}e0", number.name)
    tested = number.parent.this if is_short and is_compared(number) and number.parent else None
    return isinstance(tested, exp.Column) and tested.name in doubles


def _is_whole_bound(number: exp.Literal) -> bool:
    """In arithmetic, a whole number would change the type of the result."""
    if number.is_string or not number.name.endswith("e0"):
        return False
    value = float(number.name)
    is_exact = value.is_integer() and abs(value) < _EXACT_IN_ANY_TYPE
    return is_exact and is_compared(number)
