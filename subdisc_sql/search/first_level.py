"""The profile is already the first level of the search, and says which items to leave out."""

from collections.abc import Mapping

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.sides import SUPPORT
from subdisc_sql.search.goal import Aim, Goal
from subdisc_sql.search.shortlist import TIE_TOLERANCE
from subdisc_sql.search.task import Task

# A wrong hope costs a second search. Only where encoding is dear, and the hope saves much of
# it, is that risk worth taking.
_HOPEFUL_ROWS = 200_000
_HOPEFUL_TOP = 50
_HOPED_SHARE_OF_BEST = 0.7
_MOST_ITEMS_KEPT = 0.6


def useful_items(
    task: Task, aim: Aim, deviations: Deviations | None, least_qualities: Mapping[int, float]
) -> Flags:
    """Which of the task's items could be part of a result whose last rule of each class reaches
    its `least_qualities`."""
    is_useful = np.zeros(len(task.items), dtype=bool)
    for index in task.classes:
        goal = Goal.of(task, index, aim, deviations)
        positives, negatives = _sides(task, index)
        if deviations:
            is_useful |= positives[:, SUPPORT] >= goal.least_support
            continue
        is_good = goal.is_feasible(positives)
        if _ranks_alone(task, aim):
            qualities = _qualities(goal, positives, negatives)[task.options.top - 1 :]
            least = max([*qualities[:1], least_qualities.get(index, -np.inf)])
            is_good &= goal.bound(positives) >= least - 2 * TIE_TOLERANCE * abs(least)
        is_useful |= is_good
    return is_useful


def hoped_qualities(task: Task, aim: Aim) -> dict[int, float]:
    """A guess at the quality of each class's last rule, where one would save much work.

    The best conjunctions are mostly about as good as the best single item.
    """
    options, population = task.options, task.population
    is_crisp_class = not (population.target.is_numeric or options.discretize == "fuzzy")
    is_dear = population.size >= _HOPEFUL_ROWS and options.depth > 1 and not options.time_limit
    if not (_ranks_alone(task, aim) and is_crisp_class and is_dear and options.top <= _HOPEFUL_TOP):
        return {}
    hoped = {
        index: _HOPED_SHARE_OF_BEST * best
        for index in task.classes
        for best in _qualities(Goal.of(task, index, aim, None), *_sides(task, index))[:1]
    }
    kept, of_all = (useful_items(task, aim, None, each).sum() for each in (hoped, {}))
    return hoped if kept <= _MOST_ITEMS_KEPT * of_all else {}


def _ranks_alone(task: Task, aim: Aim) -> bool:
    """Whether the result is simply the best so many."""
    return aim is Aim.RANK and task.options.raw and task.options.top > 0


def _sides(task: Task, class_index: int) -> tuple[Floats, Floats]:
    counts = task.item_counts
    support = counts[:, [class_index]]
    against = counts.sum(axis=1, keepdims=True) - support
    return np.repeat(support, 4, axis=1), np.repeat(against, 2, axis=1)


def _qualities(goal: Goal, positives: Floats, negatives: Floats) -> list[float]:
    """Of the items that are rules themselves, best first."""
    are_rules = goal.is_feasible(positives) & goal.may_qualify(positives, negatives)
    are_rules &= goal.is_large_enough(positives, negatives)
    return sorted(goal.value(positives, negatives)[are_rules].tolist(), reverse=True)
