"""What counting on the word table costs, and so which shape of statement to use."""

import math

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.counting.selection import Selection

# Measured on DuckDB, in seconds. Only their ratios matter.
_PLAN_AN_AGGREGATE = 3.5e-4
_PLAN_A_STATEMENT = 8e-3
_GRID_CELL = 3.5e-9
_GRID_RESULT = 1e-7
_LISTED_ITEM = 20e-9
_LISTED_CANDIDATE = 1e-6
_LISTED_RESULT = 2e-7
_WORTH_SPLITTING = 0.02
_VECTOR = 2048


def seconds_each(selection: Selection) -> float:
    """Roughly what a candidate costs among many."""
    return _LISTED_CANDIDATE + selection.words * selection.width * _GRID_CELL


def is_trifling(selection: Selection, itemsets: Ints) -> bool:
    """Whether counting them takes less than planning the two statements that it may save."""
    each = listed_cost(selection, itemsets.shape[1]) + selection.strata * _LISTED_RESULT
    return len(itemsets) * each < 2 * _PLAN_A_STATEMENT


def starts_parent(itemsets: Ints) -> Flags:
    return np.concatenate([[True], (itemsets[1:, :-1] != itemsets[:-1, :-1]).any(axis=1)])


def blocks(selection: Selection, itemsets: Ints) -> list[Ints]:
    """Groups of parents whose children are alike, each large enough to repay its planning."""
    is_first = starts_parent(itemsets)
    parent_of = is_first.cumsum() - 1
    family_sizes = np.bincount(parent_of)
    parents, children = len(family_sizes), int(family_sizes.max())
    # With n blocks the cells that no itemset needs shrink to an n-th, and planning grows n-fold.
    unneeded = (parents * children - len(itemsets)) * _cell_cost(selection)
    planning = 2 * _PLAN_A_STATEMENT + children * _PLAN_AN_AGGREGATE
    # DuckDB works along the longer side of a cross join, and is quicker along the words.
    most = min(selection.words, _VECTOR) - 1 if selection.words > _VECTOR / 8 else 2 * _VECTOR
    count = max(round(math.sqrt(unneeded / planning)), math.ceil(parents / most))
    if count == 1:
        return [np.arange(len(itemsets))]
    by_family_size = np.argsort(family_sizes, kind="stable")
    block_of = (np.argsort(by_family_size) * count // parents)[parent_of]
    order = np.argsort(block_of, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(block_of[order])) + 1)


def _cell_cost(selection: Selection) -> float:
    return selection.words * _GRID_CELL + selection.strata * _GRID_RESULT


def listed_cost(selection: Selection, length: int) -> float:
    return _LISTED_CANDIDATE + selection.words * length * _LISTED_ITEM


def lone_cost(selection: Selection, length: int) -> float:
    """Of an itemset that has an aggregate of its own."""
    return (1 + length / 4) * selection.width * (_PLAN_AN_AGGREGATE + _cell_cost(selection))


def suits_grid(selection: Selection, itemsets: Ints) -> Flags:
    """The itemsets whose last item is shared by enough parents to deserve an aggregate."""
    parents, length = starts_parent(itemsets).sum(), itemsets.shape[1]
    scattered = min(listed_cost(selection, length), lone_cost(selection, length))
    aggregate = selection.width * (_PLAN_AN_AGGREGATE + parents * _cell_cost(selection))
    uses = np.bincount(itemsets[:, -1] + 1)
    savings = np.where(uses, uses * scattered - aggregate, 0)
    masks = parents * listed_cost(selection, length - 1)
    if savings.sum() + _PLAN_A_STATEMENT > savings[savings > 0].sum():
        return np.full(len(itemsets), savings.sum() > masks)
    if savings[savings > 0].sum() <= masks + _PLAN_A_STATEMENT:
        return np.zeros(len(itemsets), dtype=bool)
    return np.asarray(savings[itemsets[:, -1] + 1] > 0)


def branches(selection: Selection, seconds: float, parts: int) -> int:
    # A word table is too short for an engine to split between threads by itself.
    return min(selection.engine.parallel_branches, parts) if seconds > _WORTH_SPLITTING else 1


def grid_branches(selection: Selection, parents: Ints, children: int) -> int:
    cells = len(parents) * children * selection.words * _GRID_CELL
    # Each branch computes the parents' masks anew.
    masks = len(parents) * listed_cost(selection, parents.shape[1])
    return branches(selection, cells - masks, children)
