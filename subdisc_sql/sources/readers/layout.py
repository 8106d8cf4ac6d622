"""Where the table lies in a sheet or a text file: its titles, header, records and footnotes.

A row is taken for a record unless it does not fit what the columns hold.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import pairwise, takewhile, zip_longest
from typing import Any

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.sources.readers.cells import MEASURE, PATTERNS, Shape
from subdisc_sql.sources.readers.files import Request
from subdisc_sql.text import counted, listed, shown

# So many lines at the top of a table, and at its foot, tell its layout.
SAMPLE_LINES = 200
_MOST_HEADER_ROWS = 12
# A block of fewer rows above the header is a preamble, and no table of its own.
_FEWEST_RECORDS = 6

# These are compiled when first used, and a clean file needs few of them.
_YEAR = r"(1[89]|2[01])\d\d"
_UNIT = (
    rf"(?i)\D*[%°µ€$£²³]\D*|\w{{1,4}}/\w{{1,4}}|(in )?({MEASURE}|ms|sec|min|hours?|days?|years?"
    r"|yrs?|[hkm]?pa|ppm|deg ?[cf]?|eur|usd|gbp|chf|percent|number|count|persons?|thousands?)"
    r'|(.* )?response|\{".*\}|int(eger)?|float|double|numeric|string'
)
_MAYBE_UNIT = r"(?i)[\[(].*[\])]|[tlmshdkvw]"
_PUNCTUATED = r"(?s)[#*†‡©¹²³_=(\[].*|.*(: .*|[:.])|[-–—]{5,}"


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
        return self.fields[0].startswith("#")


class Profile:
    """What each column holds in the fuller rows of a table. A figure is a number or a date."""

    def __init__(self, rows: Sequence[Record]) -> None:
        block = _blocks(rows)[0] if rows else []
        rows = block if len(block) >= _FEWEST_RECORDS else rows
        usual = sorted(row.filled for row in rows)[len(rows) // 2] if rows else 0
        fuller = (row.fields for row in rows if row.filled >= min(usual, 3))
        self._columns = list(zip_longest(*fuller, fillvalue=""))
        self._values: dict[int, Counter[str]] = {}

    def values(self, at: int) -> Counter[str]:
        if at not in self._values:
            found = Counter(map(str.strip, self._columns[at] if at < len(self._columns) else ()))
            self._values[at] = Counter({x: n for x, n in found.items() if not _is_missing(x)})
        return self._values[at]

    def holds_figures(self, at: int) -> bool:
        values = self.values(at)
        return sum(n for text, n in values.items() if is_figure(text)) > 0.8 * values.total()

    def fits(self, at: int, text: str) -> bool | None:
        """Whether a cell is like its column. None if that could hold anything, as names can."""
        values = self.values(at)
        if _is_missing(text) or not values:
            return None
        if self.holds_figures(at):
            return is_figure(text) and _form(text) in map(_form, values)
        counts = list(values.values())
        holds_categories = 5 * len(counts) <= sum(counts) and counts.count(1) <= 2
        # A value that occurs once may be that of the very row in question.
        return (values[text] > 1 or None) if text in values else False if holds_categories else None

    def is_shifted(self, at: int, text: str) -> bool:
        """Whether a cell belongs to a later column, as it does if a field before it was lost."""
        if self.fits(at, text) or _is_missing(text):
            return False
        later = range(at + 1, len(self._columns))
        is_misfit = bool(self.values(at)) and self.holds_figures(at) != is_figure(text)
        return is_misfit or any(text in self.values(other) for other in later)


@dataclass
class Layout:
    """A table's names, the lines that hold its records, and those of them that were sampled.

    The records start below `start` lines, and have `footer` lines below them.
    """

    names: list[str]
    start: int
    has_header: bool
    records: list[Record]
    footer: int = 0
    notes: list[str] = field(default_factory=list)
    read_options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.records[:SAMPLE_LINES])

    def note(self, fact: str, advice: str | None = None) -> None:
        """Report a row or a name that a plain reader of the file would take otherwise."""
        self.notes.append(Message(fact, advice))
        self.read_options["tidy"] = True


def find_layout(upper: list[Record], lower: list[Record], title: str, request: Request) -> Layout:
    """Find the table in the first rows below `--skip-rows`, and in the last if there are more.

    The lines of the `lower` rows are numbered as if they followed the `upper` ones.
    """
    rows = [record for record in (*upper, *lower) if record.filled]
    skipped, given = request.options.get("skip_rows"), request.options.get("header_rows")
    if not rows:
        raise InputError(f"{title} is empty" + ("." if skipped is None else " below --skip-rows."))
    head = rows[:SAMPLE_LINES]
    at = 0 if skipped is not None or given == 0 else _header_position(head, title, request)
    size = given if given is not None else _header_size(head[at:], request)
    header, records = rows[at : at + size], rows[at + size :]
    if header:
        names = reduce(_joined, (row.fields for row in header))
    else:
        names = [f"column_{n + 1}" for n in range(max(len(row.fields) for row in head))]
    found = Layout(names, header[-1].end if header else records[0].start, bool(header), records)
    if rows[at].start:
        found.read_options["skip_rows"] = rows[at].start
    if at:
        lines = counted(rows[at].start, "line")
        fact = f"Skipped {lines} above the header of {title}, starting with {shown(rows[0].first)}."
        found.notes.append(Message(fact, "Set the number with --skip-rows."))
    if given is None and request.tidies:
        _note_header(found, header, title)
    if request.tidies:
        if size == 1 and _lacks_row_numbers(names, records[: SAMPLE_LINES // 2]):
            found.names = ["", *names]
            found.note(
                f"The header of {title} has no name for the row numbers in its first column."
            )
        _trim(found, title, lower[0].end if lower else 0, (lower or upper)[-1].end)
        for block in _blocks(found.records)[1:]:
            if (second := _names_of_table(block)) and second.fields != rows[at].fields:
                raise _several_tables(title, second)
    return found


def usual_width(rows: Iterable[Record]) -> int:
    widths = Counter(len(record.fields) for record in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d", text.strip()))


def is_year(text: str) -> bool:
    return bool(re.fullmatch(_YEAR, text))


@lru_cache(1024)
def is_figure(text: str) -> bool:
    return bool(re.match(r"[^\w=#]*\d", text))


@lru_cache(1024)
def _is_missing(text: str) -> bool:
    signs = PATTERNS[Shape.MARKER] + r"|\.\.+|[:*…]"
    return not text or (not text[-1].isdigit() and bool(re.fullmatch(signs, text)))


def _form(figure: str) -> str:
    """What tells 2020-01, 5-9 and 1985 JAN from a number, and from each other."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"^\W+|[eE][-+]?\d+$|[\d.,'\s()%]", "", figure))


def _blocks(rows: Sequence[Record]) -> list[list[Record]]:
    """The runs of rows between empty lines, unless those stand between most rows."""
    starts = [at for at, (a, b) in enumerate(pairwise(rows), 1) if a.end < b.start]
    if len(starts) > max(len(rows) // 2, 2):
        starts = []
    return [list(rows[a:b]) for a, b in pairwise([0, *starts, len(rows)]) if a < b]


def _header_position(rows: list[Record], title: str, request: Request) -> int:
    """The header is the first row that spans the table, or the row of names below a preamble."""
    widths, width = Counter(len(row.fields) for row in rows), usual_width(rows)
    fullest = max(row.filled for row in rows if len(row.fields) <= width)
    at = next(
        at
        for at, row in enumerate(rows)
        if row.filled > fullest // 2 and not (row.is_comment and len(row.fields) != width)
    )
    lacks_only_an_index_name = fullest == 2 and not rows[0].fields[0].strip()
    are_lone = fullest > 2 and all(row.filled == 1 or row.is_comment for row in rows[:at])
    if not are_lone and (lacks_only_an_index_name or any(map(is_number, rows[at].fields))):
        at = 0
    if not request.tidies:
        return at

    def is_preamble(above: Record, names: Record) -> bool:
        if above.filled < names.filled:
            is_pair = above.filled <= 2 and 0 in above.cells
            return above.is_comment or is_pair or len(above.fields) != len(names.fields)
        return above.is_comment or (len(above.fields) > width and widths[len(above.fields)] < 3)

    starts = {block[0].start for block in _blocks(rows)}
    for later, row in enumerate(rows[at + 1 : -2], at + 1):
        others = (each for each in rows[:later] if not is_preamble(each, row))
        if len(row.fields) < width or (row.start not in starts and any(others)):
            continue
        profile = Profile(rows[later + 1 :])
        is_below_records = any(
            profile.fits(*cell) for each in others for cell in each.cells.items()
        )
        if row.filled > fullest // 2 and not is_below_records and _reads_as_names(row, profile):
            at = later
    if any(_names_of_table(block, _FEWEST_RECORDS) for block in _blocks(rows[:at])):
        raise _several_tables(title, rows[at])
    given = request.options.get("header_rows")
    return at - bool(at and given != 1 and _names_groups(rows[at - 1], rows[at], bool(given)))


def _reads_as_names(row: Record, profile: Profile) -> bool:
    """Whether no cell but a year is like its column, and some are unlike."""
    years = sum(map(is_year, row.cells.values()))
    fits = [profile.fits(at, text) for at, text in row.cells.items() if not is_year(text)]
    return not any(fits) and (False in fits or years > 1)


def _names_of_table(block: list[Record], least: int = 2) -> Record | None:
    """The header in a block of rows, if that has one above a column of figures."""
    names, *rows = [row for row in block if row.filled > 1 and not row.is_comment] or block[:1]
    if len(rows) < least or any(len(row.fields) != len(names.fields) for row in rows):
        return None
    has_figures = any(all(is_figure(row.fields[at]) for row in rows) for at in names.cells)
    return names if has_figures and _reads_as_names(names, Profile(rows)) else None


def _several_tables(title: str, names: Record) -> InputError:
    return InputError(
        f"{title} holds several tables: another starts with {listed(names.cells.values())}. "
        "Save each as a file of its own, or skip to the last with --skip-rows."
    )


def _names_groups(upper: Record, lower: Record, is_wanted: bool) -> bool:
    """Whether the row above a header is needed to tell its columns apart."""
    if upper.end != lower.start or max(upper.cells) == 0 or re.fullmatch(_PUNCTUATED, upper.first):
        return False
    names = list(lower.cells.values())
    return is_wanted or len(set(names)) < len(names) or bool(upper.cells.keys() - lower.cells)


def _header_size(rows: list[Record], request: Request) -> int:
    """The rows of names, units and keys: down to the last that cannot be a record."""
    if not request.tidies or len(rows) < 3:
        return 1
    profile = Profile(rows[min(_MOST_HEADER_ROWS, len(rows) // 2) :])
    if not request.kinds.keys() & rows[0].cells.values() and _is_record(rows, profile):
        return 0
    size = 1
    unlike = takewhile(
        lambda row: _is_unlike(row, profile), rows[1 : min(_MOST_HEADER_ROWS, len(rows) - 2)]
    )
    for at, row in enumerate(unlike, 1):
        if _is_caption(row, rows[0], profile, is_below_caption=size == at > 1):
            size = at + 1
    return size


def _is_record(rows: list[Record], lower: Profile) -> bool:
    """Whether the first row is like the others, so that the file has no header."""
    first = rows[0]
    cells = {at: text for at, text in first.cells.items() if not _is_missing(text)}
    if any(lower.holds_figures(at) and not is_figure(text) for at, text in cells.items()):
        return False
    profile = Profile([row for row in rows[1:] if row.fields != first.fields])
    fits = {at: profile.fits(at, text) for at, text in cells.items()}
    figures = [text for at, text in cells.items() if profile.holds_figures(at)]
    words = [at for at in cells if fits[at] and not profile.holds_figures(at)]
    if any(profile.holds_figures(at) and not fits[at] for at in cells):
        return False
    alike = len(words) + (0 if _is_series(figures) else len(figures))
    unseen, foreign = sum(not x for x in fits.values()), [*fits.values()].count(False)
    # A column called smoker may well hold smoker and non-smoker.
    are_flags = alike == len({cells[at] for at in words if len(profile.values(at)) <= 2})
    return alike > max(unseen, 3 * foreign) and not are_flags


def _is_series(figures: list[str]) -> bool:
    """Whether numbers run in order, as years, ages or wavelengths do in a header."""
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in figures):
        return False
    steps = [float(b) - float(a) for a, b in pairwise(figures)]
    rises, falls = all(step > 0 for step in steps), all(step < 0 for step in steps)
    if all(map(str.isdecimal, figures)):
        return rises or falls or all(map(is_year, figures))
    return (rises and len(steps) >= 2) or (falls and len(steps) >= 7)


def _is_unlike(row: Record, profile: Profile) -> bool:
    return not any(
        profile.fits(at, text) and (not is_year(text) or text in profile.values(at))
        for at, text in row.cells.items()
    )


def _is_caption(row: Record, names: Record, profile: Profile, *, is_below_caption: bool) -> bool:
    """Whether a row that is unlike the records describes the columns. A stray word does not."""
    if row.filled > 1 and not "".join(row.fields).strip("-–—=_ "):
        return True
    cells = {at: text for at, text in row.cells.items() if not _is_missing(text)}
    misfits = {at for at, text in cells.items() if profile.fits(at, text) is not None}
    figures = {at for at in range(len(names.fields)) if profile.holds_figures(at)}
    words = {cells[at] for at in figures & misfits if not is_figure(cells[at])}
    units = {at for at, text in cells.items() if re.fullmatch(_UNIT, text)}
    upper = [text.strip() for text in names.fields[: max(cells, default=0) + 1]]
    if len(misfits) > 1 and ("" in upper[1:] or any(a == b for a, b in pairwise(upper))):
        return True
    if cells.keys() - misfits - units:
        # It has a cell that could be a record's, such as a name.
        described = figures & cells.keys()
        return bool(units & misfits and described <= units) or (
            len(words) > 3 and described == figures
        )
    is_full = cells.keys() >= names.cells.keys() - {0}
    return bool(
        units & misfits
        or (misfits and all(re.fullmatch(_MAYBE_UNIT, cells[at]) for at in misfits) and words)
        or (is_full and (len(words) > 1 or (words and len(misfits) > 2)))
        or (is_below_caption and words)
    )


def _joined(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """One name for each column from two rows, of which the upper may name groups of columns."""
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(upper_row, lower_row, fillvalue="")]
    lowers = Counter(lower for upper, lower in pairs if upper or lower)
    groups: list[str] = []
    for upper, lower in pairs:
        groups.append(upper or (groups[-1] if groups and lower else ""))
    spans = {a for a, b in pairwise(groups) if a and a == b}
    names = []
    for group, (_, lower) in zip(groups, pairs, strict=True):
        is_name = lower and lowers[lower] == 1 and not re.fullmatch(_UNIT, lower)
        if group in spans and lower != group and ("" in lowers or not is_name):
            names.append(f"{group} {lower}".strip())
        else:
            names.append(lower if not group or (spans and is_name) else group)
    return names


def _note_header(layout: Layout, header: list[Record], title: str) -> None:
    if len(header) == 1:
        names = header[0].cells
        others = [row for row in layout.records if row.fields != header[0].fields]
        if all(
            not is_figure(x) and any(row.fields[at : at + 1] == [x] for row in others)
            for at, x in names.items()
        ):
            fact = "The first row is taken as the header, though each name is a value below it."
            layout.notes.append(Message(fact, "If it is data, give --header-rows 0."))
        return
    layout.read_options["header_rows"] = len(header)
    if header:
        last = listed(dict.fromkeys(header[-1].cells.values()))
        fact = f"Read {len(header)} rows as the header of {title}, the last with {last}."
        layout.note(fact, "Set the number with --header-rows.")
    else:
        fact = f"{title} has no header, as its first row is like the others. The columns are"
        advice = "If that row holds names, give --header-rows 1."
        layout.note(f"{fact} {layout.names[0]} to {layout.names[-1]}.", advice)


def _lacks_row_numbers(names: list[str], records: list[Record]) -> bool:
    """Whether each row starts with its number, which R's write.table leaves out of the header."""
    return (
        len(records) > 1
        and any(row.fields[-1].strip() for row in records)
        and all(
            len(row.fields) == len(names) + 1 and row.fields[0] == str(number)
            for number, row in enumerate(records, 1)
        )
    )


def _trim(layout: Layout, title: str, first_line: int, last_line: int) -> None:
    """Leave out footnotes between these lines, and an outer row with a label beyond the columns."""
    width, records, profile = len(layout.names), layout.records, layout.profile

    def is_outside(row: Record) -> bool:
        label = row.cells.get(width, "")
        return bool(
            label
            and (
                re.fullmatch(PATTERNS[Shape.TOTAL], label)
                or (
                    all(map(profile.holds_figures, row.cells.keys() - {width}))
                    and 0 not in row.cells
                )
            )
        )

    if records and is_outside(records[0]):
        top = records.pop(0)
        layout.start = top.end
        layout.note(
            f"Skipped the row of {title} that has {shown(top.cells[width])} beyond its last column."
        )
    lower = [
        *takewhile(
            lambda row: is_outside(row) or not _has_values(row, width, profile), reversed(records)
        )
    ]
    upper = records[: len(records) - len(lower)]
    starts = {block[0].start for block in _blocks(records)[1:]}
    for at, row in enumerate(reversed(lower), len(upper)):
        is_apart = row.start in starts and width > 1
        if (
            at
            and row.start >= first_line
            and (is_outside(row) or _is_footnote(row, records[:at], width, is_apart=is_apart))
        ):
            lines = counted(len(records) - at, "line")
            fact = (
                f"Skipped {lines} of notes below the data of {title}, from {shown(row.first)} on."
            )
            layout.note(fact, "--no-tidy keeps every row.")
            layout.footer, layout.records = last_line - records[at - 1].end, records[:at]
            return


def _has_values(row: Record, width: int, profile: Profile) -> bool:
    """Whether a row has the look of a record: it is complete, or its cells fit their columns."""
    is_complete = row.filled == len(row.fields) == width
    if is_complete and width > 2:
        return True
    if row.first.endswith(":") or (row.is_comment and len(row.fields) != width):
        return False
    fits = [profile.fits(at, text) for at, text in row.cells.items()]
    if is_complete and False not in fits:
        return True
    has_figure = any(
        at and profile.holds_figures(at) and fit for at, fit in zip(row.cells, fits, strict=True)
    )
    return (has_figure and len(row.fields) == width) or fits.count(True) > fits.count(False)


def _is_footnote(row: Record, above: list[Record], width: int, *, is_apart: bool) -> bool:
    """Whether a last row without values is set apart, or has a shape that no record has."""
    profile, (at, text) = Profile(above[:SAMPLE_LINES]), next(iter(row.cells.items()))
    values, words = profile.values(at), len(text.split())
    is_punctuated = re.fullmatch(_PUNCTUATED, text) and not any(
        re.fullmatch(_PUNCTUATED, x) for x in values
    )
    is_wordy = words > 2 + max((len(x.split()) for x in values), default=0)
    if all(len(each.fields) != len(row.fields) for each in above):
        return row.filled == 1 or is_apart or bool(is_punctuated) or is_wordy or words > 2
    if is_apart:
        return row.filled < width or profile.fits(width - 1, row.fields[-1].strip()) is False
    if width == 1 or at or row.filled > 1 + text.endswith(":"):
        return False
    if profile.fits(at, text) is False:
        return bool(is_punctuated) or is_wordy or (words > 1 and profile.holds_figures(at))
    is_longest = all(len(text) > len(x) for x in values)
    return bool(is_punctuated) and is_longest and all(each.filled > 1 for each in above)
