"""The two periods as one relation: two conditions on one source, or two sources stacked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from subdisc_sql.columns import Column, Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Comparing
from subdisc_sql.queries.build import Sql, aliased, cast, column, literal, named, sql, union_all
from subdisc_sql.results.comparison import PERIODS
from subdisc_sql.sources.databases import is_database
from subdisc_sql.sources.opening import open_source, open_together
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.relation import Relation, columns_in
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.text import listed


class Period(NamedTuple):
    """A condition for some rows, and what to call it in a message."""

    test: Sql
    name: str


class Periods(NamedTuple):
    """The rows, a condition for each period, and the names of the one or two `sources`."""

    relation: Relation
    before: Period
    after: Period
    sources: tuple[str, ...]

    @property
    def defining(self) -> set[str]:
        """The columns that the conditions read."""
        return {
            x for each in (self.before, self.after) for x in columns_in(each.test, self.relation)
        }


@contextmanager
def open_periods(
    source: Any, after_source: Any, asked: Comparing, reading: SourceOptions
) -> Iterator[Periods]:
    """Open one source with a condition for each period, or two sources."""
    periods = [each for each in (asked.before, asked.after) if each is not None]
    if len(periods) != (2 if after_source is None else 0):
        raise InputError(
            "Give one source with --over, one with both --before and --after, or two sources."
        )
    if after_source is not None:
        with _open_both(source, after_source, reading) as opened:
            yield opened
        return
    with open_source(source, reading) as opened:
        relation = opened.with_mentioned(*periods)
        readers = [RuleReader(relation, f"--{period}") for period in PERIODS]
        before, after = [
            Period(reader.filter(text), f"{reader.flag} {text!r}")
            for reader, text in zip(readers, periods, strict=True)
        ]
        notes = (note for reader in readers for note in reader.notes)
        noted = replace(relation, notes=(*relation.notes, *notes))
        yield Periods(noted, before, after, (relation.description,))


@contextmanager
def _open_both(before: Any, after: Any, options: SourceOptions) -> Iterator[Periods]:
    connection = options.get("connection")
    if connection is None and any(is_database(each, options) for each in (before, after)):
        raise InputError(
            "Two sources must be files or frames. For two tables of a database, give one source, "
            "a --query that joins them by UNION ALL, and --before and --after."
        )
    with open_together([(before, options), (after, options)]) as (first, second):
        periods, differences = _stacked(first, second)
        try:
            yield periods
        except InputError as error:
            # A column that the question needs may be missing for being in only one source.
            raise InputError(" ".join([str(error), *differences])) from error


def _stacked(first: Relation, second: Relation) -> tuple[Periods, list[Message]]:
    """Stack the columns that both have, under the first's names, and add one for the period.

    Also returns the notes on how the two sources differ.
    """
    names = {_plain(each.name): each for each in reversed(second.columns)}
    pairs = [
        (each, second.column(each.name) if second.has_column(each.name) else names[plain])
        for each in first.columns
        if (plain := _plain(each.name)) in names
    ]
    if not pairs:
        raise InputError(f"{first.description} and {second.description} share no column.")
    period, engine = first.unused_name("subdisc_period"), first.engine
    selects, notes = [], []
    for at, relation in enumerate((first, second)):
        if not engine.rows(sql("SELECT 1 FROM :source LIMIT 1", source=relation.source)):
            raise InputError(f"{relation.description} has no rows, so that period is empty.")
        fields = [named(_comparable(pair[at], pair[1 - at]), pair[0].name) for pair in pairs]
        fields.append(named(literal(at), period))
        selects.append(sql("SELECT :fields FROM :source", fields=fields, source=relation.source))
        shared = {pair[at].name for pair in pairs}
        if own := [each.name for each in relation.columns if each.name not in shared]:
            fact = f"Left out {listed(own)}, which only {relation.description} has."
            notes.append(Message(fact))
    notes += [
        Message(
            f"{one.name!r} holds {one.kind} in {first.description} and {other.kind} in "
            f"{second.description}, so it was compared as text."
        )
        for one, other in pairs
        if not _are_alike(one, other)
    ]
    source = aliased(union_all(selects))
    typed = engine.columns(source)
    # Derived columns keep the kinds that give them their meaning.
    columns = [
        one if (one.kind, one.type_name) == (other.kind, other.type_name) else found
        for (one, other), found in zip(pairs, typed, strict=False)
    ]
    versions = first.version, second.version
    stacked = replace(
        first,
        source=source,
        columns=(*columns, typed[-1]),
        description=f"{first.description} and {second.description}",
        row_id=None,
        notations={**second.notations, **first.notations},
        notes=tuple(dict.fromkeys([*first.notes, *second.notes, *notes])),
        version=" and ".join(each or "none" for each in versions) if any(versions) else None,
    )
    before, after = [
        Period(sql(":period = :at", period=column(period), at=at), each.description)
        for at, each in enumerate((first, second))
    ]
    return Periods(stacked, before, after, (first.description, second.description)), notes


def _plain(name: str) -> str:
    return name.strip().casefold()


def _are_alike(one: Column, other: Column) -> bool:
    a, b = one.kind, other.kind
    return a is b or (a.is_number and b.is_number) or (a.is_temporal and b.is_temporal)


def _comparable(own: Column, other: Column) -> Sql:
    value = column(own.name)
    if _are_alike(own, other):
        return value
    text = cast(value, "VARCHAR")
    # A whole number that was read as a double has the same label as in the other source.
    return sql("regexp_replace(:x, '[.]0$', '')", x=text) if own.kind is Kind.FLOAT else text
