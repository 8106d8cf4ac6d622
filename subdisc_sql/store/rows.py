"""A run as rows of the rule tables, and the ways between a record and its row."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, TypeVar

from subdisc_sql.results.serialise import to_json

Row = dict[str, Any]
_Record = TypeVar("_Record")

# A record's fields are columns of the same name, but for these.
_COLUMN_NAMES = {
    **dict.fromkeys(("column", "name"), "column_name"),
    "kind": "column_kind",
    "left": "left_corner",
    "right": "right_corner",
}


@dataclass(frozen=True)
class RunRows:
    """A run's row of `runs`, and its rows in the other `tables`, which need no `run_id`."""

    run: Row
    tables: Mapping[str, Sequence[Row]]

    def of(self, table: str, order: str = "position") -> list[Row]:
        return sorted(self.tables.get(table, ()), key=itemgetter(order))

    def adding(self, run: Row, **tables: Sequence[Row]) -> "RunRows":
        return RunRows(self.run | run, {**self.tables, **tables})

    @property
    def document(self) -> dict[str, Any] | None:
        """The JSON object of an evaluation, check or audit."""
        return next((json.loads(row["document"]) for row in self.tables.get("documents", ())), None)


def figure_rows(by_rank: Mapping[int | None, Mapping[str, Any]]) -> list[Row]:
    """Figures by their JSON keys, for each rank, and under None for the whole run."""
    return numbered(
        {
            "rank": rank,
            "figure": name,
            "value": float(value) if isinstance(value, int | float) else None,
            "value_json": json_text(value),
        }
        for rank, figures in by_rank.items()
        for name, value in to_json(figures).items()
    )


def figures_from(rows: RunRows) -> defaultdict[int | None, dict[str, Any]]:
    by_rank: defaultdict[int | None, dict[str, Any]] = defaultdict(dict)
    for row in rows.of("figures"):
        by_rank[row["rank"]][row["figure"]] = json.loads(row["value_json"])
    return by_rank


def row_of(record: Any) -> Row:
    """A dataclass's fields under the names of their columns."""
    return {_COLUMN_NAMES.get(name, name): value for name, value in vars(record).items()}


def record_of(record_type: type[_Record], row: Row) -> _Record:
    names = (each.name for each in fields(record_type))  # type: ignore[arg-type]
    return record_type(*(row[_COLUMN_NAMES.get(name, name)] for name in names))


def numbered(rows: Iterable[Row]) -> list[Row]:
    return [{"position": position, **row} for position, row in enumerate(rows)]


def grouped(rows: Iterable[Row], *keys: str) -> defaultdict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[itemgetter(*keys)(row)].append(row)
    return groups


def json_text(value: Any) -> str:
    return json.dumps(to_json(value), ensure_ascii=False)


def in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
