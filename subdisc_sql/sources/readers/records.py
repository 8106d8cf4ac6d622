"""Some rows of a sheet or a text file, and what their columns hold."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise, zip_longest

from subdisc_sql.sources.notations import MARKER

# A block of fewer rows is a preamble or a legend, and no table of its own.
FEWEST_RECORDS = 6


@dataclass
class Record:
    """A row of a file, which reaches from the line `start` to just above `end`."""

    start: int
    end: int
    fields: list[str]
    filled: int = field(init=False)

    def __post_init__(self) -> None:
        self.filled = len(self.fields) - [*map(str.strip, self.fields)].count("")

    @cached_property
    def cells(self) -> dict[int, str]:
        """The fields that are not blank, by position."""
        return {at: text for at, text in enumerate(map(str.strip, self.fields)) if text}

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()))

    @property
    def is_comment(self) -> bool:
        """Whether it is a comment, or a rule such as a database's console draws."""
        return bool(re.match(r"#|//|[-+=]{5,}$", self.fields[0]))


class CellProfile:
    """What each column holds in the fuller rows of a table. A figure is a number or a date."""

    def __init__(self, rows: Sequence[Record]) -> None:
        block = blocks(rows)[0] if rows else []
        rows = block if len(block) >= FEWEST_RECORDS else rows
        usual = sorted(row.filled for row in rows)[len(rows) // 2] if rows else 0
        fuller = (row.fields for row in rows if row.filled >= min(usual, 3))
        self._columns = list(zip_longest(*fuller, fillvalue=""))
        self._values: dict[int, Counter[str]] = {}

    def values(self, at: int) -> Counter[str]:
        if at not in self._values:
            found = Counter(map(str.strip, self._columns[at] if at < len(self._columns) else ()))
            self._values[at] = Counter({x: n for x, n in found.items() if not is_missing(x)})
        return self._values[at]

    def holds_figures(self, at: int) -> bool:
        values = self.values(at)
        return sum(n for text, n in values.items() if is_figure(text)) > 0.8 * values.total()

    def fits(self, at: int, text: str) -> bool | None:
        """Whether a cell is like its column. None if that could hold anything, as names can."""
        values = self.values(at)
        if is_missing(text) or not values:
            return None
        if self.holds_figures(at):
            return is_figure(text) and _form(text) in map(_form, values)
        counts = list(values.values())
        holds_categories = 5 * len(counts) <= sum(counts) and counts.count(1) <= 2
        # A value that occurs once may be that of the very row in question.
        return (values[text] > 1 or None) if text in values else False if holds_categories else None

    def fits_of(self, row: Record) -> list[bool | None]:
        return [self.fits(at, text) for at, text in row.cells.items()]

    def is_shifted(self, at: int, text: str) -> bool:
        """Whether a cell belongs to a later column, as it does if a field before it was lost."""
        if self.fits(at, text) or is_missing(text):
            return False
        later = range(at + 1, len(self._columns))
        is_misfit = bool(self.values(at)) and self.holds_figures(at) != is_figure(text)
        return is_misfit or any(text in self.values(other) for other in later)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d", text.strip()))


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(1[89]|2[01])\d\d", text))


@lru_cache(1024)
def is_figure(text: str) -> bool:
    return bool(re.match(r"[^\w=#]*\d", text))


@lru_cache(1024)
def is_missing(text: str) -> bool:
    signs = MARKER + r"|\.\.+|[:*…]"
    return not text or (not text[-1].isdigit() and bool(re.fullmatch(signs, text)))


def _form(figure: str) -> str:
    """What tells 2020-01, 5-9 and 1985 JAN from a number, and from each other."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"^\W+|[eE][-+]?\d+$|[\d.,'\s()%]", "", figure))


def blocks(rows: Sequence[Record]) -> list[list[Record]]:
    """The runs of rows between empty lines, unless those stand between most rows."""
    starts = [at for at, (a, b) in enumerate(pairwise(rows), 1) if a.end < b.start]
    if len(starts) > max(len(rows) // 2, 2):
        starts = []
    return [list(rows[a:b]) for a, b in pairwise([0, *starts, len(rows)]) if a < b]
