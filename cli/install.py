"""`subdisc install`."""

from typing import Annotated

import typer

import subdisc_sql as sd

from . import flags
from .messages import note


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
        bool, flags.option("--replace", None, "Overwrite a view or macro of that name.")
    ] = False,
    table: flags.ScoredTable = None,
    threshold: flags.Threshold = None,
    target_class: flags.ThresholdClass = None,
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
) -> None:
    """Put a stored run in a database, as a scoring view or a DuckDB macro.

    Example: subdisc install shop.duckdb --view churn_risk --table customers

    Example: subdisc install shop.duckdb --macro churn_risk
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
    )
    note(
        f"Installed run {result.name!r} in {database} as the {'macro' if macro else 'view'} {name}."
    )
    note(f"Try: SELECT * FROM {name}" + ("('your_table')" if macro else ""))
