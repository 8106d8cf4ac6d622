"""Finding runs in a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.rules.run import Run
from subdisc_sql.store.decoding import decoded_run
from subdisc_sql.store.location import Store
from subdisc_sql.store.tables import Row, RuleTables, reading

_SHORTEST_ID = 6


@dataclass(frozen=True)
class StoredRun:
    """One line of `subdisc runs`. `kind` is mine, evaluate, check or audit."""

    name: str
    run_id: str
    kind: str
    created_at: datetime
    method: str | None
    target: str | None
    source: str
    rows: int | None
    n_rules: int | None


def list_runs(store: Store) -> list[StoredRun]:
    with reading(store) as tables:
        rows = _newest_first(tables)
    return [
        StoredRun(
            **{key: row[key] for key in ("name", "run_id", "kind", "method", "target", "source")},
            created_at=row["created_at"].replace(tzinfo=UTC),
            rows=row["row_count"],
            n_rules=row["n_rules"],
        )
        for row in rows
    ]


def load_run(store: Store, wanted: str | None = None) -> Run:
    """A mined run by its name, its id or the start of its id; by default the latest."""
    with reading(store) as tables:
        runs = _newest_first(tables)
        mined = [run for run in runs if run["kind"] == "mine"]
        if wanted is None and not mined:
            raise InputError(f"The store {tables.engine.location} holds no mined run yet.")
        run = mined[0] if wanted is None else _named(mined, wanted) or _named(runs, wanted)
        if run is None:
            raise unknown("run", str(wanted), dict.fromkeys(each["name"] for each in mined))
        if run["kind"] != "mine":
            raise InputError(
                f"The run {wanted!r} came from {run['kind']}, and has no rules: "
                "its figures are in the view subdisc.run_metrics."
            )
        return decoded_run(tables, run)


def find_run(tables: RuleTables, wanted: str | None) -> Row:
    """A run of any kind. As in `load_run`, the mined ones come first."""
    runs = sorted(_newest_first(tables), key=lambda run: run["kind"] != "mine")
    run = next(iter(runs), None) if wanted is None else _named(runs, wanted)
    if run is None:
        raise unknown("run", wanted or "", dict.fromkeys(each["name"] for each in runs))
    return run


def _newest_first(tables: RuleTables) -> list[Row]:
    return sorted(tables.select("runs"), key=itemgetter("run_number", "created_at"), reverse=True)


def _named(runs: Sequence[Row], wanted: str) -> Row | None:
    by_name = (run for run in runs if run["name"] == wanted)
    by_id = [run for run in runs if run["run_id"].startswith(wanted)]
    return next(by_name, by_id[0] if len(by_id) == 1 and len(wanted) >= _SHORTEST_ID else None)
