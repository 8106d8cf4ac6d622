"""What the user is told about the columns of a text file: what changed, and what looks wrong."""

import re
import shlex
from collections.abc import Iterator, Sequence

from subdisc_sql.model.messages import Message
from subdisc_sql.sources.notations import ABOVE
from subdisc_sql.sources.readers.cells import BOUND, Shape
from subdisc_sql.sources.readers.numbers import NUMBER_SHAPES, number_in, padded_fractions
from subdisc_sql.sources.readers.records import is_number, is_year
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.text_columns import (
    ABSENT,
    TextColumn,
    having,
    lacking,
    shapes,
    spellings,
)
from subdisc_sql.sources.readers.totals import kept_totals
from subdisc_sql.text import listed, shown

_MOST_DOUBTS = 10
_KEEP_AS_TEXT = "--text keeps a column as it is."


def changes(columns: Sequence[TextColumn]) -> list[Message]:
    """One note for each thing that typing does to the cells, with the columns that it concerns."""
    names: dict[tuple[str, str | None], list[str]] = {}
    for each in columns:
        for change in _changes(each):
            names.setdefault(change, []).append(each.name)
    return [Message(f"{fact} in {listed(x)}.", advice) for (fact, advice), x in names.items()]


def _changes(column: TextColumn) -> Iterator[tuple[str, str | None]]:
    notation = column.notation
    if any(group.untidy for group in column.groups):
        yield "Tidied the spaces or accents of values", None
    named = spellings(having(column.groups, {Shape.NULL}))
    if signs := [text for text in notation.missing if text not in named]:
        yield f"Read {listed(signs)} as missing", None
    if notation.date_format:
        yield f"Read dates as {notation.date_format}", None
    if first := notation.first_year:
        yield f"Read years of two digits as {first} to {first + 99}", "--first-year sets the first."
    if notation.type_name in ("TIME", "INTERVAL") and not column.wanted:
        yield "Read values with colons as times or durations", None
    if (notation.structure or notation.type_name == "VARCHAR[]") and not column.wanted:
        yield "Read lists or objects from text", _KEEP_AS_TEXT
    if notation.is_number:
        yield from _number_changes(column)
    elif joined := [(old, new) for old, new in notation.spellings.items() if "\r" not in new]:
        example = f"{shown(joined[0][0])} as {shown(joined[0][1])}"
        yield f"Joined labels that differ only in case, such as {example},", _KEEP_AS_TEXT


def _number_changes(column: TextColumn) -> Iterator[tuple[str, str | None]]:
    notation, numbers = column.notation, having(column.groups, NUMBER_SHAPES)
    if column.position in column.table.strings:
        yield "Read numbers that are stored as text", _KEEP_AS_TEXT
    if notation.decimal == "," and notation.type_name == "DOUBLE":
        yield "Read a comma as the decimal mark", None
    if notation.is_grouped:
        yield "Removed thousands separators", None
    if notation.type_name == "DOUBLE" and Shape.HUGE in shapes(numbers):
        yield "Rounded very large integers that stand among fractions", None
    if notation.unit:
        yield f"Dropped {shown(notation.unit)} from the numbers", None
    if notation.spellings:
        yield f"Read {listed(notation.spellings)} as 0", None
    dresses = {x.dress.replace(notation.unit, "").strip(): x for x in numbers if "#" in x.dress}
    for dress, group in dresses.items():
        if dress[0] in "<>≤≥" or dress[0].isalpha() or dress[-1] == "+":
            yield f"Read {shown(group.example)} as the nearest number it allows", _KEEP_AS_TEXT
        elif dress[0] == "(" or dress[-1] == "-":
            yield f"Read {'brackets' if dress[0] == '(' else 'a last -'} as a minus sign", None
        elif dress[-1] != "#":
            yield f"Dropped flags such as {shown(dress.partition('#')[2].strip())}", None
    mark = notation.decimal or "."
    texts = spellings(numbers) if notation.missing_numbers else ()
    if spelled := sorted(x for x in texts if number_in(x, mark) in notation.missing_numbers):
        yield f"Read {listed(spelled)} as missing, like --null,", None


def doubts(
    columns: Sequence[TextColumn], objections: list[Message], request: Request
) -> list[Message]:
    """What was left as it is, but looks like a mistake."""
    found = [*objections, *(doubt for each in columns for doubt in _column_doubts(each, request))]
    if others := len(found[_MOST_DOUBTS:]):
        found[_MOST_DOUBTS:] = [Message(f"The like holds in {others:,} more cases.")]
    names = [each.name for each in columns if each.notation.is_number]
    numbers = [name for name in names if is_number(name) and not is_year(name)]
    if 2 * len(numbers) > len(names) and request.options.get("header_rows") is None:
        fact = f"The first row is taken as the header, though it holds {shown(numbers[0])}."
        found.append(Message(fact, "If it is data, give --header-rows 0."))
    return [*found, *_markers_kept(columns)]


def _column_doubts(column: TextColumn, request: Request) -> Iterator[Message]:
    if not request.tidies:
        return
    if column.table.is_sheet:
        yield from kept_totals(column.name, column.groups)
    if not column.notation.is_number or column.wanted or column.position in column.table.numbers:
        return
    values = lacking(column.groups, ABSENT)
    texts, is_settled = spellings(values), column.notation.decimal or request.options.get("decimal")
    if twins := [
        f"{x.rstrip('0')} and {x}" for x in padded_fractions(values) if x.rstrip("0") in texts
    ]:
        fact = f"In column {column.name!r}, {'; '.join(twins[:5])} are one number."
        yield Message(fact, f"If they are codes, give --text {shlex.quote(column.name)}")
    largest = max((x.largest for x in values if not re.match(BOUND, x.dress)), default=0)
    for group in (x for x in values if re.match(ABOVE, x.dress) and x.largest + 1 < largest):
        fact = (
            f"In column {column.name!r}, {shown(group.example)} may lie above or below {largest:g}."
        )
        yield Message.warning(f"{fact} A rule that cuts between the two counts it as below.")
    if column.is_mark_assumed and not is_settled and len(texts) > 12:
        example = having(values, {Shape.EITHER_POINT})[0].example
        fact = f"In column {column.name!r}, {shown(example)} is read with a decimal point."
        yield Message(fact, "If points separate thousands, give --decimal ,")


def _markers_kept(columns: Sequence[TextColumn]) -> Iterator[Message]:
    """R writes NA in every column, but among words it may also be Namibia."""
    markers = {each: spellings(having(each.groups, {Shape.MARKER})) for each in columns}
    labelled = [x for x in columns if x.notation.type_name == "VARCHAR" and not x.wanted]
    for text in sorted({text for x in columns if x.notation.is_number for text in markers[x]}):
        if names := [each.name for each in labelled if text in markers[each]]:
            fact = f"{shown(text)} is missing among numbers, but a label in {listed(names)}."
            yield Message(fact, f"If it means missing there too, add --null {shlex.quote(text)}")


def how_to_load(columns: Sequence[TextColumn]) -> Iterator[Message]:
    """What a reader of the file must do for the rules' SQL to count the same rows."""
    table = columns[0].table
    as_text = [each.name for each in columns if _is_easily_misread(each)]
    steps = [f"load {listed(as_text)} as text"] if as_text else []
    is_renamed = any(each.name != table.names[each.position] for each in columns)
    if is_renamed or table.read_options.keys() & {"tidy", "skip_rows", "header_rows"}:
        steps.append("give it the rows and column names that were read")
    if steps:
        yield Message.hint(
            f"To count a rule's SQL predicate on {table.title} yourself, {' and '.join(steps)}."
        )


def _is_easily_misread(column: TextColumn) -> bool:
    """Whether a reader that guesses types could take 1.234, 01/02/24 or 3.10 for another value."""
    notation, found = column.notation, shapes(lacking(column.groups, ABSENT))
    if notation.type_name == "VARCHAR":
        return bool(found) and found <= NUMBER_SHAPES
    has_month_first = (notation.date_format or "").startswith("%m")
    return bool(
        notation.first_year
        or has_month_first
        or (notation.decimal == "," and Shape.EITHER_POINT in found)
    )
