"""The errors that users see. Each message is one line that names the cause."""

import difflib
import sys
from collections.abc import Iterable

from subdisc_sql.text import and_more

_CHOICES_LISTED = 12


class SubdiscError(Exception):
    """The root of every error that subdisc raises on purpose."""


class InputError(SubdiscError, ValueError):
    """The call or the data is at fault."""


class EngineError(SubdiscError):
    """The database failed. `sql` holds the statement, if there was one."""

    def __init__(self, message: str, sql: str | None = None) -> None:
        super().__init__(message)
        self.sql = sql


class StoreError(SubdiscError):
    """The rule tables could not be read or written."""


class MissingExtraError(InputError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        # Only this Python's pip has subdisc installed, and so need not look for it in an index.
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        command = f'{python} -m pip install "subdisc-sql[{extra}]"'
        super().__init__(f"{feature} needs the '{extra}' extra: run {command}")


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, suggesting the nearest."""
    known = list(choices)
    folded = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return InputError(f"No {what} {name!r}. Did you mean {folded[nearest[0]]!r}?")
    listed = and_more([*map(repr, known)], _CHOICES_LISTED)
    return InputError(f"No {what} {name!r}." + (f" Choose from {listed}." if known else ""))
