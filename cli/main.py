"""The `subdisc` command: finds the sub-command, runs it, and turns its end into an exit code."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from subdisc_sql.version import __version__

from .failures import explain_failure
from .help import Command, Group
from .interrupts import Interrupts
from .messages import status_line

# Each is a function in the module of its name. The value is its panel in `subdisc --help`.
COMMANDS = {
    "mine": "Find rules",
    "evaluate": "Find rules",
    "audit": "Find rules",
    "runs": "Read stored runs",
    "show": "Read stored runs",
    "report": "Read stored runs",
    "predict": "Apply a stored run",
    "check": "Apply a stored run",
    "sql": "Apply a stored run",
    "install": "Apply a stored run",
}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"subdisc {__version__}")
        raise typer.Exit


def subdisc(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Mine short, readable rules from tables, with all counting done in SQL.

    Example: subdisc mine churn.csv --target churned

    Example: subdisc mine --help
    """


def build_app(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        callback=subdisc,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
        pretty_exceptions_enable=False,
    )
    for name in names:
        module = importlib.import_module(f".{name}", __package__)
        app.command(name, cls=Command, rich_help_panel=COMMANDS[name])(getattr(module, name))
    return app


def main(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    named = [name for name in arguments[:1] if name in COMMANDS]
    with Interrupts() as interrupts:
        try:
            with status_line:
                app = build_app(named or list(COMMANDS))
                code = app(list(arguments), prog_name="subdisc", standalone_mode=False)
                sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            # Drivers wrap an interrupt in errors of their own.
            code = None if interrupts.received else explain_failure(error)
        return interrupts.explain() if interrupts.received else int(code or 0)


def run() -> NoReturn:
    # Redirected output is UTF-8 on every system, so that any column name can be written.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Imports and SQL trees make many small objects, which the default threshold scans too often.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # NumPy's arrays are small here, and its idle threads would take time from the engine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    code = main(sys.argv[1:] or ["--help"])
    # Spares the interpreter a last collection on its way out.
    gc.freeze()
    sys.exit(code)
