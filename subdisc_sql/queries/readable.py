"""SQL that people read and paste, in plainer words that select the same rows."""

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
# Every type of number, a 32-bit float too, holds the whole numbers below this.
_EXACT_IN_ANY_TYPE = 2**24


def readable(tree: Sql, dialect: str) -> Sql:
    """A copy with `42` for `42e0` and, where the dialect has that, `isfinite(x)`."""

    def plainer(node: Sql) -> Sql:
        if dialect == "duckdb" and _is_finiteness_test(node):
            return call("ISFINITE", node.this.this.unnest())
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
    return is_exact and isinstance(number.parent, _COMPARISONS)
