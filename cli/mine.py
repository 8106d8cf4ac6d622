"""The commands that find and judge rules: `mine`, `measure`, `compare` and others."""

import shlex
from typing import Annotated, Any

import typer

import subdisc_sql as sd
from subdisc_sql.model.options import COMPARING, DESCRIBING, EVALUATING, MEASURING, MINING
from subdisc_sql.sources.options import READING

from . import flags
from .output import Format, deliver, note, note_stored, persisting, print_result

_RULES_PANEL = "Rules"
_AFTER_HELP = "A second file with the later rows, in place of --before and --after."


@flags.with_flags(MINING, READING)
def mine(
    source: flags.Source,
    within: Annotated[
        int | None,
        flags.option(
            "--within",
            "RANK",
            "Mine inside this rule of --run, by default for that run's target.",
            flags.STORE_PANEL,
        ),
    ] = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: flags.Details = False,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Find the segments in which an outcome is common, a number high, or an effect different.

    Example: subdisc mine churn.csv --target churned --target-class yes

    Example: subdisc mine shop.duckdb --table orders --target amount --holdout 0.3

    Example: subdisc mine trial.csv --target converted --treatment "variant = 'B'"

    Common: --target --target-class --treatment --direction --where --ignore --only --top --depth
    --holdout --table --report --format --name
    """
    result = sd.mine(source, name=name, within=within, run=run, store=store, **options)
    with persisting(result, None if no_store else store, report) as stored_name:
        print_result(result, output_format, details)
    if stored_name and output_format is Format.TABLE:
        note_stored(stored_name, store)
        _note_next_step(result, store)


@flags.with_flags(MEASURING, READING)
def measure(
    source: flags.Source,
    rule: Annotated[
        list[str] | None,
        flags.option(
            "--rule", "CONDITION", "A rule, in SQL or as printed. Repeatable.", _RULES_PANEL
        ),
    ] = None,
    rules: Annotated[
        str | None,
        flags.option("--rules", "FILE", "A file with a rule on each line.", _RULES_PANEL),
    ] = None,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: flags.Details = False,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Give your own rules the figures that mined ones get, and store them as a run.

    Example: subdisc measure churn.csv --target churned --rule "plan = basic AND 30 < age <= 45"

    Common: --rule --rules --target --target-class --where --table --report --format --name
    """
    result = sd.measure(source, rule, rules=rules, name=name, store=store, **options)
    deliver(result, output_format, details, None if no_store else store, report)


@flags.with_flags(COMPARING, READING)
def compare(
    source: flags.Source,
    after_source: Annotated[
        str | None, typer.Argument(metavar="[AFTER]", help=_AFTER_HELP, show_default=False)
    ] = None,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: Annotated[
        bool, flags.option("--details", None, "Show each segment's rows, shares and p-value.")
    ] = False,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Say when a metric moved, and which segments account for the change.

    Example: subdisc compare orders.parquet --metric "sum(revenue)" --over ordered_at

    Example: subdisc compare shop.csv --metric "sum(sales)" --before "week = 1" --after "week = 2"

    Example: subdisc compare march.csv april.csv --metric "avg(churned)"

    Common: --metric --over --before --after --where --ignore --top --table --report --format
    """
    result = sd.compare(source, after_source, name=name, **options)
    deliver(result, output_format, details, None if no_store else store, report)


@flags.with_flags(EVALUATING, READING)
def evaluate(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help=flags.SOURCE_HELP, show_default=False)
    ],
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: Annotated[
        bool, flags.option("--details", None, "Show every measure, and each confusion matrix.")
    ] = False,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Measure how good each learner's rules are on rows that it has not seen.

    Example: subdisc evaluate churn.csv --target churned --method fit --method ripper

    Example: subdisc evaluate 2024.parquet --target churned --test 2025.parquet

    Common: --target --method --folds --test --ignore --table --report --format
    """
    evaluation = sd.evaluate(sources, name=name, **options)
    deliver(evaluation, output_format, details, None if no_store else store, report)


def _note_next_step(result: "sd.Result", store: str) -> None:
    if result.rules or result.drivers:
        # A URL may hold a password, so it is not repeated in a line that is meant to be copied.
        shown_store = "URL" if "://" in store else shlex.quote(store)
        where = "" if store == flags.DEFAULT_STORE else f" --store {shown_store}"
        note(f"Next: subdisc show{where} --details         (what each condition adds)")
        note(f"      subdisc predict NEW_DATA{where} --output scored.csv")


@flags.with_flags(DESCRIBING, READING)
def describe(
    source: flags.Source, output_format: flags.OutputFormat = Format.TABLE, **options: Any
) -> None:
    """Show how each column is read, and what it offers to rules.

    Example: subdisc describe orders.csv

    Common: --table --sheet --null --date-format --format
    """
    print_result(sd.describe(source, **options), output_format)
