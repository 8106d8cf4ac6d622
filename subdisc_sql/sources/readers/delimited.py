"""CSV, TSV and their like.

DuckDB parses every row. Python looks at the top and the bottom of a file to find the table in it,
and goes through the rest only when DuckDB refuses it, to name the line at fault.
"""

import csv
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, aliased, union_all
from subdisc_sql.sources.readers.cells import LONGEST_LINE, TextTable, csv_query, take_census
from subdisc_sql.sources.readers.files import (
    File,
    Request,
    check_width,
    chunks,
    excerpt,
    open_text,
    plain_text,
    scratch_file,
)
from subdisc_sql.sources.readers.layout import (
    HEAD_LINES,
    Layout,
    Record,
    Sample,
    find_footer,
    find_layout,
    is_number,
    usual_width,
)
from subdisc_sql.sources.readers.loading import load_text
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import counted, shown

# The comma comes last and loses a tie, as it also stands in numbers and sentences.
_DELIMITERS = ("\t", ";", "|", ",")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MOST_LINES_IN_A_FOOTNOTE = 50
_TAIL_BYTES = 120_000


@dataclass(frozen=True)
class _Part:
    """The table in one file. `body` has just its rows, below one line of names if `has_header`."""

    body: File
    has_header: bool
    delimiter: str
    layout: Layout

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.layout.names]


def read(request: Request) -> Relation:
    engine, options = request.engine, request.options
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    parts = [
        _find_part(plain_text(file, options.get("encoding"), engine), request)
        for file in request.files
    ]
    first, *others = parts
    for other in others:
        if other.names != first.names:
            raise InputError(f"{first.body.title} and {other.body.title} have different headers.")
    table = TextTable(
        _cells(parts, is_ragged=False),
        first.layout.names,
        request.title,
        usual_decimal=None if first.delimiter == ";" else ".",
        is_sheet=True,
    )
    positions = range(len(first.names))
    try:
        census = take_census(table, positions, request)
    except InputError:
        for part in parts:
            _check_rows(part, may_be_short=request.tidies)
        table = replace(table, cells=_cells(parts, is_ragged=True))
        census = take_census(table, positions, request)
    found = {} if others else {"delimiter": first.delimiter, **first.layout.read_options}
    notes = [note for part in parts for note in part.layout.notes]
    return load_text(replace(table, read_options=found, notes=notes[:10]), request, census)


def _cells(parts: list[_Part], *, is_ragged: bool) -> Sql:
    width = len(parts[0].names)
    queries = [
        csv_query([x.body for x in alike], width, delimiter, header=header, is_ragged=is_ragged)
        for (delimiter, header), alike in groupby(parts, lambda x: (x.delimiter, x.has_header))
    ]
    return aliased(union_all(queries))


def _find_part(file: File, request: Request) -> _Part:
    options, engine = request.options, request.engine
    skipped = options.get("skip_rows") or 0
    with open_text(file) as text:
        lines = list(islice(text, skipped + HEAD_LINES))[skipped:]
    given = options.get("delimiter") or ("\t" if options.get("file_format") == "tsv" else None)
    try:
        delimiter = _given_delimiter(given) if given else _find_delimiter(lines, request)
        layout = find_layout(_records(lines, delimiter, skipped), file.title, request)
        if any("\0" in name for name in (*layout.names, lines[0])):
            raise InputError(
                f"{file.title} has zero bytes in its header, so it is binary or UTF-16. "
                "Name its encoding with --encoding, or its format with --file-format."
            )
        check_width(len(layout.names), file.title)
        with file.path.open("rb") as stream:
            start = sum(map(len, islice(stream, layout.start)))
        upwards = _records_upwards(file, start, delimiter)
        footer = find_footer(upwards, layout, file.title) if request.tidies else None
    except csv.Error as error:
        raise InputError(f"{file.title} is not delimited text: {error}.") from error
    is_padded = delimiter == " " or _pads_quotes(file, delimiter)
    if layout.start == 1 and layout.has_header and not footer and not is_padded:
        return _Part(file, True, delimiter, layout)
    body = excerpt(file, start, footer.start if footer else None, engine)
    return _Part(
        _unpadded(body, delimiter, engine) if is_padded else body, False, delimiter, layout
    )


def _records(lines: Iterable[str], delimiter: str, start: int = 0) -> Iterator[Record]:
    """The records in lines that have `start` lines above them, read leniently for a first look."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = start
    for fields in reader:
        yield Record(line, line := start + reader.line_num, fields)


def _records_upwards(file: File, start: int, delimiter: str) -> Iterator[Record]:
    """The last records from the bottom up, with their places in bytes."""
    with file.path.open("rb") as stream:
        offset = stream.seek(max(start, file.path.stat().st_size - _TAIL_BYTES))
        tail = stream.read()
    at = end = len(tail)
    while at and tail.count(b"\n", at, end) < _MOST_LINES_IN_A_FOOTNOTE:
        at = tail.rfind(b"\n", 0, at - 1) + 1
        # Below a line break inside a quoted field, the number of quotes is odd.
        if tail.count(b'"', at, end) % 2 == 0 and (at or offset == start):
            lines = [line + "\n" for line in tail[at:end].decode(errors="replace").split("\n")]
            record, *others = _records(lines, delimiter)
            if any(other.filled for other in others):
                return
            yield Record(offset + at, offset + end, record.fields)
            end = at


def _given_delimiter(text: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter takes one character, or 'tab', not {text!r}.")
    return delimiter


def _find_delimiter(lines: Sequence[str], request: Request) -> str:
    """The candidate that splits the most records into the same number of fields."""

    def agreement(delimiter: str) -> float:
        found = [record for record in _records(lines, delimiter) if record.filled]
        width, widths = usual_width(found), [len(record.fields) for record in found]
        if width < 2:
            return 0
        # Rows that leave off their last fields agree with the header too, if a little less.
        header = next(each for each in widths if each >= width)
        others = sum(1 < each <= header and each != width for each in widths)
        return (widths.count(width) + 0.999 * others) / len(found)

    text = "".join(lines)
    candidates = [each for each in _DELIMITERS if each in text]
    if candidates == [","]:
        return ","
    agreements = {each: agreement(each) for each in candidates}
    if any(agreements.values()):
        return max(agreements, key=agreements.__getitem__)
    return " " if request.tidies and _is_spaced(lines) else ","


def _is_spaced(lines: Sequence[str]) -> bool:
    """Whether spaces split every line alike, with a column of numbers after the first."""
    rows = [record.fields for record in _records(map(str.strip, lines), " ") if record.filled]
    if len(rows) < 3 or len(set(map(len, rows))) > 1:
        return False
    return any(all(map(is_number, column[1:])) for column in list(zip(*rows, strict=True))[1:])


def _pads_quotes(file: File, delimiter: str) -> bool:
    """Whether it may have spaces after a quoted field, or more than one before it."""
    padding = re.compile(rb' (?: "|(?<=" ) *(?:%s|[\r\n]|\Z))' % re.escape(delimiter.encode()))
    return any(b'"' in chunk and padding.search(chunk) for chunk in chunks(file))


def _unpadded(file: File, delimiter: str, engine: DuckDBEngine) -> File:
    """A copy without the spaces before fields and after quoted ones, which DuckDB might keep."""
    if not file.path.stat().st_size:
        return file
    # A quoted field is matched whole, so that nothing inside it is taken for padding.
    after = b"" if delimiter == " " else b" *"
    field = rb'(?m)(?:^|(?<=%s))(?=[ "]) *+(?:("[^"]*+(?:""[^"]*+)*+")%s)?'
    copy, done = scratch_file(file.title, engine), 0
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text,
        copy.path.open("wb") as target,
    ):
        for match in re.finditer(field % (re.escape(delimiter.encode()), after), text):
            target.write(text[done : match.start()] + (match[1] or b""))
            done = match.end()
        text.seek(done)
        target.writelines(iter(text.readline, b""))
    return copy


def _check_rows(part: _Part, *, may_be_short: bool) -> None:
    """Refuse a file unless all that is odd in it are rows that leave off their last fields."""
    width = len(part.names)
    least = max((position for position, name in enumerate(part.names, 1) if name), default=0)
    rows = part.layout.sample.rows
    sample = Sample([row for row in rows if len(row.fields) >= least] or rows)
    first_short, short = None, 0
    for line, fields in _strict_records(part):
        if len(fields) > width and any(map(str.strip, fields[width:])):
            raise _ragged(part, line, fields)
        if len(fields) < least and any(map(str.strip, fields)):
            is_stub = len(fields) == 1 and least > 2
            if (
                not may_be_short
                or is_stub
                or sample.is_shifted(len(fields) - 1, fields[-1].strip())
            ):
                raise _ragged(part, line, fields)
            first_short, short = first_short or (line, fields), short + 1
    if first_short:
        line, fields = first_short
        # One short row is more likely damage than habit, unless it ends in its column's own word.
        if short == 1 and not sample.has_word(len(fields) - 1, fields[-1].strip()):
            raise _ragged(part, line, fields)
        part.layout.note(
            f"Read the last fields as missing in {counted(short, 'short row')} of "
            f"{part.body.title}, the first on line {line:,}."
        )


def _strict_records(part: _Part) -> Iterator[tuple[int, list[str]]]:
    """Each row's fields, after the number of its line in the original file."""
    line = above = part.layout.start
    with open_text(part.body) as text:
        lines = islice(text, int(part.has_header), None)
        reader = csv.reader(lines, delimiter=part.delimiter, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                yield line + 1, fields
                line = above + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"Line {line + 1:,} of {part.body.title} has a quote that is not closed where its "
                f'field ends ({error}). Inside quotes, write " as "".'
            ) from error


def _ragged(part: _Part, line: int, fields: list[str]) -> InputError:
    header = part.layout.read_options.get("skip_rows", 0) + 1
    return InputError(
        f"Line {line:,} of {part.body.title} has {counted(len(fields), 'field')}, but the header "
        f"on line {header:,} has {len(part.names):,}: {shown(part.delimiter.join(fields))}. "
        "Mend the line, or set --delimiter or --skip-rows."
    )
