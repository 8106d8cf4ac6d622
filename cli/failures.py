"""How a command ends badly: one line on stderr, and an exit code."""

import os
import sys
import traceback
from typing import Any

import typer

from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.text import without_passwords

from .messages import note

FAILED = 1
BAD_INPUT = 2
LEAK_FOUND = 3


def explain_failure(error: BaseException) -> int:
    """Say what went wrong, and return the exit code."""
    if isinstance(error, BrokenPipeError):
        # Python flushes stdout once more on exit, and would complain about the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    if os.environ.get("SUBDISC_DEBUG"):
        sys.stderr.write(without_passwords("".join(traceback.format_exception(error))))
    message, code = _diagnosis(error)
    note(f"Error: {' '.join(message.splitlines())}", style="red")
    return code


def _diagnosis(error: BaseException) -> tuple[str, int]:
    if isinstance(error, SubdiscError):
        return str(error), BAD_INPUT if isinstance(error, InputError) else FAILED
    if isinstance(error, typer.TyperException):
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
