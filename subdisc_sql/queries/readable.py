"""SQL that people read and paste, in plainer words that select the same rows."""

from collections.abc import Callable, Mapping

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


def readable(tree: Sql, dialect: str) -> Sql:
    """A copy with `42` for `42e0` and the dialect's own test for a finite number."""

    def plainer(node: Sql) -> Sql:
        if dialect in _IS_FINITE and _is_finiteness_test(node):
            return _IS_FINITE[dialect](node.this.this.unnest())
        if isinstance(node, exp.Literal) and _is_whole_bound(node):
            return exp.Literal.number(int(float(node.name)))
        return node

    return tree.transform(plainer)


def as_operand(condition: Sql) -> Sql:
    """A condition that keeps its meaning when another is added with AND."""
    return exp.Paren(this=condition) if isinstance(condition, exp.Or) else condition


def _is_finiteness_test(node: Sql) -> bool:
    is_bounded = isinstance(node, exp.LT) and isinstance(node.this, exp.Abs)
    return (
        is_bounded and isinstance(bound := node.expression, exp.Cast) and bound.name == "Infinity"
    )


def _is_whole_bound(number: exp.Literal) -> bool:
    """In arithmetic, a whole number would change the type of the result."""
    if number.is_string or not number.name.endswith("e0"):
        return False
    value = float(number.name)
    is_exact = value.is_integer() and abs(value) < _EXACT_IN_ANY_TYPE
    return is_exact and is_compared(number)
