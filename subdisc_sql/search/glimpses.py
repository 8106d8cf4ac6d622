"""Counting the negatives in only a part of the table, where those are enough to lose by."""

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.sides import WordSides
from subdisc_sql.search.nodes import Nodes
from subdisc_sql.search.passes import Pass

_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
_WORTH_SECONDS = 0.1
# The candidates that remain are scattered, which makes each so many times dearer.
_SCATTER = 4
_WORTH_SHARE = 0.75


def glimpse_negatives(current: Pass, nodes: Nodes, chosen: Ints) -> None:
    """Raise the lower bounds on the negatives of some candidates that will not be refined."""
    sides, goal = current.referee.sides, current.referee.goal
    chosen = chosen[~nodes.has_negatives[chosen]]
    is_dear = len(chosen) * sides.seconds_each[1] > _WORTH_SECONDS
    if not (is_dear and isinstance(sides, WordSides) and nodes.length > 1):
        return
    positives, expected = nodes.positives[chosen], _if_independent(current, nodes, chosen)

    def cost(share: float) -> float:
        remain = current.shortlist.admits(goal.ceiling(positives, share * expected), nodes.length)
        remain &= goal.may_qualify(positives, share * expected)
        return share + _SCATTER * float(remain.mean())

    if cost(share := min(_SHARES, key=cost)) < _WORTH_SHARE:
        seen = sides.negatives(current.itemsets(nodes, chosen), share)
        nodes.negatives[chosen] = np.maximum(nodes.negatives[chosen], seen)


def _if_independent(current: Pass, nodes: Nodes, chosen: Ints) -> Floats:
    below, lower = current.levels[nodes.length - 1], current.levels[nodes.length - 2]
    parent, sibling = nodes.subsets[chosen, -1], nodes.subsets[chosen, -2]
    shared = np.maximum(lower.negatives[below.subsets[parent, -1]], 1e-300)
    return np.asarray(below.negatives[parent] * (below.negatives[sibling] / shared))
