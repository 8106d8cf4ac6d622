"""A driver: one column's whole effect on the target, as a few steps."""

from dataclasses import dataclass, field

from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import Conjunction, describe
from subdisc_sql.model.estimates import Significance
from subdisc_sql.results.segment import Segment


@dataclass(frozen=True, kw_only=True)
class Step(Segment):
    """A range or a set of a driver's values, with the plain figures of its rows.

    `votes` is what the step adds to the model, laid out as a rule's votes are.
    """

    conditions: Conjunction
    predicate: str
    votes: tuple[float, ...]
    class_counts: tuple[int, ...] = ()

    @property
    def text(self) -> str:
        return describe(self.conditions, whole=True)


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
