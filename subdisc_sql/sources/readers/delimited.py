"""CSV, TSV and their like.

The first and last lines of a file tell its dialect and layout. Its records are then parsed one
way, and a line that does not fit stops the run.
"""

import csv
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import aliased, literal, sql, union_all
from subdisc_sql.sources.readers.cells import (
    LONGEST_LINE,
    Dialect,
    TextTable,
    csv_query,
    written_rows,
)
from subdisc_sql.sources.readers.files import (
    File,
    Request,
    check_width,
    excerpt,
    open_text,
    plain_text,
)
from subdisc_sql.sources.readers.layout import (
    SAMPLE_LINES,
    Layout,
    Record,
    find_layout,
    is_number,
    usual_width,
)
from subdisc_sql.text import counted

# The comma comes last and loses a tie, as it also stands in numbers and sentences.
_DELIMITERS = ("\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": ""}
_SNIFF = """SELECT Quote, Escape FROM sniff_csv(:path, delim=:delimiter, comment='', header=false,
    all_varchar=true, null_padding=true, compression='none', sample_size=4096,
    max_line_size=:longest_line, buffer_size=:buffer_size)"""
_SAMPLE_BYTES = 1 << 17


@dataclass(frozen=True)
class _Part:
    """The table in one file. `body` has its records, below one line of names if `has_header`."""

    body: File
    has_header: bool
    dialect: Dialect
    layout: Layout
    read_options: dict[str, str]


def read(request: Request) -> TextTable:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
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
        usual_decimal=None if first.read_options["delimiter"] == ";" else ".",
        is_sheet=True,
        read_options={} if others else {**first.read_options, **first.layout.read_options},
        notes=[note for part in parts for note in part.layout.notes][:10],
        explain=partial(_explained, parts),
    )


def _find_part(file: File, request: Request) -> _Part:
    _check_line_lengths(file)
    skipped = request.options.get("skip_rows") or 0
    with open_text(file) as text:
        head = list(islice(text, skipped, skipped + 2 * SAMPLE_LINES))
    if head and "\0" in head[0]:
        raise InputError(
            f"{file.title} has zero bytes in its header, so it is binary or UTF-16. "
            "Name its encoding with --encoding, or its format with --file-format."
        )
    dialect = _find_dialect(file, head, request)
    if len(head) < 2 * SAMPLE_LINES:
        upper, lower, tail = list(_records(head, dialect, file, skipped)), [], []
    else:
        # The last record may have been cut inside quotes.
        *upper, _ = _records(head[:SAMPLE_LINES], dialect, file, skipped)
        tail = _last_lines(file)
        lines = [line.decode(errors="replace") for line in tail]
        lower = list(_records(lines, dialect, file, upper[-1].end if upper else 0))
    layout = find_layout(upper, lower, file.title, request)
    check_width(len(layout.names), file.title)
    found = {"delimiter": dialect.delimiter}
    if dialect[1:] != Dialect()[1:]:
        found |= {"quote": dialect.quote or "none", "escape": dialect.escape or "none"}
    if not dialect.quote and request.options.get("quote") is None:
        fact = f"Read the quotes in {file.title} as plain characters, as not all close a field."
        layout.notes.append(Message(fact, """If they should, give --quote '"' to find the line."""))
    # DuckDB takes neither runs of spaces nor rows that differ in length.
    is_padded = _is_padded("".join(head), dialect.delimiter)
    inside = (
        row
        for row in (*upper, *lower)
        if layout.start <= row.start and row.end <= (lower or upper)[-1].end - layout.footer
    )
    is_uneven = is_padded or (
        request.tidies and any(len(row.fields) not in (0, len(layout.names)) for row in inside)
    )
    if layout.start == 1 and layout.has_header and not (layout.footer or is_uneven):
        return _Part(file, True, dialect, layout, found)
    with file.path.open("rb") as stream:
        start = sum(map(len, islice(stream, layout.start)))
        footer = (tail or list(stream))[-layout.footer :] if layout.footer else []
    body = excerpt(file, start, file.path.stat().st_size - sum(map(len, footer)), request.engine)
    if is_uneven:
        rows = _even_rows(body, dialect, layout, strict=not is_padded)
        body, dialect = written_rows(rows, file.title, request.engine), Dialect()
    return _Part(body, False, dialect, layout, found)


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
        stream.seek(max(0, file.path.stat().st_size - _SAMPLE_BYTES))
        lines = stream.readlines()[1:][-SAMPLE_LINES:]
    # Below a line break inside a quoted field, the number of quotes is odd.
    quotes = [line.count(b'"') for line in lines]
    return next((lines[at:] for at in range(len(lines)) if sum(quotes[at:]) % 2 == 0), [])


def _records(
    lines: Iterable[str], dialect: Dialect, file: File, start: int = 0, *, strict: bool = False
) -> Iterator[Record]:
    """The records in lines that have `start` lines above them."""
    reader = csv.reader(
        (line.strip() + "\n" for line in lines) if dialect.delimiter == " " else lines,
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=None if dialect.escape in ("", dialect.quote) else dialect.escape,
        skipinitialspace=True,
        strict=strict,
    )
    line = start
    try:
        for fields in reader:
            yield Record(line, line := start + reader.line_num, fields)
    except csv.Error as error:
        raise _unclosed_quote(line + 1, file) from error


def _find_dialect(file: File, head: Sequence[str], request: Request) -> Dialect:
    """What the options leave open of the quoting is for DuckDB's sniffer to tell."""
    is_tsv = request.options.get("file_format") == "tsv"
    delimiter = _given("delimiter", request) or (
        "\t" if is_tsv else _find_delimiter(head, file, request)
    )
    quote, escape = _given("quote", request), _given("escape", request)
    text = "".join(head)
    opens_quotes = re.search(f'(?m)(^|{re.escape(delimiter)}) ?"', text)
    if quote is None and opens_quotes and not _is_padded(text, delimiter):
        limits = {"longest_line": LONGEST_LINE, "buffer_size": 4 * LONGEST_LINE}
        query = sql(_SNIFF, path=file.pattern, delimiter=literal(delimiter), **limits)
        [(found_quote, found_escape)] = request.engine.rows(query)
        # A file that quotes its first name uses quotes, even if one is not closed.
        quote = "" if len(found_quote) != 1 and text[0] != '"' else '"'
        escape = escape or ("\\" if found_escape == "\\" and '\\"' in text else None)
    quote = '"' if quote is None else quote
    return Dialect(delimiter, quote, quote and (escape or quote))


def _given(option: str, request: Request) -> str | None:
    if (text := request.options.get(option)) is None:
        return None
    found = _NAMED.get(str(text).lower(), str(text))
    is_delimiter = option == "delimiter"
    if len(found) > 1 or found in ("\r", "\n") or (is_delimiter and found in ("", '"')):
        other = "tab" if is_delimiter else "none"
        raise InputError(f"--{option} takes one character, or {other!r}, not {text!r}.")
    return found


def _find_delimiter(lines: Sequence[str], file: File, request: Request) -> str:
    """The candidate that splits the most lines alike.

    DuckDB's sniffer favours the most fields, and so takes decimal commas for delimiters.
    """

    def rows(delimiter: str) -> list[Record]:
        return [record for record in _records(lines, Dialect(delimiter), file) if record.filled]

    def agreement(delimiter: str) -> float:
        found = rows(delimiter)
        width, widths = usual_width(found), [len(record.fields) for record in found]
        # Rows that leave off their last fields agree with the header too, if a little less.
        header = next((each for each in widths if each >= width), 0)
        others = sum(1 < each <= header and each != width for each in widths)
        return (widths.count(width) + 0.999 * others) / len(found) if width > 1 else 0

    text = "".join(lines)
    candidates = [each for each in _DELIMITERS if each in text]
    agreements = {each: candidates == [","] or agreement(each) for each in candidates}
    if any(agreements.values()):
        return max(agreements, key=agreements.__getitem__)
    # Spaces must split every line alike, and give a column of numbers after the first.
    spaced = [record.fields for record in rows(" ") if request.tidies]
    columns = (
        list(zip(*spaced, strict=True)) if len({*map(len, spaced)}) == 1 and spaced[2:] else []
    )
    return " " if any(all(map(is_number, column[1:])) for column in columns[1:]) else ","


def _is_padded(text: str, delimiter: str) -> bool:
    """Whether runs of spaces stand between fields, or before their quotes."""
    return delimiter == " " or bool(re.search(re.escape(delimiter) + '  +"[^"]*"', text))


def _even_rows(
    body: File, dialect: Dialect, layout: Layout, *, strict: bool
) -> Iterator[list[str]]:
    """The records, if all that is odd in them are comment lines and last fields left off."""
    width, profile = len(layout.names), layout.profile
    named = max((position for position, name in enumerate(layout.names, 1) if name), default=0)
    short: list[Record] = []
    shorts = comments = 0
    with open_text(body) as text:
        for row in _records(text, dialect, body, layout.start, strict=strict):
            last = len(row.fields) - 1
            if (
                row.filled
                and last + 1 != width
                and row.is_comment
                and not profile.fits(0, row.fields[0])
            ):
                comments += 1
                continue
            if row.filled and last + 1 < named:
                if (last == 0 and named > 2) or profile.is_shifted(last, row.fields[last].strip()):
                    raise _ragged(row.start + 1, last + 1, body, layout)
                short, shorts = short or [row], shorts + 1
            elif any(map(str.strip, row.fields[width:])):
                raise _ragged(row.start + 1, last + 1, body, layout)
            if row.fields:
                yield (row.fields + [""] * width)[:width]
    for row in short:
        last = len(row.fields) - 1
        # One short row is more likely damage than habit, unless it ends in its column's own word.
        if shorts == 1 and (
            profile.holds_figures(last) or not profile.fits(last, row.fields[last].strip())
        ):
            raise _ragged(row.start + 1, last + 1, body, layout)
        layout.note(
            f"Read the last fields as missing in {counted(shorts, 'short row')} of "
            f"{body.title}, the first on line {row.start + 1:,}."
        )
    if comments:
        layout.note(
            f"Skipped {counted(comments, 'line')} of comments among the data of {body.title}."
        )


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
    return _unclosed_quote(line, part.body) if "unterminated quote" in text else None


def _unclosed_quote(line: int, file: File) -> InputError:
    return InputError(
        f"Line {line:,} of {file.title} has a quote that is not closed where its field ends, "
        f"or within {LONGEST_LINE // 10**6} MB. "
        'Inside quotes, write " as "", or set --quote or --escape.'
    )


def _ragged(line: int, fields: int, file: File, layout: Layout) -> InputError:
    header = layout.read_options.get("skip_rows", 0) + 1
    return InputError(
        f"Line {line:,} of {file.title} has {counted(fields, 'field')}, but the header on line "
        f"{header:,} has {len(layout.names):,}. Mend the line, or set --delimiter, --quote or "
        "--skip-rows. If the file holds several tables, save each by itself."
    )
