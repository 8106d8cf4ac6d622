"""What `protect` did to a table. Every field is under its JSON key."""

from dataclasses import dataclass
from typing import Literal

from subdisc_sql.model.messages import Message
from subdisc_sql.results.audit import Findings, IdentifierKind

Action = Literal["unchanged", "ranges", "merged", "blanked", "dropped"]


@dataclass(frozen=True)
class Change:
    """What became of a column. `information_kept` is the share of its entropy that is left.

    `identifier` says as what it was dropped or coarsened, whether it leaks or not.
    """

    column: str
    action: Action
    values_before: int
    values_after: int
    blanked_cells: int
    information_kept: float
    identifier: IdentifierKind | None = None


@dataclass(frozen=True)
class Distribution:
    """A figure of a column in the source, and as an analyst would get it from the release.

    Of a mean, `bias_of_blanks` is how far it moves by leaving out the cells that were blanked.
    """

    column: str
    figure: str
    before: float
    after: float | None
    bias_of_blanks: float | None = None


@dataclass(frozen=True)
class Association:
    """How strongly two columns go together, from 0 to 1, on the scale of a correlation."""

    first: str
    second: str
    before: float
    after: float


@dataclass(frozen=True)
class Explained:
    """The R² of a regression of a sensitive column on the others."""

    column: str
    before: float
    after: float


@dataclass(frozen=True, repr=False)
class ProtectionResult:
    """A written release, with its `audit` and that of the source. `sql` selects the same rows.

    `information_kept` is the mean over the columns that vary, apart from the sensitive ones and
    the identifiers.
    """

    source: str
    output: str
    rows: int
    sensitive: tuple[str, ...]
    holds_sensitive: bool
    information_kept: float
    changes: tuple[Change, ...]
    distributions: tuple[Distribution, ...]
    associations: tuple[Association, ...]
    explained: tuple[Explained, ...]
    sql: str
    audit: Findings
    audit_before: Findings
    notes: tuple[Message, ...]
