"""All that a command prints: results on stdout; notes, progress and the SQL trace on stderr."""

import json
import logging
import math
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import typer

from subdisc_sql.columns import Skipped, skipped_sentences
from subdisc_sql.errors import SubdiscError
from subdisc_sql.progress import progress_log, time_left
from subdisc_sql.report.tables import Record, Table
from subdisc_sql.report.text import (
    UNLIMITED_WIDTH,
    csv_text,
    markdown_text,
    printable,
    terminal_lines,
)
from subdisc_sql.report.view import Block
from subdisc_sql.text import without_passwords

if TYPE_CHECKING:
    from rich.live import Live


_statement_log = logging.getLogger("subdisc_sql.statements")


def note(text: str, style: str | None = None) -> None:
    """One line on stderr. `style` is a colour, used on a terminal only."""
    status_line.clear()
    sys.stdout.flush()
    colour = None if os.environ.get("NO_COLOR") else style
    typer.secho(printable(without_passwords(text)), err=True, fg=colour)


def note_skipped(skipped: Iterable[Skipped]) -> None:
    for sentence in skipped_sentences(skipped):
        _note_wrapped(sentence)


def _note_wrapped(text: str, style: str | None = None) -> None:
    """A remark on a result is as wide as the result, and is not broken inside a word."""
    safe = printable(without_passwords(text))
    for line in textwrap.wrap(safe, page_width(), break_long_words=False, break_on_hyphens=False):
        note(line, style)


def trace_sql() -> None:
    _statement_log.setLevel(logging.DEBUG)


class StatusLine(logging.Handler):
    """Shows the library's logs. Progress is a line that vanishes, on a terminal only."""

    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._step, self._start = "", time.monotonic()

    def __enter__(self) -> None:
        self._start = time.monotonic()
        progress_log.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
        for log in (progress_log, _statement_log):
            log.addHandler(self)

    def __exit__(self, *_: object) -> None:
        self.clear()
        for log in (progress_log, _statement_log):
            log.removeHandler(self)
            log.setLevel(logging.NOTSET)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == _statement_log.name:
            note(f"{record.getMessage()};")
        elif record.levelno >= logging.WARNING:
            note(record.getMessage(), style="yellow")
        elif not _statement_log.isEnabledFor(logging.DEBUG):
            self._show(printable(without_passwords(record.getMessage())))

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _show(self, message: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        self._step = message
        if self._live is None:
            spinner = Spinner("dots", style="green")

            def line() -> Spinner:
                spinner.update(text=Text.assemble(self._step, (self._times(), "dim")))
                return spinner

            self._live = Live(
                get_renderable=line,
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def _times(self) -> str:
        spent, left = time.monotonic() - self._start, time_left()
        times = [f"{_duration(spent)} so far"] if spent >= 1 else []
        times += [f"about {_duration(math.ceil(left[0]))} left for {left[1]}"] if left else []
        return f" ({', '.join(times)})" if times else ""


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{int(seconds)} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


status_line = StatusLine()


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


def print_result(
    result: Any, output_format: Format, details: bool = False, sheet: Table | None = None
) -> None:
    """Print a result that has a view, then its notes. CSV shows its records, or else `sheet`."""
    view = result.view()
    if output_format is Format.JSON:
        print_json(result.to_dict())
    elif output_format is Format.CSV:
        print_csv(sheet or Table.of_records(result.to_records(), view.csv_keys))
    else:
        print_blocks(view.blocks(details), output_format)
    if output_format in (Format.JSON, Format.CSV) and view.is_empty:
        note(" ".join(view.sentences()))
    elif output_format is Format.CSV and not sheet and view.beyond_csv:
        note(view.beyond_csv)
    note_skipped(view.skipped)
    for text in view.notes:
        _note_wrapped(text, style="yellow")


def print_blocks(blocks: Iterable[Block], output_format: Format) -> None:
    """Paragraphs and tables, as Markdown or for a terminal. Styles show on a terminal only."""
    if output_format is Format.MARKDOWN:
        print_verbatim(markdown_text(blocks).removesuffix("\n"))
        return
    status_line.clear()
    for line, style in terminal_lines(blocks, page_width()):
        typer.secho(line, bold=style == "bold" or None, dim=style == "dim" or None)


def print_csv(table: Table) -> None:
    print_verbatim(csv_text(table, for_terminal=sys.stdout.isatty()).removesuffix("\n"))


def print_json(document: Record) -> None:
    from subdisc_sql.results.serialise import to_json

    print_verbatim(json.dumps(to_json(document), indent=2))


def print_verbatim(text: str) -> None:
    """Exact for a pipe or a file. A terminal gets control characters spelled out."""
    status_line.clear()
    print("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)


def page_width() -> int:
    """Into a pipe or a file no line is wrapped, unless COLUMNS asks for it."""
    wraps = sys.stdout.isatty() or "COLUMNS" in os.environ
    return shutil.get_terminal_size().columns if wraps else UNLIMITED_WIDTH


@contextmanager
def persisting(
    result: Any, store: str | None, report: str | None = None, view: Any = None
) -> Iterator[str | None]:
    """Save the result, let the block print it, and only then raise what went wrong in saving.

    Saving comes first so that the output can name the run, and a closed pipe loses nothing.
    Yields the run's name if it is in the store. The report shows the `view`, if one is given.
    """
    failures: list[Exception] = []
    name = None
    if store is not None:
        with _postponed(failures):
            name = result.save(store).name
    has_report = False
    if report is not None:
        from subdisc_sql.report.html import write_report

        with _postponed(failures):
            write_report(view or result, report)
            has_report = True
    yield name
    if has_report:
        note(f"Wrote the report to {report}.")
    if failures:
        raise failures[0]


def deliver(
    result: Any, output_format: Format, details: bool, store: str | None, report: str | None
) -> None:
    """Store a result, write its report, print it, and say where it went."""
    with persisting(result, store, report) as name:
        print_result(result, output_format, details)
        note_stored(name, store)


def note_stored(name: str | None, store: str | None) -> None:
    if name is not None:
        note(f"Stored as run {name!r} in {store}.")


@contextmanager
def _postponed(failures: list[Exception]) -> Iterator[None]:
    try:
        yield
    except (SubdiscError, OSError) as error:
        failures.append(error)
