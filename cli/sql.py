"""`subdisc sql`."""

from typing import Annotated

import subdisc_sql as sd

from . import flags
from .output import print_verbatim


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
    threshold: flags.Threshold = None,
    target_class: flags.ThresholdClass = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
) -> None:
    """Print a standalone query that scores a table with a stored run.

    Example: subdisc sql --dialect postgres --table customers > score.sql
    """
    result = sd.load(store, run)
    print_verbatim(result.to_sql(dialect, table, threshold=threshold, target_class=target_class))
