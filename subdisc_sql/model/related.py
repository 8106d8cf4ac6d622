"""Tables that are joined to the source, the moment that cuts them, and the values that they give.

The joins form a tree with the source at its root. A value of a related table is a recipe, which
rules use like a column of the source under a name that reads aloud.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

from subdisc_sql.columns import DerivedColumn, Kind, parse_value, value_text

# The `recipe` of a `RelatedColumn`, and the key of a run's `read_options` that holds its joins.
RELATED, RELATIONSHIPS = "related", "relationships"
# The key of a table's `read_options` that has the `Spelling` of some columns.
SPELLINGS = "time_spellings"


class Role(StrEnum):
    """A parent has at most one row for each row that it is joined to. A child may have many."""

    PARENT = "parent"
    CHILD = "child"


class Spelling(StrEnum):
    """How a column of text or numbers writes a time."""

    TEXT = "text"
    DIGITS = "yyyymmdd"
    SECONDS = "unix seconds"
    MILLISECONDS = "unix milliseconds"


@dataclass(frozen=True)
class TableColumn:
    """A column of a related table."""

    table: str
    column: str
    kind: Kind

    @property
    def name(self) -> str:
        return f"{self.table}.{self.column}"


@dataclass(frozen=True)
class KeyPair:
    """A related table's `column`, which must equal one of `joined_table`, or else of the source.

    Columns of unlike types are compared `as_text`.
    """

    column: str
    joined_table: str | None
    joined_column: str
    as_text: bool = False


@dataclass(frozen=True)
class RelatedTable:
    """A file or table, and how it is `joined_to` another, or else to the source.

    `time` says when each row of a child happened. It may be a column of the child's own parent.
    A parent with a `time` lends its columns only if its row is from before the as-of.
    `matched_share` is the share of the other table's rows that have a row in this one.
    """

    name: str
    source: str
    role: Role
    joined_to: str | None
    keys: tuple[KeyPair, ...]
    time: TableColumn | None = None
    matched_share: float | None = None
    read_options: Mapping[str, Any] = field(default_factory=dict)

    def spelling(self, column: str) -> str | None:
        spellings: Mapping[str, str] = self.read_options.get(SPELLINGS, {})
        return spellings.get(column)


@dataclass(frozen=True)
class AsOf:
    """Related rows count if they are before a `moment`, or before a `column` of the source.

    With both, the moment serves the rows that have no value in the column. A moment that
    `ends_history` was not asked for: it lies just after the last related row.
    `kind` is the column's or else the moment's, and `has_gaps` says that the column lacks values.
    A column of text or numbers has a `spelling`.
    """

    kind: Kind
    moment: Any = None
    column: str | None = None
    ends_history: bool = False
    has_gaps: bool = False
    spelling: str | None = None

    @classmethod
    def from_text(cls, kind: str, moment: str | None, **others: Any) -> Self:
        value = None if moment is None else parse_value(moment, Kind(kind))
        return cls(Kind(kind), value, **others)

    @property
    def is_uneven(self) -> bool:
        """Whether the rows that lack a time have a longer history than the others."""
        return self.has_gaps and self.ends_history

    @property
    def text(self) -> str:
        return self.column or value_text(self.moment)


@dataclass(frozen=True)
class Relationships:
    """The related `tables`, each after the one that it is joined to.

    `as_of` is None if none of them has a time.
    """

    tables: tuple[RelatedTable, ...]
    as_of: AsOf | None = None

    def table(self, name: str) -> RelatedTable:
        return next(each for each in self.tables if each.name == name)

    def path(self, name: str | None) -> list[RelatedTable]:
        """The tables that lead from the source to this one, which is the last."""
        return [] if name is None else [*self.path(self.table(name).joined_to), self.table(name)]

    def child_above(self, name: str | None) -> RelatedTable | None:
        """The last child on a table's path, whose rows its values describe."""
        return next((each for each in reversed(self.path(name)) if each.role is Role.CHILD), None)

    def time_of(self, name: str) -> TableColumn | None:
        """When a table's rows happened: by its own time, or that of the nearest child above it."""
        own = (x for x in reversed(self.path(name)) if x.role is Role.CHILD or x.name == name)
        return next((each.time for each in own if each.time), None)

    def join_text(self, name: str, source: str) -> str:
        """A table's join as `--join` takes it, where the source has this name."""
        return " AND ".join(
            f"{name}.{x.column} = {x.joined_table or source}.{x.joined_column}"
            for x in self.table(name).keys
        )

    def joined_for(self, name: str, others: Iterable[str] = ()) -> list[RelatedTable]:
        """The tables that it takes to read a table's rows, with the columns of some `others`."""
        path = self.path(name)
        wanted = {name, *others, *(each.time.table for each in path if each.time)}
        # A child's parent may hold the rest of the source's key.
        wanted |= {
            each.name
            for each in self.tables
            if each.joined_to and self.child_above(each.name) in path and each.role is Role.PARENT
            if any(pair.joined_table is None for pair in each.keys)
        }
        names = {step.name for each in wanted for step in self.path(each)}
        return [each for each in self.tables if each.name in names]

    def serving(self, columns: Iterable[DerivedColumn]) -> "Relationships":
        """Only the tables that these columns read."""
        names = {
            table.name
            for each in related_columns(columns)
            for table in self.joined_for(each.aggregate.table, each.aggregate.tables)
        }
        return Relationships(tuple(x for x in self.tables if x.name in names), self.as_of)

    @property
    def is_cut(self) -> bool:
        """Whether some of history is kept out."""
        return self.as_of is not None and bool(self.as_of.column or not self.as_of.ends_history)

    @property
    def has_history(self) -> bool:
        return any(each.role is Role.CHILD or each.time for each in self.tables)

    @property
    def sentence(self) -> str:
        """Which of the related rows count, for a headline."""
        as_of = self.as_of
        if as_of is None or not self.is_cut:
            return (
                "All of history was used from the related tables, even what followed the outcome."
            )
        before = f"each row's {as_of.column}" if as_of.column else as_of.text
        return f"Related rows count only if they are from before {before}."

    def to_dict(self) -> dict[str, Any]:
        """The same as plain JSON."""
        tables = [asdict(each) | {"keys": [*map(asdict, each.keys)]} for each in self.tables]
        if self.as_of is None:
            return {"tables": tables, "as_of": None}
        moment = None if self.as_of.moment is None else value_text(self.as_of.moment)
        return {"tables": tables, "as_of": asdict(self.as_of) | {"moment": moment}}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        tables = tuple(
            RelatedTable(
                **{
                    **each,
                    "role": Role(each["role"]),
                    "keys": tuple(KeyPair(**pair) for pair in each["keys"]),
                    "time": (time := each["time"])
                    and TableColumn(time["table"], time["column"], Kind(time["kind"])),
                }
            )
            for each in plain["tables"]
        )
        return cls(tables, plain["as_of"] and AsOf.from_text(**plain["as_of"]))

    @classmethod
    def of_run(cls, read_options: Mapping[str, Any]) -> Self | None:
        stored = read_options.get(RELATIONSHIPS)
        return cls.from_dict(stored) if stored else None


class Function(StrEnum):
    """What is made of a table's rows. A parent has only a `VALUE`, or the time since one."""

    VALUE = "value"
    ANY = "any"
    COUNT = "count"
    DISTINCT = "count distinct"
    SHARE = "share"
    SUM = "sum"
    MEAN = "mean"
    MIN = "min"
    MAX = "max"
    SINCE = "since"
    SINCE_FIRST = "since first"
    SINCE_LAST = "since last"

    @property
    def is_since(self) -> bool:
        return self.startswith("since")


_PLAIN_LABEL = re.compile(r"(?!(.* )?(?i:has|lacks|and|or|with|last)( |$))\w([\w &/.+-]*\w)?")


@dataclass(frozen=True)
class Aggregate:
    """A `function` of a table's rows, or of their `argument`.

    With a `label_column`, only the rows count that have the `label` there, which is a value's
    exact text. With a `window`, only those count from so many of the `unit` before the as-of.
    Sums and means are rounded to `digits` places, so that the order of adding cannot matter.
    """

    table: str
    function: Function
    argument: TableColumn | None = None
    label_column: TableColumn | None = None
    label: str | None = None
    window: int | None = None
    unit: str = "days"
    digits: int | None = None

    @property
    def tables(self) -> set[str]:
        """The tables whose columns it reads."""
        return {each.table for each in (self.argument, self.label_column) if each}

    @property
    def name(self) -> str:
        function, rows = self.function, self.argument.name if self.argument else self.table
        if (labelled := self.label_column) and self.label is not None:
            shown = self.label if _PLAIN_LABEL.fullmatch(self.label) else repr(self.label)
            own = labelled.table == self.table
            rows += f" with {labelled.column if own else labelled.name} = {shown}"
        length = self.unit.removesuffix("s") if self.window == 1 else f"{self.window} {self.unit}"
        if function is Function.VALUE:
            return rows
        if function is Function.ANY:
            return f"any {rows}" + (f" in last {length}" if self.window else "")
        if function.is_since:
            return f"{self.unit} {function} {rows}"
        start = "count(distinct " if function is Function.DISTINCT else f"{function}("
        return start + rows + (f", last {length})" if self.window else ")")


@dataclass(frozen=True, kw_only=True)
class RelatedColumn(DerivedColumn):
    """An `aggregate` as a column of the source. Its `inputs` are the source's keys.

    Unlike other derived columns it takes a join, and its `expression` is a subquery.
    """

    aggregate: Aggregate


def related_columns(derived: Iterable[DerivedColumn]) -> list[RelatedColumn]:
    return [each for each in derived if isinstance(each, RelatedColumn)]
