"""The commands on stored runs: those that read them, and those that apply them to rows."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import subdisc_sql as sd
from subdisc_sql.report.formats import whole
from subdisc_sql.report.tables import Field, Record, Table
from subdisc_sql.report.text import narrowed
from subdisc_sql.report.view import Paragraph
from subdisc_sql.sources.options import READING
from subdisc_sql.text import counted

from . import flags
from .output import (
    Format,
    deliver,
    note,
    page_width,
    print_blocks,
    print_csv,
    print_json,
    print_result,
    print_verbatim,
)

if TYPE_CHECKING:
    from subdisc_sql.commands.rows import WrittenRows

_SHOWN = 20
_FIELDS = (
    Field("name", "Run"),
    Field("created_at", "When"),
    Field("kind", "Kind"),
    Field("method", "Method"),
    Field("target", "Target"),
    Field("source", "Source"),
    Field("rows", "Rows", whole),
    Field("n_rules", "Rules", whole),
    Field("n_drivers", "Drivers", whole),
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
    drivers: Annotated[
        bool, flags.option("--drivers", None, "With --format csv: the drivers' steps, not rules.")
    ] = False,
) -> None:
    """Print the drivers and rules of a stored run.

    Example: subdisc show --run churn --details

    Example: subdisc show --format csv --drivers > steps.csv

    Common: --run --details --format
    """
    if drivers and output_format is not Format.CSV:
        raise sd.InputError("--drivers goes with --format csv. The other formats show them anyway.")
    from subdisc_sql.results.run_keys import STEP_COLUMNS

    result = sd.load(store, run)
    steps = Table.of_records(result.to_records("drivers"), STEP_COLUMNS) if drivers else None
    print_result(result, output_format, details, steps)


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
    from subdisc_sql.commands.mine import load_view
    from subdisc_sql.report.charts import save_charts
    from subdisc_sql.report.html import write_report

    view = load_view(store, run)
    write_report(view, output)
    note(f"Wrote the report to {output}.")
    if charts is not None:
        names = save_charts(view, charts)
        note(f"Wrote {counted(len(names), 'chart')} to {charts}, as PNG and SVG.")


@flags.with_flags(READING)
def predict(
    source: flags.Source,
    output: Annotated[
        str | None, flags.option("--output", "FILE", "The CSV or Parquet file to write.")
    ] = None,
    into: Annotated[
        str | None, flags.option("--into", "TABLE", "A new table in the source's database.")
    ] = None,
    replace: Annotated[
        bool, flags.option("--replace", None, "Overwrite the --into table if subdisc wrote it.")
    ] = False,
    threshold: flags.Threshold = None,
    target_class: flags.ThresholdClass = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    **options: Any,
) -> None:
    """Score a table with a stored run.

    The result has the source's columns, the predicted class or value, each class's
    probability, and the ranks of the rules that fired.

    Example: subdisc predict customers.csv --output scored.csv

    Example: subdisc predict shop.duckdb --table customers --into scored --threshold 0.3

    Common: --output --into --run --threshold --table
    """
    if (output is None) == (into is None):
        raise sd.InputError("Say where the predictions go: either --output FILE or --into TABLE.")
    result = sd.load(store, run)
    written: Any = result.predict(
        source,
        output=output,
        into=into,
        replace=replace,
        threshold=threshold,
        target_class=target_class,
        **options,
    )
    note(f"Wrote {counted(written.rows, 'row')} to {written.destination}, by run {result.name!r}.")


@flags.with_flags(READING)
def check(
    source: flags.Source,
    run: flags.RunName = None,
    by: Annotated[
        str | None,
        flags.option("--by", "COL", "Also check each value of this column, or month of a date."),
    ] = None,
    where: flags.OtherFilter = None,
    unit: Annotated[
        str | None,
        flags.option(
            "--unit",
            "COL",
            "Replaces the run's own --unit; none takes every row as independent.",
            flags.STORE_PANEL,
        ),
    ] = None,
    fail_on_break: Annotated[
        bool,
        flags.option(
            "--fail-on-break", None, f"Exit with {flags.CONDITION_MET} if a rule or driver fails."
        ),
    ] = False,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Recount a stored run's rules and drivers on new data, and say which still hold.

    Example: subdisc check this_year.csv --by signup_date

    Common: --run --by --where --fail-on-break --table --report --format
    """
    checked = sd.check(
        source, run=run, store=store, by=by, where=where, unit=unit, name=name, **options
    )
    deliver(checked, output_format, False, None if no_store else store, report)
    if fail_on_break and (checked.broken or checked.broken_drivers):
        note(str(sd.BrokenRulesError(checked)), style="yellow")
        raise typer.Exit(flags.CONDITION_MET)


def sql(
    dialect: Annotated[
        str,
        flags.option(
            "--dialect",
            "NAME",
            "The database to write for, such as duckdb, postgres or spark.",
            flags.SCORING_PANEL,
        ),
    ] = "duckdb",
    table: flags.ScoredTable = None,
    as_of: flags.ScoredAsOf = None,
    related: flags.ScoredRelated = None,
    threshold: flags.Threshold = None,
    target_class: flags.ThresholdClass = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
) -> None:
    """Print a standalone query that scores a table with a stored run.

    Example: subdisc sql --dialect postgres --table customers > score.sql

    Common: --dialect --table --run
    """
    result = sd.load(store, run)
    query = result.to_sql(
        dialect, table, threshold=threshold, target_class=target_class, as_of=as_of, related=related
    )
    print_verbatim(query)


@flags.with_flags()
def install(
    database: Annotated[
        str, typer.Argument(metavar="DATABASE", help="A DuckDB file or a database URL.")
    ],
    view: Annotated[
        str | None, flags.option("--view", "NAME", "Create a view that scores --table.")
    ] = None,
    macro: Annotated[
        str | None,
        flags.option("--macro", "NAME", "Create a DuckDB macro that scores any table."),
    ] = None,
    replace: Annotated[
        bool, flags.option("--replace", None, "Overwrite a view or macro that subdisc wrote.")
    ] = False,
    table: flags.ScoredTable = None,
    as_of: flags.ScoredAsOf = None,
    related: flags.ScoredRelated = None,
    threshold: flags.Threshold = None,
    target_class: flags.ThresholdClass = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
) -> None:
    """Put a stored run in a database, as a scoring view or a DuckDB macro.

    Example: subdisc install shop.duckdb --view churn_risk --table customers

    Example: subdisc install shop.duckdb --macro churn_risk

    Common: --view --macro --table --run
    """
    name = view or macro
    if not name or (view and macro):
        raise sd.InputError("Say what to create: either --view NAME or --macro NAME.")
    result = sd.load(store, run)
    result.install(
        database,
        name,
        table=table,
        macro=bool(macro),
        replace=replace,
        threshold=threshold,
        target_class=target_class,
        as_of=as_of,
        related=related,
    )
    note(
        f"Installed run {result.name!r} in {database} as the {'macro' if macro else 'view'} {name}."
    )
    note(f"Try: SELECT * FROM {name}" + ("('your_table')" if macro else ""))


@flags.with_flags(READING)
def rows(
    source: flags.Source,
    rank: Annotated[int, flags.option("--rank", "N", "The rule's number.", flags.STORE_PANEL)],
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    where: flags.OtherFilter = None,
    output: Annotated[
        str | None, flags.option("--output", "FILE", "A CSV, Parquet or JSON Lines file to write.")
    ] = None,
    limit: Annotated[
        int | None,
        flags.option("--limit", "N", f"The most rows. Default: {_SHOWN} in a table, else all."),
    ] = None,
    output_format: flags.OutputFormat = Format.TABLE,
    **options: Any,
) -> None:
    """Show or write the rows behind a stored rule.

    Example: subdisc rows churn.csv --rank 1 --output at_risk.csv

    Common: --rank --run --output --limit --only --table --format
    """
    options |= {"run": run, "store": store, "where": where}
    if output is not None:
        written = sd.rows(source, rank, output=output, limit=limit, **options)
        if output_format is Format.JSON:
            print_json({**_described(written), "output": written.destination})
        note(f"Wrote {counted(written.rows, 'row')} of rule {rank} to {written.destination}.")
        return
    if limit is None and output_format in (Format.TABLE, Format.MARKDOWN):
        limit = _SHOWN
    # Through a file, values of every engine and type are written as `--output` writes them.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv" if output_format is Format.CSV else "rows.jsonl")
        written = sd.rows(source, rank, output=path, limit=limit, **options)
        with path.open(encoding="utf-8", newline="\n") as lines:
            if output_format is Format.CSV:
                for line in lines:
                    print_verbatim(line.removesuffix("\n"))
            else:
                _print_records(written, [json.loads(line) for line in lines], output_format)


def _described(written: "WrittenRows") -> dict[str, Any]:
    run, rule = written.run, written.rule
    figures = {"rank": rule.rank, "text": rule.text, "predicate": rule.predicate}
    return {"run": run.name or run.run_id, **figures, "size": written.size}


def _print_records(
    written: "WrittenRows", records: list[dict[str, Any]], output_format: Format
) -> None:
    if output_format is Format.JSON:
        print_json({**_described(written), "rows": records})
        return
    rule = written.rule
    heading = f"Rule {rule.rank}, {rule.brief}: {counted(written.size, 'row')}"
    cells = [{key: _cell(value) for key, value in record.items()} for record in records]
    table = shown = Table.of_records(cells)
    if output_format is Format.TABLE:
        needed = [written.run.subject, *(each.column for each in rule.conditions)]
        shown = narrowed(table, page_width(), needed)
    print_blocks([Paragraph([heading], "bold"), shown], output_format)
    if hidden := len(table.fields) - len(shown.fields):
        note(f"There is no room for {counted(hidden, 'more column')}. Choose some with --only.")
    if written.size > written.rows:
        note(f"These are the first {written.rows:,}. For all, use --output FILE or --format csv.")


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
