"""How to reach and read a source."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, TypedDict, cast

from subdisc_sql.errors import unknown
from subdisc_sql.model.declarations import Option, declared

_database = partial(Option, "Databases")
_columns = partial(Option, "Columns")
_related = partial(Option, "Related tables")
_file = partial(Option, "Reading files")


# fmt: off
class SourceOptions(TypedDict, total=False):
    """Keyword arguments that every function with a source takes. None means the default.

    The engine or reader that uses one checks its value.
    """

    add: Annotated[Sequence[str] | None, _columns(
        "NAME=SQL", 'Add a column of your own, such as "margin = price - cost".',
    )]
    only: Annotated[Sequence[str] | None, _columns("COL", "Use no other columns than these.")]
    order: Annotated[Sequence[str] | None, _columns(
        "COL:A,B", 'The order of a column\'s categories, such as "size: S, M, L".',
    )]
    time_zone: Annotated[str | None, _columns(
        "NAME", "The zone, such as Europe/Paris, for the hour, weekday and month of an instant.",
        shown="UTC",
    )]
    related: Annotated[Sequence[Any] | None, _related(
        "SOURCE", "Another table of the database, or a file, to join. NAME=SOURCE renames it.",
    )]
    join: Annotated[Sequence[str] | None, _related(
        "A.X=B.Y", 'A join, such as "orders.buyer = customers.id".', shown="by keys and names",
    )]
    as_of: Annotated[Any, _related(
        "WHEN", "Count only related rows from before this date, day number or column.",
    )]
    time_column: Annotated[Sequence[str] | None, _related(
        "TABLE.COL", "When a related table's rows happened.", shown="its only time",
    )]
    relationships: Annotated[Any, _related(None, "A run's joins, from its read_options.")]
    table: Annotated[str | None, _database("NAME", "The table or view to read from a database.")]
    query: Annotated[str | None, _database(
        "SQL", "A SELECT to read in place of a table or file, which it may call by any name.",
    )]
    connection: Annotated[Any, _database(None, "An open connection; the source is its table.")]
    scratch_schema: Annotated[str | None, _database(
        "NAME", "A schema for working tables, where temporary ones are not allowed.",
    )]
    threads: Annotated[int | None, _database(
        "N", "How many threads the engine may use.", shown="all cores",
    )]
    memory_limit: Annotated[str | None, _database(
        "SIZE", "How much memory the engine may use, such as 2GB.",
    )]
    file_format: Annotated[str | None, _file(
        "NAME", "Such as csv, parquet, jsonl, xlsx or spss, if the name does not tell.",
    )]
    delimiter: Annotated[str | None, _file(
        "CHAR", "The character between fields, or tab.", shown="detected",
    )]
    quote: Annotated[str | None, _file(
        "CHAR", "The character round a field that holds the delimiter, or none.", shown="detected",
    )]
    escape: Annotated[str | None, _file(
        "CHAR", "The character before a quote inside such a field.", shown="detected",
    )]
    decimal: Annotated[str | None, _file("CHAR", "The decimal mark: a point or a comma.")]
    date_format: Annotated[str | None, _file("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    first_year: Annotated[int | None, _file(
        "YEAR", "The earliest year that two digits may stand for.", shown="by the values",
    )]
    encoding: Annotated[str | None, _file(
        "NAME", "The text encoding, such as latin-1.", shown="utf-8",
    )]
    null: Annotated[Sequence[str] | None, _file("TEXT", "Text that means a missing value.")]
    text: Annotated[Sequence[str] | None, _file(
        "COL", "Read this column as labels, exactly as typed.",
    )]
    skip_rows: Annotated[int | None, _file("N", "How many lines stand above the header.")]
    header_rows: Annotated[int | None, _file(
        "N", "How many rows hold names and units; 0 if there is no header.", shown="detected",
    )]
    tidy: Annotated[bool | None, _file(
        None, "Drop footnotes, totals and units, and join labels that differ in case.",
        negatable=True, shown="on",
    )]
    sheet: Annotated[str | None, _file(
        "NAME", "A workbook's sheet, by name or from 1.", shown="the only one with cells",
    )]
    notations: Annotated[Any, _file(
        None, "How a run read each column, from its read_options. It settles what is ambiguous.",
    )]
# fmt: on


READING = declared(SourceOptions)
RELATING = ("related", "join", "as_of", "time_column", "relationships")
# For the commands that judge one table by itself.
READING_ALONE = declared(SourceOptions, omit=RELATING)
# These choose the columns of one run, and say nothing of how the source is written.
COLUMN_CHOICES = ("add", "only", "order", "time_zone")


def refuse_unknown_options(keywords: Mapping[str, Any], own: Sequence[str]) -> None:
    """Every keyword must concern the source. The function's `own` serve as suggestions."""
    for name in keywords:
        if name not in READING:
            raise unknown("option", name, [*READING, *own])


def split_options(
    keywords: Mapping[str, Any], reading: Container[str] = READING
) -> tuple[SourceOptions, dict[str, Any]]:
    """The keyword arguments that concern the source, without the unset ones, and the rest."""
    own = {key: value for key, value in keywords.items() if key in reading and value is not None}
    rest = {key: value for key, value in keywords.items() if key not in reading}
    return cast(SourceOptions, own), rest


def as_list(given: Sequence[str] | float | None) -> list[str]:
    """The values of a repeatable option, which may also be given as one text or number."""
    if given is None:
        return []
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [str(given)] if is_one else [*map(str, cast(Iterable[object], given))]


def locate_test(
    source: Any, options: SourceOptions, test: Any, test_table: str | None
) -> tuple[Any, SourceOptions]:
    """The source of the test rows, and the options that read it."""
    reading = options.copy()
    if test is None and "connection" not in reading:
        test = source
    reading.pop("table", None)
    reading.pop("query", None)
    if not isinstance(test, str | None):
        reading.pop("connection", None)
    if test_table is not None:
        reading["table"] = test_table
    return test, reading
