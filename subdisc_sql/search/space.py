"""The items that a search combines, encoded once for all classes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.numeric_sides import NumericSides
from subdisc_sql.counting.sides import Sides, WordSides
from subdisc_sql.counting.words import WordCounter
from subdisc_sql.features.histograms import Categories
from subdisc_sql.features.items import Item
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.conditions import Operator
from subdisc_sql.search.first_level import useful_items
from subdisc_sql.search.goal import Aim, Goal
from subdisc_sql.search.task import Draft, Task

SMALLER_SEARCH = "a lower --depth, a higher --min-support, --time-limit or --method beam"
# Times and decimals are profiled as doubles, which can put a row on the wrong side of a cut.
_PROFILED_EXACTLY = {Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT}


class SearchSpace:
    """`items` are in tie-breaking order, and `counter` counts their crisp rows."""

    def __init__(
        self, task: Task, aim: Aim, items: Sequence[Item], deviations: Deviations | None = None
    ) -> None:
        self.task = task
        self.aim = aim
        self.items = list(items)
        self.counter = WordCounter(task.population, [item.conditions for item in items], deviations)
        positions: dict[str, int] = {}
        self.columns = [positions.setdefault(item.column, len(positions)) for item in items]
        self._has_warned = False

    @staticmethod
    def of(
        task: Task, aim: Aim = Aim.LIST, least_qualities: Mapping[int, float] | None = None
    ) -> "SearchSpace":
        """Items that cannot be part of any rule in the result are never encoded."""
        if task.options.discretize == "fuzzy":
            from subdisc_sql.search.fuzzy_space import fuzzy_space

            return fuzzy_space(task, aim)
        population = task.population
        deviations = Deviations.of(population) if population.target.is_numeric else None
        is_useful = useful_items(task, aim, deviations, least_qualities or {})
        space = SearchSpace(task, aim, list(compress(task.items, is_useful)), deviations)
        kinds = {item.conditions[0].kind for item in space.items}
        if population.weight is None and kinds <= _PROFILED_EXACTLY:
            space.counter.seed_ledger(task.item_counts[is_useful])
        return space

    def goal(self, class_index: int) -> Goal:
        return Goal.of(self.task, class_index, self.aim, self.counter.deviations)

    def sides(self, covers: Covers, class_index: int) -> Sides:
        """They follow the rules that `covers` is given."""
        kind = NumericSides if self.counter.deviations else WordSides
        weights, goal = self.task.options.cover_weights, self.goal(class_index)
        return kind(covers, class_index, weights, goal.least_fresh)

    def finished(self, draft: Draft) -> Draft:
        """Where another kind of space adds what it alone knows."""
        return draft

    def are_compatible(self, first: Ints, second: Ints) -> Flags:
        """Two items on one column go together only as a range, or as two `!=`."""
        columns, is_above, is_at_most, is_differs = self._traits
        low, high = np.minimum(first, second), np.maximum(first, second)
        is_range = is_above[low] & is_at_most[high]
        both_differ = is_differs[low] & is_differs[high] & (low != high)
        return np.asarray((columns[low] != columns[high]) | is_range | both_differ)

    def omits_rare_values(self, goal: Goal, threshold: float) -> bool:
        """Whether a category too rare to be profiled could have reached this quality."""
        shares = [
            each.rare_share for each in self.task.profile.columns if isinstance(each, Categories)
        ]
        rows = max(shares, default=0) * goal.class_size
        distance = rows * goal.deviations.largest if goal.deviations else 0
        best = np.array([[rows, distance, rows, distance or rows]])
        return bool(goal.is_feasible(best)[0] and goal.bound(best)[0] >= threshold)

    def warn_of_size(self, length: int, candidates: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            progress_log.warning(
                "This search is large: up to %s rules of %d conditions. To shorten it, use %s.",
                *(f"{candidates:,}", length, SMALLER_SEARCH),
            )

    @cached_property
    def _traits(self) -> tuple[Ints, Flags, Flags, Flags]:
        def uses(operator: Operator) -> Flags:
            alone = [
                [each.operator for each in item.conditions] == [operator] for item in self.items
            ]
            return np.array(alone, dtype=bool)

        # Intervals are already ranges, so their open ends do not combine.
        is_above = uses(Operator.ABOVE) & (not self.task.options.intervals)
        return np.array(self.columns), is_above, uses(Operator.AT_MOST), uses(Operator.DIFFERS)
