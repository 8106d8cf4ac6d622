"""Column types, as far as rules tell them apart, and the exact text of their values."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from functools import partial, total_ordering
from typing import Any

from subdisc_sql.text import and_more


class Kind(StrEnum):
    TEXT = "text"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    OTHER = "other"
    # Only derived columns have these. They hold plain values, which rules put into words.
    HOUR = "hour"  # from 0 to 23
    WEEKDAY = "weekday"  # from 1, Monday, to 7
    MONTH = "month"  # from 1 to 12
    TIME = "time"  # whole seconds since midnight
    DURATION = "duration"  # seconds
    HAS = "has"  # whether a list has an item, or a text a word

    @property
    def is_number(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)

    @property
    def is_temporal(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)

    @property
    def is_ordered(self) -> bool:
        return self.is_number or self.is_temporal or self.is_cyclic or self is Kind.DURATION

    @property
    def is_cyclic(self) -> bool:
        """Whether the highest value is followed by the lowest, so that a range may wrap round."""
        return self in (Kind.HOUR, Kind.MONTH, Kind.TIME)

    @property
    def is_whole(self) -> bool:
        return self in (Kind.INTEGER, Kind.WEEKDAY) or self.is_cyclic


@dataclass(frozen=True)
class Column:
    """A column's name and type.

    `is_collated` says that the database compares its text other than byte by byte.
    `is_key` says that its values name individuals, so that their order means nothing.
    `order` lists its categories from first to last, if its type or the user declares that.
    One that was screened out of several candidates `stands_for` so many in a test's correction.
    """

    name: str
    kind: Kind
    type_name: str = ""
    is_collated: bool = False
    is_key: bool = False
    order: tuple[str, ...] = ()
    stands_for: float = field(default=1.0, compare=False)

    @property
    def is_single(self) -> bool:
        """Whether it holds 32-bit floats."""
        return bool(re.fullmatch(r"(?i)float|real|.*\bfloat32\b.*", self.type_name))


@dataclass(frozen=True)
class DerivedColumn:
    """A named expression on other columns, which rules use like a column of the source.

    `recipe` names its entry in `dialects/recipes.py`, which takes the `inputs` and the
    `argument`: an item, a word, a field's name or the user's own SQL.
    `expression` is the same as SQL on the source's own columns, in `dialect`.
    """

    name: str
    kind: Kind
    recipe: str
    inputs: Mapping[str, Kind]
    argument: str | None = None
    expression: str = ""
    dialect: str = "duckdb"
    time_zone: str | None = None


def with_inputs(derived: Sequence[DerivedColumn], names: Iterable[str]) -> set[str]:
    """These columns, and all that they are derived from."""
    found = set(names)
    for each in reversed(derived):
        if each.name in found:
            found |= each.inputs.keys()
    return found


def needed(derived: Sequence[DerivedColumn], names: Iterable[str]) -> tuple[DerivedColumn, ...]:
    """The derived columns that it takes to compute these columns, in order."""
    found = with_inputs(derived, names)
    return tuple(each for each in derived if each.name in found)


@dataclass(frozen=True)
class Skipped:
    """A column that no rule may use, and why. The `reason` ends with any `advice` on flags."""

    column: str
    reason: str
    advice: str | None = None

    @property
    def fact(self) -> str:
        """The reason without its advice, for the reader of a report."""
        return self.reason.removesuffix(f"; {self.advice}") if self.advice else self.reason

    def json_value(self) -> dict[str, str]:
        advice = {"advice": self.advice} if self.advice else {}
        return {"column": self.column, "reason": self.reason, **advice}

    @classmethod
    def unless_kept(cls, name: str, fact: str) -> "Skipped":
        """A column that is left out by default, and that `--keep` brings back."""
        advice = "use it with --keep"
        return cls(name, f"{fact}; {advice}", advice)

    @classmethod
    def unsupported(cls, column: Column) -> "Skipped":
        return cls(column.name, f"nested or unsupported type {column.type_name}")


_COLUMNS_NAMED = 8


def skipped_sentences(skipped: Iterable[Skipped]) -> list[str]:
    """Name the columns that were left out, in one sentence for each reason."""
    columns_by_reason: dict[str, list[str]] = {}
    for each in skipped:
        columns_by_reason.setdefault(each.reason, []).append(repr(each.column))
    return [
        f"Skipped {and_more(columns, _COLUMNS_NAMED)}: {reason.rstrip('.')}."
        for reason, columns in columns_by_reason.items()
    ]


_EPOCH = datetime(1970, 1, 1)
# The calendar repeats after 400 years.
CYCLE_SECONDS = 146_097 * 86_400
_BILLION = 10**9


@total_ordering
class Moment:
    """A date or timestamp that Python's types cannot hold, in `seconds` since 1970.

    It is infinite, lies outside the years 1 to 9999, or has nanoseconds.
    """

    def __init__(self, seconds: Fraction | float, kind: Kind) -> None:
        self.seconds, self.kind = seconds, kind

    @property
    def has_nanoseconds(self) -> bool:
        return math.isfinite(self.seconds) and self.seconds * 10**6 % 1 != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Moment) and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __lt__(self, other: "Moment | date") -> bool:
        return self.seconds < seconds_of(other)

    def __repr__(self) -> str:
        """As DuckDB and PostgreSQL read it."""
        if math.isinf(self.seconds):
            return "infinity" if self.seconds > 0 else "-infinity"
        whole, nanoseconds = divmod(round(self.seconds * _BILLION), _BILLION)
        cycles, rest = divmod(whole, CYCLE_SECONDS)
        near = _EPOCH + timedelta(seconds=rest)
        year = near.year + 400 * cycles
        text = f"{max(year, 1 - year):04}-{near:%m-%d}" + " (BC)" * (year < 1)
        if self.kind is not Kind.DATE:
            text += f" {near:%H:%M:%S}" + f".{nanoseconds:09}".rstrip("0").rstrip(".")
        return text + "+00:00" * (self.kind is Kind.TIMESTAMPTZ)


Value = str | bool | int | float | Decimal | date | datetime | Moment


def moment_at(seconds: Fraction | float, kind: Kind) -> date | Moment:
    """The date or timestamp so long after 1970 began. A float is rounded to microseconds."""
    if math.isinf(seconds):
        return Moment(seconds, kind)
    if not isinstance(seconds, Fraction):
        seconds = round(Fraction(seconds), 6)
    if kind is Kind.DATE:
        seconds -= seconds % 86_400
    exact = Moment(seconds, kind)
    if exact.has_nanoseconds or not seconds_of(date.min) <= seconds < seconds_of(date.max) + 86_400:
        return exact
    found = _EPOCH + timedelta(microseconds=int(seconds * 10**6))
    if kind is Kind.DATE:
        return found.date()
    return found.replace(tzinfo=UTC) if kind is Kind.TIMESTAMPTZ else found


def seconds_of(value: date | Moment) -> Fraction | float:
    """Exactly how long after 1970 began a date or timestamp is."""
    if isinstance(value, Moment):
        return value.seconds
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    since = value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or timedelta())
    return Fraction(since // timedelta(microseconds=1), 10**6)


def _parse_moment(kind: Kind, text: str) -> date | Moment:
    if text.lstrip("-") == "infinity":
        return Moment(float(text), kind)
    parts = re.fullmatch(r"(\d{4,7})(-\d\d-\d\d)( \(BC\))?([^.]*)(\.\d+)?(.*)", text)
    if not parts or (len(parts[1]) == 4 and not parts[3] and len(parts[5] or "") <= 7):
        return (date if kind is Kind.DATE else datetime).fromisoformat(text)
    cycles, year = divmod((1 - int(parts[1]) if parts[3] else int(parts[1])) - 2000, 400)
    near = seconds_of(datetime.fromisoformat(f"{2000 + year}{parts[2]}{parts[4]}{parts[6]}"))
    return moment_at(near + cycles * CYCLE_SECONDS + Fraction(parts[5] or 0), kind)


_LARGEST_WHOLE_FLOAT = 1e15
# A 32-bit float with a longer text was rounded when it was stored.
_LONGEST_SINGLE = 15

_PARSERS: dict[Kind, Callable[[str], Value]] = {
    **dict.fromkeys((Kind.BOOLEAN, Kind.HAS), lambda text: text == "true"),
    **{kind: int for kind in Kind if kind.is_whole},
    **dict.fromkeys((Kind.FLOAT, Kind.DURATION), float),
    Kind.DECIMAL: Decimal,
    **{kind: partial(_parse_moment, kind) for kind in Kind if kind.is_temporal},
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


def short_text(value: Value) -> str:
    """`value_text` for people to read: a 32-bit 0.7 is 0.7, and not 0.699999988079071."""
    text = value_text(value)
    if isinstance(value, float) and len(text) > _LONGEST_SINGLE and as_single(value) == value:
        candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        return value_text(next(each for each in candidates if as_single(each) == value))
    return text


def as_single(number: float) -> float:
    """The nearest 32-bit float, if there is one."""
    with suppress(OverflowError):
        return float(struct.unpack("f", struct.pack("f", number))[0])
    return number


def parse_value(text: str, kind: Kind) -> Value:
    return _PARSERS.get(kind, str)(text)


NAMES = {
    Kind.WEEKDAY: ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    Kind.MONTH: (
        *("Jan", "Feb", "Mar", "Apr", "May", "Jun"),
        *("Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    ),
}
_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(d|h|min|s) ?")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?")


def in_words(value: Any, kind: Kind) -> str | None:
    """A value of a derived kind as people write it, such as Fri, 17:30 or 6 h. It is exact."""
    if kind in NAMES:
        return NAMES[kind][(int(value) - 1) % len(NAMES[kind])]
    if kind is Kind.TIME:
        return f"{value // 3600:02}:{value // 60 % 60:02}:{value % 60:02}".removesuffix(":00")
    if kind is not Kind.DURATION:
        return None
    rest, parts = abs(Decimal(str(value))), []
    for unit, seconds in _UNITS.items():
        amount = rest // seconds if seconds > 1 else rest
        rest -= amount * seconds
        parts += [f"{amount.normalize():f} {unit}"] if amount else []
    return ("-" if value < 0 else "") + (" ".join(parts) or "0 s")


def from_words(text: str, kind: Kind) -> Value | None:
    """The value that `in_words` writes as this text, if there is one."""
    if kind in NAMES and text.title() in NAMES[kind]:
        return NAMES[kind].index(text.title()) + 1
    if kind is Kind.TIME and (clock := _CLOCK.fullmatch(text)):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)
    if kind is Kind.DURATION and text and _AMOUNT.sub("", text.removeprefix("-")) == "":
        seconds = float(sum(Decimal(size) * _UNITS[unit] for size, unit in _AMOUNT.findall(text)))
        return -seconds if text.startswith("-") else seconds
    return None
