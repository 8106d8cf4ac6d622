"""Typed values that stand for something else: those that --null names, and pandas' periods."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from sqlglot import exp

from subdisc_sql.columns import Column, Kind, Value, as_single, parse_value, value_text
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, any_of, cast, column, literal, sql
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import listed


@dataclass(frozen=True)
class MissingCodes(Notation):
    """A column in which the `codes`, such as -999, mean that there is no value. Any engine's."""

    codes: tuple[Value, ...] = ()

    def as_given(self, cell: Sql) -> Sql:
        return cell

    def is_code(self, given: Sql) -> Sql:
        # A label may be an enum or a UUID, which other text cannot be compared with.
        value = cast(given, "VARCHAR") if isinstance(self.codes[0], str) else given
        return any_of([exp.EQ(this=value.copy(), expression=literal(x)) for x in self.codes])

    def value_in_source(self, given: Sql) -> Sql:
        return sql("CASE WHEN NOT :is_code THEN :x END", is_code=self.is_code(given), x=given)


def missing_codes(columns: Iterable[Column], nulls: Sequence[str]) -> dict[str, MissingCodes]:
    """For each column that could hold some of the `nulls`, those as values of its type."""
    codes = {each.name: [x for text in nulls for x in _as_values(text, each)] for each in columns}
    return {name: MissingCodes(codes=tuple(own)) for name, own in codes.items() if own}


def _as_values(text: str, holder: Column) -> list[Value]:
    kind = holder.kind
    with suppress(ValueError, ArithmeticError):
        if kind is Kind.TEXT:
            return [text]
        if kind is Kind.TIMESTAMPTZ and "+" not in text:
            return [parse_value(text + " 00:00" * (":" not in text) + "+00:00", kind)]
        if kind.is_temporal:
            return [parse_value(text, kind)]
        if kind is Kind.FLOAT and not math.isnan(number := float(text)):
            # The type of a column in exported SQL is not known, so both widths are named.
            return [*dict.fromkeys([number, as_single(number)])]
        if kind.is_number and math.isfinite(float(text)):
            exact: Any = parse_value(text, Kind.DECIMAL)
            return [int(exact) if exact % 1 == 0 else exact]
    return []


def with_codes_missing(relation: Relation, nulls: Sequence[str], *, keeps_cells: bool) -> Relation:
    """The relation without the values that --null names, in the columns that hold any."""
    if not nulls:
        return relation
    possible = missing_codes(
        (x for x in relation.columns if x.name not in relation.notations), nulls
    )
    counts = relation.count_where([each.is_code(column(name)) for name, each in possible.items()])
    found = {name: possible[name] for name in compress(possible, counts)}
    relation = replace(relation, read_options={**relation.read_options, "null": [*nulls]})
    if not found:
        return relation
    note = Message(f"Read {listed(nulls)} as missing in {listed(found)}.")
    values = {name: each.value_in_source(column(name)) for name, each in found.items()}
    relation = relation.keeping_cells(found if keeps_cells else ())
    return _noting(relation.with_values(values), found, note)


_STEPS = {
    "month": "to_months(CAST(:n * :size AS INTEGER))",
    "microsecond": "to_microseconds(:n * :size)",
    # Business day 0 was a Thursday.
    "weekday": "to_days(CAST(:n + 2 * floor((:n + 3) / 5) AS INTEGER))",
}


@dataclass(frozen=True)
class PeriodNumbers(Notation):
    """A column that counts periods of `size` times a `step` since `origin`. Each is its start."""

    origin: str = ""
    step: str = "month"
    size: int = 1

    @classmethod
    def of(cls, frequency: str) -> "PeriodNumbers":
        import pandas as pd

        first, second = (pd.Period(ordinal=x, freq=frequency).start_time for x in (0, 1))
        origin, days = value_text(first.to_pydatetime()), (second - first).days
        if frequency.endswith("B"):
            return cls("DATE", origin=origin, step="weekday")
        if days >= 28:
            return cls("DATE", origin=origin, size=round(days / 30.4))
        size = (second - first) // pd.Timedelta(microseconds=1)
        return cls("DATE" if days else "TIMESTAMP", origin=origin, step="microsecond", size=size)

    def value_in_source(self, given: Sql) -> Sql:
        """The start of the period, whether the column has its number or is a date already."""
        text = cast(given, "VARCHAR")
        # pandas writes a missing period as the lowest integer.
        number = sql("NULLIF(TRY_CAST(:text AS BIGINT), -9223372036854775808)", text=text)
        since = sql(_STEPS[self.step], n=number, size=self.size)
        start = sql(":origin + :since", origin=cast(literal(self.origin), "TIMESTAMP"), since=since)
        return sql(
            "COALESCE(:start, :as_date)",
            start=cast(start, self.type_name),
            as_date=cast(text, self.type_name, or_null=True),
        )


def with_periods_read(relation: Relation, frequencies: Mapping[str, str]) -> Relation:
    """The relation with dates in the place of the numbers that pandas gives its periods."""
    periods = {name: PeriodNumbers.of(frequency) for name, frequency in frequencies.items()}
    # No timestamp of DuckDB's steps by less than a microsecond.
    if not (periods := {name: each for name, each in periods.items() if each.size}):
        return relation
    values = {name: each.value_in_source(column(name)) for name, each in periods.items()}
    kept = {**relation.read_options, "periods": {x: frequencies[x] for x in periods}}
    note = Message(f"Read each period in {listed(periods)} as its start.")
    return _noting(replace(relation.with_types_of(values), read_options=kept), periods, note)


def _noting(relation: Relation, notations: Mapping[str, Notation], note: Message) -> Relation:
    known = {**relation.notations, **notations}
    return replace(relation, notations=known, notes=(*relation.notes, note))
