"""A driver: one column's whole effect on the target, as a few steps."""

from dataclasses import dataclass, field

from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import Conjunction, describe
from subdisc_sql.model.estimates import Estimate, Significance
from subdisc_sql.model.labels import values_label
from subdisc_sql.results.segment import Verdict


@dataclass(frozen=True, kw_only=True)
class Step:
    """A range or a set of a driver's values, with the plain figures of its rows.

    The `estimate` is weighted if the run was. `votes` is what the step adds to the model, laid out
    as a rule's votes are. A run with a holdout also has the step's figures on those rows.
    """

    conditions: Conjunction
    predicate: str
    size: int
    estimate: Estimate
    votes: tuple[float, ...]
    units: int | None = None
    class_counts: tuple[int, ...] = ()
    holdout_size: int | None = None
    holdout_estimate: float | None = None

    @property
    def text(self) -> str:
        return describe(self.conditions, whole=True)

    @property
    def label(self) -> str:
        """The values without their column, such as "7 to 18"."""
        return values_label(self.conditions)


@dataclass(frozen=True, kw_only=True)
class Driver:
    """A column that explains the target beyond the other drivers. No row is in two of its `steps`.

    `importance` is the share of the target's variation that only this driver explains. `twins` are
    other columns that say nearly the same. `is_reversed` says that the steps' plain figures lean
    against its effect with the other drivers held fixed. The steps' estimates are rates of the
    `target_class`, if the target has classes.
    """

    column: str
    kind: Kind
    importance: float
    steps: tuple[Step, ...]
    target_class: str | None = None
    twins: tuple[str, ...] = ()
    is_reversed: bool = False
    test: Significance = field(default_factory=Significance)
    holdout_verdict: Verdict | None = None

    @property
    def subject(self) -> str:
        """The column, as the text of a rule names it."""
        return self.steps[0].conditions[0].subject
