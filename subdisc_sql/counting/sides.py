"""A candidate's rows as two sides, for and against one class, which are counted apart.

Bounds need only one side, so most candidates never have the other counted.
"""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting import kernel
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.kernel import Selection
from subdisc_sql.counting.moments import Moments
from subdisc_sql.queries.build import Sql, all_of, case, column, folded, literal, sql

# The columns of a side. Negatives have only the first two, as covering leaves them alone.
WEIGHT = 0  # rows, weighted by covering
DISTANCE = 1  # the same, times a numeric target's distance from its mean
SUPPORT = 2  # rows
FRESH = 3  # rows that no chosen rule covers; for a numeric target, their distances

_PREFIX_STEPS = 64
_WORTH_TWO_STATEMENTS = 0.05


class Sides(Protocol):
    """Every figure must be a sum, over rows, of a weight times the candidate's membership.

    Survey weights are scaled to add up to the number of rows. An itemset may have no items.
    """

    @property
    def round(self) -> int:
        """How many chosen rules have lowered the weights of the positives they cover."""

    @property
    def are_row_counts(self) -> bool:
        """Whether SUPPORT and the negatives' WEIGHT are plain counts, fit for a test."""

    @property
    def seconds_each(self) -> tuple[float, float]:
        """Roughly what a candidate's positives and negatives cost to count."""

    def positives(self, itemsets: Ints) -> Floats:
        """[itemsets, 4]."""

    def negatives(self, itemsets: Ints) -> Floats:
        """[itemsets, 2]."""


class WordSides:
    """`cover_weights[i]` is the weight of a positive covered i times; the last one is 0.

    Where FRESH is below `least_fresh`, the other positives may be left short.
    For a numeric target, distances err in the candidate's favour until `exact_distances`.
    """

    def __init__(
        self, covers: Covers, class_index: int, cover_weights: Floats, least_fresh: float
    ) -> None:
        self._least_fresh = least_fresh
        self._covers = covers
        self._counter = covers.counter
        self._population = covers.counter.population
        self._class_index = class_index
        self._cover_weights = cover_weights

    @property
    def round(self) -> int:
        return len(self._covers.chosen)

    @property
    def are_row_counts(self) -> bool:
        return self._population.weight is None

    @property
    def seconds_each(self) -> tuple[float, float]:
        return self._for.seconds_each * self._covers.levels, self._against.seconds_each

    def positives(self, itemsets: Ints) -> Floats:
        by_level = self._positives_by_level(itemsets)
        found = np.zeros((len(itemsets), 4))
        weights = self._cover_weights[: by_level.shape[1]]
        found[:, : by_level.shape[2]] = np.einsum("nlf,l->nf", by_level, weights)
        found[:, SUPPORT] = by_level[:, :, WEIGHT].sum(axis=1)
        found[:, FRESH] = by_level[:, 0, -1]
        return found

    def negatives(self, itemsets: Ints) -> Floats:
        found = np.zeros((len(itemsets), 2))
        found[:, : self._against.width] = self._scaled(self._against, itemsets)[:, 0]
        return found

    def exact_distances(self, itemsets: Ints) -> tuple[Floats, Floats]:
        """A numeric target's DISTANCE, positives less negatives, and FRESH, row by row."""
        population, conditions = self._population, self._counter.conditions
        chosen = [conditions(itemset) for itemset in self._covers.chosen]
        candidates = [conditions(itemset) for itemset in itemsets.tolist()]
        moments = Moments(population, chosen + candidates)
        hit = "CASE WHEN :test THEN 1 ELSE 0 END"
        hits = [sql(hit, test=moments.test(each)) for each in chosen]
        times = folded(exp.Add, [literal(0), *hits])
        weights = self._cover_weights[: len(chosen) + 1].tolist()
        by_covers = [(literal(i), literal(weight)) for i, weight in enumerate(weights)]
        weight = case(by_covers, literal(0), times)
        amounts = [
            sql("CASE WHEN cls = 0 THEN excess * :weight ELSE excess END", weight=weight),
            sql("CASE WHEN cls = 0 AND :times = 0 THEN excess ELSE 0 END", times=times),
        ]
        sums = moments.sums([moments.test(each) for each in candidates], amounts)
        sums *= population.target.direction * population.weight_scale
        return sums[:, 0], sums[:, 1]

    def farthest_first(self, itemsets: Ints) -> tuple[Floats, Floats]:
        """A numeric target's positives in steps of falling distance: the running WEIGHT and
        an upper bound on the running DISTANCE, each [itemsets, steps]."""
        selection, farthest = self._steps
        weights = self._scaled(selection, itemsets)[:, ::-1, 0]
        return weights.cumsum(axis=1), (weights * farthest[::-1]).cumsum(axis=1)

    def _positives_by_level(self, itemsets: Ints) -> Floats:
        selection = self._covers.by_level(self._for)
        is_dear = len(itemsets) * selection.seconds_each > _WORTH_TWO_STATEMENTS
        if not (self.round and self._least_fresh and is_dear):
            return self._scaled(selection, itemsets)

        def layers(test: str, words: float) -> Selection:
            return replace(selection, where=all_of([selection.where, sql(test)]), words=words)

        # Most candidates of a later round cover too little that is new, and need no other count.
        found = self._scaled(layers("covers = 0", self._for.words), itemsets)
        go_on = found[:, 0, -1] >= self._least_fresh
        covered = layers("covers > 0", selection.words - self._for.words)
        found[go_on] += self._scaled(covered, itemsets[go_on])
        return found

    @cached_property
    def _steps(self) -> tuple[Selection, Floats]:
        bands = self._counter.deviations.bands if self._counter.deviations else 1
        step = sql("band * :steps // :bands", steps=_PREFIX_STEPS, bands=bands)
        query = "SELECT :step, max(farthest) FROM :table WHERE cls = 0 GROUP BY 1"
        found = self._population.engine.matrix(sql(query, step=step, table=self._counter.table))
        selection = replace(
            self._for, stratum=step, strata=_PREFIX_STEPS, factors=self._for.factors[:1]
        )
        farthest = np.zeros(_PREFIX_STEPS)
        farthest[found[:, 0].astype(int)] = found[:, 1]
        return selection, farthest

    @cached_property
    def _for(self) -> Selection:
        words = self._counter.words_per_class[self._class_index]
        return self._selection(sql("cls = :k", k=self._class_index), "farthest", words)

    @cached_property
    def _against(self) -> Selection:
        words = self._counter.by_class.words - self._for.words
        return self._selection(sql("cls <> :k", k=self._class_index), "nearest", words)

    def _selection(self, where: Sql, distance: str, words: float) -> Selection:
        is_weighted = self._population.count or self._population.weight
        weight = column("w") if is_weighted else literal(1)
        factors = [weight] if is_weighted else []
        if self._counter.deviations:
            factors = [weight, sql(":w * :distance", w=weight, distance=column(distance))]
        return replace(
            self._counter.by_class,
            where=where,
            stratum=sql("cls * 0"),
            strata=1,
            factors=factors,
            words=words,
        )

    def _scaled(self, selection: Selection, itemsets: Ints) -> Floats:
        return kernel.count(selection, itemsets) * self._population.weight_scale
