"""Flags that several commands share, and the way to give a command whole sets of them."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from subdisc_sql.options import flag
from subdisc_sql.report.extra import require_report_extra
from subdisc_sql.store import location

from .messages import trace_sql
from .output import Format

DEFAULT_STORE = location.DEFAULT_STORE
OUTPUT_PANEL = "Output"
STORE_PANEL = "Store"
SCORING_PANEL = "Scoring"
SOURCE_HELP = "A file, a glob, a folder of Parquet files, a DuckDB file or a database URL."


def option(name: str, metavar: str | None, help: str, panel: str = OUTPUT_PANEL) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel)


def report_path(path: Path | None) -> Path | None:
    """Checked before the work starts, and so that a slip cannot overwrite the data."""
    if path:
        require_report_extra()
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {str(path.parent)!r}.")
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"{str(path)!r} exists, and is not an HTML file.")
    return path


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
NoStore = Annotated[bool, option("--no-store", None, "Write nothing to the store.", STORE_PANEL)]
Name = Annotated[str | None, option("--name", "NAME", "A name for the stored run.", STORE_PANEL)]
OutputFormat = Annotated[Format, option("--format", "FORMAT", "table, json, csv or markdown.")]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report",
        metavar="FILE",
        dir_okay=False,
        callback=report_path,
        help="Also write an HTML report that works offline.",
        rich_help_panel=OUTPUT_PANEL,
    ),
]
Details = Annotated[
    bool,
    option("--details", None, "Show what each condition contributes, and every other spelling."),
]
ScoredTable = Annotated[
    str | None,
    option(
        "--table", "NAME", "The table to score. Default: the one that was mined.", SCORING_PANEL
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


@dataclass(frozen=True)
class Flag:
    """A keyword argument of the library as a flag. Left out, it passes None.

    `default` is only shown: the library applies it. A `bool` with an `opposite` has a --no- form.
    """

    kind: Any
    metavar: str | None
    help: str
    choices: Sequence[str] = ()
    default: str | None = None
    opposite: bool = False

    def parameter(self, name: str, panel: str) -> inspect.Parameter:
        option = typer.Option(
            f"{flag(name)}/{flag(f'no_{name}')}" if self.opposite else flag(name),
            metavar=self.metavar,
            help=self.help + (f" Default: {self.default}." if self.default else ""),
            show_default=False,
            rich_help_panel=panel,
            autocompletion=(lambda: list(self.choices)) if self.choices else None,
        )
        annotation = Annotated[self.kind | None, option]  # type: ignore[name-defined]
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )


# Flags by their help panel, then by their keyword.
FlagSet = Mapping[str, Mapping[str, Flag]]
Command = Callable[..., None]


def with_flags(
    *flag_sets: FlagSet, only: Collection[str] | None = None, omit: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command these flags, which arrive in its `**options`, and `--show-sql`.

    A parameter that the command declares itself takes the place of the flag of that name.
    """

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command, eval_str=True).parameters
        own = [each for each in declared.values() if each.kind is not each.VAR_KEYWORD]
        shared = [
            each.parameter(name, panel)
            for flag_set in flag_sets
            for panel, flags in flag_set.items()
            for name, each in flags.items()
            if name not in declared and name not in omit and (only is None or name in only)
        ]
        tracing = Flag(bool, None, "Print every SQL statement to stderr.")
        parameters = [*own, *shared, tracing.parameter("show_sql", OUTPUT_PANEL)]

        @functools.wraps(command)
        def with_options(*, show_sql: bool | None, **arguments: Any) -> None:
            if show_sql:
                trace_sql()
            command(**arguments)

        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate
