"""The two sides of a candidate for a numeric target: the rows beyond the mean, and the rest."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.moments import Moments
from subdisc_sql.counting.selection import Selection
from subdisc_sql.counting.sides import WordSides
from subdisc_sql.queries.build import Sql, case, column, folded, literal, sql

_PREFIX_STEPS = 64


class NumericSides(WordSides):
    """Distances err in the candidate's favour until `exact_distances`."""

    def exact_distances(self, itemsets: Ints) -> tuple[Floats, Floats]:
        """DISTANCE, positives less negatives, and FRESH, row by row."""
        population, conditions = self._population, self._counter.conditions
        chosen = [conditions(itemset) for itemset in self._covers.chosen]
        candidates = [conditions(itemset) for itemset in itemsets.tolist()]
        moments = Moments(population, chosen + candidates)
        hit = "CASE WHEN :test THEN 1 ELSE 0 END"
        hits = [sql(hit, test=moments.test(each)) for each in chosen]
        times = folded(exp.Add, [literal(0), *hits])
        weights = self._cover_weights[: len(chosen) + 1]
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
        """The positives in steps of falling distance: the running WEIGHT and
        an upper bound on the running DISTANCE, each [itemsets, steps]."""
        selection, farthest = self._steps
        weights = self._scaled(selection, itemsets)[:, ::-1, 0]
        return weights.cumsum(axis=1), (weights * farthest[::-1]).cumsum(axis=1)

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

    def _factors(self, is_for: bool) -> list[Sql]:
        [weight] = super()._factors(is_for) or [literal(1)]
        distance = column("farthest" if is_for else "nearest")
        return [weight, sql(":w * :distance", w=weight, distance=distance)]
