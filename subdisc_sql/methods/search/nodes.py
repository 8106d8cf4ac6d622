"""The candidates of one length as arrays, and the bounds that spare counting them in full."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from subdisc_sql.arrays import Flags, Floats, Ints, batched
from subdisc_sql.counting.bitmap.subgroup_stats import BitmapStats
from subdisc_sql.methods.search.state import Filters, SearchState
from subdisc_sql.methods.search.task import TopK
from subdisc_sql.targets.objective import FRESH, WEIGHT

UNKNOWN = -1
_KEY_BASE = 1 << 20
_UNCOUNTED = 1e100

Indices = NDArray[np.int32]


@dataclass
class Nodes:
    """The candidates of one length, with what is known of their counts.

    `subsets[i, j]` is the index, one level down, of candidate i without its j-th item.
    `positives` is an upper bound unless `counted_in` is the current round, and `negatives` a
    lower bound unless `has_negatives`. `optimistic` bounds the quality of refinements; it is minus
    infinity where they need no look in this round. Children of one parent adjoin, in order.
    """

    items: Indices
    subsets: Indices
    positives: Floats
    negatives: Floats
    optimistic: Floats
    counted_in: Indices
    has_negatives: Flags
    may_be_rule: Flags
    may_refine: Flags
    is_expanded: Flags

    @classmethod
    def fresh(cls, items: Indices, subsets: Indices) -> Self:
        size = len(items)
        return cls(
            items,
            subsets,
            positives=np.full((size, 4), _UNCOUNTED),
            negatives=np.zeros((size, 2)),
            optimistic=np.full(size, -np.inf),
            counted_in=np.full(size, UNKNOWN, dtype=np.int32),
            has_negatives=np.zeros(size, dtype=bool),
            may_be_rule=np.ones(size, dtype=bool),
            may_refine=np.ones(size, dtype=bool),
            is_expanded=np.zeros(size, dtype=bool),
        )

    @classmethod
    def empty(cls, length: int) -> Self:
        nothing = np.zeros((0, length), dtype=np.int32)
        return cls.fresh(nothing, nothing)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def length(self) -> int:
        return int(self.items.shape[1])

    def subset(self, chosen: Ints) -> Self:
        return type(self)(*(getattr(self, each.name).take(chosen, axis=0) for each in fields(self)))


class Families:
    """Apriori's candidate generation: a parent takes the last item of each later sibling."""

    def __init__(self, parents: Nodes, usable: Flags) -> None:
        self._parents = parents
        self._usable = np.flatnonzero(usable)
        family = parents.subsets[self._usable, -1]
        ends = np.append(np.flatnonzero(np.diff(family)) + 1, len(family))
        self._rank = np.cumsum(usable) - 1
        self._family_end = np.repeat(ends, np.diff(ends, prepend=0))

    def child_counts(self, chosen: Ints) -> Ints:
        rank = self._rank[chosen]
        return np.asarray(self._family_end[rank] - rank - 1)

    def children(self, chosen: Ints) -> tuple[Indices, Indices]:
        """Make their items, and their subsets as far as the parent and the sibling give them."""
        counts = self.child_counts(chosen)
        parent = np.repeat(chosen, counts)
        offset = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        sibling = self._usable[self._rank[parent] + 1 + offset]
        items = np.column_stack([self._parents.items[parent], self._parents.items[sibling, -1]])
        subsets = np.full(items.shape, UNKNOWN, dtype=np.int32)
        subsets[:, -2], subsets[:, -1] = sibling, parent
        return items, subsets


class SubsetFinder:
    """Fills in the unknown subsets of the candidates one level above `below`."""

    def __init__(self, below: Nodes) -> None:
        self._below = below
        keys = _key(below.subsets[:, -1], below.items[:, -1])
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def link(self, items: Indices, subsets: Indices) -> None:
        for dropped in range(items.shape[1] - 2):
            unknown = np.flatnonzero(subsets[:, dropped] == UNKNOWN)
            keys = _key(self._below.subsets[subsets[unknown, -1], dropped], items[unknown, -1])
            at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            subsets[unknown, dropped] = np.where(self._keys[at] == keys, self._order[at], UNKNOWN)


def _key(parent: Indices, last_item: Indices) -> Ints:
    return parent.astype(np.int64) * _KEY_BASE + last_item


def tighten(levels: Sequence[Nodes], nodes: Nodes, chosen: Ints, current_round: int) -> None:
    """Narrow the unknown sides by inclusion and exclusion over fully counted subsets."""
    length = nodes.length
    if length < 2:
        return
    below, lower = levels[length - 1], levels[length - 2]
    pairs = [
        (i, j) for j in range(max(length - 3, 0), length) for i in range(max(length - 3, 0), j)
    ]

    stale = chosen[nodes.counted_in[chosen] != current_round]
    subsets = nodes.subsets[stale]
    parts = [below.positives.take(subsets[:, at], axis=0) for at in range(length)]
    most = np.minimum.reduce([nodes.positives.take(stale, axis=0), *parts])
    if length > 2:
        shared = [below.subsets[subsets[:, j], i] for i, j in pairs]
        core = levels[length - 3].positives.take(lower.subsets[shared[0], length - 3], axis=0)
        overlaps = sum(lower.positives.take(each, axis=0) for each in shared)
        # Rounding in these differences must not push a bound under the truth.
        most = np.minimum(most, sum(parts[-3:]) - overlaps + core * (1 + 1e-12))
    nodes.positives[stale] = most

    unknown = chosen[~nodes.has_negatives[chosen]]
    subsets = nodes.subsets[unknown]
    least = nodes.negatives.take(unknown, axis=0)
    for i, j in pairs:
        union = lower.negatives.take(below.subsets[subsets[:, j], i], axis=0) * (1 + 1e-12)
        both = sum(below.negatives.take(subsets[:, at], axis=0) for at in (i, j))
        least = np.maximum(least, both - union)
    nodes.negatives[unknown] = least


@dataclass(frozen=True)
class SearchPass:
    """One pass over the lattice, as its shortcuts see it. `ids` maps its items to the space's."""

    state: SearchState
    top_k: TopK
    levels: Sequence[Nodes]
    ids: Ints

    def itemsets(self, nodes: Nodes, chosen: Ints | Indices) -> Ints:
        return self.ids[nodes.items[chosen]]


_PARTIAL_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
_PARTIAL_WORTH_SECONDS = 0.1
# The candidates that remain are scattered, which makes each so many times dearer.
_PARTIAL_SCATTER = 4
_PARTIAL_WORTH_SHARE = 0.75


def count_some_negatives(current: SearchPass, nodes: Nodes, chosen: Ints) -> None:
    """Count the negatives in only a part of the table, where those are enough to lose by.

    It raises the lower bounds of some candidates that will not be refined.
    """
    stats, objective = current.state.stats, current.state.objective
    chosen = chosen[~nodes.has_negatives[chosen]]
    is_costly = len(chosen) * stats.seconds_each[1] > _PARTIAL_WORTH_SECONDS
    if not (is_costly and isinstance(stats, BitmapStats) and nodes.length > 1):
        return
    positives, expected = nodes.positives[chosen], _if_independent(current, nodes, chosen)

    def cost(share: float) -> float:
        remain = current.top_k.admits(objective.ceiling(positives, share * expected), nodes.length)
        remain &= objective.may_qualify(positives, share * expected)
        return share + _PARTIAL_SCATTER * float(remain.mean())

    if cost(share := min(_PARTIAL_SHARES, key=cost)) < _PARTIAL_WORTH_SHARE:
        seen = stats.negatives(current.itemsets(nodes, chosen), share)
        nodes.negatives[chosen] = np.maximum(nodes.negatives[chosen], seen)


def _if_independent(current: SearchPass, nodes: Nodes, chosen: Ints) -> Floats:
    below, lower = current.levels[nodes.length - 1], current.levels[nodes.length - 2]
    parent, sibling = nodes.subsets[chosen, -1], nodes.subsets[chosen, -2]
    shared = np.maximum(lower.negatives[below.subsets[parent, -1]], 1e-300)
    return np.asarray(below.negatives[parent] * (below.negatives[sibling] / shared))


_UNION_SIZES = (2, 3, 4, 6, 8)
_UNION_WORTH_SECONDS = 0.02
_SAMPLED = 2000
# Chance puts a union above its expected count about half of the time.
_MARGIN = 1.1
# The children that remain are scattered, which makes each so many times dearer.
_UNION_SCATTER = 3
_UNION_WORTH_SHARE = 0.7


def pass_union_bound(
    current: SearchPass, parents: Nodes, parent_of: Indices, last_items: Indices
) -> Flags:
    """Mark the children that may matter, by one count of a parent with a union of items.

    No child has more positives than that. Where even so many fall short of the top k, none of
    those children needs a count of its own. Those of one parent adjoin, in their items' order.
    """
    stats, length = current.state.stats, parents.length + 1
    is_costly = len(parent_of) * stats.seconds_each[0] > _UNION_WORTH_SECONDS
    if not (is_costly and isinstance(stats, BitmapStats)):
        return np.ones(len(parent_of), dtype=bool)
    sample = np.linspace(0, len(parent_of) - 1, _SAMPLED).astype(int)
    positives = parents.positives[parent_of[sample]]
    costs = {
        size: _cost(current, size, positives, last_items[sample], length) for size in _UNION_SIZES
    }
    size = min(costs, key=costs.__getitem__)
    union_of = last_items.astype(np.int64) // size
    is_first = (np.diff(parent_of, prepend=-1) != 0) | (np.diff(union_of, prepend=-1) != 0)
    if costs[size] - 1 / size + is_first.mean() > _UNION_WORTH_SHARE:
        return np.ones(len(parent_of), dtype=bool)
    unions = batched(current.ids.tolist(), size)
    counted = stats.union_positives(
        current.itemsets(parents, parent_of[is_first]), unions, union_of[is_first]
    )
    return np.asarray(_may_matter(current, counted, length)[is_first.cumsum() - 1])


def _cost(
    current: SearchPass, size: int, positives: Floats, last_items: Indices, length: int
) -> float:
    """As a share of counting every child, if the items were independent."""
    root, singles = current.levels[:2]
    shares = singles.positives[:, WEIGHT] / root.positives[0, WEIGHT]
    in_union = 1 - np.multiply.reduceat(1 - shares, np.arange(0, len(shares), size))
    expected = positives * np.minimum(in_union[last_items // size] * _MARGIN, 1)[:, None]
    return 1 / size + _UNION_SCATTER * float(_may_matter(current, expected, length).mean())


def _may_matter(current: SearchPass, positives: Floats, length: int) -> Flags:
    objective = current.state.objective
    return objective.is_feasible(positives) & current.top_k.admits(
        objective.bound(positives), length
    )


_NEW_COVERAGE_WORTH_SECONDS = 0.02


class NewCoverageBound:
    """Rules out, uncounted, candidates whose newly covered rows cannot beat the base rate.

    The last round of covering finds no rule, so it has no threshold to prune with. Without this
    bound it would count more candidates than all the other rounds together.
    """

    def __init__(self, current: SearchPass) -> None:
        self._pass = current
        self._new_negatives: dict[int, Floats] = {}

    def rule_out(self, nodes: Nodes, chosen: Ints) -> Ints:
        """Return those of the chosen candidates that the bound leaves in."""
        state, length = self._pass.state, nodes.length
        filters = state.filters
        applies = state.stats.are_row_counts and length > 2
        is_worth_it = len(chosen) * sum(state.stats.seconds_each) > _NEW_COVERAGE_WORTH_SECONDS
        if not (filters and filters.tests_new_rows and applies and is_worth_it):
            return chosen
        subsets = nodes.subsets[chosen]
        pairs = list(combinations(range(length), 2))
        shared = [self._pass.levels[length - 1].subsets[subsets[:, j], i] for i, j in pairs]
        below = self._count(filters, length - 1, subsets)
        lower = self._count(filters, length - 2, np.column_stack(shared))
        fewest = np.max(
            [below[:, i] + below[:, j] - lower[:, at] for at, (i, j) in enumerate(pairs)], axis=0
        )
        return chosen[filters.beat_prior(nodes.positives[chosen, FRESH], fewest)]

    def _count(self, filters: Filters, length: int, indices: Indices) -> Floats:
        """The uncovered negatives of some candidates of one length."""
        level = self._pass.levels[length]
        known = self._new_negatives.setdefault(length, np.full(len(level), np.nan))
        if len(unknown := np.unique(indices[np.isnan(known[indices])])):
            known[unknown] = filters.new_negatives(self._pass.itemsets(level, unknown))
        return known[indices]
