"""Where the table lies in a sheet or a text file: its titles, header, data and footnotes.

Each is told from the others by what the columns hold in the first rows of data.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import islice, pairwise, zip_longest
from typing import Any

from subdisc_sql.errors import InputError
from subdisc_sql.sources.readers.cells import MEASURE, PATTERNS, Shape
from subdisc_sql.sources.readers.files import Request
from subdisc_sql.text import counted, listed, shown

HEAD_LINES = 200
_MOST_HEADER_ROWS = 3
_MOST_FOOTER_LINES = 1_000

# These are compiled when first used, and a clean file needs few of them.
_NUMBER = r"[-+]?[\d.,]*\d"
_FIGURE = r"[^\w=]*\d[^\w=]*(\d[^\w=]*|[eET][-+]?\d)*Z?"
_YEAR = r"(1[89]|2[01])\d\d"
_UNIT = (
    rf"(?i)[\[(].*[\])]|.*[%°µ€$£/²³].*|(in )?({MEASURE}|[tlmshdkvw]|ms|sec|min|hours?|days?|years?"
    r"|yrs?|[hkm]?pa|ppm|deg ?[cf]?|eur|usd|gbp|chf|percent|number|count|persons?|thousands?)"
)
_KEYWORD = (
    r"(?i)(data )?(sources?|(foot)?notes?|quelle|fuente|fonte|bron|copyright|generated|extracted"
    r"|downloaded|(last )?updated?)\b|[^:]+:$"
)
_REMARK = _KEYWORD + r"|[#*†‡©¹²³]|[(\[]?\w[)\]] |\(\d[\d,]* \w+( \w+)?\)$|total\b.*:|[-_=–—]{5,}$"


@dataclass
class Record:
    """A row of a file, which reaches from `start` to `end`. Both count what lies above."""

    start: int
    end: int
    fields: list[str]
    filled: int = field(init=False)

    def __post_init__(self) -> None:
        self.filled = len(self.fields) - [*map(str.strip, self.fields)].count("")

    @property
    def cells(self) -> dict[int, str]:
        """The fields that are not blank, by position."""
        return {at: text for at, text in enumerate(map(str.strip, self.fields)) if text}

    @property
    def first(self) -> str:
        return next(filter(None, map(str.strip, self.fields)))


class Sample:
    """What each column holds in some rows of data. A figure is a number, a date or the like."""

    def __init__(self, rows: Sequence[Record]) -> None:
        self.rows = rows
        self._values: dict[int, Counter[str]] = {}

    @property
    def top(self) -> Sequence[Record]:
        """The upper half. In a short file, the rest may reach down to the footnotes."""
        return self.rows[: (len(self.rows) + 1) // 2]

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip_longest(*(row.fields for row in self.rows), fillvalue=""))

    def values(self, at: int) -> Counter[str]:
        if at not in self._values:
            found = Counter(map(str.strip, self._columns[at] if at < len(self._columns) else ()))
            self._values[at] = Counter({x: n for x, n in found.items() if not _is_missing(x)})
        return self._values[at]

    def has_word(self, at: int, text: str) -> bool:
        return not _is_figure(text) and text in self.values(at)

    def holds_figures(self, at: int) -> bool:
        values = self.values(at)
        return sum(n for text, n in values.items() if _is_figure(text)) > 0.8 * values.total()

    def holds_categories(self, at: int) -> bool:
        """Whether its values recur so often that a new one is a surprise."""
        counts = list(self.values(at).values())
        return 0 < 5 * len(counts) <= sum(counts) and counts.count(1) <= 2

    def is_foreign(self, at: int, text: str) -> bool:
        """Whether a cell is unlike the column, as a name is."""
        if _is_missing(text):
            return False
        if self.holds_figures(at):
            return not _is_figure(text) or _signs(text) not in map(_signs, self.values(at))
        return self.holds_categories(at) and text not in self.values(at)

    def is_shifted(self, at: int, text: str) -> bool:
        """Whether a cell belongs to another column, as it does if a field before it was lost."""
        if text in self.values(at) or _is_missing(text):
            return False
        if _is_figure(text):
            return bool(self.values(at)) and not any(map(_is_figure, self.values(at)))
        later = range(at + 1, len(self.rows[0].fields) if self.rows else 0)
        return self.holds_figures(at) or any(text in self.values(other) for other in later)


@dataclass
class Layout:
    """A table's names, and the line where its data starts. `sample` is the top of that data."""

    names: list[str]
    start: int
    sample: Sample
    has_header: bool
    notes: list[str] = field(default_factory=list)
    read_options: dict[str, Any] = field(default_factory=dict)

    def note(self, change: str) -> None:
        """Report a piece of tidying."""
        self.notes.append(change)
        self.read_options["tidy"] = True


def find_layout(head: Iterable[Record], title: str, request: Request) -> Layout:
    """Find the header in the first records below `--skip-rows`."""
    rows = [record for record in head if record.filled]
    skipped, given = request.options.get("skip_rows"), request.options.get("header_rows")
    if not rows:
        raise InputError(f"{title} is empty" + ("." if skipped is None else " below --skip-rows."))
    at = 0 if skipped is not None or given == 0 else _header_position(rows, request)
    size = given if given is not None else _header_size(rows[at:], request)
    header, data = rows[at : at + size], rows[at + size :]
    if header:
        names = reduce(_joined, (row.fields for row in header))
    else:
        names = [f"column_{n + 1}" for n in range(max(len(row.fields) for row in data))]
    found = Layout(names, header[-1].end if header else data[0].start, Sample(data), bool(header))
    if size == 1 and request.tidies and _lacks_row_numbers(names, data):
        found.names = ["", *names]
        found.note(f"The header of {title} has no name for the row numbers in its first column.")
    if rows[at].start:
        found.read_options["skip_rows"] = rows[at].start
    if at:
        found.notes.append(
            f"Skipped {counted(rows[at].start, 'line')} above the header of {title}, starting with "
            f"{shown(rows[0].first)}. Set the number with --skip-rows."
        )
    if size != 1 and given is None:
        found.read_options["header_rows"] = size
        found.note(_header_note(header, names, title))
    elif given is None and request.tidies and _recurs(rows[at], found.sample):
        found.notes.append(
            "The first row is taken as the header, though each name is also a value of its "
            "column. If it is data, give --header-rows 0."
        )
    return found


def find_footer(upwards: Iterable[Record], layout: Layout, title: str) -> Record | None:
    """The first of the footnotes below the data, given the rows from the last one up."""
    width, below = len(layout.names), []
    for row in islice(upwards, _MOST_FOOTER_LINES):
        if row.filled == width == len(row.fields) > 2:
            break
        below.append(row)
        if row.filled and not _may_be_footnote(row, width, layout.sample):
            below.pop()
            break
    else:
        return None
    below.reverse()
    is_spaced = any(a.end < b.start for a, b in pairwise(layout.sample.top))
    for at, row in enumerate(below):
        is_apart = at > 0 and not below[at - 1].filled and not is_spaced and width > 1
        if row.filled and _is_footnote(row, layout.sample, is_apart=is_apart):
            lines = counted(sum(each.filled > 0 for each in below[at:]), "line")
            layout.note(
                f"Skipped {lines} of notes below the data of {title}, starting with "
                f"{shown(row.first)}. --no-tidy keeps every row."
            )
            while at and not below[at - 1].filled:
                at -= 1
            return below[at]
    return None


def usual_width(rows: Iterable[Record]) -> int:
    widths = Counter(len(record.fields) for record in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, text.strip()))


def is_year(text: str) -> bool:
    return bool(re.fullmatch(_YEAR, text))


@lru_cache(1024)
def _is_figure(text: str) -> bool:
    return bool(re.fullmatch(_FIGURE, text))


@lru_cache(1024)
def _is_missing(text: str) -> bool:
    return not text or (
        not text[-1].isdigit()
        and bool(re.fullmatch(PATTERNS[Shape.MARKER], text) or re.fullmatch(r"\.\.+|[:*…]", text))
    )


def _signs(figure: str) -> str:
    """What tells 2020-01 or 5-9 from a number."""
    return re.sub(r"^\W+|[eE][-+]?\d+$|[\d.,'\s()%]", "", figure)


def _header_position(rows: list[Record], request: Request) -> int:
    """The header may follow titles: rows that are at most half filled, above a row of names."""
    width = usual_width(rows)
    fullest = max(record.filled for record in rows if len(record.fields) <= width)
    at = next(at for at, record in enumerate(rows) if record.filled > fullest // 2)
    if at and not _are_titles(rows[:at], rows[at], fullest):
        at = 0
    if not request.tidies:
        return at
    if rows[at].filled < fullest or len(rows[at].fields) != width:
        at = _below_preamble(rows, at, width)
    given = request.options.get("header_rows")
    if at and given != 1 and _names_groups(rows[at - 1], rows[at], is_wanted=bool(given)):
        return at - 1
    return at


def _are_titles(above: list[Record], header: Record, fullest: int) -> bool:
    if fullest > 2 and all(record.filled == 1 for record in above):
        return True
    only_lacks_index_name = fullest == 2 and not above[0].fields[0].strip()
    return not only_lacks_index_name and not any(map(is_number, header.fields))


def _below_preamble(rows: list[Record], first: int, width: int) -> int:
    """The position of a row of names that is unlike every row above it, or else `first`."""
    found = first
    for at, row in enumerate(rows[first + 1 : -2], first + 1):
        size, above = len(row.fields), rows[:at]
        if size < width or any(len(a.fields) == size and a.filled >= row.filled for a in above):
            continue
        is_apart = above[-1].end < row.start or all(
            len(a.fields) != size or (a.filled <= 2 and a.fields[0].strip()) for a in above
        )
        if is_apart and _reads_as_names(row, Sample(rows[at + 1 :])):
            found = at
            if size == width:
                break
    return found


def _reads_as_names(row: Record, sample: Sample) -> bool:
    foreign = years = 0
    for at, text in row.cells.items():
        if sample.is_foreign(at, text):
            foreign += 1
        elif is_year(text):
            years += 1
        elif _is_figure(text) or sample.has_word(at, text):
            return False
    return foreign > 0 or years > 1


def _names_groups(upper: Record, lower: Record, *, is_wanted: bool) -> bool:
    """Whether the row above a header is needed to tell its columns apart."""
    is_title = max(upper.cells) == 0 or re.match(_REMARK, upper.first)
    if upper.end != lower.start or is_title:
        return False
    names = list(lower.cells.values())
    return is_wanted or len(set(names)) < len(names) or bool(upper.cells.keys() - lower.cells)


def _header_size(rows: list[Record], request: Request) -> int:
    if not request.tidies or len(rows) < 3:
        return 1
    if not _is_surely_header(rows[0], Sample(rows[1:9]), request) and _is_data(rows[0], rows[1:]):
        return 0
    sample = Sample(rows[_MOST_HEADER_ROWS if len(rows) > 8 else 2 :])
    size = 1
    while size < _MOST_HEADER_ROWS and _continues_header(rows[size], rows[0], sample):
        size += 1
    return size


def _is_surely_header(first: Record, top: Sample, request: Request) -> bool:
    """Whether it has a name that a run expects, or a word above numbers. Most headers do."""
    words = {at: text for at, text in first.cells.items() if text[:2].isalpha()}
    is_above_figures = (
        not _is_missing(text) and top.holds_figures(at) for at, text in words.items()
    )
    return bool(request.kinds.keys() & first.cells.values()) or any(is_above_figures)


def _is_data(first: Record, others: list[Record]) -> bool:
    """Whether the first row is like the others, so that the file has no header."""
    sample = Sample([row for row in others if row.fields != first.fields])
    figures, words, unseen, foreign = [], [], 0, 0
    for at, text in first.cells.items():
        if sample.holds_figures(at) and not _is_missing(text):
            if sample.is_foreign(at, text):
                return False
            figures.append(text)
        elif sample.has_word(at, text):
            words.append(at)
        elif not _is_missing(text):
            unseen += 1
            foreign += sample.is_foreign(at, text)
    alike = len(words) + (0 if _is_series(figures) else len(figures))
    # A column called smoker may well hold smoker and non-smoker.
    may_be_flags = alike == len(words) == len({first.fields[at] for at in words}) and all(
        len(sample.values(at)) <= 2 for at in words
    )
    return alike > max(unseen, 3 * foreign) and not may_be_flags


def _is_series(figures: list[str]) -> bool:
    """Whether numbers run in order, as years, ages or wavelengths do in a header."""
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in figures):
        return False
    steps = [float(b) - float(a) for a, b in pairwise(figures)]
    rises, falls = all(step > 0 for step in steps), all(step < 0 for step in steps)
    if all(map(str.isdecimal, figures)):
        return rises or falls or all(map(is_year, figures))
    return (rises and len(steps) >= 2) or (falls and len(steps) >= 7)


def _recurs(header: Record, sample: Sample) -> bool:
    return all(
        any(
            row.fields[at : at + 1] == [text] and row.fields != header.fields for row in sample.rows
        )
        for at, text in enumerate(header.fields)
    ) and not any(map(_is_figure, header.fields))


def _continues_header(row: Record, top: Record, sample: Sample) -> bool:
    """Whether a row below the names holds units, more names or a rule, by two signs or more."""
    if row.filled > 1 and not "".join(row.fields).strip("-–—=_ "):
        return True
    cells = {at: text for at, text in row.cells.items() if not _is_missing(text)}
    if any(_is_figure(text) and not is_year(text) for text in cells.values()):
        return False
    names = [text.strip() for text in top.fields[: max(cells, default=0) + 1]]
    has_groups = "" in names[1:] or any(a == b for a, b in pairwise(names))
    signs: set[object] = set()
    for at, text in cells.items():
        if _is_figure(text):
            if not has_groups or text in sample.values(at):
                return False
            signs.add("years")
        elif sample.has_word(at, text):
            return False
        elif sample.holds_figures(at):
            signs |= {text, "unit"} if re.fullmatch(_UNIT, text) else {text}
        elif sample.is_foreign(at, text) and (at or len(cells) > 1):
            signs.add(at)
    blanks = (at for at in range(len(row.fields)) if at not in row.cells)
    has_gaps = any(sample.values(at).total() >= len(sample.rows) - 2 > 0 for at in blanks)
    return bool(signs) and len(signs) + has_gaps + has_groups >= 2


def _joined(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """One name for each column from two rows, of which the upper may name groups of columns."""
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(upper_row, lower_row, fillvalue="")]
    lowers = Counter(lower for upper, lower in pairs if upper or lower)
    groups: list[str] = []
    for upper, lower in pairs:
        groups.append(upper or (groups[-1] if groups and lower else ""))
    spans = {a for a, b in pairwise(groups) if a and a == b}

    def is_name(lower: str) -> bool:
        says_little = re.fullmatch(_UNIT, lower) or lower.endswith("Response")
        return bool(lower) and lowers[lower] == 1 and not says_little

    names = []
    for group, (_, lower) in zip(groups, pairs, strict=True):
        if group in spans and lower != group and ("" in lowers or not is_name(lower)):
            names.append(f"{group} {lower}".strip())
        else:
            names.append(lower if not group or (spans and is_name(lower)) else group)
    return names


def _lacks_row_numbers(names: list[str], data: list[Record]) -> bool:
    """Whether each row starts with its number, which R's write.table leaves out of the header."""
    return (
        len(data) > 1
        and all(
            len(row.fields) == len(names) + 1 and row.fields[0] == str(number)
            for number, row in enumerate(data, 1)
        )
        and any(row.fields[-1].strip() for row in data)
    )


def _header_note(header: list[Record], names: list[str], title: str) -> str:
    if not header:
        return (
            f"{title} has no header, as its first row is like the others. The columns are "
            f"{names[0]} to {names[-1]}. If that row holds names, give --header-rows 1."
        )
    return (
        f"Read {len(header)} rows as the header of {title}, the last with "
        f"{listed(dict.fromkeys(header[-1].cells.values()))}. Set the number with --header-rows."
    )


def _may_be_footnote(row: Record, width: int, sample: Sample) -> bool:
    """Whether no cell of the row is like its column, or the first says that it is a note."""
    if row.filled <= 2 <= width and _is_footnote(row, sample, is_apart=False):
        return True
    is_sparse = row.filled < max(width, 2) or len(row.fields) != width
    return is_sparse and not any(
        (sample.values(at)[text] > 1 and not _is_figure(text))
        or (at > 0 and len(row.fields) == width and _is_figure(text) and sample.holds_figures(at))
        for at, text in row.cells.items()
    )


def _is_footnote(row: Record, sample: Sample, *, is_apart: bool) -> bool:
    """Whether the row starts with a remark, where its column holds none."""
    at, text = next(iter(row.cells.items()))
    full = [each for each in sample.rows if each.filled > max(row.filled, 1)] or [
        each for each in sample.top if each.fields != row.fields
    ]
    column = Sample(full)
    values = column.values(at)
    if at > 1 or not values or text in values or _is_figure(text) or _is_missing(text):
        return False
    if len(row.fields) == row.filled == len(full[0].fields):
        return bool(re.fullmatch(_KEYWORD, text))
    if re.match(_REMARK, text):
        return not any(re.match(_REMARK, value) for value in values)
    if row.filled > 1 and any(each.filled <= row.filled <= len(each.fields) for each in sample.top):
        return False
    words = len(text.split())
    if ": " in text and (column.holds_categories(at) or len(row.fields) != len(full[0].fields)):
        return True
    if is_apart or (column.holds_figures(at) and (words > 1 or row.filled == 1)):
        return True
    return words >= 3 and words > max(len(value.split()) for value in values) + 1
