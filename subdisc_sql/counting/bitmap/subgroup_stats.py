"""A candidate's positives and negatives, which the search counts apart.

Bounds need only one side, so most candidates never have the other counted.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bitmap import kernel
from subdisc_sql.counting.bitmap.encoding import Bands
from subdisc_sql.counting.bitmap.index import BitmapIndex, CountCache, Covers
from subdisc_sql.counting.bitmap.kernel import WordSelection
from subdisc_sql.counting.patterns import Moments
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import Sql, all_of, case, column, folded, literal, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums
from subdisc_sql.targets.objective import DISTANCE, FRESH, SUPPORT, WEIGHT, Objective

_WORTH_TWO_STATEMENTS = 0.05


class SubgroupStats(ABC):
    """Counts the positives and negatives of itemsets, as `targets.objective` lays them out.

    Every figure must be a sum, over rows, of a weight times the candidate's membership.
    Survey weights are scaled to add up to the number of rows. An itemset may have no items.
    """

    @property
    @abstractmethod
    def round(self) -> int:
        """How many chosen rules have lowered the weights of the positives they cover."""

    @property
    @abstractmethod
    def seconds_each(self) -> tuple[float, float]:
        """Roughly what a candidate's positives and negatives cost to count."""

    @property
    def are_row_counts(self) -> bool:
        """Whether SUPPORT, FRESH and the negatives' WEIGHT are plain counts, fit for a test."""
        return False

    @property
    def most_exact_at_once(self) -> int | None:
        """How many candidates `exact` should first be given, where it is dear."""
        return None

    @abstractmethod
    def positives(self, itemsets: Ints) -> Floats:
        """Count the positives, as [itemsets, 4]."""

    @abstractmethod
    def negatives(self, itemsets: Ints) -> Floats:
        """Count the negatives, as [itemsets, 2]."""

    def exact(self, itemsets: Ints, positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
        """The positives and negatives, where counting them erred in the candidates' favour."""
        return positives, negatives

    def tightened(
        self, itemsets: Ints, bounds: Floats, matter: Flags, objective: Objective
    ) -> Floats:
        """The optimistic estimates, lowered if a further count can, for those that `matter`."""
        return bounds


class BitmapStats(SubgroupStats):
    """Counts positives and negatives on the bitmap index.

    `cover_weights[i]` is the weight of a positive covered i times; the last one is 0.
    Where FRESH is below `least_fresh`, the other positives may be left short.
    Beyond `SubgroupStats`, it can count unions of items, and a part of the negatives.
    """

    def __init__(
        self, covers: Covers, class_index: int, cover_weights: Sequence[float], least_fresh: float
    ) -> None:
        self._least_fresh = least_fresh
        self._covers = covers
        self._counter = covers.counter
        self._population = covers.counter.population
        self._class_index = class_index
        self._cover_weights = cover_weights
        self._supports = CountCache(len(self._counter.items))

    @property
    def round(self) -> int:
        return len(self._covers.chosen)

    @property
    def are_row_counts(self) -> bool:
        return self._population.weight is None

    @property
    def seconds_each(self) -> tuple[float, float]:
        positives, negatives = map(kernel.seconds_each, (self._for, self._against))
        return positives * self._covers.levels, negatives

    def positives(self, itemsets: Ints) -> Floats:
        if (both := self._positives_and_negatives(itemsets)) is not None:
            return self._weighed(both[:, :, :1])
        return self._weighed(self._positives_by_level(itemsets))

    def union_positives(
        self, parents: Ints, unions: Sequence[Sequence[int]], union_of: Ints
    ) -> Floats:
        """The `positives` that each parent has with any of the items in its union."""
        first = len(self._counter.items)
        selection = replace(self._covers.by_level(self._for), unions=dict(enumerate(unions, first)))
        return self._weighed(self._scaled(selection, np.column_stack([parents, first + union_of])))

    def negatives(self, itemsets: Ints, share: float = 1) -> Floats:
        """Count the negatives or, for a lower bound, those in about this `share` of the table."""
        found, selection = np.zeros((len(itemsets), 2)), self._against
        if (both := self._positives_and_negatives(itemsets)) is not None:
            found[:, WEIGHT] = both[:, :, 1].sum(axis=1)
            return found
        if share < 1:
            early = sql("word <= :last", last=round(share * self._last_negative_word))
            where = all_of([selection.where, early])
            selection = replace(selection, where=where, words=share * selection.words)
        found[:, : selection.width] = self._scaled(selection, itemsets)[:, 0]
        return found

    def _weighed(self, by_level: Floats) -> Floats:
        found = np.zeros((len(by_level), 4))
        # In a fixed order, so that the last digit does not depend on how the rows were counted.
        for level in range(by_level.shape[1]):
            found[:, : by_level.shape[2]] += by_level[:, level] * self._cover_weights[level]
        found[:, SUPPORT] = by_level[:, :, WEIGHT].sum(axis=1)
        found[:, FRESH] = by_level[:, 0, -1]
        return found

    def _positives_and_negatives(self, itemsets: Ints) -> Floats | None:
        """[itemsets, levels, 2], where the other half comes at no cost."""
        if not self.are_row_counts or (counts := self._covers.count_if_trifling(itemsets)) is None:
            return None
        return counts.against_rest(self._class_index).rows

    def _positives_by_level(self, itemsets: Ints) -> Floats:
        selection = self._covers.by_level(self._for)

        def layers(test: str, count: int) -> WordSelection:
            where = all_of([selection.where, sql(test)])
            return replace(selection, where=where, words=self._for.words * count)

        if self.round and (supports := self._supports.read(itemsets)) is not None:
            # Level 1 is the known support less the other levels.
            found = self._scaled(layers("covers <> 1", selection.strata - 1), itemsets)
            found[:, 1] = supports - found.sum(axis=1)
            return found
        is_dear = len(itemsets) * kernel.seconds_each(selection) > _WORTH_TWO_STATEMENTS
        if self.round and self._least_fresh and is_dear:
            # Most candidates of a later round cover too little that is new, and need no more.
            found = self._scaled(layers("covers = 0", 1), itemsets)
            go_on = found[:, 0, -1] >= self._least_fresh
            covered = layers("covers > 0", selection.strata - 1)
            found[go_on] += self._scaled(covered, itemsets[go_on])
        else:
            found, go_on = self._scaled(selection, itemsets), np.ones(len(itemsets), dtype=bool)
        if self._least_fresh and self.are_row_counts:
            self._supports.write(itemsets[go_on], found[go_on].sum(axis=1))
        return found

    @cached_property
    def _last_negative_word(self) -> int:
        query = "SELECT COALESCE(max(word), 0) FROM :table WHERE :where"
        statement = sql(query, table=self._counter.table, where=self._against.where)
        return int(self._population.engine.rows(statement)[0][0])

    @cached_property
    def _for(self) -> WordSelection:
        words = self._counter.words_per_class[self._class_index]
        return self._selection(sql("cls = :k", k=self._class_index), True, words)

    @cached_property
    def _against(self) -> WordSelection:
        words = self._counter.by_class.words - self._for.words
        return self._selection(sql("cls <> :k", k=self._class_index), False, words)

    def _selection(self, where: Sql, is_for: bool, words: float) -> WordSelection:
        return replace(
            self._counter.by_class,
            where=where,
            stratum=sql("cls * 0"),
            strata=1,
            factors=self._factors(is_for),
            words=words,
        )

    def _factors(self, is_for: bool) -> list[Sql]:
        return [column("w")] if self._population.count or self._population.weight else []

    def _scaled(self, selection: WordSelection, itemsets: Ints) -> Floats:
        return kernel.count(selection, itemsets) * self._population.weight_scale


_PREFIX_STEPS = 64
_FIRST_EXACT = 16


class ScoreIndex(BitmapIndex):
    """An index whose words also share a band of the score."""

    def __init__(self, population: Population, items: Sequence[Conjunction], bands: Bands) -> None:
        super().__init__(population, items, bands)
        self.bands = bands

    def sums(self, itemsets: Ints, outside: Covers | None = None) -> Sums:
        """Sum the rows, with the banded score and its square as the moments."""
        selection = outside.uncovered if outside else self.by_class
        weight = column("w") if selection.factors else literal(1)
        first = sql(":w * :d", w=weight, d=self.bands.middle)
        second = sql(":first * :d", first=first, d=self.bands.middle)
        factors = [*(selection.factors or [literal(1)]), first, second]
        found = kernel.count(replace(selection, factors=factors), itemsets)
        excess = self.population.target.sign(0) * (found[:, 0, -2] - found[:, 1, -2])
        moments = np.column_stack([excess, found[..., -1].sum(axis=1)])
        return Sums(Tally.of(found[..., :-2]), moments)


class ScoreStats(BitmapStats):
    """Sums the scores of rows. Their distances are those of their words, until `exact`."""

    _counter: ScoreIndex

    @property
    def are_row_counts(self) -> bool:
        return False

    @property
    def most_exact_at_once(self) -> int:
        return _FIRST_EXACT

    def exact(self, itemsets: Ints, positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
        population, conditions = self._population, self._counter.conditions
        chosen = [conditions(itemset) for itemset in self._covers.chosen]
        candidates = [conditions(itemset) for itemset in itemsets.tolist()]
        moments = Moments(population, chosen + candidates)
        hit = "CASE WHEN :test THEN 1 ELSE 0 END"
        times = folded(exp.Add, [literal(0), *(sql(hit, test=moments.test(x)) for x in chosen)])
        weights = self._cover_weights[: len(chosen) + 1]
        by_covers = [(literal(i), literal(weight)) for i, weight in enumerate(weights)]
        weight, own = case(by_covers, literal(0), times), self._class_index
        amounts = [
            sql("CASE WHEN cls = :k THEN score * :weight ELSE score END", k=own, weight=weight),
            sql("CASE WHEN cls = :k AND :times = 0 THEN score ELSE 0 END", k=own, times=times),
        ]
        further = [] if population.target.is_linear else [*map(column, population.amounts)]
        sums = moments.sums([moments.test(each) for each in candidates], amounts + further)
        positives, negatives = positives.copy(), negatives.copy()
        scale = population.target.sign(own) * population.weight_scale
        positives[:, [DISTANCE, FRESH]], negatives[:, DISTANCE] = sums[:, :2] * scale, 0
        if further and len(itemsets):
            own_sums = Sums(self._counter.count(itemsets), sums[:, 2:])
            positives[self._are_misled(own_sums, positives[:, DISTANCE]), SUPPORT] = 0
        return positives, negatives

    def tightened(
        self, itemsets: Ints, bounds: Floats, matter: Flags, objective: Objective
    ) -> Floats:
        """Lower the bounds to those of a refinement that keeps only the farthest scores."""
        if self.round or objective.is_additive:
            return bounds
        selection, farthest = self._steps
        weights = self._scaled(selection, itemsets[matter])[:, ::-1, 0]
        prefixes = np.stack([weights.cumsum(axis=1), (weights * farthest[::-1]).cumsum(axis=1)], -1)
        flat = prefixes.reshape(-1, 2)
        best = objective.value(flat, np.zeros_like(flat)).reshape(weights.shape).max(axis=1)
        bounds[matter] = np.minimum(bounds[matter], best)
        return bounds

    def _are_misled(self, sums: Sums, excess: Floats) -> Flags:
        """Whether each has no estimate, or one on the other side than its score suggests."""
        target = self._population.target
        gaps = target.excess(sums, self._population.everything, self._class_index)
        is_opposite = (excess > 0) & (target.sign(self._class_index) * gaps <= 0)
        return ~target.can_be_rule(sums) | is_opposite

    @cached_property
    def _steps(self) -> tuple[WordSelection, Floats]:
        step = sql("band * :steps // :bands", steps=_PREFIX_STEPS, bands=self._counter.bands.count)
        query = "SELECT :step, max(farthest) FROM :table WHERE cls = :k GROUP BY 1"
        found = self._population.engine.matrix(
            sql(query, step=step, k=self._class_index, table=self._counter.table)
        )
        selection = replace(
            self._for, stratum=step, strata=_PREFIX_STEPS, factors=self._for.factors[:1]
        )
        farthest = np.zeros(_PREFIX_STEPS)
        farthest[found[:, 0].astype(int)] = found[:, 1]
        return selection, farthest

    def _factors(self, is_for: bool) -> list[Sql]:
        [weight] = super()._factors(is_for) or [literal(1)]
        distance = column("farthest" if is_for else "nearest")
        return [weight, sql(":w * :distance", w=weight, distance=distance)]


def indexed(
    population: Population, items: Sequence[Conjunction]
) -> tuple[BitmapIndex, type[BitmapStats]]:
    """Encode the items for a search, and say what counts its candidates there."""
    if bands := Bands.of(population):
        return ScoreIndex(population, items, bands), ScoreStats
    return BitmapIndex(population, items), BitmapStats
