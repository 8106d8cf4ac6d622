"""How a run was made, as the rows that every kind of run writes alike."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any

from subdisc_sql.columns import DerivedColumn, Kind, Skipped
from subdisc_sql.model.messages import Message, Severity
from subdisc_sql.model.related import RELATIONSHIPS, RelatedColumn
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.store.related import (
    aggregate_from,
    aggregate_rows,
    relationship_rows,
    relationships_from,
)
from subdisc_sql.store.rows import Row, RunRows, in_utc, json_text, numbered, record_of, row_of
from subdisc_sql.text import without_passwords

# The fields of `Provenance` that are columns of `runs` as they are.
_PROVENANCE_COLUMNS = (
    *("run_id", "kind", "version", "source", "method", "population", "rows_without_target"),
    *("unit", "unit_noun", "units"),
)


def provenance_rows(made: Provenance) -> RunRows:
    """How a result was made. The store gives the run its number and its name."""
    read_options = dict(made.read_options)
    read_options.pop(RELATIONSHIPS, None)
    if "query" in read_options:
        # A query that reaches another server may spell out its credentials.
        read_options["query"] = without_passwords(read_options["query"])
    run = {
        **{name: getattr(made, name) for name in _PROVENANCE_COLUMNS},
        "created_at": in_utc(made.created_at),
        "options": json_text(made.options),
        "read_options": json_text(read_options),
        "exact": bool(made.exact),
        "timed_out": bool(made.timed_out),
    }
    tables = {
        "source_versions": [{"version": made.source_version}] if made.source_version else [],
        "skipped": numbered(map(row_of, made.skipped)),
        "notes": note_rows(made.notes),
        **relationship_rows(made.relationships),
    }
    return RunRows(run, tables)


def provenance_from(rows: RunRows) -> dict[str, Any]:
    """The fields of `Provenance`, as keyword arguments."""
    run, versions = rows.run, rows.of("source_versions", "version")
    joined = relationships_from(rows)
    return {
        **{name: run[name] for name in (*_PROVENANCE_COLUMNS, "name", "exact", "timed_out")},
        "created_at": run["created_at"].replace(tzinfo=UTC),
        "options": json.loads(run["options"]),
        "read_options": json.loads(run["read_options"])
        | ({RELATIONSHIPS: joined.to_dict()} if joined else {}),
        "source_version": versions[0]["version"] if versions else None,
        "skipped": tuple(record_of(Skipped, row) for row in rows.of("skipped")),
        "notes": notes_from(rows),
    }


def note_rows(notes: Iterable[Message]) -> list[Row]:
    return numbered(
        {"note": str(each), "severity": each.severity.value, "advice": each.advice}
        for each in notes
    )


def notes_from(rows: RunRows) -> tuple[Message, ...]:
    return tuple(map(_message, rows.of("notes")))


def _message(row: Row) -> Message:
    severity, advice = Severity(row["severity"]), row["advice"]
    fact = row["note"].removesuffix(advice).removesuffix(" ") if advice else row["note"]
    if severity is Severity.WARNING:
        fact = fact.removeprefix("Warning: ")
    return Message(fact, advice, severity)


def derived_rows(derived: Sequence[DerivedColumn]) -> dict[str, list[Row]]:
    """The rows of `derived_columns` and `aggregates`."""
    own = numbered(
        {key: value for key, value in row_of(each).items() if key != "aggregate"}
        | {"column_kind": each.kind.value, "inputs": json_text(each.inputs)}
        for each in derived
    )
    return {"derived_columns": own, "aggregates": aggregate_rows(derived)}


def derived_from(rows: RunRows) -> tuple[DerivedColumn, ...]:
    def typed(row: Row) -> Row:
        inputs = {name: Kind(kind) for name, kind in json.loads(row["inputs"]).items()}
        return row | {"column_kind": Kind(row["column_kind"]), "inputs": inputs}

    aggregates = {row["column_name"]: aggregate_from(row) for row in rows.of("aggregates")}
    return tuple(
        RelatedColumn(**vars(each), aggregate=aggregates[each.name])
        if each.name in aggregates
        else each
        for each in (record_of(DerivedColumn, typed(row)) for row in rows.of("derived_columns"))
    )
