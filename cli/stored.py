"""The commands that read stored runs: `runs`, `show` and `report`."""

from dataclasses import asdict
from typing import Annotated

import typer

import subdisc_sql as sd
from subdisc_sql.report.tables import Field, Record, Table, whole
from subdisc_sql.text import counted

from . import flags
from .output import (
    Format,
    note,
    page_width,
    print_blocks,
    print_csv,
    print_json,
    print_result,
)

_FIELDS = (
    Field("name", "Run"),
    Field("created_at", "When"),
    Field("kind", "Kind"),
    Field("method", "Method"),
    Field("target", "Target"),
    Field("source", "Source"),
    Field("rows", "Rows", whole),
    Field("n_rules", "Rules", whole),
)
_WIDE = 130
_ONLY_IF_WIDE = ("target", "source")


def runs(
    store: flags.Store = flags.DEFAULT_STORE, output_format: flags.OutputFormat = Format.TABLE
) -> None:
    """List the runs in a store, newest first.

    Example: subdisc runs --store rules.duckdb

    Common: --store --format
    """
    records = [asdict(each) for each in sd.runs(store)]
    if output_format is Format.JSON:
        print_json({"runs": records})
    elif output_format is Format.CSV:
        print_csv(Table([Field("run_id", ""), *_FIELDS], records))
    elif records:
        is_narrow = output_format is Format.TABLE and page_width() < _WIDE
        fields = [each for each in _FIELDS if not (is_narrow and each.key in _ONLY_IF_WIDE)]
        print_blocks([Table(fields, list(map(_for_reading, records)))], output_format)
    if not records:
        note(f"There are no runs in {store}. Make one with subdisc mine.")


def _for_reading(record: Record) -> Record:
    return {**record, "created_at": f"{record['created_at'].astimezone():%Y-%m-%d %H:%M}"}


def show(
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: flags.Details = False,
) -> None:
    """Print the rules of a stored run.

    Example: subdisc show --run churn --details

    Common: --run --details --format
    """
    print_result(sd.load(store, run), output_format, details)


_Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=flags.report_path,
        help="The HTML file to write.",
        rich_help_panel=flags.OUTPUT_PANEL,
    ),
]
_Charts = Annotated[
    str | None,
    flags.option("--charts", "FOLDER", "Also save every chart there, as PNG and SVG."),
]


def report(
    output: _Output,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    charts: _Charts = None,
) -> None:
    """Write a stored run, check, evaluation or audit as one HTML file that works offline.

    Example: subdisc report --run churn --output churn.html

    Common: --output --run
    """
    from subdisc_sql.api import load_view
    from subdisc_sql.report.html import write_report
    from subdisc_sql.report.plots import save_charts

    view = load_view(store, run)
    write_report(view, output)
    note(f"Wrote the report to {output}.")
    if charts is not None:
        names = save_charts(view, charts)
        note(f"Wrote {counted(len(names), 'chart')} to {charts}, as PNG and SVG.")
