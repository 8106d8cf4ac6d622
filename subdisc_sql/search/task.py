"""What a learner is, what it is given, and what it hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.bitmap import BitmapIndex
from subdisc_sql.counting.patterns import Patterns
from subdisc_sql.features.items import Item, make_items
from subdisc_sql.features.profile import Profile
from subdisc_sql.options import Options
from subdisc_sql.progress import Deadline
from subdisc_sql.rules.conditions import Condition
from subdisc_sql.rules.rule_set import Combine
from subdisc_sql.search.candidates import Candidate
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Task:
    """What a learner is given. Without `explain`, it need not look for alternatives to rules."""

    population: Population
    profile: Profile
    options: Options
    deadline: Deadline
    explain: bool = True

    @cached_property
    def items(self) -> list[Item]:
        return make_items(self.profile, self.options)

    @cached_property
    def item_counts(self) -> Floats:
        """Each item's weight in each class, as [items, classes]."""
        counts = np.array([item.counts for item in self.items])
        return counts.reshape(-1, self.population.class_count)

    @property
    def classes(self) -> list[int]:
        """The classes to find rules for, rarest first."""
        sizes = self.population.totals.rows
        wanted = self.population.target.classes_to_mine(sizes, self.options)
        return [index for index in wanted if sizes[index]]


@dataclass(frozen=True)
class Draft:
    """The rules in rank order. `exact` says that no heuristic cut the search.

    Left out, `combine` follows `--vote` and `default_shares` is the class distribution of the
    uncovered rows. A `counter` that holds all the rules' conditions saves encoding them again,
    and the rules' firing `patterns` save a scan.
    """

    rules: Sequence[Candidate[Condition, None]]
    exact: bool = False
    combine: Combine | None = None
    default_shares: tuple[float, ...] | None = None
    terms: tuple[Condition, ...] = ()
    notes: tuple[str, ...] = ()
    counter: BitmapIndex | None = None
    patterns: Patterns | None = None


@dataclass(frozen=True)
class Learner:
    """A method, with the option values that it starts from and that `--preset paper` sets.

    `tuned` are further defaults that go with the filters, and that `--raw` leaves out.
    """

    learn: Callable[[Task], Draft]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)
    tuned: Mapping[str, Any] = field(default_factory=dict)
    takes_numeric_target: bool = False
