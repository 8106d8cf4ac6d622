"""The items that a search combines, encoded once for all classes."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.columns import Kind
from subdisc_sql.counting.bitmap.index import Covers
from subdisc_sql.counting.bitmap.items import Item
from subdisc_sql.counting.bitmap.subgroup_stats import SubgroupStats, indexed
from subdisc_sql.counting.features.profile import Categories
from subdisc_sql.methods.search.task import TIE_TOLERANCE, Draft, Task
from subdisc_sql.model.conditions import Operator
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.methods import METHODS
from subdisc_sql.model.options import Options
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.objective import Aim, Objective

_MANY_CLASSES = 50
_ITEMS_PER_COLUMN = 6
_MANY_PAIRS = 1_500_000
SMALLER_SEARCH = "a lower --depth, a higher --min-support, --time-limit or --method beam"
# Times and decimals are profiled as doubles, which can put a row on the wrong side of a cut.
_PROFILED_EXACTLY = {Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT}


def warn_if_long(population: Population, options: Options) -> None:
    """Warn before any counting if the table's shape alone makes a search long."""
    classes = len(population.target.classes_to_mine(population.totals.rows, options))
    columns = len(population.features)
    pairs = classes * math.comb(columns, 2) * _ITEMS_PER_COLUMN**2
    if classes >= _MANY_CLASSES:
        announce(
            Message(
                f"This run will be long: it searches {classes} classes in turn.",
                "To shorten it, use --target-class or --time-limit.",
            )
        )
    elif METHODS[options.method].is_exhaustive and options.depth > 1 and pairs > _MANY_PAIRS:
        announce(
            Message(
                f"This search will be long: it is exact over {columns:,} columns.",
                f"To shorten it, use {SMALLER_SEARCH}.",
            )
        )


class SearchSpace:
    """The `items` of a search, in tie-breaking order, and the `counter` of their crisp rows."""

    def __init__(self, task: Task, aim: Aim, items: Sequence[Item]) -> None:
        self.task = task
        self.aim = aim
        self.items = list(items)
        self.counter, self._stats = indexed(task.population, [item.conditions for item in items])
        positions: dict[str, int] = {}
        self.columns = [positions.setdefault(item.column, len(positions)) for item in items]
        self._has_warned = False

    @classmethod
    def of(
        cls, task: Task, aim: Aim = Aim.LIST, least_qualities: Mapping[int, float] | None = None
    ) -> Self:
        """Items that cannot be part of any rule in the result are never encoded."""
        population = task.population
        is_useful = useful_items(task, aim, least_qualities or {})
        space = cls(task, aim, list(compress(task.items, is_useful)))
        kinds = {item.conditions[0].kind for item in space.items}
        if population.weight is None and kinds <= _PROFILED_EXACTLY:
            space.counter.seed_cache(task.item_counts[is_useful])
        return space

    @staticmethod
    def guessed_thresholds(task: Task, aim: Aim) -> dict[int, float]:
        """Guess the quality of each class's last rule, where a guess would save much work.

        The best conjunctions are mostly about as good as the best single item.
        """
        options, rows = task.options, task.population.size
        is_costly = rows >= _FEWEST_ROWS_TO_GUESS and options.depth > 1 and not options.time_limit
        if not (_ranks_alone(task, aim) and is_costly and options.top <= _MOST_RULES_TO_GUESS):
            return {}
        guessed = {
            index: _GUESSED_SHARE_OF_BEST * best
            for index in task.classes
            for best in _item_qualities(task, aim, index)[:1]
        }
        kept, of_all = (useful_items(task, aim, each).sum() for each in (guessed, {}))
        return guessed if kept <= _MOST_ITEMS_KEPT * of_all else {}

    def objective(self, class_index: int) -> Objective:
        return self.task.population.objective(self.task.options, self.aim, class_index)

    def stats(self, covers: Covers, class_index: int) -> SubgroupStats:
        """Make the counter of one class's positives and negatives, as weighted by `covers`."""
        weights, objective = self.task.options.cover_weights, self.objective(class_index)
        return self._stats(covers, class_index, weights, objective.least_fresh)

    def finished(self, draft: Draft) -> Draft:
        """Return the draft. Another kind of space adds to it what it alone knows."""
        return draft

    def are_compatible(self, first: Ints, second: Ints) -> Flags:
        """Tell which pairs may share a rule. On one column, that is a range or two `!=`."""
        columns, is_above, is_at_most, is_differs = self._traits
        low, high = np.minimum(first, second), np.maximum(first, second)
        is_range = is_above[low] & is_at_most[high]
        both_differ = is_differs[low] & is_differs[high] & (low != high)
        return np.asarray((columns[low] != columns[high]) | is_range | both_differ)

    def omits_rare_values(self, objective: Objective, threshold: float) -> bool:
        """Whether a category too rare to be profiled could have reached this quality."""
        shares = [
            each.rare_share for each in self.task.profile.columns if isinstance(each, Categories)
        ]
        best = objective.best_case(np.array([max(shares, default=0) * objective.class_size]))
        return bool(objective.is_feasible(best)[0] and objective.bound(best)[0] >= threshold)

    def warn_of_size(self, length: int, candidates: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            announce(
                Message(
                    f"This search is large: up to {candidates:,} rules of {length} conditions.",
                    f"To shorten it, use {SMALLER_SEARCH}.",
                )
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


# A wrong guess costs a second search. Only where encoding is dear, and the guess saves much of
# it, is that risk worth taking.
_FEWEST_ROWS_TO_GUESS = 200_000
_MOST_RULES_TO_GUESS = 50
_GUESSED_SHARE_OF_BEST = 0.7
_MOST_ITEMS_KEPT = 0.6


def useful_items(task: Task, aim: Aim, least_qualities: Mapping[int, float]) -> Flags:
    """Which of the task's items could be part of a result whose last rule of each class reaches
    its `least_qualities`. The profile has counted them, so it is the search's first level."""
    is_useful = np.zeros(len(task.items), dtype=bool)
    for index in task.classes:
        objective = task.population.objective(task.options, aim, index)
        positives = objective.best_case(task.item_counts[:, index])
        is_good = objective.is_feasible(positives)
        if _ranks_alone(task, aim):
            qualities = _item_qualities(task, aim, index)[task.options.top - 1 :]
            least = max([*qualities[:1], least_qualities.get(index, -np.inf)])
            is_good &= objective.bound(positives) >= least - 2 * TIE_TOLERANCE * abs(least)
        is_useful |= is_good
    return is_useful


def _ranks_alone(task: Task, aim: Aim) -> bool:
    """Whether the result is simply the best so many."""
    return aim is Aim.RANK and task.options.raw and task.options.top > 0


def _item_qualities(task: Task, aim: Aim, class_index: int) -> list[float]:
    support = task.item_counts[:, class_index]
    objective = task.population.objective(task.options, aim, class_index)
    return objective.qualities_from_counts(support, task.item_counts.sum(axis=1) - support)
