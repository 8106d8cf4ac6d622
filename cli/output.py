"""All that goes to stdout: a result as a table, JSON, CSV or Markdown."""

import csv
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import typer

from subdisc_sql.report.tables import Field, Record
from subdisc_sql.text import spreadsheet_text

from .messages import status_line
from .text import markdown_text, printable

_UNLIMITED_WIDTH = 100_000


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


def page_width() -> int:
    """Into a pipe or a file no line is wrapped, unless COLUMNS asks for it."""
    wraps = sys.stdout.isatty() or "COLUMNS" in os.environ
    return shutil.get_terminal_size().columns if wraps else _UNLIMITED_WIDTH


def print_text(text: str, output_format: Format, style: str | None = None) -> None:
    """A paragraph or heading, followed by a blank line. JSON and CSV have no place for it."""
    print_sentences([text], output_format, style)


def print_sentences(
    sentences: Sequence[str], output_format: Format, style: str | None = None
) -> None:
    """A paragraph in which, in a terminal, each sentence starts a line."""
    if output_format is Format.MARKDOWN:
        shown = markdown_text(" ".join(sentences))
        print_verbatim(f"**{shown}**\n" if style == "bold" else f"{shown}\n")
    elif output_format is Format.TABLE:
        for sentence in sentences:
            for line in textwrap.wrap(printable(sentence), page_width(), break_on_hyphens=False):
                print_styled(line, style)
        print()


def print_styled(line: str, style: str | None) -> None:
    """One line of printable text. The style, `bold` or `dim`, shows on a terminal only."""
    status_line.clear()
    typer.secho(line, bold=style == "bold" or None, dim=style == "dim" or None)


def print_verbatim(text: str) -> None:
    """Exact for a pipe or a file. A terminal gets control characters spelled out."""
    status_line.clear()
    print("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)


def print_json(document: Record) -> None:
    from subdisc_sql.rules.plain import plain

    print_verbatim(json.dumps(plain(document), indent=2))


def print_table(fields: Sequence[Field], records: Sequence[Record], output_format: Format) -> None:
    """CSV has the keys as headings and the values unrounded; the others are for reading."""
    if output_format is Format.CSV:
        print_csv([field.key for field in fields], records)
    elif output_format is Format.MARKDOWN:
        _print_markdown(fields, records)
    else:
        _print_aligned(fields, records)


def print_csv(keys: Sequence[str], records: Sequence[Record]) -> None:
    status_line.clear()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, keys))
    writer.writerows([_csv_cell(record.get(key)) for key in keys] for record in records)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    return spreadsheet_text(printable(value) if sys.stdout.isatty() else value)


def _print_markdown(fields: Sequence[Field], records: Sequence[Record]) -> None:
    rows = [
        [markdown_text(field.heading) for field in fields],
        ["---:" if field.figure else "---" for field in fields],
        *([markdown_text(field.text(record)) for field in fields] for record in records),
    ]
    print_verbatim("".join(f"| {' | '.join(cells)} |\n" for cells in rows))


def _print_aligned(fields: Sequence[Field], records: Sequence[Record]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for field in fields:
        table.add_column(
            printable(field.heading), justify="right" if field.figure else "left", overflow="fold"
        )
    for record in records:
        table.add_row(*(printable(field.text(record)) for field in fields))
    status_line.clear()
    Console(width=page_width(), markup=False, emoji=False, highlight=False).print(table)
    print()
