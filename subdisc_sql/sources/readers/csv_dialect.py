"""The delimiter and quoting of a text file, and its first and last lines as records."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import literal, sql
from subdisc_sql.sources.readers.cells import LONGEST_LINE, CsvDialect
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.layout import SAMPLE_LINES, usual_width
from subdisc_sql.sources.readers.records import Record, is_number
from subdisc_sql.sources.readers.request import Request

# The sniffer sees at least as many lines as are searched here for quotes.
SNIFFED_LINES = 4_000
# The comma comes last and loses a full tie, as it also stands in numbers and sentences.
_DELIMITERS = ("\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": ""}
_SNIFF = """SELECT Quote, Escape FROM sniff_csv(:path, delim=:delimiter, comment='', header=false,
    all_varchar=true, null_padding=true, compression='none', sample_size=4096,
    max_line_size=:longest, buffer_size=4 * :longest)"""


def find_dialect(file: File, lines: Sequence[str], request: Request) -> CsvDialect:
    """What the options leave open of the quoting is for one call of DuckDB's sniffer to tell."""
    is_tsv = request.options.get("file_format") == "tsv"
    delimiter = _given("delimiter", request) or ("\t" if is_tsv else None)
    delimiter = delimiter or _find_delimiter(lines[:SAMPLE_LINES], file, request)
    quote, escape, text = _given("quote", request), _given("escape", request), "".join(lines)
    opens_quotes = any(x in f"\n{text}" for x in ('\n"', f'{delimiter}"', f'{delimiter} "'))
    if quote is None and opens_quotes and not is_padded(text, delimiter):
        query = sql(_SNIFF, path=file.pattern, delimiter=literal(delimiter), longest=LONGEST_LINE)
        try:
            [(found_quote, found_escape)] = request.engine.rows(query)
        except InputError as error:
            raise unclosed_quote("A line", file) from error
        # A file that quotes its first name uses quotes, even if a later one is not closed.
        quotes_names = re.match(f'"[^"\n]*"({re.escape(delimiter)}|\n)', text)
        is_plain = len(found_quote) != 1 or _joins_whole_rows(lines, delimiter, file)
        quote = "" if is_plain and not quotes_names else '"'
        escape = escape or ("\\" if found_escape == "\\" and '\\"' in text else None)
    quote = '"' if quote is None else quote
    return CsvDialect(delimiter, quote, quote and (escape or quote))


def is_padded(text: str, delimiter: str) -> bool:
    """Whether runs of spaces stand between fields, or before their quotes."""
    return delimiter == " " or bool(re.search(re.escape(delimiter) + '  +"[^"]*"', text))


def _joins_whole_rows(lines: Sequence[str], delimiter: str, file: File) -> bool:
    """Whether a stray quote would make one field of lines that each have all their fields."""
    if not all(line.count(delimiter) == lines[0].count(delimiter) > 0 for line in lines):
        return False
    return any(row.end - row.start > 2 for row in records(lines, CsvDialect(delimiter), file))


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
    """The candidate that splits the most lines alike, and of several the one that frees numbers.

    DuckDB's sniffer favours the most fields, and so splits `Lee, Ann;1,5` at its commas.
    """

    def rows(delimiter: str) -> list[Record]:
        return [record for record in records(lines, CsvDialect(delimiter), file) if record.filled]

    def agreement(delimiter: str) -> float:
        found = rows(delimiter)
        width, widths = usual_width(found), [len(record.fields) for record in found]
        # Rows that leave off their last fields agree with the header too, if a little less.
        header = next((each for each in widths if each >= width), 0)
        others = sum(1 < each <= header and each != width for each in widths)
        return (widths.count(width) + 0.999 * others) / len(found) if width > 1 else 0

    def numeric_share(delimiter: str) -> float:
        return fmean(is_number(text) for record in rows(delimiter) for text in record.fields)

    text = "".join(lines)
    candidates = [each for each in _DELIMITERS if each in text]
    agreements = {each: candidates == [","] or agreement(each) for each in candidates}
    if best := max(agreements.values(), default=0):
        tied = [each for each in candidates if agreements[each] == best]
        return max(tied, key=numeric_share) if tied[1:] else tied[0]
    spaced = [record.fields for record in rows(" ")]
    if not request.tidies or len(spaced) < 3 or len({*map(len, spaced)}) > 1:
        return ","
    # Spaces separate fields only if they give a column of numbers after the first.
    _, *columns = zip(*spaced[1:], strict=True)
    return " " if any(all(map(is_number, column)) for column in columns) else ","


def records(
    lines: Iterable[str], dialect: CsvDialect, file: File, start: int = 0, *, strict: bool = False
) -> Iterator[Record]:
    """The records in lines that have `start` lines above them."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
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
        raise unclosed_quote(f"Line {line + 1:,}", file) from error


def unclosed_quote(line: str, file: File) -> InputError:
    return InputError(
        f"{line} of {file.title} has a quote that is not closed where its field ends, or within "
        f'{LONGEST_LINE // 10**6} MB. Inside quotes, write " as "", or set --quote or --escape.'
    )
