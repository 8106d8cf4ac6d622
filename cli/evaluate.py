"""`subdisc evaluate`."""

from typing import Annotated, Any

import typer

import subdisc_sql as sd

from . import flags
from .evaluation_output import print_evaluation
from .keeping import keeping, note_stored
from .messages import note
from .mining_flags import MINING_FLAGS
from .output import Format
from .source_flags import SOURCE_FLAGS

_TESTING_FLAGS: flags.FlagSet = {
    "Testing": {
        "method": flags.Flag(
            list[str],
            "NAME",
            "A learner to try. Repeat it to compare others with the first.",
            default="apriori-sd",
        ),
        "folds": flags.Flag(int, "N", "Into how many parts the rows are dealt.", default="10"),
        "repeats": flags.Flag(int, "N", "How many times they are dealt afresh.", default="1"),
        "test": flags.Flag(str, "SOURCE", "Mine once, and test on this source instead of folds."),
        "test_table": flags.Flag(
            str, "NAME", "The table to test on, in --test or else in the source's database."
        ),
        "jobs": flags.Flag(
            int, "N", "How many processes share the sources and methods.", default="1"
        ),
    }
}
_MINING_FLAGS: flags.FlagSet = {
    panel: {name: flag for name, flag in own.items() if name not in ("method", "holdout")}
    for panel, own in MINING_FLAGS.items()
}


@flags.with_flags(_TESTING_FLAGS, _MINING_FLAGS, SOURCE_FLAGS)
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

    Example: subdisc evaluate churn.csv --target churned --method apriori-sd --method ripper

    Example: subdisc evaluate 2024.parquet --target churned --test 2025.parquet
    """
    evaluation = sd.evaluate(sources, name=name, **options)
    with keeping(evaluation, None if no_store else store, report) as stored_name:
        print_evaluation(evaluation, output_format, details)
        for text in evaluation.notes:
            note(text, style="yellow")
        note_stored(stored_name, store)
