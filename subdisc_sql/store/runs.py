"""Adding a run to a store, whole or not at all, and finding it again."""

import re
import shlex
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from subdisc_sql.errors import InputError, StoreError, SubdiscError, unknown
from subdisc_sql.results.comparison import Comparison
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.results.rule_set import Run
from subdisc_sql.store import DEFAULT_STORE, Store, store_file
from subdisc_sql.store.comparisons import comparison_from, comparison_rows
from subdisc_sql.store.opening import reading, writing
from subdisc_sql.store.records import run_from, run_rows
from subdisc_sql.store.rows import Row, RunRows
from subdisc_sql.store.schema import FORMAT_VERSION
from subdisc_sql.store.tables import RuleTables
from subdisc_sql.store.upgrade import read_run, read_runs

_LONGEST_TARGET_IN_NAME = 24

_Made = TypeVar("_Made", bound=Provenance)


def save_run(store: Store, run: Run | Comparison, name: str | None = None) -> Run | Comparison:
    if isinstance(run, Comparison):
        return save_result(store, run, comparison_rows, name)
    return save_result(store, run, run_rows, name)


def save_result(
    store: Store, result: _Made, as_rows: Callable[[_Made], RunRows], name: str | None = None
) -> _Made:
    """Store a result and return it with its name. Under a new name, it is a new run."""
    if name is not None and result.name not in (None, name):
        result = replace(result, run_id=uuid.uuid4().hex)
    wanted = result.name if name is None else name
    return replace(result, name=save_rows(store, as_rows(result), wanted))


def save_rows(store: Store, rows: RunRows, name: str | None) -> str:
    """Write a run's rows and return its name. If the store fails, they go to a file beside it."""
    if name is not None and not name.strip():
        raise InputError("The name of a run cannot be blank.")
    try:
        return _write(store, rows, name)
    except SubdiscError as error:
        if not isinstance(store, str) and store_file(store) is None:
            raise
        spare = _spare_file(store)
        try:
            _write(spare, rows, name)
        except SubdiscError:
            for remnant in (spare, Path(f"{spare}.wal")):
                with suppress(OSError):
                    remnant.unlink()
            raise error from error.__cause__
        advice = f"The run was saved to a file of its own: use --store {shlex.quote(str(spare))}"
        failure = InputError if isinstance(error, InputError) else StoreError
        raise failure(f"{str(error).rstrip('.')}. {advice}") from error


def _write(store: Store, rows: RunRows, name: str | None) -> str:
    run = rows.run
    with writing(store) as tables:
        stored = tables.select("runs", ("run_id", "run_number", "name"))
        for same in (each for each in stored if each["run_id"] == run["run_id"]):
            return str(same["name"])
        number = max((each["run_number"] for each in stored), default=0) + 1
        name = name or _default_name(run, number, {each["name"] for each in stored})
        for table, own in rows.tables.items():
            tables.insert(table, own, run_id=run["run_id"])
        # Last, so that on an engine without transactions a run appears only once it is whole.
        given = {"run_number": number, "name": name, "format_version": FORMAT_VERSION}
        tables.insert("runs", [run | given])
    return name


def _default_name(run: Row, number: int, taken: set[str]) -> str:
    target = re.sub(r"\W+", "-", run["target"] or "")[:_LONGEST_TARGET_IN_NAME].strip("-")
    stem = "-".join(filter(None, [target, run["method" if run["kind"] == "mine" else "kind"]]))
    while f"{stem}-{number}" in taken:
        number += 1
    return f"{stem}-{number}"


def _spare_file(store: Store) -> Path:
    """A store for this run alone, in the store's folder or else the working one."""
    path = store_file(store)
    if path is None or not path.name or not path.parent.is_dir():
        path = Path(DEFAULT_STORE)
    return path.with_name(f"{path.stem}-{uuid.uuid4().hex[:8]}.duckdb")


_SHORTEST_ID = 6


@dataclass(frozen=True)
class StoredRun:
    """One line of `subdisc runs`. `kind` is the command that made the run."""

    name: str
    run_id: str
    kind: str
    created_at: datetime
    method: str | None
    target: str | None
    source: str
    rows: int | None
    n_rules: int | None
    n_drivers: int | None = None


def list_runs(store: Store) -> list[StoredRun]:
    with reading(store) as tables:
        rows = _newest_first(tables)
    return [
        StoredRun(
            **{key: row[key] for key in ("name", "run_id", "kind", "method", "target", "source")},
            created_at=row["created_at"].replace(tzinfo=UTC),
            rows=row["row_count"],
            n_rules=row["n_rules"],
            n_drivers=row["n_drivers"],
        )
        for row in rows
    ]


def load_run(store: Store, wanted: str | None = None) -> Run | Comparison:
    """A run with rules, by its name, its id or the start of its id; by default the latest."""
    return segments_from(load_rows(store, wanted, with_rules=True))


def segments_from(rows: RunRows) -> Run | Comparison:
    """Rebuild a run that has rules."""
    return comparison_from(rows) if rows.run["kind"] == "compare" else run_from(rows)


def load_rows(store: Store, wanted: str | None = None, *, with_rules: bool = False) -> RunRows:
    """The rows of a run of any kind, or of one that must be `with_rules`."""
    with reading(store) as tables:
        run = _find_run(tables, wanted)
        if with_rules and not has_rules(run):
            if wanted is None:
                raise _nothing_mined(tables)
            raise InputError(
                f"The run {wanted!r} came from {run['kind']}, and has no rules: "
                "its figures are in the view subdisc.run_metrics."
            )
        return read_run(tables, run)


def _find_run(tables: RuleTables, wanted: str | None) -> Row:
    """A run with rules comes before any other, and a newer before an older."""
    runs = sorted(_newest_first(tables), key=lambda run: not has_rules(run))
    if wanted is None:
        if not runs:
            raise _nothing_mined(tables)
        return runs[0]
    if not isinstance(wanted, str):
        raise InputError(f"A run is chosen by its name or id, not by {wanted!r}.")
    by_name = [run for run in runs if run["name"] == wanted]
    by_id = [run for run in runs if run["run_id"].startswith(wanted)]
    if not by_name and (len(by_id) != 1 or len(wanted) < _SHORTEST_ID):
        raise unknown("run", wanted, dict.fromkeys(run["name"] for run in runs))
    return (by_name or by_id)[0]


def has_rules(run: Row) -> bool:
    """Whether a row of `runs` is of a run with rules, and not of figures alone."""
    return run["n_rules"] is not None


def _newest_first(tables: RuleTables) -> list[Row]:
    return sorted(read_runs(tables), key=itemgetter("run_number", "created_at"), reverse=True)


def _nothing_mined(tables: RuleTables) -> InputError:
    return InputError(f"The store {tables.engine.location} holds no mined run yet.")
