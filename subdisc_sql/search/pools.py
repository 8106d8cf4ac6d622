"""Ruling out several children of a parent with one count, as a lab pools its samples.

No child has more positives than the parent has with any item of a pool. Where even that many
fall short of the shortlist, none of those children needs a count of its own.
"""

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.sides import WEIGHT, WordSides
from subdisc_sql.search.nodes import Indices, Nodes
from subdisc_sql.search.passes import Pass

_POOL_SIZES = (2, 3, 4, 6, 8)
_WORTH_SECONDS = 0.02
_SAMPLED = 2000
# Chance puts a pool above its expected count about half of the time.
_MARGIN = 1.1
# The children that remain are scattered, which makes each so many times dearer.
_SCATTER = 3
_WORTH_SHARE = 0.7


def survive_pooling(
    current: Pass, parents: Nodes, parent_of: Indices, last_items: Indices
) -> Flags:
    """Which children may matter. Those of one parent adjoin, in the order of their items."""
    sides, length = current.referee.sides, parents.length + 1
    is_dear = len(parent_of) * sides.seconds_each[0] > _WORTH_SECONDS
    if not (is_dear and isinstance(sides, WordSides)):
        return np.ones(len(parent_of), dtype=bool)
    sample = np.linspace(0, len(parent_of) - 1, _SAMPLED).astype(int)
    positives = parents.positives[parent_of[sample]]
    costs = {
        size: _cost(current, size, positives, last_items[sample], length) for size in _POOL_SIZES
    }
    size = min(costs, key=costs.__getitem__)
    pool_of = last_items.astype(np.int64) // size
    is_first = (np.diff(parent_of, prepend=-1) != 0) | (np.diff(pool_of, prepend=-1) != 0)
    if costs[size] - 1 / size + is_first.mean() > _WORTH_SHARE:
        return np.ones(len(parent_of), dtype=bool)
    pools = [current.ids[at : at + size].tolist() for at in range(0, len(current.ids), size)]
    counted = sides.pooled_positives(
        current.itemsets(parents, parent_of[is_first]), pools, pool_of[is_first]
    )
    return np.asarray(_may_matter(current, counted, length)[is_first.cumsum() - 1])


def _cost(current: Pass, size: int, positives: Floats, last_items: Indices, length: int) -> float:
    """As a share of counting every child, if the items were independent."""
    root, singles = current.levels[:2]
    shares = singles.positives[:, WEIGHT] / root.positives[0, WEIGHT]
    in_pool = 1 - np.multiply.reduceat(1 - shares, np.arange(0, len(shares), size))
    expected = positives * np.minimum(in_pool[last_items // size] * _MARGIN, 1)[:, None]
    return 1 / size + _SCATTER * float(_may_matter(current, expected, length).mean())


def _may_matter(current: Pass, positives: Floats, length: int) -> Flags:
    goal = current.referee.goal
    return goal.is_feasible(positives) & current.shortlist.admits(goal.bound(positives), length)
