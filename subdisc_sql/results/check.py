"""What `check` finds: a run's rules, recounted on other rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from subdisc_sql.columns import Kind, Skipped
from subdisc_sql.model.messages import Message
from subdisc_sql.results.segment import Segment, Verdict

_BREAKS = (Verdict.FAILS, Verdict.MISSING_COLUMN)


@dataclass(frozen=True)
class AsMined:
    """A rule's figures in the run. `base` is the estimate over all the rows that were mined."""

    size: int
    estimate: float | None
    base: float | None
    quality: float
    lift: float | None = None


@dataclass(frozen=True, kw_only=True)
class CheckedRule:
    """A rule as it was `mined`, and `now`. It has no figures now if the rows lack a column.

    `base` is the estimate over all the new rows, and `unweighted_base` is the same without survey
    weights, where the segment has both.
    """

    rank: int
    text: str
    predicate: str
    target_class: str | None
    mined: AsMined
    now: Segment | None
    base: float | None
    unweighted_base: float | None = None
    verdict: Verdict


@dataclass(frozen=True)
class CheckedStep:
    """A driver's step as it was mined, and now. It has no `size` if the rows lack its column."""

    text: str
    label: str
    predicate: str
    mined_size: int
    mined_estimate: float | None
    size: int | None = None
    estimate: float | None = None


@dataclass(frozen=True)
class CheckedDriver:
    """A driver on the new rows. The test is that of the step which stood out most when mined."""

    column: str
    target_class: str | None
    verdict: Verdict
    steps: tuple[CheckedStep, ...]
    p_value: float | None = None
    p_adjusted: float | None = None


@dataclass(frozen=True)
class CheckedRows:
    """All the new rows, or one group of them. `class_counts` is empty without classes."""

    rows: int
    class_counts: Mapping[str, int]
    rules: tuple[CheckedRule, ...]
    drivers: tuple[CheckedDriver, ...] = ()


@dataclass(frozen=True)
class Performance:
    """How well the rules predict together: each kind of target has some of these figures."""

    accuracy: float | None = None
    baseline: float | None = None
    auc: float | None = None
    rmse: float | None = None
    baseline_rmse: float | None = None
    r2: float | None = None
    concordance: float | None = None
    pinball_skill: float | None = None


@dataclass(frozen=True)
class NewCategories:
    """A column has `count` values that mining never saw, in `rows` rows.

    `values` are the commonest of them.
    """

    column: str
    count: int
    rows: int
    values: tuple[str, ...]


@dataclass(kw_only=True, repr=False)
class CheckFindings:
    """The rules of the run `run_name`, on the rows of a `source` that meet `within` and `where`.

    `method`, `exact`, `timed_out` and `skipped` are the run's, and `name` is the check's own. The
    unit is that of the new rows, as in `Provenance`. `groups` holds them for each value of `by`.
    `new_classes` are those that mining never saw, and `absent_classes` those without rows here.
    `population` is the SQL condition for the rows that were counted.
    """

    run_name: str
    name: str | None
    method: str
    source: str
    target: str
    target_type: str
    target_kind: Kind
    exact: bool
    timed_out: bool
    skipped: tuple[Skipped, ...]
    overall: CheckedRows
    unit: str | None
    unit_noun: str | None
    units: int | None
    performance: Performance
    where: str | None
    within: str | None
    by: str | None
    groups: Mapping[str | None, CheckedRows]
    missing_columns: list[str]
    new_categories: list[NewCategories]
    new_classes: list[str]
    absent_classes: list[str]
    notes: list[Message]
    is_rate: bool = False
    population: str | None = None

    @property
    def is_of_mined_rows(self) -> bool:
        """Whether every rule and step has the very size and figure that it had when mined."""
        pairs = [
            (
                (x.now.size, x.now.estimate.value) if x.now else (0, None),
                (x.mined.size, x.mined.estimate),
            )
            for x in self.overall.rules
        ]
        steps = (step for driver in self.overall.drivers for step in driver.steps)
        pairs += [((x.size or 0, x.estimate), (x.mined_size, x.mined_estimate)) for x in steps]
        return bool(pairs) and all(
            size == mined_size and math.isclose(figure or 0, mined or 0, rel_tol=1e-9)
            for (size, figure), (mined_size, mined) in pairs
        )

    @property
    def broken(self) -> list[int]:
        """The ranks of the rules that fail on all the rows together, or that lost a column."""
        return [rule.rank for rule in self.overall.rules if rule.verdict in _BREAKS]

    @property
    def broken_drivers(self) -> list[str]:
        """The columns of the drivers of which the same is true."""
        return [each.column for each in self.overall.drivers if each.verdict in _BREAKS]
