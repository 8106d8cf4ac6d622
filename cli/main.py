"""The `subdisc` command: finds the sub-command, runs it, and turns its end into an exit code."""

import gc
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, NoReturn, Self

import typer

from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.text import without_passwords
from subdisc_sql.version import __version__

from .flags import for_typer
from .help import Command, HelpGroup
from .output import note, status_line

# UsageError, which Typer does not export.
_USAGE_ERROR = typer.BadParameter.__mro__[1]

# The user's questions, in the order of `subdisc --help`, and the commands that answer each.
QUESTIONS = {
    "Which segments stand out, and for whom did a change work?": "mine measure rows describe",
    "Why did a number move?": "compare",
    "Is this release safe, and how do I make it so?": "audit protect",
    "Do the rules hold on other rows?": "check evaluate",
    "How do I score rows with them?": "predict sql install",
    "What did I find earlier?": "runs show report",
}
COMMANDS = {name: question for question, names in QUESTIONS.items() for name in names.split()}
# Each command is a function of its name, in one of these modules.
_MODULES = {
    "mine": ("mine", "measure", "compare", "evaluate", "describe"),
    "audit": ("audit", "protect"),
    "stored": ("runs", "show", "report", "rows", "check", "predict", "sql", "install"),
}
FAILED, BAD_INPUT = 1, 2
_STOPS = (signal.SIGINT, signal.SIGTERM)
_SIGNALLED = 128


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

    Example: subdisc mine trial.csv --target converted --treatment "variant = 'B'"

    Example: subdisc compare march.csv april.csv --metric "avg(value)"

    Example: subdisc audit release.csv --sensitive income

    Example: subdisc mine --help
    """


def build_app(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    app = typer.Typer(
        cls=HelpGroup,
        callback=subdisc,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
        pretty_exceptions_enable=False,
    )
    for name in names:
        [module] = (module for module, own in _MODULES.items() if name in own)
        function = getattr(importlib.import_module(f".{module}", __package__), name)
        app.command(name, cls=Command, rich_help_panel=COMMANDS[name])(for_typer(function))
    return app


def main(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    named = [name for name in arguments[:1] if name in COMMANDS]
    with Interrupts() as interrupts:
        try:
            with status_line, guarding_inputs():
                app = build_app(named or list(COMMANDS))
                code = app(list(arguments), prog_name="subdisc", standalone_mode=False)
                sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            # Drivers wrap an interrupt in errors of their own.
            code = None if interrupts.received else explain_failure(error)
        return interrupts.explain() if interrupts.received else int(code or 0)


def run() -> NoReturn:
    """Run the process's command line, and exit."""
    # Redirected output is UTF-8 on every system, so that any column name can be written.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    else:
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    try:
        code = main(sys.argv[1:] or ["--help"])
    except BrokenPipeError as error:
        # The pipe closed while another failure was being explained.
        code = explain_failure(error)
    # Spares the interpreter a last collection on its way out.
    gc.freeze()
    sys.exit(code)


class Interrupts:
    """Ctrl-C and SIGTERM: both unwind the run, so that its scratch tables are dropped."""

    def __init__(self) -> None:
        self.received = 0

    def __enter__(self) -> Self:
        self._earlier_handlers = {number: signal.signal(number, self._stop) for number in _STOPS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def explain(self) -> int:
        """Say what stopped the run, and return the exit code."""
        note("Interrupted." if self.received == signal.SIGINT else "Terminated.")
        return _SIGNALLED + self.received

    def _stop(self, number: int, _: FrameType | None) -> None:
        self.received = number
        raise KeyboardInterrupt


def explain_failure(error: BaseException) -> int:
    """Say what went wrong, and return the exit code."""
    if isinstance(error, BrokenPipeError):
        # Python flushes both once more on exit, and would complain about the closed pipe.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return FAILED
    if os.environ.get("SUBDISC_DEBUG"):
        sys.stderr.write(without_passwords("".join(traceback.format_exception(error))))
    message, code = _diagnosis(error)
    note(f"Error: {' '.join(message.splitlines())}", style="red")
    return code


def _diagnosis(error: BaseException) -> tuple[str, int]:
    if isinstance(error, SubdiscError):
        return str(error), BAD_INPUT if isinstance(error, InputError) else FAILED
    if isinstance(error, _USAGE_ERROR):
        return _usage_message(error), BAD_INPUT
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        is_bad_path = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
        return f"{error.strerror}{place}", BAD_INPUT if is_bad_path else FAILED
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --depth, or leave columns out with --ignore.", FAILED
    advice = "This is a bug in subdisc: SUBDISC_DEBUG=1 shows the traceback."
    return f"{type(error).__name__}: {str(error).rstrip('.')}. {advice}", FAILED


def _usage_message(error: Any) -> str:
    message: str = error.format_message()
    command = error.ctx.command_path if getattr(error, "ctx", None) else "subdisc"
    return f"{message}{'' if message.endswith(('.', '?')) else '.'} See '{command} --help'."
