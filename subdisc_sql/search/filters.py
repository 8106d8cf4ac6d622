"""The significance and redundancy filters: which candidates deserve a place in the list."""

import math

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.words import Itemset, padded
from subdisc_sql.rules.tally import Tally
from subdisc_sql.search.multiplicity import Multiplicity
from subdisc_sql.search.significance import is_significant
from subdisc_sql.search.space import SearchSpace

# A condition added to a rule is the best of about this many on each column.
_ITEMS_PER_COLUMN = 10


class Filters:
    """For one class. `twins` maps a candidate to the accepted rule that it overlaps, and how far."""

    def __init__(self, space: SearchSpace, covers: Covers, class_index: int) -> None:
        options = space.task.options
        self._counter = space.counter
        self._covers = covers
        self._class_index = class_index
        self._max_overlap = options.max_overlap
        self._is_testing = options.significance < 1
        self._multiplicity = Multiplicity(space.task)
        self._item_factors = np.array([self._multiplicity.of_column(i.column) for i in space.items])
        self._log_level = math.log(max(options.significance, 1e-300))
        self._log_columns = math.log(max(len(space.task.profile.columns), 1))
        self._everywhere = space.task.population.totals.against_rest(class_index)
        self._accepted: list[Itemset] = []
        self._accepted_sizes: list[float] = []
        self.twins: dict[Itemset, tuple[Itemset, float]] = {}

    def accept(self, itemset: Itemset) -> None:
        self._accepted.append(itemset)
        self._accepted_sizes.append(self._count(padded([itemset])).rows.sum())

    def stand_out(self, itemsets: Ints, own: Tally, general: Tally) -> Flags:
        """Whether each is significant, and each of its conditions earns its place.

        `own` is [itemsets, 2]; `general` is [itemsets, length, 2], without each item in turn.
        """
        if not self._is_testing:
            return np.asarray((general.rows.sum(-1) > own.rows.sum(-1)[:, None]).all(axis=1))
        length = itemsets.shape[1]
        factors = self._multiplicity.of_length(length) + self._item_factors[itemsets].sum(axis=1)
        holds = is_significant(own, self._everywhere, self._log_level - factors)
        for dropped in range(length if length > 1 else 0):
            holds[holds] = is_significant(
                own[holds], general[holds, dropped], self._condition_level
            )
        return holds

    def counts_stand_out(self, itemsets: Ints) -> Flags:
        """`stand_out`, for itemsets whose counts are not at hand."""
        return self.stand_out(itemsets, self._count(itemsets), self._count_general(itemsets))

    def are_new(self, itemsets: Ints) -> Flags:
        """Whether each differs from the accepted rules, and says something that they do not."""
        holds = np.array([_key(row) not in self.twins for row in itemsets.tolist()], dtype=bool)
        if self._covers.chosen and self._is_testing and holds.any():
            rows = np.vstack([np.full(itemsets.shape[1], -1), itemsets[holds]])
            left = self._covers.count_uncovered(rows).against_rest(self._class_index)
            holds[holds] = is_significant(left[1:], left[0], self._log_level - self._log_columns)
        if self._accepted and holds.any():
            holds[holds] = self._are_distinct(itemsets[holds])
        return holds

    @property
    def _condition_level(self) -> float:
        """Any item on any column might have been added to a rule by chance."""
        return self._log_level - self._log_columns - math.log(_ITEMS_PER_COLUMN)

    def _are_distinct(self, itemsets: Ints) -> Flags:
        sizes = self._count(itemsets).rows.sum(axis=1)[:, None]
        known = np.array(self._accepted_sizes)
        ratios = np.minimum(sizes, known) / np.maximum(np.maximum(sizes, known), 1)
        candidate, earlier = np.nonzero(ratios >= self._max_overlap)
        both = np.hstack([padded(self._accepted)[earlier], itemsets[candidate]])
        shared = self._counter.count(both).rows.sum(axis=1)
        overlaps = shared / np.maximum(sizes[candidate, 0] + known[earlier] - shared, 1)
        holds = np.ones(len(itemsets), dtype=bool)
        for at in np.flatnonzero(overlaps >= self._max_overlap).tolist():
            if holds[candidate[at]]:
                holds[candidate[at]] = False
                twin = _key(itemsets[candidate[at]].tolist())
                self.twins[twin] = (self._accepted[earlier[at]], float(overlaps[at]))
        return holds

    def _count(self, itemsets: Ints) -> Tally:
        return self._counter.count(itemsets).against_rest(self._class_index)

    def _count_general(self, itemsets: Ints) -> Tally:
        size, length = itemsets.shape
        shorter = np.stack([np.delete(itemsets, at, axis=1) for at in range(length)], axis=1)
        distinct, places = np.unique(
            shorter.reshape(size * length, length - 1), axis=0, return_inverse=True
        )
        return self._count(distinct)[places.reshape(size, length)]


def _key(itemset: list[int]) -> Itemset:
    return tuple(sorted(itemset))
