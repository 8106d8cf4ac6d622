"""A column of text on its way to a type."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from subdisc_sql.columns import Kind
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.readers.cells import Group, Shape, TextTable

ABSENT = {Shape.BLANK, Shape.NULL, Shape.MARKER}
# A column with this share of numbers or dates was probably meant to hold nothing else.
NEARLY_ALL = 0.8


class Objection(NamedTuple):
    """The cells that keep a column from having a type, and what the user can do about them."""

    group: Group
    advice: str


@dataclass(eq=False)
class TextColumn:
    """The column at `position` of a table.

    `wanted` is the kind that the file declares or a stored run expects, if any, and `earlier` is
    how that run read the column. A column that `is_verbatim` holds labels by the word of the
    file or the user. Its `peers` are itself and its namesakes in the files that are read with it.
    If its decimal mark `is_mark_assumed`, nothing but custom says that 1.234 is a fraction.
    """

    name: str
    table: TextTable
    position: int
    groups: list[Group]
    wanted: Kind | None = None
    is_verbatim: bool = False
    earlier: Notation | None = None
    peers: list["TextColumn"] = field(default_factory=list, repr=False)
    notation: Notation = field(default_factory=Notation)
    is_mark_assumed: bool = False

    @property
    def pooled(self) -> list[Group]:
        return [group for peer in self.peers for group in peer.groups]

    def typed(self, notation: Notation) -> Notation:
        """The notation, with this column's spaces and its signs for a missing value."""
        is_text = notation.type_name in ("VARCHAR", "JSON") and not notation.structure
        signs = (
            {Shape.NULL} if is_text else {Shape.NULL, Shape.MARKER, Shape.WITHHELD, Shape.LETTER}
        )
        is_empty = "" in spellings(having(self.groups, {Shape.BLANK}))
        return replace(
            notation,
            untidy=is_empty or any(group.untidy for group in self.groups),
            missing=tuple(sorted(spellings(having(self.groups, signs)))),
        )


def having(groups: Iterable[Group], wanted: Collection[Shape]) -> list[Group]:
    return [group for group in groups if group.shape in wanted]


def lacking(groups: Iterable[Group], unwanted: Collection[Shape]) -> list[Group]:
    return [group for group in groups if group.shape not in unwanted]


def shapes(groups: Iterable[Group]) -> set[Shape]:
    return {group.shape for group in groups}


def size(groups: Iterable[Group]) -> int:
    return sum(group.size for group in groups)


def spellings(groups: Iterable[Group]) -> set[str]:
    """The different cells, as far as the samples go."""
    return {text for group in groups for text in group.sample}


def share(groups: Iterable[Group], wanted: Collection[Shape]) -> float:
    """The part of the cells with a value that have one of these shapes."""
    values = lacking(groups, {*ABSENT, Shape.WITHHELD})
    return size(having(values, wanted)) / max(size(values), 1)
