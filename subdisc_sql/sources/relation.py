"""A table that an engine can query."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Protocol

from sqlglot import exp, parse_one

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column, DerivedColumn, Kind, needed
from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.dialects.recipes import expressions, substituted
from subdisc_sql.engines.dialects.registry import render, traits_of
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.model.related import RelatedColumn, Relationships, related_columns
from subdisc_sql.queries.build import (
    TYPE_NAMES,
    Sql,
    aliased,
    cast,
    column,
    literal,
    named,
    sql,
    without_nan,
)
from subdisc_sql.queries.readable import as_operand, readable
from subdisc_sql.sources.notations import Notation, on_cells
from subdisc_sql.text import listed, shown

MAX_COLUMNS = 5_000
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div)


class Related(Protocol):
    """The tables that are joined to a relation, as `sources.related` opens them."""

    @property
    def relationships(self) -> Relationships: ...

    def knows(self, name: str) -> bool:
        """Whether it names a related column, or a value that the tables can give."""

    def joined(self, source: "Relation", wanted: Sequence[RelatedColumn]) -> "Relation":
        """The source with these columns."""

    def with_mentioned(self, source: "Relation", texts: Iterable[str]) -> "Relation":
        """The source with the values that some rules or names mention."""


@dataclass(frozen=True)
class Relation:
    """A table that an engine can query, with its columns.

    `source` stands after FROM: a table, a table function or an aliased query.
    `description` names it for people and holds no password. `read_options` are the options
    that read it the same way again, and `notes` tell the user what reading it involved.
    `row_id`, where the source has one, is an integer that differs on every row, is nearly
    dense and costs nothing to compute, such as DuckDB's `rowid`. `version` is the snapshot
    that was read, if the source keeps several.
    Of the `columns`, those in `derived` are expressions on the others, and take an instant's
    hour in `time_zone`. If there are any names in `only`, rules may use no other column.
    `notations` say how the values of some columns came from a file's text. If that text was
    kept, `cells` names the field of `source` that holds it for each of them. A source that
    `may_hide_nan` is Parquet, whose statistics can leave NaN out. Some derived columns may
    come from `related` tables.
    """

    engine: Engine
    source: Sql
    columns: tuple[Column, ...]
    description: str
    row_id: Sql | None = None
    read_options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    version: str | None = None
    derived: tuple[DerivedColumn, ...] = ()
    time_zone: str = "UTC"
    only: tuple[str, ...] = ()
    notations: Mapping[str, Notation] = field(default_factory=dict)
    cells: Mapping[str, str] = field(default_factory=dict)
    may_hide_nan: bool = False
    related: Related | None = None

    def column(self, name: str) -> Column:
        return self.columns[self.position(name)]

    def position(self, name: str) -> int:
        if name not in self._positions:
            raise unknown("column", name, self._positions)
        return self._positions[name]

    def has_column(self, name: str) -> bool:
        return name in self._positions

    def unused_name(self, wanted: str) -> str:
        """A name for an added column that clashes with none of the source's."""
        taken = {name.casefold() for name in self._positions}
        while wanted.casefold() in taken:
            wanted += "_"
        return wanted

    def with_names_spelled(self, names: Iterable[str]) -> "Relation":
        """The relation with these spellings of its columns' names, if its engine keeps no case."""
        if not traits_of(self.engine.dialect).lowers_names:
            return self
        spellings = {each.lower(): each for each in names}
        columns = (replace(x, name=spellings.get(x.name.lower(), x.name)) for x in self.columns)
        return replace(self, columns=tuple(columns))

    def nan_columns(self, columns: Iterable[Column]) -> frozenset[str]:
        """The names of those that hold NaN."""
        floats = [each.name for each in columns if each.kind is Kind.FLOAT]
        tests = [sql("isnan(:x)", x=column(name)) for name in floats]
        return frozenset(compress(floats, self.count_where(tests)))

    def nan_notes(self, with_nan: Collection[str]) -> list[Message]:
        """How to load the source, if predicates on the columns `with_nan` would miscount it."""
        if not (self.may_hide_nan and with_nan):
            return []
        fact = (
            f"To count a rule's SQL predicate on {self.description} in DuckDB yourself, give "
            f"read_parquet can_have_nan = true, as there is NaN in {listed(sorted(with_nan))}."
        )
        return [Message.hint(fact)]

    def count_where(self, tests: Sequence[Sql]) -> list[int]:
        """Count the rows that pass each test."""
        found: list[int] = []
        for batch in batched(tests, self.engine.batch_width):
            counts = [sql("count(CASE WHEN :test THEN 1 END)", test=test) for test in batch]
            query = sql("SELECT :counts FROM :source", counts=counts, source=self.source)
            found += self.engine.rows(query)[0]
        return found

    def with_derived(
        self, wanted: Iterable[DerivedColumn], given: Mapping[str, Sql] | None = None
    ) -> "Relation":
        """The relation with these columns too, but for any that it has or lacks the inputs of.

        `given` stand in for some of the inputs.
        """
        dialect, names, new = self.engine.dialect, set(self._positions), []
        for each in wanted:
            if each.name not in names and names >= each.inputs.keys():
                names.add(each.name)
                new.append(each)
        if joined := related_columns(new):
            others = [each for each in new if each not in joined]
            wide = self.related.joined(self, joined) if self.related else self
            return wide.with_derived(others, given)
        if not new:
            return self
        values = expressions(new, dialect, given)
        whole = expressions([*self.derived, *new], dialect)
        fields = [named(values[each.name], each.name) for each in new]
        extended = self.selecting(fields)
        # The engine names the types, but a column keeps the kind that gives it its meaning.
        query = sql("SELECT :fields FROM :source", fields=fields, source=self.source)
        typed = zip(new, self.engine.columns(aliased(query)), strict=True)
        columns = [replace(found, name=each.name, kind=each.kind) for each, found in typed]
        collated = self.engine.collated(
            extended.source, [c for c in columns if c.kind is Kind.TEXT]
        )
        for at, each in enumerate(new):
            if not each.expression:
                text = render(whole[each.name].unnest(), dialect)
                new[at] = replace(each, expression=text, dialect=dialect)
        return replace(
            extended,
            columns=(*self.columns, *(replace(c, is_collated=c.name in collated) for c in columns)),
            derived=(*self.derived, *new),
        )

    def with_looked_up(self, name: str, key: Sql, table: Sql) -> "Relation":
        """The relation with a column of doubles: the `found` of a table, whose `wanted` is the key.

        The table is kept until the engine closes.
        """
        own_key, wanted = f"{name}_key", f"{name}_wanted"
        fields = [named(column("wanted"), wanted), named(column("found"), name)]
        kept = self.engine.materialise(sql("SELECT :fields FROM :t", fields=fields, t=table))
        keyed = self.selecting([named(key, own_key)])
        query = sql(
            "SELECT * FROM :source LEFT JOIN :kept ON :key = :wanted",
            source=keyed.source,
            kept=aliased(sql("SELECT * FROM :kept", kept=kept), "looked_up"),
            key=column(own_key),
            wanted=column(wanted),
        )
        columns = (*self.columns, Column(name, Kind.FLOAT, "DOUBLE"))
        return replace(keyed, source=aliased(query), columns=columns)

    def with_mentioned(self, *texts: str | None) -> "Relation":
        """The relation with the values of related tables that some rules or names mention."""
        return self.related.with_mentioned(self, filter(None, texts)) if self.related else self

    def with_values(self, changed: Mapping[str, Sql]) -> "Relation":
        """The same rows, with expressions in the place of some columns. Their types stay listed."""
        fields = [named(changed.get(x.name, column(x.name)), x.name) for x in self.columns]
        fields += map(column, self.cells.values())
        query = sql("SELECT :fields FROM :source", fields=fields, source=self.source)
        return replace(self, source=aliased(query), row_id=None)

    def with_types_of(self, changed: Mapping[str, Sql]) -> "Relation":
        """`with_values`, for expressions that have other types than the columns had."""
        relation = self.with_values(changed)
        typed = zip(self.columns, self.engine.columns(relation.source), strict=False)
        columns = (new if old.name in changed else old for old, new in typed)
        return replace(relation, columns=tuple(columns))

    def keeping_cells(self, names: Iterable[str]) -> "Relation":
        """The relation with a copy of some columns in `cells`, before they are changed."""
        new = [name for name in names if name not in self.cells]
        cells = {name: self.unused_name(f"subdisc_cell_{self.position(name)}") for name in new}
        copies = [named(column(name), copy) for name, copy in cells.items()]
        return replace(self.selecting(copies), cells={**self.cells, **cells}) if new else self

    def materialised(self) -> "Relation":
        """The same rows in a scratch table, so that derived columns are computed once."""
        fields = [column(each.name) for each in self.columns]
        query = sql("SELECT :fields FROM :source", fields=fields, source=self.source)
        row_id = self.engine.row_id(self.columns)
        return replace(self, source=self.engine.materialise(query), row_id=row_id)

    def source_sql(self, tree: Sql) -> str:
        """The text of an expression on the source's own columns, with derived ones written out.

        It holds on a file as the user has it, and on the values that were read from it.
        """
        dialect = self.engine.dialect
        used = {each.name.casefold() for each in tree.find_all(exp.Column)}
        names = [each.name for each in self.derived if each.name.casefold() in used]
        whole = substituted(tree, expressions(needed(self.derived, names), dialect))
        doubles = [x.name for x in self.columns if x.kind is Kind.FLOAT and not x.is_single]
        plain = readable(on_cells(whole, self.notations), dialect, doubles)
        return render(as_operand(plain), dialect)

    def as_given(self, names: Iterable[str], *, as_text: bool) -> list[Sql]:
        """These columns as the source has them, for writing its rows back.

        Unless all is written `as_text`, a column of plain numbers or dates keeps its type.
        """

        def given(name: str) -> Sql:
            if name not in self.cells or not (as_text or name in self.notations):
                return column(name)
            cell = column(self.cells[name])
            return named(cell if as_text else self.notations[name].as_given(cell), name)

        return [given(name) for name in names]

    def selecting(self, fields: list[Sql]) -> "Relation":
        """The source with more fields. A `row_id` is not among all of a table's columns."""
        row_id = self.unused_name(f"subdisc_row_{len(self.columns)}")
        carried = [named(self.row_id, row_id)] if self.row_id else []
        query = sql("SELECT *, :fields FROM :source", fields=fields + carried, source=self.source)
        return replace(self, source=aliased(query), row_id=self.row_id and column(row_id))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}


def as_expected(relation: Relation, kinds: Mapping[str, Kind]) -> Relation:
    """Convert the columns that hold another sort of value than `kinds` says, or refuse."""
    changed = {
        each.name: _converted(relation, each, kinds[each.name])
        for each in relation.columns
        if each.name in kinds and not _are_comparable(each.kind, kinds[each.name])
    }
    if not changed:
        return relation
    note = Message(f"Converted {listed(changed)} to the type that the rules were mined on.")
    return replace(relation.with_types_of(changed), notes=(*relation.notes, note))


def _are_comparable(found: Kind, wanted: Kind) -> bool:
    return (
        wanted in (found, Kind.OTHER)
        or (found.is_number and wanted.is_number)
        or (found.is_temporal and wanted.is_temporal)
    )


def _converted(relation: Relation, found: Column, wanted: Kind) -> Sql:
    text = cast(column(found.name), "VARCHAR")
    if found.kind is Kind.FLOAT:
        # A frame holds whole numbers as floats as soon as one is missing.
        text = sql(r"NULLIF(regexp_replace(:text, '\.0$', ''), 'nan')", text=text)
    if wanted is Kind.TEXT and found.kind is not Kind.OTHER:
        return text
    type_name = {Kind.INTEGER: "DOUBLE", Kind.DATE: "TIMESTAMP"}.get(wanted, TYPE_NAMES[wanted])
    attempt = cast(text.copy(), type_name, or_null=True)
    query = sql(
        "SELECT min(:text) FROM :source WHERE :attempt IS NULL OR :is_nested",
        text=text,
        source=relation.source,
        attempt=attempt,
        is_nested=literal(found.kind is Kind.OTHER),
    )
    [(misfit,)] = relation.engine.rows(query)
    if misfit is not None:
        raise InputError(
            f"Column {found.name!r} held {wanted} values when the rules were mined, "
            f"but in {relation.description} it holds {shown(misfit)}."
        )
    return attempt


def renaming_notes(given: Sequence[str], columns: Sequence[Column]) -> tuple[Message, ...]:
    """A note on the columns that do not have a name that their source gave them."""
    own = set(given)
    changed = [
        each.name
        for each in columns
        if each.name not in own and each.name.rpartition("_")[0] in own
    ]
    note = Message(f"Names that repeat, letter case aside, are numbered: {listed(changed)}.")
    return (note,) if changed else ()


def columns_in(test: Sql, relation: Relation) -> set[str]:
    """The source columns that a user's condition names."""
    names = [each.name for each in relation.columns]
    used = set()
    for reference in test.find_all(exp.Column):
        wanted = {reference.name.casefold(), reference.table.casefold()}
        matches = {name for name in names if name.casefold() in wanted}
        if not matches and not reference.find_ancestor(exp.Select):
            raise unknown("column", reference.name, names)
        used |= matches
    return used


def on_source(test: Sql, relation: Relation) -> Sql:
    """A user's condition, with NaN as a missing value. Engines take it to exceed every number."""
    used = map(relation.column, sorted(columns_in(test, relation)))
    with_nan = {name.casefold() for name in relation.nan_columns(used)}
    whole, dialect = exp.Paren(this=test), relation.engine.dialect
    for reference in list(whole.find_all(exp.Column)):
        is_own = not reference.find_ancestor(exp.Select, exp.IsNan)
        if is_own and reference.name.casefold() in with_nan:
            # No rewrite reaches into the user's SQL, so the guard comes in the engine's dialect.
            guard = render(without_nan(reference.copy(), Kind.FLOAT), dialect)
            reference.replace(parse_one(guard, read=dialect))
        elif is_own and isinstance(reference.parent, exp.Like | exp.ILike):
            # A file's column that looks like text to its user may be read as lists or times.
            name = reference.name
            if relation.has_column(name) and relation.column(name).kind is not Kind.TEXT:
                reference.replace(exp.cast(reference.copy(), "TEXT"))
        elif is_own and _is_used_as_number(reference, relation):
            reference.replace(as_bit(reference, relation) or reference)
    return whole


def as_bit(reference: exp.Column, relation: Relation) -> Sql | None:
    """1 or 0 for a column that holds true and false as text, as a CSV file does."""
    found = _referred_to(reference, relation)
    if not found or found.kind is not Kind.TEXT:
        return None
    text = sql("lower(:x)", x=column(found.name))
    is_other = sql(":x NOT IN ('true', 'false', 'na', 'n/a', 'null', 'none', 'nan')", x=text)
    bit = sql("CASE WHEN :x = 'true' THEN 1 WHEN :x = 'false' THEN 0 END", x=text)
    return None if relation.count_where([is_other])[0] else bit


def _is_used_as_number(reference: exp.Column, relation: Relation) -> bool:
    """Whether it is cast to a number, takes part in arithmetic, or is compared with a number."""
    parent = reference.parent
    if isinstance(parent, exp.Cast):
        return parent.is_type(*exp.DataType.NUMERIC_TYPES)
    if isinstance(parent, _COMPARISONS):
        other = (parent.right if parent.left is reference else parent.left).unnest()
        found = _referred_to(other, relation) if isinstance(other, exp.Column) else None
        return found.kind.is_number if found else other.is_number
    return isinstance(parent, _ARITHMETIC)


def _referred_to(reference: exp.Column, relation: Relation) -> Column | None:
    name = reference.name.casefold()
    return next((each for each in relation.columns if each.name.casefold() == name), None)


def without_zero_divisors(tree: Sql) -> Sql:
    """x / 0 becomes a missing value, where engines would give infinity or an error."""
    for division in list(tree.find_all(exp.Div)):
        if not division.expression.is_number:
            division.set("expression", sql("NULLIF(:x, 0)", x=division.expression))
    return tree
