"""What was counted and tested in the rows that meet some conditions."""

from dataclasses import dataclass, field
from enum import StrEnum

from subdisc_sql.model.estimates import Estimate, Significance


@dataclass(frozen=True)
class Weights:
    """The sum of a segment's survey weights, its share of them all, and Kish's effective size.

    Only a class target has the share.
    """

    size: float
    coverage: float | None
    effective_size: float


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Some rows, with the target's estimate on them and their test against the other rows.

    `size` and `coverage` count rows, and `units` the units that they belong to, if there are any.
    With survey `weights` the estimate is weighted, and a class also has its `unweighted` rate.
    """

    size: int
    coverage: float
    estimate: Estimate
    test: Significance = field(default_factory=Significance)
    units: int | None = None
    weights: Weights | None = None
    unweighted: Estimate | None = None

    @property
    def counted(self) -> Estimate:
        """The estimate that the plain JSON keys hold: for a class, the one that counts rows."""
        return self.unweighted or self.estimate


class Verdict(StrEnum):
    """Whether a rule stands out on rows that played no part in finding it."""

    HOLDS = "holds"
    WEAKER = "weaker"
    FAILS = "fails"
    TOO_FEW_ROWS = "too few rows"
    NEVER_STOOD_OUT = "never stood out"
    ONE_CLASS = "one class"
    CLASS_ABSENT = "class absent"
    MISSING_COLUMN = "missing column"

    @property
    def holds(self) -> bool:
        return self in (Verdict.HOLDS, Verdict.WEAKER)


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """A rule on the rows that were held out of mining. With survey weights, rates are weighted."""

    size: int
    estimate: Estimate
    verdict: Verdict
    test: Significance = field(default_factory=Significance)
    units: int | None = None


@dataclass(frozen=True)
class FuzzyCounts:
    """A fuzzy rule's figures when each row counts as far as it fits: its sigma-counts.

    With a numeric target it has only its size.
    """

    size: float
    positives: float | None = None
    support: float | None = None
    confidence: float | None = None
