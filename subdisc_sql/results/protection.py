"""What `protect` did to a table. Every field is under its JSON key."""

from dataclasses import dataclass
from typing import Literal

from subdisc_sql.model.messages import Message
from subdisc_sql.results.audit import Findings

Action = Literal["unchanged", "ranges", "merged", "blanked", "dropped"]


@dataclass(frozen=True)
class Change:
    """What became of a column. `information_kept` is the share of its entropy that is left."""

    column: str
    action: Action
    values_before: int
    values_after: int
    blanked_cells: int
    information_kept: float


@dataclass(frozen=True, repr=False)
class ProtectionResult:
    """A written release, with its `audit`. `sql` selects the same rows from the source.

    `information_kept` is the mean over the columns that vary, apart from the sensitive ones.
    """

    source: str
    output: str
    rows: int
    sensitive: tuple[str, ...]
    information_kept: float
    changes: tuple[Change, ...]
    sql: str
    audit: Findings
    notes: tuple[Message, ...]
