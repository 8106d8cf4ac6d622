"""A fuzzy candidate's two sides, for the subgroup searches."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.covers import Covers
from subdisc_sql.counting.fuzzy_cells import premise_of
from subdisc_sql.counting.fuzzy_rows import FuzzyRows
from subdisc_sql.options import Options
from subdisc_sql.queries import fuzzy
from subdisc_sql.queries.build import Sql, column, literal, named, sql

_SECONDS_PER_ROW = 3e-9
_MOST_SUMS_AT_ONCE = 1_000_000


class FuzzySides:
    """An item is a cell. A positive has been covered as often as its degrees in the chosen rules
    add up to, and is fresh as far as the largest of them falls short of 1."""

    are_row_counts = False

    def __init__(self, rows: FuzzyRows, covers: Covers, class_index: int, options: Options) -> None:
        self._rows = rows
        self._covers = covers
        self._population = covers.counter.population
        self._class_index = class_index
        self._options = options
        self._weighed: tuple[int, FuzzyRows] | None = None

    @property
    def round(self) -> int:
        return len(self._covers.chosen)

    @property
    def seconds_each(self) -> tuple[float, float]:
        sizes = self._population.totals.against_rest(self._class_index).rows
        positives, negatives = (_SECONDS_PER_ROW * (sizes + 1000)).tolist()
        return positives, negatives

    def positives(self, itemsets: Ints) -> Floats:
        if self._weighed is None or self._weighed[0] != self.round:
            if self._weighed:
                self._weighed[1].drop()
            self._weighed = self.round, self._for()
        return _sums(self._weighed[1], itemsets, 4)

    def negatives(self, itemsets: Ints) -> Floats:
        return _sums(self._against, itemsets, 2)

    def _for(self) -> FuzzyRows:
        source, factor, fresh = self._rows.source, literal(1), literal(1)
        if self._covers.chosen:
            fired = self._rows.fired([premise_of(each) for each in self._covers.chosen])
            source, fresh = fuzzy.with_covers(source, fired), sql("1 - most")
            factor = sql(
                "CASE WHEN times > :limit THEN 0 ELSE :weight END",
                limit=self._options.max_covers + 1e-9,
                weight=sql("1 / (1 + times)")
                if self._options.weighting == "additive"
                else sql("power(:gamma, times)", gamma=float(self._options.gamma)),
            )
        far = sql(":factor * :distance", factor=factor, distance=self._distance)
        is_numeric = self._population.target.is_numeric
        fresh = sql(":fresh * :d", fresh=fresh, d=self._distance) if is_numeric else fresh
        is_positive = sql("cls = :k", k=self._class_index)
        return self._side(source, is_positive, [factor, far, literal(1), fresh])

    @cached_property
    def _against(self) -> FuzzyRows:
        is_negative = sql("cls <> :k", k=self._class_index)
        return self._side(self._rows.source, is_negative, [literal(1), self._distance])

    @property
    def _distance(self) -> Sql:
        if not self._population.target.is_numeric:
            return literal(0)
        return sql("abs(y - :mean)", mean=self._population.mean)

    def _side(self, source: Sql, where: Sql, factors: Sequence[Sql]) -> FuzzyRows:
        amounts = [named(sql("w * :f", f=factor), f"a{at}") for at, factor in enumerate(factors)]
        query = "SELECT t.*, :amounts FROM :source WHERE :where"
        return self._rows.derived(sql(query, amounts=amounts, source=source, where=where))


def _sums(side: FuzzyRows, itemsets: Ints, amounts: int) -> Floats:
    """Large families are counted as their parents with every cell, and the rest one by one."""

    def sums(degree: Sql) -> list[Sql]:
        return [sql("sum(:a * :m)", a=column(f"a{at}"), m=degree.copy()) for at in range(amounts)]

    found = np.zeros((len(itemsets), amounts))
    is_scattered = np.ones(len(itemsets), dtype=bool)
    if itemsets.size:
        parents, family, members = np.unique(
            itemsets[:, :-1], axis=0, return_inverse=True, return_counts=True
        )
        family = family.reshape(-1)
        large = np.flatnonzero(members > 2 * len(side.cells.axis_sizes))
        batch = max(_MOST_SUMS_AT_ONCE // (len(side.cells) * side.classes), 1)
        for start in range(0, len(large), batch):
            chosen = large[start : start + batch]
            by_cell = side.by_cell([premise_of(each) for each in parents[chosen].tolist()], sums)
            inside = np.isin(family, chosen)
            place = np.searchsorted(chosen, family[inside])
            found[inside] = by_cell[place, itemsets[inside, -1]].sum(axis=1)
            is_scattered &= ~inside
    scattered = [premise_of(each) for each in itemsets[is_scattered].tolist()]
    found[is_scattered] = side.by_premise(scattered, sums).sum(axis=1)
    return found
