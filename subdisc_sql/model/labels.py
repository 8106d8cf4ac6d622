"""Short words for the values that a condition takes in, to stand beside their column's name."""

from datetime import date, timedelta
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import (
    Above,
    AtMost,
    Condition,
    Conjunction,
    Differs,
    Equals,
    From,
    FromTo,
    IsMissing,
    IsPresent,
    NoneOf,
    OneOf,
    OneOfOrMissing,
    Range,
    UpTo,
    WrappedRange,
    joined,
)

_MOST_VALUES = 4


def values_label(conditions: Conjunction) -> str:
    """Name one of the parts into which a column is divided, such as "up to 6" or "others".

    Unlike a rule's text, a label may leave it to the other parts to say exactly what it holds.
    """
    return " and ".join(map(_label, joined(conditions)))


def _label(condition: Condition) -> str:
    match condition:
        case IsMissing():
            return "missing"
        case IsPresent():
            return "any value"
        case OneOfOrMissing():
            return _either(["missing", *map(str, condition.value)])
        case Equals() if condition.kind is Kind.HAS:
            return "yes" if condition.value else "no"
        case Differs() | NoneOf():
            return "others"
        case Equals() | OneOf():
            return _categories(condition, [*map(condition.worded, condition.values)])
        case AtMost() | Above():
            return _one_sided(condition)
        case Range() | WrappedRange():
            lower, upper = condition.bounds
            first = lower.value if (after := _next(lower)) is None else after
            last = upper.value + 1 if condition.kind is Kind.TIME else upper.value
            return _span(condition.worded(first), condition.worded(last))
    return condition.brief


def _categories(condition: Condition, values: list[str]) -> str:
    match condition:
        case UpTo() if len(values) > 2:
            return f"up to {values[-1]}"
        case From() if len(values) > 2:
            return f"from {values[0]}"
        case FromTo() if len(values) > 2:
            return _span(values[0], values[-1])
    return _either(values)


def _one_sided(bound: AtMost | Above) -> str:
    kind, value = bound.kind, bound.value
    if isinstance(bound, AtMost):
        is_clock = kind is Kind.TIME
        return f"before {bound.worded(value + 1)}" if is_clock else f"up to {bound.worded(value)}"
    if kind.is_cyclic or kind is Kind.WEEKDAY:
        return f"from {bound.worded(value + 1)}"
    return f"{'after' if kind.is_temporal else 'over'} {bound.worded(value)}"


def _next(bound: Above) -> Any:
    """The first value above the bound, if its kind has one."""
    if bound.kind.is_whole and isinstance(bound.value, int):
        return bound.value + 1
    is_day = bound.kind is Kind.DATE and isinstance(bound.value, date) and bound.value < date.max
    return bound.value + timedelta(days=1) if is_day else None


def _span(first: str, last: str) -> str:
    if first == last:
        return first
    return f"{first} {'through' if ' to ' in first + last else 'to'} {last}"


def _either(values: list[str]) -> str:
    if len(values) > _MOST_VALUES:
        kept = _MOST_VALUES - 1
        values = [*values[:kept], f"{len(values) - kept:,} more"]
    return " or ".join(filter(None, (", ".join(values[:-1]), values[-1])))
