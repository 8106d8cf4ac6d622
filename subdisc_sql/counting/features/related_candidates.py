"""The aggregates that a child table could give, as a look at a sample of its rows suggests."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Kind, value_text
from subdisc_sql.engines.base import Engine
from subdisc_sql.model.related import Aggregate, Function, Role, TableColumn
from subdisc_sql.queries.build import Sql, aliased, as_exact, column, named, sql
from subdisc_sql.sources.key_names import names_key
from subdisc_sql.sources.related.names import names_code
from subdisc_sql.sources.related.statements import RelatedRows, known_as
from subdisc_sql.sources.related.tables import OpenTables, digits_for

# Round windows in each unit, the most usual first.
_WINDOWS = {
    "days": (30, 90, 365, 7, 180, 60, 14, 730, 1, 3, 1825, 3650),
    "hours": (24, 1, 6, 72, 12, 3, 48),
    "weeks": (4, 13, 52, 1, 26, 8, 2, 104),
    "months": (3, 12, 1, 6, 24, 60),
}
_ANY_WINDOWS = (1, 3, 10, 5, 2, 30, 100, 300, 1000, 10_000, 100_000, 1_000_000)
_MOST_WINDOWS, _MAIN_WINDOWS = 7, 3
# A window suits the data if it has a row for this share of the owners, and at most this share of
# all the rows.
_EMPTIEST_WINDOW, _FULLEST_WINDOW = 0.02, 0.85
# A history of at most so many days is told in hours.
_SHORT_HISTORY = 7
# Whole numbers with at most so many values may be codes, and are tried as labels too.
_MOST_CODES = 12
_COMMONEST_LABELS, _MOST_LABELS, _MOST_LABELS_COMPARED = 4, 8, 2000
_FEWEST_OWNERS, _LEAST_SHARE = 5, 0.005


class Sample(NamedTuple):
    """A scratch table of `size` distinct owners of related rows, under the source's column names.

    Each has a `weight`, and the weighted sum of each of some centred `responses`.
    """

    engine: Engine
    table: Sql
    size: int
    weight: Sql
    responses: Sequence[Sql]


class Candidate(NamedTuple):
    """An aggregate. Its label may have been chosen by the target, out of several `alternatives`."""

    aggregate: Aggregate
    alternatives: float = 1.0

    @property
    def complexity(self) -> int:
        """How much a reader must take in: 0 for a count or a recency, and 1 for each addition."""
        own = self.aggregate
        is_count = own.function in (Function.COUNT, Function.SHARE) or own.function.is_since
        is_unusual = own.function in (Function.MIN, Function.MAX, Function.DISTINCT)
        of_label = 2 + is_count if own.label_column else 0
        return bool(own.argument) + is_unusual + of_label + bool(own.window)


class _Held(NamedTuple):
    column: TableColumn
    distinct: int
    largest: float | None


def usable_columns(tables: OpenTables, table: str, ignored: Collection[str]) -> list[TableColumn]:
    """A table's columns, but for its keys and any that could tell of the future."""
    joined = tables.relationships.table(table)
    keys = {pair.column for pair in joined.keys}
    left_out = {each.casefold() for each in ignored}
    return [
        each
        for each in tables.columns.values()
        if each.table == table and each.column not in keys and each.kind is not Kind.OTHER
        if each.name.casefold() not in left_out and not tables.may_leak(each)
    ]


def lent_values(tables: OpenTables, ignored: Collection[str]) -> Iterator[Aggregate]:
    """The columns of the source's parents. A time is given as the days since it, if it is past."""
    relationships = tables.relationships
    for table in (x for x in relationships.tables if relationships.child_above(x.name) is None):
        for held in usable_columns(tables, table.name, ignored):
            if tables.is_time(held):
                yield Aggregate(table.name, Function.SINCE, held, unit=tables.unit(held))
            elif not names_key(held.column) or names_code(held.column):
                yield Aggregate(table.name, Function.VALUE, held)


@dataclass(frozen=True)
class ChildSurvey:
    """Looks at the rows that one child has for a sample. `labels` were named as categorical."""

    tables: OpenTables
    child: str
    sample: Sample
    ignored: Collection[str] = ()
    labels: Collection[str] = ()

    def candidates(self) -> Iterator[Candidate]:
        relationships = self.tables.relationships
        own = relationships.table(self.child)
        time = relationships.time_of(self.child)
        columns = [
            held
            for table in relationships.tables
            if relationships.child_above(table.name) == own
            for held in usable_columns(self.tables, table.name, self.ignored)
            if held != time
        ]
        unit, windows = self._windows(time) if time else ("days", [])
        rows = Aggregate(self.child, Function.COUNT, unit=unit)
        for each in _in_windows(rows, (Function.ANY, Function.COUNT), windows):
            yield Candidate(each)
        if time:
            yield Candidate(replace(rows, function=Function.SINCE_LAST))
            yield Candidate(replace(rows, function=Function.SINCE_FIRST))
        for held in filter(self.tables.is_time, columns):
            yield Candidate(replace(rows, argument=held))
            since = Aggregate(self.child, Function.SINCE_LAST, held, unit=self.tables.unit(held))
            yield Candidate(since)
        plain = [x for x in columns if not self.tables.is_time(x) and not x.kind.is_temporal]
        for varying, count in self._surveyed(plain):
            yield from self._of_column(varying, count, rows, windows)

    def _of_column(
        self, held: _Held, count: int, rows: Aggregate, windows: Sequence[int]
    ) -> Iterator[Candidate]:
        own, main = held.column, windows[:_MAIN_WINDOWS]
        is_named = own.name.casefold() in map(str.casefold, self.labels)
        is_code = own.kind is Kind.INTEGER and names_code(own.column)
        is_key = self._is_key(own)
        is_amount = own.kind.is_number and not (is_named or is_code or is_key)
        of_column = replace(rows, argument=own)
        if is_amount:
            added = replace(of_column, digits=digits_for(held.largest))
            yield from map(Candidate, _in_windows(added, [Function.SUM], windows))
            yield from map(Candidate, _in_windows(added, [Function.MEAN], main))
            if held.distinct > 2:
                yield from map(
                    Candidate, _in_windows(of_column, (Function.MIN, Function.MAX), main)
                )
        elif 2 < held.distinct < count:
            yield from map(Candidate, _in_windows(of_column, [Function.DISTINCT], main[:2]))
        has_codes = own.kind is Kind.INTEGER and 2 < held.distinct <= _MOST_CODES
        if (is_amount and not has_codes) or held.distinct > count / 2:
            return
        chosen, compared = self._labels(own)
        for label in chosen:
            labelled = replace(rows, label_column=own, label=label)
            found = [
                *_in_windows(labelled, (Function.ANY, Function.COUNT), main[:2]),
                replace(labelled, function=Function.SHARE),
            ]
            yield from (Candidate(each, compared / len(chosen)) for each in found)

    def _is_key(self, held: TableColumn) -> bool:
        """A key's size means nothing, or else tells when its row was made."""
        joined = (x for each in self.tables.relationships.tables for x in each.keys)
        is_joined = any(
            (x.joined_table, x.joined_column) == (held.table, held.column) for x in joined
        )
        return is_joined or names_key(held.column)

    def _rows(self, columns: Sequence[TableColumn] = ()) -> RelatedRows:
        return self.tables.statements.rows(self.child, (each.table for each in columns))

    def _totals(self, rows: RelatedRows, fields: Sequence[Sql]) -> tuple[float, ...]:
        query = rows.select(fields, self.sample.table, only_owned=True)
        return self.sample.engine.rows(query)[0]

    def _windows(self, time: TableColumn) -> tuple[str, list[int]]:
        """The unit that suits the rows' history, and the round windows that split it."""
        rows, unit = self._rows(), self.tables.unit(time)
        if time.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            [longest] = self._totals(rows, [sql("max(:x)", x=rows.values.since(time, unit))])
            unit = "hours" if longest and longest <= _SHORT_HISTORY else unit
        lengths = _WINDOWS.get(unit, _ANY_WINDOWS)
        counts = [
            Aggregate(self.child, Function.COUNT, window=x, unit=unit) for x in (None, *lengths)
        ]
        total, *within = self._totals(rows, [*map(rows.values.aggregate, counts)])
        fewest = max(_EMPTIEST_WINDOW * min(self.sample.size, total), _FEWEST_OWNERS)
        suitable: dict[float, int] = {}
        for length, count in zip(lengths, within, strict=True):
            if fewest <= count <= _FULLEST_WINDOW * total:
                suitable.setdefault(count, length)
        return unit, [*suitable.values()][:_MOST_WINDOWS]

    def _surveyed(self, columns: Sequence[TableColumn]) -> Iterator[tuple[_Held, int]]:
        """The columns that vary, each with the number of rows in which it has a value."""
        for batch in batched(columns, 8):
            rows, fields = self._rows(batch), []
            for held in batch:
                value = rows.values.of(held)
                size = sql("abs(CAST(:x AS DOUBLE))", x=value) if held.kind.is_number else sql("0")
                fields += [sql("count(:x)", x=value), sql("count(DISTINCT :x)", x=value)]
                fields += [sql("max(:x)", x=size)]
            found = self._totals(rows, fields)
            for at, held in enumerate(batch):
                count, distinct, largest = found[3 * at : 3 * at + 3]
                if distinct > 1 and math.isfinite(largest or 0):
                    yield _Held(held, int(distinct), largest), int(count)

    def _labels(self, held: TableColumn) -> tuple[list[str], int]:
        """The commonest labels and those that go most with the target, and how many were compared.

        Having a label at all says most where it is rare, and its share of rows where it is common.
        """
        rows, sample = self._rows([held]), self.sample
        label = as_exact(rows.values.of(held), held.kind)
        groups = rows.grouped(
            [named(label.copy(), "subdisc_label"), named(sql("count(*)"), "subdisc_rows")],
            sample.table,
            only_owned=True,
            by=[label],
        )
        shares = sql(
            "SELECT *, CAST(subdisc_rows AS DOUBLE) / sum(subdisc_rows) OVER (PARTITION BY :owner)"
            " AS subdisc_share FROM :groups",
            owner=[*map(column, rows.owner)],
            groups=aliased(groups),
        )
        amounts = [sample.weight, *sample.responses]
        sums = [sql("sum(:x)", x=each) for each in amounts]
        sums.append(sql("sum(:w * subdisc_share * subdisc_share)", w=sample.weight))
        sums += [sql("sum(:x * subdisc_share)", x=each) for each in amounts]
        query = sql(
            "SELECT subdisc_label, count(*), :sums FROM :sample WHERE subdisc_label IS NOT NULL"
            " GROUP BY subdisc_label HAVING count(*) >= :fewest"
            ' ORDER BY count(*) DESC, CAST(subdisc_label AS TEXT) COLLATE "binary" LIMIT :most',
            sums=sums,
            sample=known_as(sample.table, "owners"),
            fewest=max(_FEWEST_OWNERS, int(_LEAST_SHARE * sample.size)),
            most=_MOST_LABELS_COMPARED,
        )
        rows.join_back(query, aliased(shares), "labels", is_left=False)
        found = sample.engine.rows(query)
        labels = [value_text(each[0]) for each in found]
        if held.kind is Kind.BOOLEAN:
            return sorted({"true" if each[0] else "false" for each in found}, reverse=True), 2
        if len(labels) <= _MOST_LABELS:
            return labels, len(labels)
        [(total,)] = sample.engine.rows(
            sql("SELECT sum(:w) FROM :t", w=sample.weight, t=sample.table)
        )
        table = np.array([each[2:] for each in found], dtype=np.float64)
        having, sharing = table[:, : len(amounts)], table[:, len(amounts) + 1 :]
        strengths = [
            (sums[:, 1:] ** 2).max(axis=1)
            / np.maximum(squares - sums[:, 0] ** 2 / float(total), 1e-9)
            for sums, squares in ((having, having[:, 0]), (sharing, table[:, len(amounts)]))
        ]
        strongest = np.argsort(-np.max(strengths, axis=0).round(6), kind="stable").tolist()
        kept = [*dict.fromkeys([*range(_COMMONEST_LABELS), *strongest])][:_MOST_LABELS]
        return [labels[at] for at in kept], len(labels)


def _in_windows(
    rows: Aggregate, functions: Sequence[Function], windows: Sequence[int]
) -> list[Aggregate]:
    """Each function over all time, and then in each window."""
    return [
        replace(rows, function=x, window=length) for length in (None, *windows) for x in functions
    ]


def children(tables: OpenTables) -> list[str]:
    return [each.name for each in tables.relationships.tables if each.role is Role.CHILD]
