"""Flags that several commands share, and the way to give a command whole sets of them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from subdisc_sql import store
from subdisc_sql.commands.dry_run import DRY_RUN
from subdisc_sql.model.declarations import Declarations, Declared, Option, flag
from subdisc_sql.report.view import require_report_extra

from .output import Format, print_result, trace_sql

DEFAULT_STORE = store.DEFAULT_STORE
# The exit code of every --fail-... flag.
CONDITION_MET = 3
OUTPUT_PANEL = "Output"
STORE_PANEL = "Store"
SCORING_PANEL = "Scoring"
SOURCE_HELP = "A file, a glob, a Parquet, Delta or Iceberg folder, a DuckDB file or a URL."


def option(name: str, metavar: str | None, help: str, panel: str = OUTPUT_PANEL) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel)


def report_path(output: str | None) -> str | None:
    """Checked before the work starts, and so that a slip cannot overwrite the data."""
    if not output:
        return output
    from subdisc_sql.sources.object_stores import destination, is_file

    require_report_extra()
    path = destination(output)
    if isinstance(path, Path) and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {str(path.parent)!r}.")
    if isinstance(path, Path) and path.is_dir():
        raise typer.BadParameter(f"{output!r} is a directory.")
    exists = path.is_file() if isinstance(path, Path) else is_file(path)
    if exists and not output.lower().endswith((".html", ".htm")):
        raise typer.BadParameter(f"{output!r} exists, and is not an HTML file.")
    return output


Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)]
Store = Annotated[
    str,
    typer.Option(
        "--store",
        metavar="PATH_OR_URL",
        envvar="SUBDISC_STORE",
        show_envvar=False,
        help="The DuckDB file or database that holds the rule tables; also read from "
        "SUBDISC_STORE.",
        rich_help_panel=STORE_PANEL,
    ),
]
RunName = Annotated[
    str | None,
    option("--run", "NAME", "The run's name or id. Default: the latest mined run.", STORE_PANEL),
]
OtherFilter = Annotated[
    str | None,
    option(
        "--where", "CONDITION", 'Replaces the run\'s own --where; "" takes all rows.', STORE_PANEL
    ),
]
NoStore = Annotated[bool, option("--no-store", None, "Write nothing to the store.", STORE_PANEL)]
Name = Annotated[str | None, option("--name", "NAME", "A name for the stored run.", STORE_PANEL)]
OutputFormat = Annotated[Format, option("--format", "FORMAT", "table, json, csv or markdown.")]
Report = Annotated[
    str | None,
    typer.Option(
        "--report",
        metavar="FILE",
        callback=report_path,
        help="Also write an HTML report that works offline.",
        rich_help_panel=OUTPUT_PANEL,
    ),
]
Details = Annotated[
    bool,
    option(
        "--details", None, "Show each step's range, what each condition adds, and alternatives."
    ),
]
ScoredTable = Annotated[
    str | None,
    option(
        "--table", "NAME", "The table to score. Default: the one that was mined.", SCORING_PANEL
    ),
]
ScoredAsOf = Annotated[
    str | None,
    option(
        "--as-of",
        "WHEN",
        "Count related rows from before this date, day number or column, or before today. "
        "Default: as in the run.",
        SCORING_PANEL,
    ),
]
ScoredRelated = Annotated[
    list[str] | None,
    option(
        "--related",
        "NAME=TABLE",
        "The table to read in place of one of the run's related tables. Repeatable.",
        SCORING_PANEL,
    ),
]
Threshold = Annotated[
    float | None,
    option(
        "--threshold",
        "P",
        "Predict the target class wherever its probability reaches P, not the likeliest class.",
        SCORING_PANEL,
    ),
]
ThresholdClass = Annotated[
    str | None,
    option(
        "--target-class",
        "VALUE",
        "The class that --threshold is for. Default: the mined class, or the rarer of two.",
        SCORING_PANEL,
    ),
]


def _parameter(declared: Declared) -> inspect.Parameter:
    """An option of the library as a flag. Left out, it passes None: the library has the default."""
    name, choices = declared.name, list(declared.choices)
    kind = str if declared.kind is Any else declared.kind
    info = typer.Option(
        f"{flag(name)}/{flag(f'no_{name}')}" if declared.option.negatable else flag(name),
        metavar=declared.option.metavar,
        help=declared.help,
        show_default=False,
        rich_help_panel=declared.option.panel,
        autocompletion=(lambda: choices) if choices else None,
    )
    annotation = Annotated[(list[kind] if declared.is_repeatable else kind) | None, info]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_SHOW_SQL = Declared(
    "show_sql",
    Option(OUTPUT_PANEL, None, "Print every SQL statement to stderr."),
    bool,
    False,
    None,
)
# The commands that take --dry-run.
_QUESTIONS = ("mine", "measure", "describe", "compare", "audit", "protect", "check", "evaluate")
Command = Callable[..., None]
_DECLARATIONS: dict[Command, tuple[Declarations, ...]] = {}


def with_flags(*declarations: Declarations) -> Callable[[Command], Command]:
    """Give a command these options as flags, which arrive in its `**options`, and `--show-sql`."""

    def decorate(command: Command) -> Command:
        _DECLARATIONS[command] = declarations
        return command

    return decorate


def for_typer(command: Command) -> Command:
    """The command with all its flags in its signature. Only the one that runs pays for this.

    An option that takes a value but has no metavar, such as a connection, is for Python only.
    """
    if command not in _DECLARATIONS:
        return command
    declared = inspect.signature(command, eval_str=True).parameters
    own = [each for each in declared.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        _parameter(each)
        for group in _DECLARATIONS[command]
        for name, each in group.items()
        if name not in declared and (each.option.metavar or each.kind is bool)
    ]
    shared += [_parameter(DRY_RUN)] if command.__name__ in _QUESTIONS else []
    parameters = [*own, *shared, _parameter(_SHOW_SQL)]

    @functools.wraps(command)
    def with_options(
        *, show_sql: bool | None, dry_run: bool | None = None, **arguments: Any
    ) -> None:
        if show_sql:
            trace_sql()
        if dry_run:
            from subdisc_sql.commands.plan import plan

            print_result(plan(command.__name__, arguments), arguments["output_format"])
        else:
            command(**arguments)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
