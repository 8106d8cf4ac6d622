"""The items that a search combines, encoded once for all classes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.sides import Sides, WordSides
from subdisc_sql.counting.words import WordCounter
from subdisc_sql.features.histograms import Categories
from subdisc_sql.features.items import Item, make_items
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.conditions import Operator
from subdisc_sql.search.goal import Aim, Goal
from subdisc_sql.search.shortlist import TIE_TOLERANCE
from subdisc_sql.search.task import Draft, Task

SMALLER_SEARCH = "a lower --depth, a higher --min-support, --time-limit or --method beam"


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
    def of(task: Task, aim: Aim = Aim.LIST) -> "SearchSpace":
        """Items that cannot be part of any rule in the result are never encoded."""
        if task.options.discretize == "fuzzy":
            from subdisc_sql.search.fuzzy_space import fuzzy_space

            return fuzzy_space(task, aim)
        population = task.population
        deviations = Deviations.of(population) if population.target.is_numeric else None
        items = make_items(task.profile, task.options)
        counts = np.array([item.counts for item in items]).reshape(-1, population.class_count)
        is_useful = np.zeros(len(items), dtype=bool)
        for index in task.classes:
            is_useful |= _are_useful(task, Goal.of(task, index, aim, deviations), counts, index)
        return SearchSpace(task, aim, [items[at] for at in np.flatnonzero(is_useful)], deviations)

    def goal(self, class_index: int) -> Goal:
        return Goal.of(self.task, class_index, self.aim, self.counter.deviations)

    def sides(self, covers: Covers, class_index: int) -> Sides:
        """They follow the rules that `covers` is given."""
        return WordSides(
            covers, class_index, self.cover_weights, self.goal(class_index).least_fresh
        )

    def finished(self, draft: Draft) -> Draft:
        """Where another kind of space adds what it alone knows."""
        return draft

    @cached_property
    def cover_weights(self) -> Floats:
        """The weight of a positive by the times it has been covered, ending with 0."""
        options = self.task.options
        times = np.arange(options.max_covers + 1, dtype=np.float64)
        weights = 1 / (times + 1) if options.weighting == "additive" else options.gamma**times
        return np.append(weights, 0.0)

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


def _are_useful(task: Task, goal: Goal, counts: Floats, class_index: int) -> Flags:
    """The profile is already the first level of the search, and bounds all the others."""
    support = counts[:, class_index]
    if goal.deviations:
        return np.asarray(support >= goal.least_support)
    positives = np.repeat(support[:, None], 4, axis=1)
    negatives = np.repeat((counts.sum(axis=1) - support)[:, None], 2, axis=1)
    is_useful = goal.is_feasible(positives)
    top = task.options.top
    if goal.aim is Aim.RANK and task.options.raw and top:
        are_rules = is_useful & goal.may_qualify(positives, negatives)
        are_rules &= goal.is_large_enough(positives, negatives)
        qualities = np.sort(goal.value(positives, negatives)[are_rules])
        if len(qualities) >= top:
            is_useful &= goal.bound(positives) >= qualities[-top] * (1 - 2 * TIE_TOLERANCE)
    return is_useful
