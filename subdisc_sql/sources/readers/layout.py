"""Where the table lies in a sheet or a text file: its titles, header, records and footnotes.

A row is taken for a record unless it does not fit what the columns hold.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise, zip_longest
from typing import Any

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.sources.readers.cells import MEASURE, PATTERNS, Shape
from subdisc_sql.sources.readers.records import (
    FEWEST_RECORDS,
    CellProfile,
    Record,
    blocks,
    is_figure,
    is_missing,
    is_number,
    is_year,
)
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.text import counted, listed, shown

# So many lines at the top of a table, and at its foot, tell its layout.
SAMPLE_LINES = 200
_MOST_HEADER_ROWS = 12

# These are compiled when first used, and a clean file needs few of them.
_UNIT = (
    rf"(?i)\D*[%°µ€$£²³]\D*|\w{{1,4}}/\w{{1,4}}|(in )?({MEASURE}|ms|sec|min|hours?|days?|years?"
    r"|yrs?|[hkm]?pa|ppm|deg ?[cf]?|eur|usd|gbp|chf|percent|number|count|persons?|thousands?)"
    r'|(.* )?response|\{".*\}|int(eger)?|float|double|numeric|string'
)
_MAYBE_UNIT = r"(?i)[\[(].*[\])]|[tlmshdkvw]"
_KEY = r"#\w.*|[A-Za-z]\w*[_\d]\w*"
_PUNCTUATED = r"(?s)[#*†‡©¹²³_=(\[].*|.*(: .*|[:.])|[-–—]{5,}"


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
    notes: list[Message] = field(default_factory=list)
    read_options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def profile(self) -> CellProfile:
        return CellProfile(self.records[:SAMPLE_LINES])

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
        for block in blocks(found.records)[1:]:
            if (second := _names_of_table(block)) and second.fields != rows[at].fields:
                raise _several_tables(title, second)
    return found


def usual_width(rows: Iterable[Record]) -> int:
    widths = Counter(len(record.fields) for record in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_position(rows: list[Record], title: str, request: Request) -> int:
    """The header is the first row that spans the table, or the row of names below a preamble."""
    widths, width = Counter(len(row.fields) for row in rows), usual_width(rows)
    fullest = max(row.filled for row in rows if len(row.fields) <= width)
    spanning = (
        at
        for at, row in enumerate(rows)
        if row.filled > fullest // 2 and not (row.is_comment and len(row.fields) != width)
    )
    at = next(spanning, 0)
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

    starts = {block[0].start for block in blocks(rows)}
    for later, row in enumerate(rows[at + 1 : -2], at + 1):
        others = (each for each in rows[:later] if not is_preamble(each, row))
        is_narrow = len(row.fields) < width or row.filled <= fullest // 2
        if is_narrow or (row.start not in starts and any(others)):
            continue
        profile = CellProfile(rows[later + 1 :])
        is_below_comments = all(re.match("(#+|//) ", each.fields[0]) for each in rows[:later])
        is_below_records = any(any(profile.fits_of(each)) for each in others)
        if not is_below_records and _reads_as_names(
            row, profile, needs_proof=not is_below_comments
        ):
            at = later
    if any(_names_of_table(block, FEWEST_RECORDS) for block in blocks(rows[:at])):
        raise _several_tables(title, rows[at])
    given = request.options.get("header_rows")
    return at - bool(at and given != 1 and _names_groups(rows[at - 1], rows[at], bool(given)))


def _reads_as_names(row: Record, profile: CellProfile, *, needs_proof: bool = True) -> bool:
    """Whether no cell but a year is like its column. The proof is that some are unlike."""
    years = sum(map(is_year, row.cells.values()))
    fits = [profile.fits(at, text) for at, text in row.cells.items() if not is_year(text)]
    return not any(fits) and (False in fits or years > 1 or not needs_proof)


def _names_of_table(block: list[Record], least: int = 2) -> Record | None:
    """The header in a block of rows, if that has one above a column of figures."""
    names, *rows = [row for row in block if row.filled > 1 and not row.is_comment] or block[:1]
    if len(rows) < least or any(len(row.fields) != len(names.fields) for row in rows):
        return None
    has_figures = any(all(is_figure(row.fields[at]) for row in rows) for at in names.cells)
    return names if has_figures and _reads_as_names(names, CellProfile(rows)) else None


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
    profile = CellProfile(rows[min(_MOST_HEADER_ROWS, len(rows) // 2) :])
    if not request.kinds.keys() & rows[0].cells.values() and _is_record(rows, profile):
        return 0
    size = 1
    for at, row in enumerate(rows[1 : min(_MOST_HEADER_ROWS, len(rows) - 2)], 1):
        # A year is a name, unless the column holds it.
        cells = [(k, x) for k, x in row.cells.items() if not is_year(x) or x in profile.values(k)]
        if any(profile.fits(k, x) or x in profile.values(k) for k, x in cells):
            break
        if _is_caption(row, rows[0], profile, is_below_caption=size == at > 1):
            size = at + 1
    return size


def _is_record(rows: list[Record], lower: CellProfile) -> bool:
    """Whether the first row is like the others, so that the file has no header."""
    first = rows[0]
    cells = {at: text for at, text in first.cells.items() if not is_missing(text)}
    if any(lower.holds_figures(at) and not is_figure(text) for at, text in cells.items()):
        return False
    profile = CellProfile([row for row in rows[1:] if row.fields != first.fields])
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


def _is_caption(
    row: Record, names: Record, profile: CellProfile, *, is_below_caption: bool
) -> bool:
    """Whether a row that is unlike the records describes the columns. A stray word does not."""
    cells = {at: text for at, text in row.cells.items() if not is_missing(text)}
    misfits = {at for at, text in cells.items() if profile.fits(at, text) is not None}
    figures = {at for at in range(len(names.fields)) if profile.holds_figures(at)}
    words = {cells[at] for at in figures & misfits if not is_figure(cells[at])}
    units = {at for at, text in cells.items() if re.fullmatch(_UNIT, text)}
    upper = [text.strip() for text in names.fields[: max(cells, default=0) + 1]]
    # A cell that could be a record's, such as a name, calls for more proof.
    is_open = bool(cells.keys() - misfits - units)
    is_full = cells.keys() >= names.cells.keys() - {0}
    is_rule = row.filled > 1 and not "".join(row.fields).strip("-–—=_ ")
    is_below_groups = "" in upper[1:] or any(a == b for a, b in pairwise(upper))
    stems = {at: _letters(name) for at, name in names.cells.items() if len(name) > 2}
    restates_names = any(stems[at] in _letters(cells[at]) for at in misfits if stems.get(at))
    has_units = units & figures or len(units & misfits) > 1
    is_one_word = len(set(cells.values())) == 1
    are_keys = len(words) > 1 and all(re.fullmatch(_KEY, word) for word in words)
    return bool(
        is_rule
        or (is_below_groups and len(misfits) > 1)
        or (has_units and (not is_open or 2 * len(units) >= len(misfits)))
        or (words and not is_open and all(re.fullmatch(_MAYBE_UNIT, cells[at]) for at in misfits))
        or (is_full and words and (restates_names or are_keys or len(words) > 3))
        or (is_full and words and not is_open and len(misfits) > 2 and not is_one_word)
        or (is_below_caption and cells.keys().isdisjoint(names.cells))
        or (is_below_caption and (misfits >= figures > set() if is_open else words))
    )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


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
        names, values = header[0].cells, layout.profile.values
        if all(not is_figure(name) and values(at)[name] > 1 for at, name in names.items()):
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
        are_figures = all(at and profile.holds_figures(at) for at in row.cells.keys() - {width})
        label = row.cells.get(width)
        return bool(label and (are_figures or re.fullmatch(PATTERNS[Shape.TOTAL], label)))

    if records and is_outside(top := records[0]):
        layout.start = records.pop(0).end
        layout.note(f"Skipped the row of {title} with {shown(top.cells[width])} beyond its header.")
    end = len(records)
    while (
        end > 1
        and records[end - 1].start >= first_line
        and (is_outside(records[end - 1]) or not _has_values(records[end - 1], width, profile))
    ):
        end -= 1
    starts = {block[0].start for block in blocks(records)[1:] if width > 1}
    for at, row in enumerate(records[end:], end):
        if is_outside(row) or _is_footnote(row, records[:at], width, is_apart=row.start in starts):
            lines = counted(len(records) - at, "line")
            fact = f"Skipped {lines} of notes below the data of {title}, from {shown(row.first)}."
            layout.note(fact, "--no-tidy keeps every row.")
            layout.footer, layout.records = last_line - records[at - 1].end, records[:at]
            return


def _has_values(row: Record, width: int, profile: CellProfile) -> bool:
    """Whether a row has the look of a record: it is complete, or its cells fit their columns."""
    is_complete = row.filled == len(row.fields) == width
    if is_complete and width > 2:
        return True
    if row.first.endswith(":") or (row.is_comment and len(row.fields) != width):
        return False
    fits = profile.fits_of(row)
    if is_complete and False not in fits:
        return True
    has_figure = any(
        at and profile.holds_figures(at) and fit for at, fit in zip(row.cells, fits, strict=True)
    )
    return (has_figure and len(row.fields) == width) or fits.count(True) > fits.count(False)


def _is_footnote(row: Record, above: list[Record], width: int, *, is_apart: bool) -> bool:
    """Whether a last row without values is set apart, or has a shape that no record has."""
    profile, (at, text) = CellProfile(above[:SAMPLE_LINES]), next(iter(row.cells.items()))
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
    # A name may end in a point too, as in Acme Inc.
    is_marked = is_punctuated and (is_wordy or re.fullmatch(_PUNCTUATED, text.rstrip(".")))
    is_longest = all(len(text) > len(x) for x in values)
    return bool(is_marked) and is_longest and all(each.filled > 1 for each in above)
