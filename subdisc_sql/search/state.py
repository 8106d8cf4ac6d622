"""The last word on a candidate: its exact quality, and whether the filters let it in."""

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bitmap import Covers, Itemset
from subdisc_sql.search.candidates import TopK
from subdisc_sql.search.filters import Filters
from subdisc_sql.search.space import SearchSpace
from subdisc_sql.targets.objective import FRESH, SUPPORT, WEIGHT, Aim

_VETTING_SECONDS = 0.005
_DEAR = 10


class SearchState:
    """What the searches for one class share: its counts, objective, filters and chosen rules."""

    def __init__(self, space: SearchSpace, class_index: int) -> None:
        task = space.task
        self.space = space
        self.objective = space.objective(class_index)
        self._covers = Covers(space.counter, task.options.max_covers)
        self.stats = space.stats(self._covers, class_index)
        is_filtered = not task.options.raw and self.objective.aim is not Aim.LIST
        self.filters = Filters(space, self._covers, class_index) if is_filtered else None
        self.qualities: dict[Itemset, float] = {}
        self._class_index = class_index
        self._accepted: set[Itemset] = set()

    @property
    def title(self) -> str:
        subject = self.space.task.population.target.subject(self._class_index)
        return f"Rule {len(self._accepted) + 1} for {subject}"

    @property
    def takes_all_at_once(self) -> bool:
        """Whether no rule's place depends on the rules chosen before it."""
        return self.objective.aim is not Aim.COVER and self.filters is None

    def accept(self, itemset: Itemset) -> None:
        self._accepted.add(itemset)
        if self.filters:
            self.filters.accept(itemset)
        if self.objective.aim is Aim.COVER:
            self._covers.add(itemset)

    def reweigh(self, class_weight: float) -> None:
        self.objective = self.objective.with_class_weight(class_weight)

    def screen(self, itemsets: Ints, own: Floats, general: Floats) -> Flags:
        """The filters that depend on no other rule, where the search's counts can decide them."""
        if not (self.filters and self.stats.are_row_counts and len(itemsets)):
            return np.ones(len(itemsets), dtype=bool)
        return self.filters.counts_stand_out(itemsets, own, general)

    def prescreen(self, itemsets: Ints) -> Flags:
        """The same filters ahead of any count, where the stats cost far more than crisp counts."""
        is_dear = sum(self.stats.seconds_each) > _DEAR * self.space.counter.seconds_each
        if self.filters and is_dear and not self.stats.are_row_counts and len(itemsets):
            return self.filters.stand_out(itemsets)
        return np.ones(len(itemsets), dtype=bool)

    def offer(
        self,
        itemsets: Ints,
        positives: Floats,
        negatives: Floats,
        top_k: TopK,
        *,
        are_screened: bool = True,
    ) -> None:
        """Put the best of some fully counted candidates on the top_k."""

        def vet(chosen: Ints) -> Floats:
            holds = self._pass_filters(
                itemsets[chosen], positives[chosen], negatives[chosen], are_screened
            )
            passed, final = chosen[holds], np.full(len(chosen), -np.inf)
            exact = self.stats.exact(itemsets[passed], positives[passed], negatives[passed])
            is_feasible = self.objective.is_feasible(exact[0])
            final[holds] = np.where(is_feasible, self.objective.value(*exact), -np.inf)
            return final

        batch = max(int(_VETTING_SECONDS / sum(self.stats.seconds_each)), 16)
        qualities = self.objective.value(positives, negatives)
        top_k.offer(itemsets, qualities, vet, self.stats.most_exact_at_once or batch)

    def reach(self, itemsets: Ints, positives: Floats, top_k: TopK) -> Floats:
        """The best quality of any refinement."""
        bounds = self.objective.bound(positives)
        matter = top_k.admits(bounds, itemsets.shape[1] + 1)
        return self.stats.tightened(itemsets, bounds, matter, self.objective)

    def _pass_filters(
        self, itemsets: Ints, positives: Floats, negatives: Floats, are_screened: bool
    ) -> Flags:
        if not (self._accepted or self.filters):
            return np.ones(len(itemsets), dtype=bool)
        keys = [tuple(row) for row in np.sort(itemsets, axis=1).tolist()]
        holds = np.array([key not in self._accepted for key in keys], dtype=bool)
        if self.filters:
            qualities = self.objective.value(positives, negatives)
            self.qualities.update(zip(keys, qualities.tolist(), strict=True))
            if not (are_screened and self.stats.are_row_counts) and holds.any():
                holds[holds] = self.filters.stand_out(itemsets[holds])
            most_rows, fresh = (positives[:, SUPPORT] + negatives[:, WEIGHT])[holds], None
            if not self.stats.are_row_counts:
                most_rows[:] = self.space.task.population.size
            else:
                fresh = positives[holds, FRESH]
            holds[holds] = self.filters.are_new(itemsets[holds], most_rows, fresh)
            holds[holds] = self.filters.hold_exactly(itemsets[holds])
        return holds
