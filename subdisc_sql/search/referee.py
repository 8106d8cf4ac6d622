"""The last word on a candidate: its exact quality, and whether the filters let it in."""

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.numeric_sides import NumericSides
from subdisc_sql.counting.sides import FRESH, SUPPORT, WEIGHT
from subdisc_sql.counting.words import Itemset
from subdisc_sql.rules.tally import Tally
from subdisc_sql.search.filters import Filters
from subdisc_sql.search.goal import Aim
from subdisc_sql.search.shortlist import Shortlist
from subdisc_sql.search.space import SearchSpace

_VETTING_SECONDS = 0.005
_DEAR = 10


class Referee:
    """Holds what the searches for one class share: its sides, goal, filters and chosen rules."""

    def __init__(self, space: SearchSpace, class_index: int) -> None:
        task = space.task
        self.space = space
        self.goal = space.goal(class_index)
        self._covers = Covers(space.counter, task.options.max_covers)
        self.sides = space.sides(self._covers, class_index)
        is_filtered = not task.options.raw and self.goal.aim is not Aim.LIST
        self.filters = Filters(space, self._covers, class_index) if is_filtered else None
        self.qualities: dict[Itemset, float] = {}
        self._class_index = class_index
        self._accepted: set[Itemset] = set()

    @property
    def title(self) -> str:
        target = self.space.task.population.target
        subject = target.name if target.is_numeric else repr(target.labels[self._class_index])
        return f"Rule {len(self._accepted) + 1} for {subject}"

    @property
    def takes_all_at_once(self) -> bool:
        """Whether no rule's place depends on the rules chosen before it."""
        return self.goal.aim is not Aim.COVER and self.filters is None

    def accept(self, itemset: Itemset) -> None:
        self._accepted.add(itemset)
        if self.filters:
            self.filters.accept(itemset)
        if self.goal.aim is Aim.COVER:
            self._covers.add(itemset)

    def reweigh(self, class_weight: float) -> None:
        self.goal = self.goal.with_class_weight(class_weight)

    def screen(self, itemsets: Ints, own: Floats, general: Floats) -> Flags:
        """The filters that depend on no other rule, where the search's counts can decide them."""
        if not (self.filters and self.sides.are_row_counts and len(itemsets)):
            return np.ones(len(itemsets), dtype=bool)
        return self.filters.stand_out(
            itemsets, Tally.of(own[..., None]), Tally.of(general[..., None])
        )

    def prescreen(self, itemsets: Ints) -> Flags:
        """The same filters ahead of any count, where the sides cost far more than crisp counts."""
        is_dear = sum(self.sides.seconds_each) > _DEAR * self.space.counter.seconds_each
        if self.filters and is_dear and not self.sides.are_row_counts and len(itemsets):
            return self.filters.counts_stand_out(itemsets)
        return np.ones(len(itemsets), dtype=bool)

    def offer(
        self,
        itemsets: Ints,
        positives: Floats,
        negatives: Floats,
        shortlist: Shortlist,
        *,
        are_screened: bool = True,
    ) -> None:
        """Put the best of some fully counted candidates on the shortlist."""
        qualities = self.goal.value(positives, negatives)
        sizes = positives[:, WEIGHT] + negatives[:, WEIGHT]

        def vet(chosen: Ints) -> Floats:
            holds = self._pass_filters(
                itemsets[chosen], positives[chosen], negatives[chosen], are_screened
            )
            passed, final = chosen[holds], np.full(len(chosen), -np.inf)
            final[holds] = self._exact(itemsets[passed], qualities[passed], sizes[passed])
            return final

        batch = int(_VETTING_SECONDS / sum(self.sides.seconds_each))
        shortlist.offer(itemsets, qualities, vet, 16 if self.goal.deviations else max(batch, 16))

    def reach(self, itemsets: Ints, positives: Floats, shortlist: Shortlist) -> Floats:
        """The best quality of any refinement."""
        bounds = self.goal.bound(positives)
        is_loose = self.goal.quality.exponent != 1
        if is_loose and isinstance(self.sides, NumericSides) and not self.sides.round:
            # The best refinement keeps the farthest values and drops the others.
            matter = shortlist.admits(bounds, itemsets.shape[1] + 1)
            sizes, distances = self.sides.farthest_first(itemsets[matter])
            bounds[matter] = np.minimum(
                bounds[matter], self.goal.shift(distances, sizes).max(axis=1)
            )
        return bounds

    def _pass_filters(
        self, itemsets: Ints, positives: Floats, negatives: Floats, are_screened: bool
    ) -> Flags:
        if not (self._accepted or self.filters):
            return np.ones(len(itemsets), dtype=bool)
        keys = [tuple(row) for row in np.sort(itemsets, axis=1).tolist()]
        holds = np.array([key not in self._accepted for key in keys], dtype=bool)
        if self.filters:
            qualities = self.goal.value(positives, negatives)
            self.qualities.update(zip(keys, qualities.tolist(), strict=True))
            if not (are_screened and self.sides.are_row_counts) and holds.any():
                holds[holds] = self.filters.counts_stand_out(itemsets[holds])
            most_rows, fresh = (positives[:, SUPPORT] + negatives[:, WEIGHT])[holds], None
            if not self.sides.are_row_counts:
                most_rows[:] = self.space.task.population.size
            elif not self.goal.deviations:
                fresh = positives[holds, FRESH]
            holds[holds] = self.filters.are_new(itemsets[holds], most_rows, fresh)
        return holds

    def _exact(self, itemsets: Ints, qualities: Floats, sizes: Floats) -> Floats:
        if not (isinstance(self.sides, NumericSides) and len(itemsets)):
            return qualities
        excess, fresh = self.sides.exact_distances(itemsets)
        return np.where(fresh >= self.goal.least_fresh, self.goal.shift(excess, sizes), -np.inf)
