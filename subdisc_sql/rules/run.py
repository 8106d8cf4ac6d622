"""A finished mining run: the rule set, and where it came from."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from subdisc_sql.rules.columns import Skipped
from subdisc_sql.rules.rule_set import RuleSet
from subdisc_sql.version import __version__


@dataclass(frozen=True)
class Run:
    """`population` is the SQL condition for the rows that were counted.

    `options` are the resolved mining options and `read_options` say how the source was read;
    both are plain JSON. `notes` are sentences for the user. `name` is None until the user or
    the store gives one. `categories` lists the values seen in each categorical column that a
    rule uses, unless there were too many to be a vocabulary rather than data.
    """

    rule_set: RuleSet
    method: str
    source: str
    population: str
    options: Mapping[str, Any]
    read_options: Mapping[str, Any] = field(default_factory=dict)
    exact: bool = True
    timed_out: bool = False
    skipped: tuple[Skipped, ...] = ()
    rows_without_target: int = 0
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    name: str | None = None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    version: str = __version__
