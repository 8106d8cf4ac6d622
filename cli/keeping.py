"""Keeping a result in the store and in a report, without ever losing it from the screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from subdisc_sql.errors import SubdiscError

from .messages import note


@contextmanager
def keeping(result: Any, store: str | None, report: Path | None = None) -> Iterator[str | None]:
    """Save the result, let the block print it, and only then raise what went wrong in saving.

    Saving comes first so that the output can name the run, and a closed pipe loses nothing.
    Yields the run's name if it is in the store.
    """
    failures: list[Exception] = []
    name = None
    if store is not None:
        with _postponed(failures):
            saved = result.save(store)
            name = saved if isinstance(saved, str) else saved.name
    has_report = False
    if report is not None:
        with _postponed(failures):
            from subdisc_sql.report.html import write_report

            write_report(result, report)
            has_report = True
    yield name
    if has_report:
        note(f"Wrote the report to {report}.")
    if failures:
        raise failures[0]


def note_stored(name: str | None, store: str) -> None:
    if name is not None:
        note(f"Stored as run {name!r} in {store}.")


@contextmanager
def _postponed(failures: list[Exception]) -> Iterator[None]:
    try:
        yield
    except (SubdiscError, OSError) as error:
        failures.append(error)
