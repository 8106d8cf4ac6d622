"""The last word on a candidate: its exact quality, its significance and its redundancy."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bitmap.index import Covers, Itemset, padded
from subdisc_sql.counting.bitmap.items import possible_items
from subdisc_sql.inference.design_effects import DesignEffects
from subdisc_sql.inference.fisher import passes_fisher
from subdisc_sql.inference.segments import counts_suffice, may_be_significant, split_log_p
from subdisc_sql.inference.unit_sums import Split
from subdisc_sql.methods import limits
from subdisc_sql.methods.search.space import SearchSpace
from subdisc_sql.methods.search.task import Task, TopK
from subdisc_sql.model.conditions import Conjunction, clauses
from subdisc_sql.model.tally import Tally
from subdisc_sql.targets.base import Sums
from subdisc_sql.targets.objective import FRESH, SUPPORT, WEIGHT, Aim


class Multiplicity:
    """A weighted Bonferroni correction.

    The level is shared equally between the classes mined, then the rule lengths, then the
    choices of columns, then the conditions that those columns could have given. So a rule on
    a yes/no column does not pay for another column's thousands of possible cut points.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._possible = {
            each.column.name: possible_items(each, task.options) for each in task.profile.columns
        }

    def of_column(self, name: str) -> float:
        """The log of the number of items that the column could have given."""
        return math.log(self._possible.get(name, self._task.options.terms))

    def of_length(self, length: int) -> float:
        """The log of the factor that all rules of this length share."""
        profile = self._task.profile
        passed_over = round(sum(each.column.stands_for - 1 for each in profile.columns))
        columns = max(len(self._possible) + profile.screened + passed_over, 1)
        lengths = max(self._task.options.depth, length)
        return math.log(len(self._task.classes) * lengths * math.comb(columns + length - 1, length))

    def of_rule(self, conditions: Conjunction) -> float:
        items: Sequence[Conjunction] = [(condition,) for condition in conditions]
        if self._task.options.intervals:
            items = clauses(conditions)
        return self.of_length(len(items)) + sum(self.of_column(item[0].column) for item in items)


# Whether some sets of rows stand out among wider ones at a level, given the sums of both.
_Test = Callable[[Sums, Sums, Floats | float], Flags]


class Filters:
    """The filters for one class. `twins` maps a candidate to the accepted rule that it overlaps,
    and how far.

    The bitmap index decides every test of classes on independent rows. It has only rounded sums of
    scores, and knows no units, so there it screens the candidates, and `hold_exactly` tests the
    few that remain.
    """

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
        self._population = space.task.population
        effects = DesignEffects.count(
            self._population, space.task.items, class_index, self._population.size
        )
        self._largest_effect = effects.largest
        self._cohesion = np.array([effects.of_column(item.column) for item in space.items])
        self._accepted: list[Itemset] = []
        self._uncovered: Sums | None = None
        self.twins: dict[Itemset, tuple[Itemset, float]] = {}

    def accept(self, itemset: Itemset) -> None:
        self._accepted.append(itemset)
        self._uncovered = None

    def stand_out(self, itemsets: Ints) -> Flags:
        """Whether each is significant, and each of its conditions earns its place."""
        shorter, places = _without_each_item(itemsets)
        own, general = self._counter.sums(itemsets), self._counter.sums(shorter)[places]
        return self._stand_out(itemsets, own, general, self._everything, self._may_be_significant)

    def counts_stand_out(self, itemsets: Ints, own: Floats, general: Floats) -> Flags:
        """`stand_out`, from the rows for and against that the search has counted.

        `own` is [itemsets, 2]; `general` is [itemsets, length, 2], without each item in turn.
        """
        everything = self._population.totals.against_rest(self._class_index).rows
        sums = (Sums.of_counts(Tally.of(each[..., None])) for each in (own, general, everything))

        def test(inside: Sums, reference: Sums, log_level: Floats | float) -> Flags:
            return passes_fisher(inside.tally.rows, reference.tally.rows, log_level)

        return self._stand_out(itemsets, next(sums), next(sums), next(sums), test)

    def hold_exactly(self, itemsets: Ints) -> Flags:
        """The tests of `stand_out` and `are_new` again, with the target's own variance."""
        if counts_suffice(self._population) or not (self._is_testing and len(itemsets)):
            return np.ones(len(itemsets), dtype=bool)
        conditions, length = self._counter.conditions, itemsets.shape[1]
        chosen = tuple(map(conditions, self._covers.chosen))
        tests: list[tuple[Split, float]] = []
        for itemset, level in zip(itemsets.tolist(), self._levels(itemsets).tolist(), strict=True):
            rule = conditions(itemset)
            wider = (itemset[:at] + itemset[at + 1 :] for at in range(length if length > 1 else 0))
            tests.append((Split(rule), level))
            tests += [(Split(rule, conditions(each)), self._condition_level) for each in wider]
            if chosen:
                tests.append((Split(rule, unless=chosen), self._new_rows_level))
        splits, levels = zip(*tests, strict=True)
        holds = split_log_p(self._population, splits, self._class_index) <= np.array(levels)
        return np.asarray(holds.reshape(len(itemsets), -1).all(axis=1))

    def _least_design_effects(self, itemsets: Ints) -> Floats:
        """Half of what each is likely to have at least, so that the screen loses no finding."""
        cohesion = self._cohesion[itemsets].prod(axis=1)
        return np.asarray(np.maximum((1 + (self._largest_effect - 1) * cohesion) / 2, 1))

    def _levels(self, itemsets: Ints) -> Floats:
        """The log of the level that each must reach against all the other rows."""
        factors = self._multiplicity.of_length(itemsets.shape[1])
        return np.asarray(self._log_level - factors - self._item_factors[itemsets].sum(axis=1))

    def _stand_out(
        self, itemsets: Ints, own: Sums, general: Sums, everything: Sums, test: _Test
    ) -> Flags:
        length = itemsets.shape[1]
        most_rows = general.rows * (1 - limits.LEAST_EXCLUDED if length > 1 else 1)
        holds = np.asarray((own.rows[:, None] < most_rows).all(axis=1))
        if not self._is_testing:
            return holds
        levels = self._levels(itemsets) * self._least_design_effects(itemsets)
        holds[holds] = test(own[holds], everything, levels[holds])
        for dropped in range(length if length > 1 else 0):
            holds[holds] = test(own[holds], general[holds, dropped], self._condition_level)
        return holds

    def _may_be_significant(self, inside: Sums, among: Sums, log_level: Floats | float) -> Flags:
        return may_be_significant(self._population, inside, among, self._class_index, log_level)

    @cached_property
    def _everything(self) -> Sums:
        return self._counter.sums(padded([()]))[0]

    def are_new(self, itemsets: Ints, most_rows: Floats, fresh: Floats | None) -> Flags:
        """Whether each differs from the accepted rules, and says something that they do not.

        `fresh` is each one's positive rows that no accepted rule covers, if they are known.
        """
        holds = np.array([_key(row) not in self.twins for row in itemsets.tolist()], dtype=bool)
        may_overlap = holds & bool(self._accepted)
        if self._covers.chosen and holds.any():
            new = self._new_sums(itemsets[holds], None if fresh is None else fresh[holds])
            most_new = (1 - self._max_overlap) * most_rows[holds]
            may_overlap[holds] = new.rows - 1 <= most_new
            if self._is_testing:
                holds[holds] = self._new_rows_stand_out(new)
        if (may_overlap := may_overlap & holds).any():
            holds[may_overlap] = self._are_distinct(itemsets[may_overlap])
        return holds

    @property
    def tests_new_rows(self) -> bool:
        return self._is_testing and bool(self._covers.chosen)

    def new_negatives(self, itemsets: Ints) -> Floats:
        """The rows of the other classes that no accepted rule covers."""
        counts = self._covers.count_uncovered(itemsets, but_class=self._class_index)
        return counts.against_rest(self._class_index).rows[:, 1]

    def beat_prior(self, positives: Floats, negatives: Floats) -> Flags:
        class_size, rest_size = self._population.totals.against_rest(self._class_index).weight
        return np.asarray(positives * rest_size > negatives * class_size)

    def _new_sums(self, itemsets: Ints, fresh: Floats | None) -> Sums:
        """Of the rows that no accepted rule covers."""
        if fresh is None:
            return self._counter.sums(itemsets, self._covers)
        counts = self._covers.count_uncovered(itemsets, but_class=self._class_index).rows.copy()
        counts[:, self._class_index] = fresh
        return Sums.of_counts(Tally.of(counts[..., None]))

    def _new_rows_stand_out(self, new: Sums) -> Flags:
        """Otherwise a rule only echoes earlier ones, and owes its figure to their rows."""
        if self._uncovered is None:
            self._uncovered = self._counter.sums(padded([()]), self._covers)[0]
        target = self._population.target
        beats_overall = target.has_expected_sign(
            new, self._population.everything, self._class_index
        )
        return beats_overall & self._may_be_significant(new, self._uncovered, self._new_rows_level)

    @property
    def _new_rows_level(self) -> float:
        return self._log_level - self._log_columns

    @property
    def _condition_level(self) -> float:
        """Any item on any column might have been added to a rule by chance."""
        return self._log_level - self._log_columns - math.log(limits.CONDITIONS_PER_COLUMN)

    def _are_distinct(self, itemsets: Ints) -> Flags:
        everyone = padded([*self._accepted, *map(tuple, itemsets.tolist())])
        known, sizes = np.split(
            self._counter.count(everyone).rows.sum(axis=1), [len(self._accepted)]
        )
        sizes = sizes[:, None]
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


def _without_each_item(itemsets: Ints) -> tuple[Ints, Ints]:
    """The distinct itemsets that are one item shorter, and their places as [itemsets, length]."""
    size, length = itemsets.shape
    shorter = np.stack([np.delete(itemsets, at, axis=1) for at in range(length)], axis=1)
    flat = shorter.reshape(size * length, length - 1)
    distinct, places = np.unique(flat, axis=0, return_inverse=True)
    return distinct, places.reshape(size, length)


def _key(itemset: list[int]) -> Itemset:
    return tuple(sorted(itemset))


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
        is_costly = sum(self.stats.seconds_each) > _DEAR * self.space.counter.seconds_each
        if self.filters and is_costly and not self.stats.are_row_counts and len(itemsets):
            return self.filters.stand_out(itemsets)
        return np.ones(len(itemsets), dtype=bool)

    def consider(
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
        top_k.consider(itemsets, qualities, vet, self.stats.most_exact_at_once or batch)

    def optimistic_estimates(self, itemsets: Ints, positives: Floats, top_k: TopK) -> Floats:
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
