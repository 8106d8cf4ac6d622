"""The kinds of condition, each with its text, its SQL and what it implies.

A missing value (NULL or NaN) passes only a condition that says "is missing". A value that mining
never saw is like any other: it fails `=`, `IN` and a stretch of ordered categories, and passes `!=`
and `NOT IN`.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any, ClassVar, Self, cast

from sqlglot import exp, parse_one

from subdisc_sql.columns import Kind, Value, in_words, value_text
from subdisc_sql.model.quoting import printed_name, printed_value
from subdisc_sql.queries.build import Sql, all_of, any_of, call, column, literal, sql, without_nan

# Turns a column's name into SQL.
Field = Callable[[str], Sql]
_AS_NAMED: Field = column

_NEEDS_QUOTES_IN_A_SET = re.compile(r"[,()]|^\.\.\.")
_NEEDS_QUOTES_AS_A_BOUND = re.compile(r"[<>=]")
# The "has" before the word or item, which is in quotes if it holds one itself.
_HAS = re.compile(r""" has (?=(?:'.*'|".*"|(?!has )(?:(?! has ).)*)$)""")
_LONGEST_WHOLE_SET = 8
_SHOWN_OF_A_LONG_SET = 6


class Operator(StrEnum):
    """The name of each kind of condition, in JSON and in the rule tables."""

    EQUALS = "="
    DIFFERS = "!="
    ABOVE = ">"
    AT_MOST = "<="
    BETWEEN = "between"
    OUTSIDE = "outside"
    IN = "in"
    NOT_IN = "not in"
    MISSING = "is null"
    PRESENT = "is not null"
    IN_OR_MISSING = "in or null"
    UP_TO = "up to"
    FROM = "from"
    FROM_TO = "from to"
    TERM = "is"
    SQL = "sql"


@dataclass(frozen=True)
class Term:
    """A fuzzy set: a triangle that rises from `left` to `peak` and falls to `right`.

    Without `left` or `right` it stays at 1 on that side. With `degree_column` it has no
    corners: that column of the source already holds the memberships.
    """

    label: str
    left: float | None = None
    peak: float | None = None
    right: float | None = None
    degree_column: str | None = None

    @property
    def crossovers(self) -> tuple[float | None, float | None]:
        """Where the membership passes one half, on each side."""
        return _midpoint(self.left, self.peak), _midpoint(self.peak, self.right)


@dataclass(frozen=True)
class Condition(ABC):
    """A test of a row. Its fields are its stored form, which `condition_from` reads back.

    `kind` is the column's. `value` is one value or, for a range or a set, a tuple of them.
    """

    column: str
    kind: Kind
    operator: Operator = field(init=False)
    value: Any = None
    term: Term | None = None

    # Whether a row can meet the condition in part.
    has_degrees: ClassVar[bool] = False

    @property
    @abstractmethod
    def text(self) -> str:
        """The whole condition, as a person reads it."""

    @property
    def subject(self) -> str:
        """The column as the text names it. Seconds go by the name of what they are taken from."""
        is_seconds = self.kind in (Kind.TIME, Kind.DURATION)
        return printed_name(self.column[len("seconds(") : -1] if is_seconds else self.column)

    @property
    def brief(self) -> str:
        """The text, shortened where it is too long for a list of rules."""
        return self.text

    @property
    def columns(self) -> dict[str, Kind]:
        """The source columns that the condition reads."""
        return {self.column: self.kind}

    @property
    def parts(self) -> "Conjunction":
        """The conditions that stand for this one in a `Rule`, in JSON and in the store."""
        return (self,)

    def crisp(self) -> "Conjunction":
        """Conditions without degrees for the rows that are counted as meeting this one."""
        return self.parts

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "operator": self.operator.value, "value": self.value}

    @abstractmethod
    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        """The rows that meet the condition, as `predicate` describes."""

    def degree(self, field: Field = _AS_NAMED) -> Sql:
        """How far a row meets the condition, as a double from 0 to 1. `field` must hide NaN."""
        return sql("CAST(CASE WHEN :test THEN 1 ELSE 0 END AS DOUBLE)", test=self.test(field))

    def implies(self, other: "Condition") -> bool:
        """Whether every row that meets this condition is sure to meet the other, in any table."""
        return self == other or (self.column == other.column and other._follows_from(self))

    def _follows_from(self, other: "Condition") -> bool:
        """Whether another condition on the same column implies this one."""
        return False


Conjunction = tuple[Condition, ...]


class IsMissing(Condition):
    operator = Operator.MISSING

    @property
    def text(self) -> str:
        return f"{self.subject} is missing"

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        template = ":x IS NULL OR isnan(:x)" if self.column in nan_columns else ":x IS NULL"
        return sql(template, x=field(self.column))


class IsPresent(Condition):
    """The other step of a driver in which it only matters whether the column has a value."""

    operator = Operator.PRESENT

    @property
    def text(self) -> str:
        return f"{self.subject} is not missing"

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        template = ":x IS NOT NULL" + " AND NOT isnan(:x)" * (self.column in nan_columns)
        return sql(template, x=field(self.column))


class _ValueTest(Condition):
    """A crisp condition that only a present value can meet."""

    # Engines sort NaN above every number.
    _lets_nan_through: ClassVar[bool] = False

    @property
    def text(self) -> str:
        if self.kind is Kind.HAS:
            return self.column if self.admits(True) else _negated(self.column)
        return f"{self.subject} {self.operator} {self.worded(self.value)}"

    def worded(self, value: Value) -> str:
        """One of the column's values, as the text shows it."""
        return in_words(value, self.kind) or printed_value(value)

    @property
    def values(self) -> tuple[Value, ...]:
        """The values that the condition names."""
        return self.value if isinstance(self.value, tuple) else (self.value,)

    @abstractmethod
    def admits(self, value: Any) -> bool:
        """Whether a present value meets the condition."""

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        compared = self._compared(field(self.column))
        if self._lets_nan_through and self.column in nan_columns:
            return all_of([compared, sql("NOT isnan(:x)", x=field(self.column))])
        return compared

    @abstractmethod
    def _compared(self, value: Sql) -> Sql: ...


class _Membership(_ValueTest):
    """The column holds one of some `values`."""

    def admits(self, value: Any) -> bool:
        return value in self.values

    def implies(self, other: Condition) -> bool:
        if not isinstance(other, _ValueTest) or self.column != other.column:
            return False
        return all(map(other.admits, self.values))


class _Exclusion(_ValueTest):
    """The column holds a value, but none of some `values`."""

    _lets_nan_through = True

    def admits(self, value: Any) -> bool:
        return value not in self.values

    def _follows_from(self, other: Condition) -> bool:
        return isinstance(other, _ValueTest) and not any(map(other.admits, self.values))


class Equals(_Membership):
    operator = Operator.EQUALS

    def _compared(self, value: Sql) -> Sql:
        return exp.EQ(this=value, expression=literal(self.value))


class Differs(_Exclusion):
    operator = Operator.DIFFERS

    def _compared(self, value: Sql) -> Sql:
        return exp.NEQ(this=value, expression=literal(self.value))


class _Listing(_ValueTest):
    """A condition whose `value` is a sorted tuple of values."""

    @property
    def text(self) -> str:
        return self._listing(len(self.value))

    @property
    def brief(self) -> str:
        is_long = len(self.value) > _LONGEST_WHOLE_SET
        return self._listing(_SHOWN_OF_A_LONG_SET) if is_long else self.text

    def _listing(self, count: int) -> str:
        shown = [
            repr(each)
            if isinstance(each, str) and _NEEDS_QUOTES_IN_A_SET.search(each)
            else self.worded(each)
            for each in self.value[:count]
        ]
        more = [f"... {len(self.value) - count:,} more"] if len(self.value) > count else []
        return f"{self.subject} {self.operator.upper()} ({', '.join(shown + more)})"

    def _is_listed(self, value: Sql) -> Sql:
        return exp.In(this=value, expressions=[literal(each) for each in self.value])


class OneOf(_Listing, _Membership):
    operator = Operator.IN

    def _compared(self, value: Sql) -> Sql:
        return self._is_listed(value)


class NoneOf(_Listing, _Exclusion):
    operator = Operator.NOT_IN

    def _compared(self, value: Sql) -> Sql:
        return sql("NOT :listed", listed=self._is_listed(value))


class OneOfOrMissing(Condition):
    """The column is missing, or holds one of the values in `value`, such as "refused"."""

    operator = Operator.IN_OR_MISSING

    @property
    def _sides(self) -> tuple[IsMissing, OneOf]:
        return IsMissing(self.column, self.kind), OneOf(self.column, self.kind, self.value)

    @property
    def text(self) -> str:
        missing, listed = self._sides
        return f"{missing.text} or{listed.text.removeprefix(self.subject)}"

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        return any_of([side.test(field, nan_columns) for side in self._sides])

    def _follows_from(self, other: Condition) -> bool:
        return any(map(other.implies, self._sides))


class Stretch(OneOf):
    """Neighbouring categories of an order. `value` lists them all, and the text names the ends."""

    @property
    def brief(self) -> str:
        return self.text

    def _end(self, at: int) -> str:
        value = self.value[at]
        return repr(value) if _NEEDS_QUOTES_AS_A_BOUND.search(value) else printed_value(value)


class UpTo(Stretch):
    operator = Operator.UP_TO

    @property
    def text(self) -> str:
        return f"{self.subject} <= {self._end(-1)}"


class From(Stretch):
    operator = Operator.FROM

    @property
    def text(self) -> str:
        return f"{self.subject} >= {self._end(0)}"


class FromTo(Stretch):
    operator = Operator.FROM_TO

    @property
    def text(self) -> str:
        return f"{self._end(0)} <= {self.subject} <= {self._end(-1)}"


class _Bound(_ValueTest):
    def worded(self, value: Value) -> str:
        # Shortened like a 32-bit value, a cut could pass to the other side of some rows.
        is_number = self.kind is Kind.FLOAT
        return value_text(value) if is_number else super().worded(value)


class Above(_Bound):
    operator = Operator.ABOVE
    _lets_nan_through = True

    @property
    def text(self) -> str:
        if not self.kind.is_cyclic:
            return super().text
        # Hours, months and times are whole, and a person names the first that counts.
        sign = "=" if (self.kind, self.value) == (Kind.MONTH, 11) else ">="
        return f"{self.subject} {sign} {self.worded(self.value + 1)}"

    def admits(self, value: Any) -> bool:
        return bool(value > self.value)

    def _compared(self, value: Sql) -> Sql:
        return exp.GT(this=value, expression=literal(self.value))

    def _follows_from(self, other: Condition) -> bool:
        return any(isinstance(each, Above) and each.value >= self.value for each in other.parts)


class AtMost(_Bound):
    operator = Operator.AT_MOST

    @property
    def text(self) -> str:
        if self.kind is Kind.TIME:
            return f"{self.subject} < {self.worded(self.value + 1)}"
        is_first = (self.kind, self.value) == (Kind.MONTH, 1)
        return f"{self.subject} = {self.worded(1)}" if is_first else super().text

    def admits(self, value: Any) -> bool:
        return bool(value <= self.value)

    def _compared(self, value: Sql) -> Sql:
        return exp.LTE(this=value, expression=literal(self.value))

    def _follows_from(self, other: Condition) -> bool:
        return any(isinstance(each, AtMost) and each.value <= self.value for each in other.parts)


class _TwoBounds(_Bound):
    """A condition whose `value` is (low, high): it starts above the one and ends at the other."""

    @property
    def bounds(self) -> tuple[Above, AtMost]:
        low, high = self.value
        return Above(self.column, self.kind, low), AtMost(self.column, self.kind, high)


class Range(_TwoBounds):
    """`low < x <= high`. It is kept as its two bounds, which any reader of the rules knows."""

    operator = Operator.BETWEEN

    @property
    def text(self) -> str:
        low, high = self.value
        if not self.kind.is_cyclic:
            return f"{self.worded(low)} < {self.bounds[1].text}"
        if low + 1 == high:
            return Equals(self.column, self.kind, high).text
        return f"{self.worded(low + 1)} <= {self.bounds[1].text}"

    @property
    def parts(self) -> Conjunction:
        return self.bounds

    def admits(self, value: Any) -> bool:
        return all(bound.admits(value) for bound in self.bounds)

    def _compared(self, value: Sql) -> Sql:
        return all_of([bound._compared(value.copy()) for bound in self.bounds])

    def _follows_from(self, other: Condition) -> bool:
        return all(map(other.implies, self.bounds))


class WrappedRange(_TwoBounds):
    """A range that passes the end of a cycle, such as the hours after 21 and up to 5."""

    operator = Operator.OUTSIDE
    _lets_nan_through = True

    @property
    def text(self) -> str:
        return f"({' OR '.join(bound.text for bound in self.bounds)})"

    def admits(self, value: Any) -> bool:
        return any(bound.admits(value) for bound in self.bounds)

    def implies(self, other: Condition) -> bool:
        return all(bound.implies(other) for bound in self.bounds)

    def _compared(self, value: Sql) -> Sql:
        return any_of([bound._compared(value.copy()) for bound in self.bounds])

    def _follows_from(self, other: Condition) -> bool:
        return any(map(other.implies, self.bounds))


class FuzzyTerm(Condition):
    """`age is young`, which holds by degrees. Rows are counted where it holds at least by half."""

    operator = Operator.TERM
    has_degrees = True
    term: Term

    @property
    def text(self) -> str:
        return f"{self.subject} is {self.term.label}"

    @property
    def columns(self) -> dict[str, Kind]:
        given = self.term.degree_column
        return {given: Kind.FLOAT} if given else super().columns

    def crisp(self) -> Conjunction:
        if self.term.degree_column:
            return (Above(self.term.degree_column, Kind.FLOAT, 0.5),)
        bounds = zip((Above, AtMost), self.term.crossovers, strict=True)
        return tuple(bound(self.column, self.kind, at) for bound, at in bounds if at is not None)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "value": self.term.label}

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        return predicate(self.crisp(), field, nan_columns)

    def degree(self, field: Field = _AS_NAMED) -> Sql:
        """A missing value belongs to no term, and one out of range wholly to the end term."""
        if self.term.degree_column:
            return sql("COALESCE(CAST(:x AS DOUBLE), 0)", x=field(self.term.degree_column))
        value = sql("CAST(:x AS DOUBLE)", x=field(self.column))
        left, peak, right = self.term.left, self.term.peak or 0.0, self.term.right
        rising = falling = literal(1)
        if left is not None:
            rising = _ramp(sql(":x - :left", x=value, left=float(left)), peak - left)
        if right is not None:
            falling = _ramp(sql(":right - :x", x=value, right=float(right)), right - peak)
        return sql(
            "CAST(CASE WHEN :x <= :peak THEN :rising WHEN :x > :peak THEN :falling ELSE 0 END"
            " AS DOUBLE)",
            x=value,
            peak=float(peak),
            rising=rising,
            falling=falling,
        )


class SqlCondition(Condition):
    """Any other test, in the user's own SQL. Its `column` is the first that it reads.

    `value` holds the SQL, its dialect, and the kind of each column read, as a JSON object.
    """

    operator = Operator.SQL

    @classmethod
    def of(cls, test: Sql, dialect: str, columns: Mapping[str, Kind]) -> Self:
        """Wrap a test that names its `columns` exactly."""
        name, kind = next(iter(columns.items()), ("", Kind.OTHER))
        text = (exp.Paren(this=test) if isinstance(test, exp.Connector) else test).sql(dialect)
        return cls(name, kind, (text, dialect, json.dumps(columns, ensure_ascii=False)))

    @property
    def text(self) -> str:
        return str(self.value[0])

    @property
    def columns(self) -> dict[str, Kind]:
        return {name: Kind(kind) for name, kind in json.loads(self.value[2]).items()}

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "value": self.text, "columns": list(self.columns)}

    def test(self, field: Field = _AS_NAMED, nan_columns: Container[str] = ()) -> Sql:
        whole, own = exp.Paren(this=parse_one(self.text, read=self.value[1])), self.columns
        for reference in list(whole.find_all(exp.Column)):
            name, *fields = reference.parts
            if name.name in own and not reference.find_ancestor(exp.Select):
                value = field(name.name)
                if name.name in nan_columns:
                    value = without_nan(value, Kind.FLOAT)
                reference.replace(exp.Dot.build([value, *fields]) if fields else value)
        return cast(Sql, whole.this.pop())


_KINDS: dict[Operator, type[Condition]] = {
    each.operator: each
    for each in (
        *(Equals, Differs, OneOf, NoneOf, IsMissing, IsPresent, OneOfOrMissing),
        *(Above, AtMost, Range, WrappedRange, UpTo, From, FromTo, FuzzyTerm, SqlCondition),
    )
}


def condition_from(
    column: str, kind: Kind, operator: Operator, value: Any = None, term: Term | None = None
) -> Condition:
    """Build the kind of condition that `operator` names, from its stored fields."""
    return _KINDS[operator](column, kind, value, term)


def between(column: str, kind: Kind, low: Any, high: Any) -> Condition:
    """The values above `low` and up to `high`. One end may be None; `low > high` wraps round."""
    if low is None or high is None:
        return AtMost(column, kind, high) if low is None else Above(column, kind, low)
    return (WrappedRange if low > high else Range)(column, kind, (low, high))


def one_of(column: str, kind: Kind, values: Iterable[Any], *, negated: bool = False) -> Condition:
    """The condition that a column holds one of some values or, `negated`, any other value."""
    listed = tuple(sorted(set(values)))
    if len(listed) == 1:
        return (Differs if negated else Equals)(column, kind, listed[0])
    return (NoneOf if negated else OneOf)(column, kind, listed)


def simplified(conditions: Iterable[Condition]) -> Conjunction:
    """The conditions' parts, each once. Of two bounds on one side, the tighter stays."""
    kept: dict[object, Condition] = {}
    for part in (part for condition in conditions for part in condition.parts):
        key = (part.column, part.operator) if isinstance(part, Above | AtMost) else part
        if key not in kept or not kept[key].implies(part):
            kept[key] = part
    return tuple(kept.values())


def joined(conditions: Iterable[Condition]) -> Conjunction:
    """The conditions as a reader counts them: two bounds on a column are one range."""
    kept: dict[object, Condition] = {}
    for part in simplified(conditions):
        key = part.column if isinstance(part, Above | AtMost) else part
        if other := kept.get(key):
            low, high = (part, other) if isinstance(part, Above) else (other, part)
            part = Range(part.column, part.kind, (low.value, high.value))
        kept[key] = part
    return tuple(kept.values())


def clauses(conditions: Iterable[Condition]) -> list[Conjunction]:
    """The parts of each `joined` condition."""
    return [condition.parts for condition in joined(conditions)]


def describe(conditions: Iterable[Condition], *, whole: bool = False) -> str:
    """The text of a conjunction. Unless it must be `whole`, long sets are shortened."""
    texts = (each.text if whole else each.brief for each in joined(conditions))
    return " AND ".join(texts) or "(all rows)"


def columns_read(conditions: Iterable[Condition]) -> dict[str, Kind]:
    """The source columns that some conditions read, in order of first use."""
    return {name: kind for each in conditions for name, kind in each.columns.items()}


def predicate(
    conditions: Sequence[Condition], field: Field = _AS_NAMED, nan_columns: Container[str] = ()
) -> Sql:
    """The rows that meet every condition. It is NULL, not false, on some that do not.

    The `nan_columns` may hold NaN, which must act as a missing value.
    """
    crisp = simplified(part for condition in conditions for part in condition.crisp())
    return all_of([part.test(field, nan_columns) for part in crisp])


def _midpoint(low: float | None, high: float | None) -> float | None:
    if low is None or high is None:
        return None
    # In decimal, so that short corners give a short midpoint.
    return float((Decimal(str(low)) + Decimal(str(high))) / 2)


def _ramp(distance: Sql, width: float) -> Sql:
    return call("GREATEST", literal(0), sql(":d / :width", d=distance, width=float(width)))


def _negated(name: str) -> str:
    """The opposite of a name such as "tags has gift" or "any orders"."""
    if name.startswith("any ") and (" with " in name or not _HAS.search(name)):
        return "no " + name.removeprefix("any ")
    return _HAS.sub(" lacks ", name, count=1)
