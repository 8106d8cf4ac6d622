"""How well each join matches: refusing one that cannot serve, and saying what was joined."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.model.related import (
    RelatedTable,
    Relationships,
    Role,
    TableColumn,
)
from subdisc_sql.queries.build import aliased, sql
from subdisc_sql.sources.related.joins import Member
from subdisc_sql.sources.related.names import names_time
from subdisc_sql.sources.related.statements import known_as, of_table
from subdisc_sql.sources.related.tables import OpenTables
from subdisc_sql.text import counted, listed

# Where each row has its own as-of, it meets all the related rows of its key.
MOST_PAIRS = 2_000_000_000
_FEW_MATCHES = 0.5


class NothingBeforeError(InputError):
    """A table has rows for the source's, but none from before the as-of."""


def with_matches(
    tables: OpenTables, main: Member, *, is_new: bool, timeless: Collection[str] = ()
) -> tuple[OpenTables, list[Message]]:
    """The tables with their `matched_share`, and notes on them.

    A join that `is_new` must match some rows. One that a run made need not match in other data.
    The user has said that the `timeless` tables have no time.
    """
    relationships, counted_tables, notes = tables.relationships, [], list[Message]()
    for table in relationships.tables:
        if not is_new:
            _check_unique(tables, table)
        _check_size(tables, table, main)
        table = replace(table, matched_share=_matched_share(tables, table, main))
        if is_new and table.name not in timeless:
            _check_time(tables, table)
        counted_tables.append(table)
        notes += _on_join(tables, table, main, is_new)
        if is_new and table.name not in timeless:
            notes += _on_lack_of_time(relationships, table)
    relationships = replace(relationships, tables=tuple(counted_tables))
    return replace(tables, relationships=relationships), [*notes, *_on_time(tables, is_new)]


def _check_unique(tables: OpenTables, table: RelatedTable) -> None:
    """Refuse a join that would multiply the rows of the source, or of a child."""
    own = [each for each in table.keys if each.joined_table == table.joined_to]
    if table.role is Role.PARENT:
        name, keys = table.name, [each.column for each in own]
    elif table.joined_to and tables.relationships.child_above(table.joined_to):
        name, keys = table.joined_to, [each.joined_column for each in own]
    else:
        return
    relation = tables.relations[name]
    counts = Member(name, name, relation).counts([*map(relation.column, keys)])
    if not counts.is_unique:
        raise InputError(
            f"{name} should have one row for each {listed(keys)}, but has "
            f"{counted(counts.rows - counts.distinct, 'duplicate')}, which would multiply rows."
        )


def _check_size(tables: OpenTables, table: RelatedTable, main: Member) -> None:
    as_of, relation = tables.relationships.as_of, tables.relations[table.name]
    if table.joined_to or table.role is Role.PARENT or not (as_of and as_of.column):
        return
    keys = [main.relation.column(each.joined_column) for each in table.keys]
    owners = main.counts([*keys, main.relation.column(as_of.column)]).distinct
    [(rows,)] = relation.engine.rows(sql("SELECT count(*) FROM :t", t=relation.source))
    if (pairs := rows * owners // max(main.counts(keys).distinct, 1)) > MOST_PAIRS:
        raise InputError(
            f"Giving each row its own {as_of.column!r} pairs it with every row of {table.name} "
            f"that has its key: about {pairs:,} pairs, and the limit is {MOST_PAIRS:,}. "
            "Join on a finer key, or round the times to days with --query."
        )


def _matched_share(tables: OpenTables, table: RelatedTable, main: Member) -> float:
    """The share of the source's rows, or of the rows of a child above, that have a match."""
    statements, source = tables.statements, main.relation.source
    child = tables.relationships.child_above(table.name)
    if child and child.name != table.name:
        rows = statements.rows(child.name, [table.name])
        counts = [sql("count(:x)", x=of_table(table.name, table.keys[0].column)), sql("count(*)")]
        query = rows.select(counts, source, only_owned=True)
    else:
        rows = statements.rows(table.name)
        found = of_table("matches", next(iter(rows.owner)))
        query = sql(
            "SELECT count(:found), count(*) FROM :source",
            found=found,
            source=known_as(source, "source"),
        )
        rows.join_back(query, aliased(rows.grouped([], source)), "matches")
    [(matched, total)] = main.relation.engine.rows(query)
    return float(matched / max(total, 1))


def _check_time(tables: OpenTables, table: RelatedTable) -> None:
    """Refuse a child that the as-of leaves empty, or whose times it cannot be compared with."""
    as_of, time = tables.relationships.as_of, tables.relationships.time_of(table.name)
    if (
        as_of is None
        or not tables.relationships.is_cut
        or (table.role is Role.PARENT and not table.time)
    ):
        return
    if time and not table.matched_share:
        raise NothingBeforeError(
            f"No row of {table.name} that joins has its {time.name} before {as_of.text}. "
            f"Check --as-of and --time-column; {table.name}.none says that it has no time."
        )
    for each in () if time else tables.relations[table.name].columns:
        if tables.may_leak(TableColumn(table.name, each.name, each.kind)) or names_time(each.name):
            raise InputError(
                f"The as-of is {'a number' if as_of.kind.is_number else 'a date'}, but "
                f"{table.name}.{each.name} holds {each.kind} values, so later rows cannot be kept "
                "out. Convert one of them or, if that is no time, give "
                f"--time-column {table.name}.none."
            )


def _on_join(
    tables: OpenTables, table: RelatedTable, main: Member, is_new: bool
) -> Iterator[Message]:
    relationships, share = tables.relationships, table.matched_share or 0
    keys = relationships.join_text(table.name, main.name)
    child, as_of = relationships.child_above(table.name), relationships.as_of
    owner = child.name if child and child.name != table.name else main.name
    time = relationships.time_of(table.name) if table.role is Role.CHILD else table.time
    is_cut = relationships.is_cut
    when = f" with {time.name} before {as_of.text}" if time and as_of and is_cut else ""
    # Neither a few matches nor a few misses may be rounded away.
    percent = f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}".replace(".0%", "%")
    direction = "many to one" if table.role is Role.CHILD else "at most one row each"
    # A run's own file is read again unless another is given, which must not pass unnoticed.
    origin = "" if is_new or table.source == table.name else f", from {table.source},"
    fact = (
        f"Joined {table.name}{origin} as a {table.role} of {table.joined_to or main.name} "
        f"({direction}) on {keys}. {percent} of the rows of {owner} have a match{when}."
    )
    is_poor = not share or (share < _FEW_MATCHES and _is_lookup(table, main))
    yield Message.warning(fact, "Check the key, or give --join.") if is_poor else Message(fact)


def _is_lookup(table: RelatedTable, main: Member) -> bool:
    """Whether every row should have a match. Details that are one to one may be had for a few."""
    if table.role is Role.CHILD or table.joined_to:
        return table.role is Role.PARENT
    return not main.counts([main.relation.column(x.joined_column) for x in table.keys]).is_unique


def _on_lack_of_time(relationships: Relationships, table: RelatedTable) -> Iterator[Message]:
    if table.role is Role.CHILD and relationships.is_cut and not relationships.time_of(table.name):
        yield Message.warning(
            f"{table.name} has no time, so all its rows count, even any that came later.",
            "If it has one, name it with --time-column.",
        )


def _on_time(tables: OpenTables, is_new: bool) -> Iterator[Message]:
    as_of = tables.relationships.as_of
    if as_of is None:
        return
    if as_of.is_uneven:
        yield Message(
            f"Rows without a {as_of.column!r} are taken as of {as_of.moment}. Their history is "
            "longer than the others', so mining leaves out totals over all time.",
            "One date for all, with --as-of, is safer.",
        )
    elif as_of.has_gaps:
        yield Message.warning(
            f"Some rows have no {as_of.column!r}, so their aggregates are missing.",
            "Leave them out with --where.",
        )
    elif as_of.ends_history and not as_of.column:
        advice = "To keep out what followed the outcome, give --as-of." if is_new else None
        yield Message(f"Times in the related tables are counted back from {as_of.text}.", advice)
