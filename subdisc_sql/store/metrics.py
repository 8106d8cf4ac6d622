"""A run of figures alone, such as an evaluation, check or audit, as rows of the rule tables."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from subdisc_sql.model.messages import Message
from subdisc_sql.results.serialise import to_json
from subdisc_sql.store import Store
from subdisc_sql.store.provenance import note_rows
from subdisc_sql.store.rows import Row, RunRows, in_utc, json_text
from subdisc_sql.store.runs import save_rows
from subdisc_sql.version import __version__

_COLUMN_NAMES = {"name": "metric", "column": "column_name", "group": "group_value"}


@dataclass(frozen=True)
class StoredMetric:
    """One figure. The other fields say what it is a figure of; leave out those that do not apply.

    `model` tells apart the variants of a method, such as "classes=3, terms=5". `group` is a
    value of `--by`. Without `fold`, the figure is over all folds. True and false are 1 and 0.
    """

    name: str
    value: float | None
    dataset: str | None = None
    method: str | None = None
    model: str | None = None
    repeat: int | None = None
    fold: int | None = None
    rank: int | None = None
    column: str | None = None
    group: str | None = None
    target_class: str | None = None


def save_metrics(
    store: Store,
    kind: str,
    metrics: Iterable[StoredMetric],
    *,
    source: str,
    target: str | None = None,
    method: str | None = None,
    rows: int | None = None,
    options: Mapping[str, Any] | None = None,
    notes: Sequence[Message] = (),
    checked_run_id: str | None = None,
    document: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> str:
    """Store the figures as one run, and return its name. `document` is the whole result."""
    run = {
        "run_id": uuid.uuid4().hex,
        "kind": kind,
        "created_at": in_utc(datetime.now(UTC)),
        "version": __version__,
        "source": source,
        "method": method,
        "target": target,
        "row_count": rows,
        "options": json_text(options or {}),
        "checked_run_id": checked_run_id,
    }
    details = {"metrics": [_metric_row(each) for each in metrics], "notes": note_rows(notes)}
    if document is not None:
        details["documents"] = [{"document": json_text(document)}]
    return save_rows(store, RunRows(run, details), name)


def _metric_row(metric: StoredMetric) -> Row:
    row = {_COLUMN_NAMES.get(field, field): value for field, value in vars(metric).items()}
    return row | {"value": None if metric.value is None else to_json(float(metric.value))}
