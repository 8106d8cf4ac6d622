"""How a source was read. Every field is under its JSON key."""

from dataclasses import dataclass, field
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.model.messages import Message


@dataclass(frozen=True)
class DescribedColumn:
    """How one column was read.

    `type` is the engine's name for what `kind` holds, and `missing` a share of the rows.
    An ordered column has a `low` and a `high`. Any other has `distinct` values, and the commonest
    in `values`, with their rows. `order` has those that rules keep in order, from first to last.
    `offers` names the columns derived from it, and `skipped` says
    why no rule can use it. An added column, or a struct's field, has an `expression`.
    """

    name: str
    kind: Kind
    type: str
    missing: float
    low: Any = None
    high: Any = None
    distinct: int | None = None
    values: dict[str, int] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    offers: tuple[str, ...] = ()
    skipped: str | None = None
    expression: str | None = None


@dataclass(frozen=True)
class DescribedTable:
    """A related table, with its `join` and the share of rows that match.

    `offers` has the values that it could give to rules, under the table or column that each is of.
    """

    name: str
    role: str
    join: str
    matched_share: float | None
    time: str | None
    offers: dict[str, tuple[str, ...]]


@dataclass(frozen=True, repr=False)
class DescribedSource:
    """A source's columns, with the `notes` of reading it."""

    source: str
    rows: int
    columns: tuple[DescribedColumn, ...]
    notes: tuple[Message, ...]
    read_options: dict[str, Any]
    related: tuple[DescribedTable, ...] = ()
