"""How, when and on which rows a result was made."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from subdisc_sql.columns import DerivedColumn, Skipped
from subdisc_sql.model.messages import Message
from subdisc_sql.model.related import Relationships
from subdisc_sql.results.serialise import Json
from subdisc_sql.version import __version__


def derived_json(derived: Iterable[DerivedColumn]) -> list[Json]:
    return [{"name": x.name, "expression": x.expression, "time_zone": x.time_zone} for x in derived]


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What every result that lists segments records beside them.

    `population` is the SQL condition for the rows that were counted. `options` are the resolved
    options and `read_options` say how the source was read; both are plain JSON. `name` is None
    until the user or the store gives one. `kind` is the command that made the result, and
    `source_version` the version of the source, if it has one.

    Where rows are not independent, `units` counts the units that they belong to, `unit_noun` is
    what those are called, and `unit` is the column that they come from, if there is one.
    """

    method: str
    source: str
    population: str
    options: Mapping[str, Any]
    read_options: Mapping[str, Any] = field(default_factory=dict)
    exact: bool = True
    timed_out: bool = False
    skipped: tuple[Skipped, ...] = ()
    rows_without_target: int = 0
    notes: tuple[Message, ...] = ()
    kind: str = "mine"
    source_version: str | None = None
    unit: str | None = None
    unit_noun: str | None = None
    units: int | None = None
    name: str | None = None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    version: str = __version__

    @property
    def relationships(self) -> Relationships | None:
        """The tables that were joined to the source, and the as-of, if there were any."""
        return Relationships.of_run(self.read_options)

    @property
    def on_history(self) -> list[str]:
        """The headline's sentence on which related rows count, if any have a history."""
        joined = self.relationships
        return [joined.sentence] if joined and joined.has_history else []

    def json_around(self, rows: int, findings: Json) -> Json:
        """The documented JSON object: these keys, with the `findings` on so many `rows` inside."""
        return {
            "run": self.name or self.run_id,
            "run_id": self.run_id,
            "created_at": self.created_at.isoformat(timespec="seconds"),
            "version": self.version,
            "method": self.method,
            "source": self.source,
            "source_version": self.source_version,
            "population": self.population,
            "rows": rows,
            "unit": self.unit,
            "units": rows if self.units is None else self.units,
            "rows_without_target": self.rows_without_target,
            "exact": self.exact,
            "timed_out": self.timed_out,
            "skipped": self.skipped,
            **findings,
            "notes": self.notes,
            "options": self.options,
            "read_options": self.read_options,
        }
