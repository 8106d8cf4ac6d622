"""The values that conditions compare with, and their exact text."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal

from subdisc_sql.rules.columns import Kind

Value = str | bool | int | float | Decimal | date | datetime

_LARGEST_WHOLE_FLOAT = 1e15

_PARSERS: dict[Kind, Callable[[str], Value]] = {
    Kind.BOOLEAN: lambda text: text == "true",
    Kind.INTEGER: int,
    Kind.FLOAT: float,
    Kind.DECIMAL: Decimal,
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
    Kind.TIMESTAMPTZ: datetime.fromisoformat,
}


def value_text(value: Value) -> str:
    """The shortest text from which `parse_value` rebuilds the value."""
    match value:
        case bool():
            return "true" if value else "false"
        case float() if value.is_integer() and abs(value) < _LARGEST_WHOLE_FLOAT:
            return str(int(value))
        case Decimal():
            return format(value, "f")
        case datetime():
            return (value.astimezone(UTC) if value.tzinfo else value).isoformat(sep=" ")
        case _:
            return str(value)


def parse_value(text: str, kind: Kind) -> Value:
    return _PARSERS.get(kind, str)(text)
