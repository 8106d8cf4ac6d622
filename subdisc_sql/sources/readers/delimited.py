"""CSV, TSV and their like.

The first and last lines of a file tell its dialect and layout. Its records are then parsed one
way, and a line that does not fit stops the run.
"""

import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import aliased, union_all
from subdisc_sql.sources.readers.cells import (
    LONGEST_LINE,
    CsvDialect,
    TextTable,
    csv_query,
    written_rows,
)
from subdisc_sql.sources.readers.csv_dialect import (
    SNIFFED_LINES,
    find_dialect,
    is_padded,
    records,
    unclosed_quote,
)
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.layout import (
    SAMPLE_LINES,
    Layout,
    find_layout,
)
from subdisc_sql.sources.readers.plain_text import excerpt, open_text, plain_text
from subdisc_sql.sources.readers.records import is_figure
from subdisc_sql.sources.readers.request import Request, check_width
from subdisc_sql.text import counted

_TOP_CHARACTERS, _TAIL_BYTES = 1 << 19, 1 << 17


@dataclass(frozen=True)
class _Part:
    """The table in one file. `body` has its records, below one line of names if `has_header`."""

    body: File
    has_header: bool
    dialect: CsvDialect
    layout: Layout


def read(request: Request) -> TextTable:
    encoding, engine = request.options.get("encoding"), request.engine
    first, *others = parts = [
        _find_part(plain_text(x, encoding, engine), request) for x in request.files
    ]
    names = first.layout.names
    for other in others:
        if [*map(str.strip, other.layout.names)] != [*map(str.strip, names)]:
            raise InputError(f"{first.body.title} and {other.body.title} have different headers.")
    queries = [
        csv_query([part.body for part in alike], len(names), dialect, header=header)
        for (dialect, header), alike in groupby(parts, lambda x: (x.dialect, x.has_header))
    ]
    return TextTable(
        aliased(union_all(queries)),
        names,
        request.title,
        usual_decimal=None if first.layout.read_options["delimiter"] == ";" else ".",
        is_sheet=True,
        read_options={} if others else first.layout.read_options,
        notes=[note for part in parts for note in part.layout.notes][:10],
        explain=partial(_explained, parts),
    )


def _find_part(file: File, request: Request) -> _Part:
    _check_line_lengths(file)
    skipped = request.options.get("skip_rows") or 0
    with open_text(file) as text:
        head = list(islice(text, skipped, skipped + 2 * SAMPLE_LINES))
        top = head + text.readlines(_TOP_CHARACTERS)[: SNIFFED_LINES - len(head)]
    if head and "\0" in head[0]:
        raise InputError(
            f"{file.title} has zero bytes in its header, so it is binary or UTF-16. "
            "Name its encoding with --encoding, or its format with --file-format."
        )
    dialect = find_dialect(file, top, request)
    if len(head) < 2 * SAMPLE_LINES:
        upper, tail = list(records(head, dialect, file, skipped)), []
    else:
        upper = list(islice(records(top, dialect, file, skipped), SAMPLE_LINES))
        tail = _last_lines(file)
    below = (line.decode(errors="replace") for line in tail)
    lower = list(records(below, dialect, file, upper[-1].end)) if tail else []
    layout = find_layout(upper, lower, file.title, request)
    check_width(len(layout.names), file.title)
    layout.read_options["delimiter"] = dialect.delimiter
    if dialect[1:] != CsvDialect()[1:]:
        layout.read_options |= {
            "quote": dialect.quote or "none",
            "escape": dialect.escape or "none",
        }
    if not dialect.quote and request.options.get("quote") is None:
        fact = f"Read the quotes in {file.title} as plain characters, as not all close a field."
        layout.notes.append(Message(fact, """If they should, give --quote '"' to find the line."""))
    # DuckDB takes neither runs of spaces nor rows that differ in length.
    is_spaced, end = (
        is_padded("".join(top), dialect.delimiter),
        (lower or upper)[-1].end - layout.footer,
    )
    widths = {len(row.fields) for row in (*upper, *lower) if layout.start < row.end <= end}
    if tail and not any('"' in line for line in top):
        middle = top[SAMPLE_LINES:-SAMPLE_LINES]
        widths |= {line.count(dialect.delimiter) + 1 for line in middle if line != "\n"}
    is_uneven = is_spaced or (request.tidies and not widths <= {0, len(layout.names)})
    if layout.start == 1 and layout.has_header and not (layout.footer or is_uneven):
        return _Part(file, True, dialect, layout)
    with file.path.open("rb") as stream:
        start = sum(map(len, islice(stream, layout.start)))
        footer = (tail or list(stream))[-layout.footer :] if layout.footer else []
    body = excerpt(file, start, file.path.stat().st_size - sum(map(len, footer)), request.engine)
    if is_uneven:
        rows = _even_rows(body, dialect, layout, strict=not is_spaced)
        body, dialect = written_rows(rows, file.title, request.engine), CsvDialect()
    return _Part(body, False, dialect, layout)


def _check_line_lengths(file: File) -> None:
    """A line that is too long would cover a multiple of the limit, so only those are looked at."""
    size = file.path.stat().st_size
    if size <= LONGEST_LINE:
        return
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        for at in range(LONGEST_LINE, size, LONGEST_LINE):
            start, end = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at)
            if (size if end < 0 else end) - start >= LONGEST_LINE:
                raise InputError(_too_long(text[:start].count(b"\n") + 1, file))


def _too_long(line: int, file: File) -> str:
    return (
        f"Line {line:,} of {file.title} is longer than {LONGEST_LINE // 10**6} MB, which is the "
        "limit for text files. Save the table as Parquet."
    )


def _last_lines(file: File) -> list[bytes]:
    with file.path.open("rb") as stream:
        stream.seek(max(0, file.path.stat().st_size - _TAIL_BYTES))
        lines = stream.readlines()[1:][-SAMPLE_LINES:]
    # Below a line break inside a quoted field, the number of quotes is odd.
    quotes = [line.count(b'"') for line in lines]
    return next((lines[at:] for at in range(len(lines)) if sum(quotes[at:]) % 2 == 0), [])


def _even_rows(
    body: File, dialect: CsvDialect, layout: Layout, *, strict: bool
) -> Iterator[list[str]]:
    """The records, if all that is odd in them are comment lines and last fields left off."""
    width, profile = len(layout.names), layout.profile
    named = max((position for position, name in enumerate(layout.names, 1) if name), default=0)
    first_short, shorts, comments = None, 0, 0
    with open_text(body) as text:
        for row in filter(
            lambda x: x.fields, records(text, dialect, body, layout.start, strict=strict)
        ):
            size = len(row.fields)
            if size != width and row.is_comment and not profile.fits(0, row.fields[0]):
                comments += 1
                continue
            is_short = row.filled and size < named
            is_damaged = is_short and (
                size == 1 < named - 1 or profile.is_shifted(size - 1, row.fields[-1].strip())
            )
            if is_damaged or any(map(str.strip, row.fields[width:])):
                raise _ragged(row.start + 1, size, body, layout)
            if is_short:
                first_short, shorts = first_short or row, shorts + 1
            yield (row.fields + [""] * width)[:width]
    if first_short:
        line, size, last = first_short.start + 1, len(first_short.fields), first_short.fields[-1]
        # One short row is more likely damage than habit, unless it ends in its column's own word.
        if shorts == 1 and (is_figure(last) or not profile.fits(size - 1, last.strip())):
            raise _ragged(line, size, body, layout)
        where = f"{counted(shorts, 'short row')} of {body.title}, the first on line {line:,}"
        layout.note(f"Read the last fields as missing in {where}.")
    if comments:
        layout.note(f"Skipped {counted(comments, 'comment')} among the data of {body.title}.")


def _explained(parts: Sequence[_Part], error: Exception) -> Exception | None:
    """DuckDB's complaint about a line, with the line's number in the user's own file."""
    text = str(error.__cause__)
    if not (at := re.search(r"CSV Error on Line: (\d+)", text)):
        return None
    part = next((x for x in parts if f"file = {x.body.path.absolute()}\n" in text), parts[0])
    line = int(at[1]) + (0 if part.has_header else part.layout.start)
    if found := re.search(r"(?m)^Expected Number of Columns: \d+ Found: (\d+)", text):
        return _ragged(line, int(found[1]), part.body, part.layout)
    if re.search(r"(?m)^Maximum line size", text):
        return InputError(_too_long(line, part.body))
    if re.search(r"(?m)^Invalid unicode", text):
        return InputError(
            f"{part.body.title} is not UTF-8 text. Name its encoding with --encoding."
        )
    return unclosed_quote(f"Line {line:,}", part.body) if "unterminated quote" in text else None


def _ragged(line: int, fields: int, file: File, layout: Layout) -> InputError:
    header = layout.read_options.get("skip_rows", 0) + 1
    return InputError(
        f"Line {line:,} of {file.title} has {counted(fields, 'field')}, but the header on line "
        f"{header:,} has {len(layout.names):,}. Mend the line, or set --delimiter, --quote or "
        "--skip-rows. If the file holds several tables, save each by itself."
    )
