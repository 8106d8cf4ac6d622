"""From `--related` and its companions to a source that has its related tables open beside it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import ForeignKey
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.declarations import flag
from subdisc_sql.model.messages import Message
from subdisc_sql.model.related import (
    RELATIONSHIPS,
    SPELLINGS,
    AsOf,
    RelatedTable,
    Relationships,
    TableColumn,
)
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import TYPE_NAMES
from subdisc_sql.sources.databases import is_duckdb_file, table_parts, table_relation
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.options import SourceOptions, as_list
from subdisc_sql.sources.readers.sqlite import declared_keys, tables_in
from subdisc_sql.sources.related.as_of import NO_CUT, asked_as_of, outcome_time, with_end_of_history
from subdisc_sql.sources.related.given import CELLS
from subdisc_sql.sources.related.joins import Member, needs_text
from subdisc_sql.sources.related.matching import NothingBeforeError, with_matches
from subdisc_sql.sources.related.tables import OpenTables
from subdisc_sql.sources.related.tree import Timing, TreeBuilder, column_in, column_of, typed_joins
from subdisc_sql.sources.related.written_times import with_times_read
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import without_passwords

# Opens a file or frame on the source's DuckDB connection, until the source is closed.
Reader = Callable[[Any, SourceOptions], Relation]

MOST_TABLES = 20
_CONVENTIONS = ("null", "decimal", "date_format", "first_year", "tidy", "encoding")
_FRAME = "a frame"


def with_related(
    relation: Relation, source: Any, options: SourceOptions, read: Reader, outcome: str | None
) -> Relation:
    """Open and join the tables that the options name. `outcome` is the target, as it was typed."""
    given, stored = (
        named_tables(options.get("related"), relation.engine.dialect),
        options.get("relationships"),
    )
    if not given and stored is None:
        for option in ("join", "as_of", "time_column"):
            if options.get(option) not in (None, [], ()):
                raise InputError(
                    f"{flag(option)} concerns related tables: name one with --related."
                )
        return relation
    progress_log.info("Joining the related tables")
    opener = _Opener(relation, source, options, read)
    if stored is None:
        members = [opener.member(name, each) for name, each in given.items()]
        tables, notes = _discovered(opener.main, members, options, outcome)
    elif (mined := Relationships.from_dict(stored)).tables:
        members, joined = _replayed(mined, given, opener, options)
        tables, notes = with_matches(_opened(joined, members), opener.main, is_new=False)
    else:
        return relation
    of_files = [x.about(each.name) for each in members for x in each.relation.notes if x.fact]
    return replace(
        relation,
        related=tables,
        notes=(*relation.notes, *of_files, *notes),
        read_options={**relation.read_options, RELATIONSHIPS: tables.relationships.to_dict()},
    )


def named_tables(related: Any, dialect: str) -> dict[str, Any]:
    """Each table, file or frame that was given, under its name in rules."""
    if related is None:
        return {}
    if isinstance(related, Mapping):
        pairs = [(str(name), each) for name, each in related.items()]
    else:
        listed = related if isinstance(related, list | tuple) else [related]
        pairs = [_with_name(each, dialect, at) for at, each in enumerate(listed)]
    if len(pairs) > MOST_TABLES:
        raise InputError(f"--related names {len(pairs)} tables; the limit is {MOST_TABLES}.")
    names = [name.casefold() for name, _ in pairs]
    if twice := next((name for name, _ in pairs if names.count(name.casefold()) > 1), None):
        raise InputError(f"Two related tables are called {twice!r}. Rename one: --related NAME=...")
    return dict(pairs)


def _with_name(given: Any, dialect: str, position: int) -> tuple[str, Any]:
    if not isinstance(given, str | os.PathLike):
        return f"related{position + 1}" if position else "related", given
    text = os.fspath(given)
    name, _, rest = text.partition("=")
    if rest and name.strip().isidentifier() and not Path(text).exists():
        return name.strip(), rest.strip()
    return _short_name(text, dialect), text


def _short_name(text: str, dialect: str) -> str:
    """A table's name without its schema, or a file's without its folder and endings."""
    path = Path(text)
    if not (path.exists() or "/" in text or "*" in text):
        return table_parts(text, dialect)[-1]
    stems = (each.partition(".")[0].partition("*")[0].strip("_- ") for each in path.parts[::-1])
    return next(filter(None, stems), "related")


class _Opener:
    """Opens tables of the source's own database, and files and frames beside it."""

    def __init__(self, relation: Relation, source: Any, options: SourceOptions, read: Reader):
        self._relation, self._source, self._read = relation, source, read
        self._conventions: Any = {key: options.get(key) for key in _CONVENTIONS if key in options}
        is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
        self._sqlite_tables = tables_in(Path(source)) if is_file else {}

    @cached_property
    def main(self) -> Member:
        relation, source = self._relation, self._source
        typed = relation.read_options.get("table")
        if typed is None and isinstance(source, str | os.PathLike) and "://" not in str(source):
            typed = None if is_duckdb_file(source) or self._sqlite_tables else os.fspath(source)
        name = _short_name(typed, relation.engine.dialect) if typed else "source"
        return self._member(name, typed or name, relation)

    def has_table(self, text: str) -> bool:
        engine = self._relation.engine
        found = engine.find_table(table_parts(text, engine.dialect)) or engine.find_table([text])
        return found is not None or text.casefold() in self._sqlite_tables

    def member(self, name: str, given: Any, stored: Mapping[str, Any] | None = None) -> Member:
        """Open a related table. `stored` says how a run read the same file."""
        engine = self._relation.engine
        given = os.fspath(given) if isinstance(given, os.PathLike) else given
        options: Any = {**self._conventions, **(stored or {})}
        if isinstance(given, str) and given.casefold() in self._sqlite_tables:
            relation = self._read(
                self._source, options | {"table": self._sqlite_tables[given.casefold()]}
            )
        elif isinstance(given, str) and self.has_table(given):
            relation = table_relation(engine, given)
        elif engine.dialect != "duckdb" or (isinstance(given, str) and not _is_path(given)):
            tables = [*self._sqlite_tables.values(), *engine.table_names()]
            raise _not_found(given, [x for x in tables if "subdisc_" not in x], engine.dialect)
        else:
            relation = replace(self._read(given, options), engine=engine)
        source = without_passwords(given) if isinstance(given, str) else _FRAME
        return self._member(name, source, relation)

    def _member(self, name: str, source: str, relation: Relation) -> Member:
        timed, spellings = with_times_read(relation)
        return Member(name, source, timed, self._foreign_keys(relation), spellings)

    def _foreign_keys(self, relation: Relation) -> Sequence[ForeignKey]:
        engine, typed = self._relation.engine, relation.read_options.get("table")
        if typed and typed.casefold() in self._sqlite_tables:
            return declared_keys(Path(self._source), typed)
        found = typed and engine.find_table(table_parts(typed, engine.dialect))
        return engine.foreign_keys(found) if found else ()


def _is_path(text: str) -> bool:
    return Path(text).expanduser().exists() or "/" in text or "*" in text


def _not_found(given: Any, tables: Sequence[str], dialect: str) -> InputError:
    if dialect != "duckdb" and (not isinstance(given, str) or _is_path(given)):
        return InputError("--related must name a table in the same database as the source.")
    return InputError(f"--related: {unknown('table or file' if tables else 'file', given, tables)}")


def _discovered(
    main: Member, members: Sequence[Member], options: SourceOptions, outcome: str | None
) -> tuple[OpenTables, list[Message]]:
    asked, everyone = options.get("as_of"), [main, *members]
    typed = typed_joins(as_list(options.get("join")), everyone)
    chosen, timeless = _time_columns(as_list(options.get("time_column")), members)

    def cut_at(as_of: AsOf | None) -> tuple[OpenTables, list[Message]]:
        kinds = [*([as_of.kind] if as_of else []), *(each.kind for each in chosen.values())]
        timing = Timing(
            numbers=bool(kinds) and kinds[0].is_number,
            is_cut=as_of is not None,
            column=as_of.column if as_of else None,
            chosen={member.name: each for member, each in chosen.items()},
            timeless=timeless,
        )
        for member, each in chosen.items():
            _check_time(TableColumn(member.name, each.name, each.kind), timing.numbers)
        joined = Relationships(TreeBuilder(main, members, typed, timing).tables(), as_of)
        return with_matches(_opened(joined, members), main, is_new=True, timeless=timeless)

    if asked is not None:
        is_uncut = str(asked).lower() == NO_CUT and not main.relation.has_column(asked)
        return cut_at(None if is_uncut else asked_as_of(asked, main, outcome))
    times = chosen.values() or [x for each in members for x in each.relation.columns]
    own = outcome_time(main, outcome)
    if own and any(each.kind.is_temporal for each in times):
        try:
            tables, notes = cut_at(own)
        except NothingBeforeError:
            # So the column tells when each row's history began.
            return cut_at(None)
        fact = f"{own.column!r} is taken for the time of the outcome."
        return tables, [Message(fact, "Name another with --as-of, or use --as-of none."), *notes]
    return cut_at(None)


def _time_columns(
    texts: Sequence[str], members: Sequence[Member]
) -> tuple[dict[Member, Column], frozenset[str]]:
    """The column that `--time-column` names for each table, and the tables said to have none."""
    timeless = {
        f"{x.name}.{NO_CUT}".casefold(): x.name
        for x in members
        if not x.relation.has_column(NO_CUT)
    }
    named = (column_in(x, members, "--time-column") for x in texts if x.casefold() not in timeless)
    return dict(named), frozenset(timeless[x.casefold()] for x in texts if x.casefold() in timeless)


def _check_time(time: TableColumn, numbers: bool) -> None:
    if not (time.kind.is_number if numbers else time.kind.is_temporal):
        wanted = "day numbers" if numbers else "dates or timestamps"
        raise InputError(f"The times are {wanted}, but {time.name} holds {time.kind} values.")


def _opened(relationships: Relationships, members: Sequence[Member]) -> OpenTables:
    by_name = {each.name: each for each in members}
    tables = tuple(
        replace(x, source=by_name[x.name].source, read_options=_read_options(by_name[x.name]))
        for x in relationships.tables
    )
    relations = {each.name: each.relation for each in members}
    ended = with_end_of_history(replace(relationships, tables=tables), relations)
    return OpenTables(ended, relations)


def _read_options(member: Member) -> dict[str, Any]:
    """How a table was read, with all that it takes to read a text file's cells in plain SQL."""
    relation, read = member.relation, dict(member.relation.read_options)
    read |= {SPELLINGS: dict(member.spellings)} if member.spellings else {}
    if "table" in read:
        return read | {"dialect": relation.engine.dialect}
    notations = dict(relation.notations)
    for each in relation.columns if "delimiter" in read else ():
        if each.kind is not Kind.OTHER and each.name not in member.spellings:
            notations.setdefault(each.name, Notation(TYPE_NAMES[each.kind]))
    if not notations:
        return read
    return read | {
        CELLS: {
            name: each.to_dict() | ({"spellings": dict(each.spellings)} if each.spellings else {})
            for name, each in notations.items()
        }
    }


def _replayed(
    mined: Relationships, given: dict[str, Any], opener: _Opener, options: SourceOptions
) -> tuple[list[Member], Relationships]:
    """A run's own joins, on the tables that take the place of its own, and at the as-of given."""
    members = {each.name: each for each in _in_place_of(mined, given, opener)}
    main = opener.main

    def as_joined(table: RelatedTable) -> RelatedTable:
        keys = []
        for pair in table.keys:
            joined = members[pair.joined_table] if pair.joined_table else main
            own = column_of(members[table.name], pair.column)
            other = column_of(joined, pair.joined_column)
            as_text = needs_text((own, other))
            keys.append(replace(pair, column=own.name, joined_column=other.name, as_text=as_text))
        if time := table.time:
            held = column_of(members[time.table], time.column)
            time = TableColumn(time.table, held.name, held.kind)
        return replace(table, keys=tuple(keys), time=time)

    as_of, tables = (
        _next_as_of(mined.as_of, options.get("as_of"), main),
        map(as_joined, mined.tables),
    )
    joined = Relationships(tuple(tables), as_of)
    for time in (each.time for each in joined.tables if each.time):
        _check_time(time, (as_of or mined.as_of or time).kind.is_number)
    return [*members.values()], joined


def _next_as_of(mined: AsOf | None, asked: Any, main: Member) -> AsOf | None:
    if asked is not None:
        return None if str(asked).lower() == NO_CUT else asked_as_of(asked, main)
    if mined is None or mined.column is None:
        return None if mined and mined.ends_history else mined
    if not main.relation.has_column(mined.column):
        raise InputError(
            f"The run counted related rows from before {mined.column!r}, a column that "
            f"{main.relation.description} lacks. Give a date or another column with --as-of."
        )
    return asked_as_of(mined.column, main, mined.column if mined.ends_history else None)


def _in_place_of(mined: Relationships, given: dict[str, Any], opener: _Opener) -> Iterator[Member]:
    """For each of a run's tables: the one given by its name, or in its order, or else the same."""
    by_name = {name.casefold(): each for name, each in given.items()}
    known = {each.name.casefold() for each in mined.tables}
    others = [
        opener.member(key, each) for key, each in given.items() if key.casefold() not in known
    ]
    for table in mined.tables:
        read = table.read_options
        needed = {pair.column for pair in table.keys}
        if table.name.casefold() in by_name:
            yield opener.member(table.name, by_name[table.name.casefold()])
        elif like := next((x for x in others if all(map(x.relation.has_column, needed))), None):
            others.remove(like)
            yield replace(like, name=table.name)
        elif own := next(
            filter(opener.has_table, (read.get("table", table.name), table.name)), None
        ):
            yield opener.member(table.name, own)
        elif "table" not in read and table.source != _FRAME and _is_path(table.source):
            yield opener.member(
                table.name, table.source, {x: read[x] for x in read if x not in (CELLS, SPELLINGS)}
            )
        else:
            raise InputError(
                f"The rules need the related table {table.name}, which was {table.source}. "
                "Say where it is with --related."
            )
