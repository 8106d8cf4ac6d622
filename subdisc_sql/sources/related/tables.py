"""Related tables that are open beside a source, and the columns that they add to it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Kind, parse_value, value_text
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.related import (
    RELATED,
    Aggregate,
    Function,
    RelatedColumn,
    Relationships,
    Role,
    TableColumn,
)
from subdisc_sql.queries.build import Sql, aliased, column, literal, named, sql
from subdisc_sql.sources.notations import on_cells
from subdisc_sql.sources.related.aggregates import kind_of
from subdisc_sql.sources.related.clock import SECONDS_IN
from subdisc_sql.sources.related.given import given_sources
from subdisc_sql.sources.related.names import names_moment, times_among, unit_of
from subdisc_sql.sources.related.reading import possible_names, read_aggregate
from subdisc_sql.sources.related.statements import Statements, matching_rows, widened
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.rule_checks import commonest

# A group's state stays in memory until all rows are read, so only so many are computed at once.
_AGGREGATES_AT_ONCE = 16
_DIGITS = 6
_OF_NUMBERS = (Function.SUM, Function.MEAN, Function.MIN, Function.MAX)


def digits_for(largest: float | None) -> int:
    """The decimal places that keep six digits of a column's largest value, or more."""
    return _DIGITS - min(math.floor(math.log10(largest)), 0) if largest and largest < 1 else _DIGITS


@dataclass(frozen=True)
class OpenTables:
    """The `relations` of the related tables, by name. They are on the source's engine."""

    relationships: Relationships
    relations: Mapping[str, Relation]

    @property
    def statements(self) -> Statements:
        return Statements(self.relationships, {key: x.source for key, x in self.relations.items()})

    @cached_property
    def columns(self) -> dict[str, TableColumn]:
        """Every related column, under its name in lower case."""
        held = (
            TableColumn(table, each.name, each.kind)
            for table, relation in self.relations.items()
            for each in relation.columns
        )
        return {each.name.casefold(): each for each in held}

    def knows(self, name: str) -> bool:
        """Whether it names a related column, or a value that the tables can give."""
        return name.casefold() in self.columns or self.aggregate_named(name) is not None

    def is_time(self, held: TableColumn) -> bool:
        """Whether a column is on the as-of's scale of time, so that it may lie after it."""
        return held in self._times

    @cached_property
    def _times(self) -> set[TableColumn]:
        if (as_of := self.relationships.as_of) is None:
            return set()
        return {each.time for each in self.relationships.tables if each.time} | {
            TableColumn(table, each.name, each.kind)
            for table, relation in self.relations.items()
            for each in times_among(relation.columns, as_of.kind.is_number)
        }

    def may_leak(self, held: TableColumn) -> bool:
        """Whether a column looks like a time, but one that cannot be compared with the as-of."""
        is_moment = held.kind.is_temporal or names_moment(held.column)
        return self.relationships.is_cut and is_moment and not self.is_time(held)

    def unit(self, time: TableColumn) -> str:
        return unit_of(time.column, time.kind)

    def column_for(self, source: Relation, wanted: Aggregate, name: str = "") -> RelatedColumn:
        tables = self.relationships.joined_for(wanted.table, wanted.tables)
        keys = [x.joined_column for each in tables for x in each.keys if x.joined_table is None]
        return RelatedColumn(
            name or wanted.name,
            kind_of(wanted, self.relationships),
            RELATED,
            {key: source.column(key).kind for key in keys},
            aggregate=wanted,
        )

    def with_mentioned(self, source: Relation, texts: Iterable[str]) -> Relation:
        """The source with the values that some rules or names mention, all from one pass."""
        wanted: dict[str, RelatedColumn] = {}
        taken = {each.name.casefold() for each in source.columns}
        for names in (each for text in texts for each in possible_names(text, self.columns)):
            for name in takewhile(lambda each: each.casefold() not in taken, names):
                if found := self.aggregate_named(name):
                    wanted.setdefault(name.casefold(), self.column_for(source, found, name))
                    break
        return self.joined(source, [*wanted.values()]) if wanted else source

    def aggregate_named(self, name: str) -> Aggregate | None:
        wanted = read_aggregate(name, self.relationships, self.columns)
        if wanted is None:
            return None
        if problem := self._problem(wanted):
            raise InputError(f"Cannot compute {name!r}: {problem}.")
        if wanted.label_column:
            wanted = replace(wanted, label=self._label(wanted.label_column, str(wanted.label)))
        if wanted.argument and wanted.function in (Function.SUM, Function.MEAN):
            held = wanted.argument
            query = "SELECT max(abs(CAST(:x AS DOUBLE))) FROM :source"
            relation = self.relations[held.table]
            [(most,)] = relation.engine.rows(
                sql(query, x=column(held.column), source=relation.source)
            )
            wanted = replace(wanted, digits=digits_for(most))
        return wanted

    def _expression(self, source: Relation, wanted: Aggregate) -> str:
        """An aggregate as a subquery on the tables as the user has them."""
        dialect = source.engine.dialect
        given = Statements(self.relationships, given_sources(self.relationships, dialect))
        subquery = on_cells(given.subquery(wanted), source.notations)
        return render(
            exp.Paren(this=subquery) if isinstance(subquery, exp.Binary) else subquery, dialect
        )

    def joined(self, source: Relation, wanted: Sequence[RelatedColumn]) -> Relation:
        """The source with these columns. Where its rows have an order, they keep it."""
        if source.engine.row_id(()) is None:
            return self.materialised(source, wanted)
        place = source.unused_name(f"subdisc_place_{len(source.columns)}")
        numbered = source.selecting([named(source.row_id or sql("row_number() OVER ()"), place)])
        wide, summaries = self._widened(numbered, wanted)
        query = sql("SELECT * FROM :rows ORDER BY :place", rows=wide.source, place=column(place))
        kept = source.engine.materialise(query)
        for each in summaries:
            source.engine.drop(each)
        return replace(wide, source=kept, row_id=source.engine.row_id(wide.columns))

    def materialised(self, source: Relation, wanted: Sequence[RelatedColumn]) -> Relation:
        """The source with these columns in a scratch table, in any order."""
        wide, summaries = self._widened(source, wanted)
        kept = wide.materialised()
        for each in summaries:
            source.engine.drop(each)
        return kept

    def narrowed(self, source: Sql) -> "OpenTables":
        """The tables with each child cut down, in a scratch table, to the keys of these rows."""
        relations = dict(self.relations)
        for each in (x for x in self.relationships.tables if x.role is Role.CHILD):
            above = relations[each.joined_to].source if each.joined_to else source
            own = relations[each.name]
            query = matching_rows(own.source, above, each.keys)
            relations[each.name] = replace(own, source=own.engine.materialise(query))
        return replace(self, relations=relations)

    def _widened(
        self, source: Relation, wanted: Sequence[RelatedColumn]
    ) -> tuple[Relation, list[exp.Table]]:
        """The source joined to scratch tables that hold the columns, and those tables."""
        engine, source = source.engine, source.selecting([])
        summaries = [
            replace(whole, aggregates={key: whole.aggregates[key] for key in names})
            for whole in self.statements.summaries({x.name: x.aggregate for x in wanted})
            for names in batched([*whole.aggregates], _AGGREGATES_AT_ONCE)
        ]
        tables = [engine.materialise(each.query(source.source)) for each in summaries]
        aliases = (f"summary_{at}" for at in range(len(tables)))
        by_alias = dict(zip(aliases, zip(summaries, tables, strict=True), strict=True))
        rows = aliased(widened(source.source, by_alias, [each.name for each in wanted]))
        typed = zip(wanted, engine.columns(rows)[-len(wanted) :], strict=True)
        columns = [replace(found, name=each.name, kind=each.kind) for each, found in typed]
        collated = engine.collated(rows, [each for each in columns if each.kind is Kind.TEXT])
        dialect = engine.dialect
        derived = [
            replace(each, expression=self._expression(source, each.aggregate), dialect=dialect)
            for each in wanted
        ]
        return replace(
            source,
            source=rows,
            columns=(
                *source.columns,
                *(replace(x, is_collated=x.name in collated) for x in columns),
            ),
            derived=(*source.derived, *derived),
        ), tables

    def _problem(self, wanted: Aggregate) -> str | None:
        """Why an aggregate that the user typed has no value, or would let the future in."""
        function, argument = wanted.function, wanted.argument
        time = self.relationships.time_of(wanted.table)
        if function.is_since and argument:
            time = argument if self.is_time(argument) else None
        if wanted.window or function.is_since:
            if time is None:
                is_column = argument and function.is_since
                return f"{argument.name if is_column and argument else wanted.table} has no time"
            units = [*SECONDS_IN] if time.kind.is_temporal else [self.unit(time)]
            if wanted.unit not in units[: 1 if time.kind is Kind.DATE else None]:
                return f"{time.name} counts in {units[0]}"
        if (labelled := wanted.label_column) and not self._describes(labelled, wanted.table):
            return f"{labelled.name} does not describe a row of {wanted.table}"
        for each in filter(None, (argument, labelled)):
            is_masked = each is argument and (function.is_since or function is Function.COUNT)
            if self.may_leak(each) or (self.is_time(each) and not is_masked):
                return f"{each.name} may lie after the as-of. Ask for the days since it"
        if function in _OF_NUMBERS and not (argument and argument.kind.is_number):
            return f"{function} takes a column of numbers"
        if function is Function.DISTINCT and not argument:
            return "name a column"
        if function is Function.SHARE and not labelled:
            return "say which rows, as in share(orders with status = late)"
        if argument and function in (Function.ANY, Function.SHARE, Function.COUNT):
            is_counted = function is Function.COUNT and self.is_time(argument)
            return None if is_counted else f"{function} takes a table, such as {wanted.table}"
        return None

    def _describes(self, held: TableColumn, table: str) -> bool:
        """Whether each row of a table has one value of a column."""
        path = self.relationships.path(table)
        others = (each for each in self.relationships.path(held.table) if each not in path)
        is_connected = self.relationships.path(held.table)[0] == path[0]
        return is_connected and all(each.role is Role.PARENT for each in others)

    def _label(self, held: TableColumn, text: str) -> str:
        """A typed label's exact text, if some row has it."""
        relation = self.relations[held.table]
        with suppress(ValueError, ArithmeticError):
            spelled = text.lower() if held.kind is Kind.BOOLEAN else text
            value = parse_value(spelled, held.kind)
            test = sql(":x = :value", x=column(held.column), value=literal(value))
            is_read = held.kind is not Kind.BOOLEAN or spelled == value_text(value)
            if is_read and relation.count_where([test])[0]:
                return value_text(value)
        raise unknown(f"{held.name!r} value", text, commonest(relation, held.column))
