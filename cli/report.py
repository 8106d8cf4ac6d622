"""`subdisc report`."""

from pathlib import Path
from typing import Annotated

import typer

from subdisc_sql.text import counted

from . import flags
from .messages import note

_Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        dir_okay=False,
        callback=flags.report_path,
        help="The HTML file to write.",
        rich_help_panel=flags.OUTPUT_PANEL,
    ),
]
_Charts = Annotated[
    Path | None,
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
    """
    from subdisc_sql.report.html import write_report
    from subdisc_sql.report.plots import save_charts
    from subdisc_sql.report.stored import load_reportable

    result = load_reportable(store, run)
    write_report(result, output)
    note(f"Wrote the report to {output}.")
    if charts is not None:
        names = save_charts(result, charts)
        note(f"Wrote {counted(len(names), 'chart')} to {charts}, as PNG and SVG.")
