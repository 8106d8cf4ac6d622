"""Aggregates of related tables as SQL, in two forms that give the same values.

To compute them, each table's rows are grouped by the source's key and joined back, which can
neither multiply nor drop a row. In a predicate, each is a subquery that stands by itself.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from subdisc_sql.model.related import (
    Aggregate,
    Function,
    KeyPair,
    RelatedTable,
    Relationships,
    Role,
    TableColumn,
)
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    case,
    cast,
    column,
    literal,
    name,
    named,
    sql,
    without_nan,
)
from subdisc_sql.sources.related.aggregates import AggregateWriter
from subdisc_sql.sources.related.clock import Clock
from subdisc_sql.sources.related.written_times import as_time

_OWNERS, _WRAPPED, _SOURCE = "subdisc_keys", "related", "source"
_ZERO_WITHOUT_ROWS = (Function.ANY, Function.COUNT, Function.DISTINCT, Function.SUM)


def of_table(table: str, own_name: str) -> Sql:
    return exp.Column(this=name(own_name), table=name(table))


def known_as(source: Sql, alias: str) -> Sql:
    """A table, table function or aliased query, under a name for FROM."""
    if isinstance(source, exp.Table) and source.name == alias:
        return source.copy()
    if not isinstance(source, exp.Table | exp.Subquery):
        return aliased(sql("SELECT * FROM :source", source=source.copy()), alias)
    renamed = source.copy()
    renamed.set("alias", exp.TableAlias(this=name(alias)))
    return renamed


def _key(value: Sql, as_text: bool) -> Sql:
    return cast(value, "VARCHAR") if as_text else value


def _joining(query: Sql, table: Sql, pairs: Iterable[tuple[Sql, Sql]], *, is_left: bool) -> None:
    on = all_of([sql(":x = :y", x=x, y=y) for x, y in pairs])
    query.append("joins", exp.Join(this=table, on=on, side="LEFT" if is_left else None))


@dataclass(frozen=True)
class Statements:
    """Writes SQL on related tables, each of which is read from its entry in `sources`.

    `outer` gives a column of the source, and `today` an expression in place of a fixed as-of.
    """

    relationships: Relationships
    sources: Mapping[str, Sql]
    outer: Callable[[str], Sql] = column
    today: Sql | None = None

    def rows(self, table: str, others: Iterable[str] = ()) -> "RelatedRows":
        return RelatedRows(self, table, self.relationships.joined_for(table, others))

    def summaries(self, wanted: Mapping[str, Aggregate]) -> list["Summary"]:
        """Sort some aggregates, given by their names, by the table that they read."""
        by_table: dict[str, dict[str, Aggregate]] = {}
        for own_name, each in wanted.items():
            by_table.setdefault(each.table, {})[own_name] = each
        return [
            Summary(self.rows(table, (x for each in own.values() for x in each.tables)), own)
            for table, own in by_table.items()
        ]

    def subquery(self, wanted: Aggregate) -> Sql:
        """An aggregate as an expression on the source's own columns.

        The related columns are renamed first, so that none of them hides one of the source's.
        """
        rows, fields = self.rows(wanted.table, wanted.tables), dict[str, Sql]()

        def wrapped(table: str, own_name: str) -> Sql:
            fields[f"{table}.{own_name}"] = of_table(table, own_name)
            return of_table(_WRAPPED, f"{table}.{own_name}")

        values = rows.values_by(lambda held: wrapped(held.table, held.column), self.as_of_column)
        tests = [
            sql(":x = :y", x=x, y=y)
            for x, y in zip(rows.keys(wrapped), rows.owner_keys, strict=True)
        ]
        tests += rows.cuts(values)

        def selected(value: Sql, own: Sequence[Sql]) -> Sql:
            inner = aliased(rows.joined([named(x, alias) for alias, x in fields.items()]), _WRAPPED)
            test = all_of([*tests, *own])
            query = sql("SELECT :value FROM :rows WHERE :test", value=value, rows=inner, test=test)
            return exp.Subquery(this=query)

        return rows.finished(wanted, values.filtered(wanted, selected))

    @property
    def as_of_column(self) -> Sql | None:
        """Each source row's own as-of, unless all have the same."""
        as_of = self.relationships.as_of
        if as_of is None or as_of.column is None:
            return None
        own = without_nan(as_time(self.outer(as_of.column), as_of.spelling, as_of.kind), as_of.kind)
        if as_of.moment is None:
            return own
        return sql("COALESCE(:own, :end)", own=own, end=literal(as_of.moment))


@dataclass(frozen=True)
class RelatedRows:
    """A table's rows from before the as-of, joined to the other `tables` that describe them.

    Their owners are the source's rows, which are told apart by a key and perhaps an as-of.
    """

    statements: Statements
    table: str
    tables: Sequence[RelatedTable]

    @cached_property
    def owner_keys(self) -> list[Sql]:
        """The source's side of the join."""
        pairs = (x for each in self.tables for x in each.keys if x.joined_table is None)
        return [_key(self.statements.outer(x.joined_column), x.as_text) for x in pairs]

    def keys(self, reference: Callable[[str, str], Sql] = of_table) -> list[Sql]:
        """The related side of the join."""
        return [
            _key(reference(each.name, pair.column), pair.as_text)
            for each in self.tables
            for pair in each.keys
            if pair.joined_table is None
        ]

    @cached_property
    def owner(self) -> dict[str, Sql]:
        """All that decides which rows a source row has, by the name that `grouped` gives it."""
        fields = {f"subdisc_key_{at}": key for at, key in enumerate(self.owner_keys, 1)}
        as_of = self.statements.as_of_column
        return fields | ({"subdisc_as_of": as_of} if as_of else {})

    @cached_property
    def values(self) -> AggregateWriter:
        """Writes the fields for `select` and `grouped`."""
        as_of = self.statements.as_of_column and of_table(_OWNERS, "subdisc_as_of")
        return self.values_by(lambda held: of_table(held.table, held.column), as_of)

    def values_by(
        self, reference: Callable[[TableColumn], Sql], as_of: Sql | None
    ) -> AggregateWriter:
        relationships = self.statements.relationships
        now = relationships.as_of
        clock = Clock(now, as_of or self.statements.today) if now else None

        def read(held: TableColumn) -> Sql:
            spelling = relationships.table(held.table).spelling(held.column)
            return as_time(reference(held), spelling, held.kind)

        return AggregateWriter(read, clock, relationships.time_of(self.table))

    def cuts(self, values: AggregateWriter) -> list[Sql]:
        """The tests that keep the future out: one for each time on the way to the table."""
        times = dict.fromkeys(x.time for x in self._path if x.time)
        clock = values.clock
        return [clock.is_before(values.reference(x), x.kind) for x in times if clock]

    def joined(self, fields: Sequence[Sql]) -> Sql:
        """Select from all the rows, whatever their time. A lacking parent drops none."""
        first, *others = self.tables
        sources = self.statements.sources
        query = sql(
            "SELECT :fields FROM :first",
            fields=fields,
            first=known_as(sources[first.name], first.name),
        )
        for each in others:
            pairs = (
                (
                    _key(of_table(each.name, x.column), x.as_text),
                    _key(of_table(x.joined_table, x.joined_column), x.as_text),
                )
                for x in each.keys
                if x.joined_table
            )
            table = known_as(sources[each.name], each.name)
            _joining(query, table, pairs, is_left=each not in self._path)
        return query

    def select(self, fields: Sequence[Sql], source: Sql, *, only_owned: bool = False) -> Sql:
        """Select from the rows that count for the source's. Rows of others may be among them."""
        query = self.joined(fields)
        if only_owned or self.statements.as_of_column:
            owners = sql(
                "SELECT DISTINCT :fields FROM :source",
                fields=[named(value, alias) for alias, value in self.owner.items()],
                source=source.copy(),
            )
            pairs = zip(self.keys(), (of_table(_OWNERS, x) for x in self.owner), strict=False)
            _joining(query, aliased(owners, _OWNERS), pairs, is_left=False)
        if cuts := self.cuts(self.values):
            query.set("where", exp.Where(this=all_of(cuts)))
        return query

    def grouped(
        self,
        fields: Sequence[Sql],
        source: Sql,
        *,
        only_owned: bool = False,
        by: Sequence[Sql] = (),
    ) -> Sql:
        """Select one row for each `owner` that has any, or for each value of `by` within it."""
        keys = [*self.keys(), of_table(_OWNERS, "subdisc_as_of")][: len(self.owner)]
        own = [named(key.copy(), alias) for key, alias in zip(keys, self.owner, strict=True)]
        query = self.select([*own, *fields], source, only_owned=only_owned)
        if any(each.role is Role.CHILD for each in self._path):
            query.set("group", exp.Group(expressions=[*keys, *(each.copy() for each in by)]))
        return query

    def join_back(self, query: Sql, groups: Sql, alias: str, *, is_left: bool = True) -> None:
        """Join some `grouped` rows to a query on the source."""
        pairs = ((value, of_table(alias, key)) for key, value in self.owner.items())
        _joining(query, known_as(groups, alias), pairs, is_left=is_left)

    def finished(self, wanted: Aggregate, value: Sql) -> Sql:
        """An aggregate's value for a source row, which may have no related rows, or no as-of."""
        if wanted.function not in _ZERO_WITHOUT_ROWS:
            return value
        value = sql("COALESCE(:x, 0)", x=value)
        if wanted.function is Function.ANY:
            value = sql(":x > 0", x=value)
        as_of, own = self.statements.relationships.as_of, self.statements.as_of_column
        if as_of and own and as_of.has_gaps and as_of.moment is None:
            return case([(sql(":x IS NOT NULL", x=own), value)])
        return value

    @property
    def _path(self) -> list[RelatedTable]:
        return self.statements.relationships.path(self.table)


@dataclass(frozen=True)
class Summary:
    """Some `aggregates` of the same `rows`, by their names."""

    rows: RelatedRows
    aggregates: Mapping[str, Aggregate]

    def query(self, source: Sql, *, only_owned: bool = False) -> Sql:
        fields = [named(self.rows.values.aggregate(x), key) for key, x in self.aggregates.items()]
        return self.rows.grouped(fields, source, only_owned=only_owned)


def widened(source: Sql, summaries: Mapping[str, tuple[Summary, Sql]], order: Sequence[str]) -> Sql:
    """Select the source's rows with some aggregates, in that `order`.

    Each summary comes under an alias, with the table that holds the rows of its `query`.
    """
    values = {
        key: summary.rows.finished(each, of_table(alias, key))
        for alias, (summary, _) in summaries.items()
        for key, each in summary.aggregates.items()
    }
    query = sql(
        "SELECT :fields FROM :source",
        fields=[
            exp.Column(this=exp.Star(), table=name(_SOURCE)),
            *(named(values[key], key) for key in order),
        ],
        source=known_as(source, _SOURCE),
    )
    for alias, (summary, table) in summaries.items():
        summary.rows.join_back(query, table, alias)
    return query


def matching_rows(rows: Sql, others: Sql, keys: Sequence[KeyPair]) -> Sql:
    """Select the rows that some `others` join, each once."""
    fields = {f"key_{at}": _key(column(x.joined_column), x.as_text) for at, x in enumerate(keys)}
    distinct = sql(
        "SELECT DISTINCT :fields FROM :others",
        fields=[named(value, alias) for alias, value in fields.items()],
        others=others.copy(),
    )
    everything = exp.Column(this=exp.Star(), table=name(_WRAPPED))
    query = sql("SELECT :fields FROM :rows", fields=everything, rows=known_as(rows, _WRAPPED))
    own = (_key(of_table(_WRAPPED, x.column), x.as_text) for x in keys)
    pairs = zip(own, (of_table(_OWNERS, alias) for alias in fields), strict=True)
    _joining(query, aliased(distinct, _OWNERS), pairs, is_left=False)
    return query
