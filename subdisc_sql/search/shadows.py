"""Ruling out, uncounted, candidates whose newly covered rows cannot beat the base rate.

The last round of covering finds no rule, so it has no threshold to prune with. Without this
bound it would count more candidates than all the other rounds together.
"""

from itertools import combinations

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.sides import FRESH
from subdisc_sql.search.filters import Filters
from subdisc_sql.search.nodes import Indices, Nodes
from subdisc_sql.search.passes import Pass

_WORTH_SECONDS = 0.02


class Shadows:
    def __init__(self, current: Pass) -> None:
        self._pass = current
        self._new_negatives: dict[int, Floats] = {}

    def rule_out(self, nodes: Nodes, chosen: Ints) -> Ints:
        """The chosen candidates that remain."""
        referee, length = self._pass.referee, nodes.length
        filters = referee.filters
        applies = referee.sides.are_row_counts and not referee.goal.deviations and length > 2
        is_worth_it = len(chosen) * sum(referee.sides.seconds_each) > _WORTH_SECONDS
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
