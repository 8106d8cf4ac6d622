"""The rows under audit: a release with its true values, or several releases joined."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from subdisc_sql.columns import Column, Kind, Skipped
from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.people import People
from subdisc_sql.methods.auditing.survey import Survey
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    column,
    finite_value,
    named,
    sql,
    without_nan,
)
from subdisc_sql.results.audit import POSITION
from subdisc_sql.sources.databases import is_database, is_on_server, table_parts
from subdisc_sql.sources.opening import open_source, open_together
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.classes import ClassTarget

_OF_THE_RELEASE_ALONE = ("table", "query", "file_format", "only", "add")
_POSITION = Column(POSITION, Kind.INTEGER, "the place of a row")


@dataclass(frozen=True)
class Release:
    """A table to audit. `matched` holds those of its rows that have a true value, if not all do.

    `doubts` say why no audit of it can be clear. `earlier_survey` is of the same rows.
    """

    relation: Relation
    options: AuditOptions
    matched: Relation | None = None
    doubts: tuple[Message, ...] = ()
    earlier_survey: Survey | None = None

    @cached_property
    def rows(self) -> Population:
        return released_rows(self.relation, self.options)

    @cached_property
    def survey(self) -> Survey:
        return self.earlier_survey or Survey(self.rows)

    def with_positions(self) -> "Release":
        return replace(self, relation=_with_positions(self.relation), earlier_survey=self.survey)

    @cached_property
    def people(self) -> People:
        return People.of(self.rows, self.options.unit)

    @property
    def position(self) -> Column | None:
        """Each row's place in its file, unless it has none or that is to be ignored."""
        is_ignored = POSITION in self.options.mining.get("ignore", ())
        return _POSITION if _POSITION in self.relation.columns and not is_ignored else None

    @cached_property
    def rows_with_truth(self) -> Population:
        """The rows in which a missing sensitive value is truly missing."""
        return released_rows(self.matched, self.options) if self.matched else self.rows


def released_rows(relation: Relation, options: AuditOptions) -> Population:
    """All the rows that `where` selects, as one class, with the released columns as features."""
    mining, sensitive = options.mining, options.sensitive
    scope = {name: mining[name] for name in mining.keys() & {"where", "ignore", "categorical"}}
    one_class = ClassTarget(sensitive, ("all",), (sql("TRUE"),))
    every_row = labelled_rows(relation, Options(target="TRUE", **scope), lambda _: one_class)
    chosen = {*(relation.only or (each.name for each in relation.columns)), *options.also_sensitive}
    left_out = dict.fromkeys(mining.get("ignore", ()), "left out by --ignore")
    left_out |= {x.name: "not in --only" for x in relation.columns if x.name not in chosen}
    private = (sensitive, *options.also_sensitive, *[POSITION] * (_POSITION in relation.columns))
    left_out = {name: x for name, x in left_out.items() if name not in (sensitive, POSITION)}
    return replace(
        every_row,
        features=tuple(
            each for each in every_row.features if each.name not in (*private, *left_out)
        ),
        skipped=(*every_row.skipped, *(Skipped(*each) for each in left_out.items())),
    )


def _with_positions(relation: Relation) -> Relation:
    """The relation with each row's place as a column, if its rows have an order."""
    engine = relation.engine
    if relation.unused_name(POSITION) != POSITION or not (relation.row_id or engine.row_id([])):
        return relation
    place = relation.row_id or engine.row_ordinal([])
    numbered = relation.selecting([named(sql(":x + 1", x=place), POSITION)])
    numbered = replace(numbered, columns=(*relation.columns, _POSITION))
    # Several files are numbered once, one after another.
    return numbered if relation.row_id else numbered.materialised()


def known_rows(released: Population, sensitive: Column) -> Population:
    return released.restricted(sql(":y IS NOT NULL", y=finite_value(sensitive)))


@contextmanager
def open_releases(
    release: Any, others: Sequence[tuple[Any, str]], options: SourceOptions
) -> Iterator[list[Relation]]:
    """Open the release, and on its engine the `others`, each of which comes with its role.

    They are tables of the same database or, on DuckDB, files, which are typed together.
    """
    for source, role in others:
        if is_database(source, {}):
            raise InputError(f"{role} takes a file, or a table in the database of the release.")
    shared: Any = {key: x for key, x in options.items() if key not in _OF_THE_RELEASE_ALONE}
    if not is_on_server(release, options):
        with open_together([(release, options), *((x, shared) for x, _ in others)]) as relations:
            yield [replace(each, engine=relations[0].engine) for each in relations]
        return
    with open_source(release, options) as first:
        yield [first, *(_table_beside(source, first.engine, role) for source, role in others)]


def _table_beside(source: Any, engine: Engine, role: str) -> Relation:
    found = isinstance(source, str) and engine.find_table(table_parts(source, engine.dialect))
    if not found:
        raise InputError(f"{role} must name a table in {engine.location}, like the release.")
    return Relation(engine, found, engine.columns(found), source)


def releases_to_audit(
    relations: Sequence[Relation], original: Relation | None, options: AuditOptions
) -> Iterator[Release]:
    """Each release with the true values, and then, if there are several, all of them joined."""
    name = options.sensitive
    base = next((each for each in relations if each.has_column(name)), relations[0])
    private = () if original else (name, *options.also_sensitive)
    others = [each for each in relations if each is not base]
    whole, doubts = base, []
    for other in others:
        whole, doubt = _joined(whole, other, options.key, private)
        doubts += doubt

    def alone(relation: Relation, own: AuditOptions) -> Iterator[Release]:
        lacks_truth = others and not (original or relation.has_column(name))
        links = _links(base, relation, options.key, private) if lacks_truth else ()
        # Rows that were joined have no order of their own.
        relation = relation if others and relation is whole else _with_positions(relation)
        if original:
            for side in (relation, original):
                _check_unique(side, options.key)
            yield _with_true_values(relation, original, options.key, own)
        elif not links:
            yield Release(relation, own)
        else:
            truth = _told_apart(base, links)
            if truth.engine.rows(sql("SELECT 1 FROM :rows LIMIT 1", rows=truth.source)):
                yield _with_true_values(relation, truth, links, own)

    for relation in relations if others else ():
        yield from alone(relation, _for_columns_of(relation, options))
    yield from (replace(each, doubts=tuple(doubts)) for each in alone(whole, options))


def _for_columns_of(relation: Relation, options: AuditOptions) -> AuditOptions:
    """The options without the columns that only other releases have."""

    def own(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(relation.has_column, names))

    lists = {key: own(options.mining.get(key, ())) for key in ("ignore", "categorical")}
    weight = options.weight if relation.has_column(options.weight or "") else None
    unit = options.unit if options.unit == NO_UNIT or own([options.unit or ""]) else None
    mining = {**options.mining, **lists}
    return replace(options, mining=mining, quasi=own(options.quasi), weight=weight, unit=unit)


def _with_true_values(
    release: Relation, original: Relation, key: Sequence[str], options: AuditOptions
) -> Release:
    """The release with the original's sensitive column, which is NULL where no key matches.

    A masked copy of a private column stays, under another name, as a released column.
    """
    engine, sensitive = release.engine, options.sensitive
    _require(original, [sensitive])
    private = {each.casefold() for each in (sensitive, *options.also_sensitive)}
    columns = [
        replace(each, name=release.unused_name(f"{each.name} (released)"))
        if each.name.casefold() in private
        else each
        for each in release.columns
    ]
    values = [named(sql(f"r.c{at}"), f"c{at}") for at in range(len(columns))]
    values.append(named(sql(f"o.c{original.position(sensitive)}"), f"c{len(columns)}"))
    columns.append(original.column(sensitive))
    left, right = (_keyed(side, key, (release, original)) for side in (release, original))
    rows = engine.materialise(
        sql(
            "SELECT :values, o.key0 AS found FROM :release LEFT JOIN :original ON :match",
            values=values,
            release=aliased(left, "r"),
            original=aliased(right, "o"),
            match=all_of([sql(f"r.key{at} = o.key{at}") for at in range(len(key))]),
        )
    )
    [(size, matched)] = engine.rows(sql("SELECT count(*), count(found) FROM :rows", rows=rows))
    if not matched:
        raise InputError(
            f"No row of {release.description} has a match in {original.description} "
            f"on {'--key ' * bool(options.key)}{', '.join(key)}."
        )
    notes = [*release.notes, *original.notes]
    if matched < size:
        notes.append(
            Message(
                f"{size - matched:,} of the {size:,} released rows have no match in "
                f"{original.description}, so their {sensitive!r} is unknown."
            )
        )
    fields = [named(column(f"c{at}"), each.name) for at, each in enumerate(columns)]

    def where(condition: str) -> Relation:
        query = sql(f"SELECT :fields FROM :rows WHERE {condition}", fields=fields, rows=rows)
        return replace(
            release, source=aliased(query), columns=tuple(columns), row_id=None, notes=tuple(notes)
        )

    return Release(where("TRUE"), options, where("found IS NOT NULL") if matched < size else None)


def _links(
    left: Relation, right: Relation, key: Sequence[str], private: Sequence[str]
) -> Sequence[str]:
    """The columns on which a reader would join two releases."""
    for side in (left, right):
        _require(side, key)
    shared = [
        each.name
        for each in left.columns
        if right.has_column(each.name) and each.name not in private and each.kind is not Kind.OTHER
    ]
    if not shared:
        raise InputError(f"{left.description} and {right.description} share no column to join on.")
    return key or shared


def _told_apart(relation: Relation, links: Sequence[str]) -> Relation:
    """The rows that no other equals on the linking columns."""
    size = relation.unused_name("size")
    counted = sql(
        "SELECT *, :size FROM :source",
        size=named(
            sql("count(*) OVER (PARTITION BY :links)", links=list(map(column, links))), size
        ),
        source=relation.source,
    )
    query = sql("SELECT * FROM :rows WHERE :size = 1", rows=aliased(counted), size=column(size))
    return replace(relation, source=aliased(query), row_id=None)


def _joined(
    left: Relation, right: Relation, key: Sequence[str], private: Sequence[str]
) -> tuple[Relation, list[Message]]:
    """Each row of `left`, with every value on which all its matches in `right` agree.

    A shared column that changed between the two keeps rows from matching, and so raises a doubt.
    """
    engine, links = left.engine, _links(left, right, key, private)
    added = {
        at: replace(
            each,
            name=left.unused_name(f"{each.name} ({right.description})")
            if left.unused_name(each.name) != each.name
            else each.name,
        )
        for at, each in enumerate(right.columns)
        if each.name not in links
        and each.kind is not Kind.OTHER
        and not (each.name in private and left.has_column(each.name))
    }
    keys = [column(f"key{at}") for at in range(len(links))]
    agreed = sql(
        "SELECT :fields FROM :rows GROUP BY :keys",
        fields=[
            *keys,
            sql("count(*) AS size"),
            *(named(_agreed(column(f"c{at}"), each.kind), f"c{at}") for at, each in added.items()),
        ],
        rows=aliased(_keyed(right, links, (left, right))),
        keys=keys,
    )
    # Blanks match blanks. Spelled out, so that every engine can still join by hashing.
    same = "COALESCE(CAST(:a AS TEXT), '') = COALESCE(CAST(:b AS TEXT), '')"
    parts = {
        "left": aliased(_keyed(left, links, (left, right)), "l"),
        "right": aliased(agreed, "r"),
        "match": all_of(
            [sql(same, a=sql(f"l.{each.name}"), b=sql(f"r.{each.name}")) for each in keys]
        ),
    }
    joining = "FROM :left LEFT JOIN :right ON :match"
    [(rows, matched, single)] = engine.rows(
        sql(
            f"SELECT count(*), count(r.size), count(CASE WHEN r.size = 1 THEN 1 END) {joining}",
            **parts,
        )
    )
    on = ", ".join(links)
    if not matched:
        raise InputError(
            f"No row of {left.description} has a match in {right.description} on {on}. Name the "
            "columns that link them with --key."
        )
    fields = [named(sql(f"l.c{at}"), each.name) for at, each in enumerate(left.columns)]
    fields += [named(sql(f"r.c{at}"), each.name) for at, each in added.items()]
    note = Message(
        f"Joined on {on}: {single:,} of the {rows:,} rows of {left.description} match one row of "
        f"{right.description}, and {matched - single:,} match several."
    )
    joined = replace(
        left,
        source=engine.materialise(sql(f"SELECT :fields {joining}", fields=fields, **parts)),
        columns=(*left.columns, *added.values()),
        only=left.only and (*left.only, *(each.name for each in added.values())),
        description=f"{left.description} joined with {right.description}",
        row_id=None,
        notes=(*left.notes, *right.notes, note),
    )
    [most] = right.count_where([sql("TRUE")])
    doubt = Message(
        f"Only {matched:,} rows of {left.description} and {right.description} agree on {on}. A "
        "reader may join them on fewer columns.",
        "Name those with --key.",
    )
    return joined, [doubt] * (
        not key and len(links) > 1 and matched < limits.LEAST_JOINED_SHARE * min(rows, most)
    )


def _agreed(value: Sql, kind: Kind) -> Sql:
    """An aggregate: the value that every row has, or NULL."""
    least = {Kind.BOOLEAN: "bool_and(:x)", Kind.TEXT: "min(CAST(:x AS TEXT))"}.get(kind, "min(:x)")
    return sql(
        f"CASE WHEN count(DISTINCT :x) = 1 AND count(:x) = count(*) THEN {least} END", x=value
    )


def _require(side: Relation, names: Sequence[str]) -> None:
    for name in names:
        if not side.has_column(name):
            raise InputError(f"{side.description} has no column {name!r}.")


def _keyed(side: Relation, key: Sequence[str], both: tuple[Relation, Relation]) -> Sql:
    """The rows with their keys in a form that both sides share, under names of our own."""
    fields = [named(column(each.name), f"c{at}") for at, each in enumerate(side.columns)]
    for at, name in enumerate(key):
        kinds = {each.column(name).kind for each in both}
        value = without_nan(column(name), side.column(name).kind)
        if len(kinds) > 1 or Kind.DECIMAL in kinds:
            are_numbers = all(kind.is_number for kind in kinds)
            exact = "DOUBLE" if Kind.FLOAT in kinds else "DECIMAL(38, 10)"
            value = sql(f"CAST(:x AS {exact if are_numbers else 'TEXT'})", x=value)
        fields.append(named(value, f"key{at}"))
    return sql("SELECT :fields FROM :source", fields=fields, source=side.source)


def _check_unique(side: Relation, key: Sequence[str]) -> None:
    """Refuse a key that repeats. The error quotes no key, as that could name a person."""
    _require(side, key)
    keys = [without_nan(column(name), side.column(name).kind) for name in key]
    repeated = sql(
        "SELECT count(*) AS n FROM :rows WHERE :present GROUP BY :keys HAVING count(*) > 1",
        rows=side.source,
        present=all_of([sql(":x IS NOT NULL", x=each) for each in keys]),
        keys=keys,
    )
    [(count,)] = side.engine.rows(sql("SELECT sum(n) FROM :keys", keys=aliased(repeated)))
    if count:
        raise InputError(
            f"--key {', '.join(key)} must tell rows apart, but {int(count):,} rows of "
            f"{side.description} share theirs with another. Add a further --key column."
        )
