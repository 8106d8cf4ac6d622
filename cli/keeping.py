"""Keeping a result in the store and in a report, without ever losing it from the screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from subdisc_sql.errors import SubdiscError

from .messages import note


@contextmanager
def keeping(result: Any, store: str | None, report: Path | None = None) -> Iterator[bool]:
    """Save the result, let the block print it, and only then raise what went wrong in saving.

    Saving comes first so that the output can name the run, and a closed pipe loses nothing.
    Yields whether the result is in the store.
    """
    failures: list[Exception] = []
    if store is not None:
        with _postponed(failures):
            result.save(store)
    is_stored = store is not None and not failures
    has_report = False
    if report is not None:
        with _postponed(failures):
            from subdisc_sql.report.html import write_report

            write_report(result, report)
            has_report = True
    yield is_stored
    if has_report:
        note(f"Wrote the report to {report}.")
    if failures:
        raise failures[0]


@contextmanager
def _postponed(failures: list[Exception]) -> Iterator[None]:
    try:
        yield
    except (SubdiscError, OSError) as error:
        failures.append(error)
