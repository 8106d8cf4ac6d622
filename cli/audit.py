"""`subdisc audit` and `subdisc protect`."""

import textwrap
from typing import Annotated, Any

import typer

import subdisc_sql as sd
from subdisc_sql.methods.auditing.options import AIM_PANEL, AUDITING, PROTECTING, SUBJECT_PANEL
from subdisc_sql.report.tables import Table
from subdisc_sql.sources.options import READING_ALONE
from subdisc_sql.text import counted

from . import flags
from .output import Format, note, note_stored, persisting, print_result, print_verbatim


@flags.with_flags(AUDITING, READING_ALONE)
def audit(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="The release: a file, folder or database URL. Several are also audited joined.",
            show_default=False,
        ),
    ],
    sensitive: Annotated[
        list[str],
        flags.option(
            "--sensitive", "COL", "A column that must stay private. Repeatable.", SUBJECT_PANEL
        ),
    ],
    original: Annotated[
        str | None,
        flags.option(
            "--original",
            "FILE",
            "The file or table of true values, if the release lacks them or is synthetic.",
            SUBJECT_PANEL,
        ),
    ] = None,
    control: Annotated[
        str | None,
        flags.option(
            "--control",
            "FILE",
            "Real rows that had no part in a synthetic release, to compare --original with.",
            SUBJECT_PANEL,
        ),
    ] = None,
    exposed: Annotated[
        str | None,
        flags.option("--exposed", "FILE", "Write the rows that the rules infer correctly."),
    ] = None,
    fail_on_leak: Annotated[
        bool,
        flags.option(
            "--fail-on-leak", None, f"Exit with {flags.CONDITION_MET} if there is a leak."
        ),
    ] = False,
    fail_unless_clear: Annotated[
        bool,
        flags.option(
            "--fail-unless-clear",
            None,
            f"Exit with {flags.CONDITION_MET} if there is a leak, or one cannot be ruled out.",
        ),
    ] = False,
    details: Annotated[
        bool, flags.option("--details", None, "Show each rule learner's accuracy and simplicity.")
    ] = False,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Find the simple rules by which a reader of a release could infer a private column.

    Example: subdisc audit census.csv --sensitive AGI --suggest

    Example: subdisc audit release.csv --sensitive diagnosis --original full.csv --key id

    Example: subdisc audit fake.csv --sensitive income --original real.csv --control rest.csv

    Common: --sensitive --quasi --ignore --suggest --original --fail-unless-clear --report --format
    """
    from subdisc_sql.report.audit import AuditView

    result = sd.audit(
        source, sensitive, original=original, control=control, exposed=exposed, name=name, **options
    )
    view = AuditView(result, details)
    with persisting(result, None if no_store else store, report, view) as stored:
        models = Table.of_records(result.to_dict()["models"]).only(*result.view().csv_keys)
        print_result(result, output_format, details, sheet=models)
        if output_format is Format.CSV:
            note(result.verdict[0])
        if result.exposed_rows is not None:
            rows = counted(result.exposed_rows, "exposed row")
            note(f"Wrote {rows}. That file is as private as the sensitive column.")
        note_stored(stored, store)
    if (fail_on_leak and result.leak) or (fail_unless_clear and result.status != "clear"):
        raise typer.Exit(flags.CONDITION_MET)


@flags.with_flags(PROTECTING, READING_ALONE)
def protect(
    source: flags.Source,
    output: Annotated[
        str,
        flags.option(
            "--output", "FILE", "The .csv, .tsv, .parquet or .jsonl file to write.", AIM_PANEL
        ),
    ],
    sensitive: Annotated[
        list[str] | None,
        flags.option(
            "--sensitive", "COL", "A column that must stay private. Repeatable.", AIM_PANEL
        ),
    ] = None,
    output_format: flags.OutputFormat = Format.TABLE,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Write a release that passes the audit, by widening, merging and blanking values.

    Example: subdisc protect people.csv --sensitive income --output safe.csv

    Example: subdisc protect people.csv --sensitive income --output safe.csv --quasi age --min-k 10

    Example: subdisc protect april.csv --recipe march.json --output safe.csv

    Common: --sensitive --output --drop-sensitive --quasi --min-k --keep --ignore --report
    """
    result = sd.protect(source, sensitive or (), output, **options)
    with persisting(result, None, report):
        print_result(result, output_format, sheet=Table.of_records(result.to_dict()["changes"]))
        if output_format is Format.TABLE:
            print_verbatim(f"\n-- The same change as SQL, for a view\n{result.sql}")
        elif output_format is Format.MARKDOWN:
            print_verbatim("\n" + textwrap.indent(result.sql, "    "))
