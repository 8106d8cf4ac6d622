"""How often the rules chosen so far have covered each row."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.arrays import Ints
from subdisc_sql.counting import kernel
from subdisc_sql.counting.kernel import Selection
from subdisc_sql.counting.words import Itemset, WordCounter
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import column, sql
from subdisc_sql.rules.tally import Tally


class Covers:
    """Keeps one mask per number of covers, so that a weighted sum is a few exact popcounts.

    Rows covered more than `most` times share the last level, `most + 1`.
    """

    def __init__(self, counter: WordCounter, most: int) -> None:
        self.counter = counter
        self.chosen: list[Itemset] = []
        self._top_level = most + 1
        self._layers: exp.Table | None = None
        self._applied = 0

    @property
    def levels(self) -> int:
        return min(len(self.chosen), self._top_level) + 1

    def add(self, itemset: Sequence[int]) -> None:
        self.chosen.append(tuple(itemset))

    def count_uncovered(self, itemsets: Ints) -> Tally:
        """[itemsets, classes], of the rows that no chosen rule covers."""
        selection = self.counter.by_class
        if self.chosen:
            selection = replace(selection, layers=self._current(), where=sql("covers = 0"))
        return Tally.of(kernel.count(selection, itemsets))

    def count_by_level(self, itemsets: Ints) -> Tally:
        """[itemsets, levels, classes]."""
        selection, classes = self.counter.by_class, self.counter.population.class_count
        if self.chosen:
            selection = replace(
                self.by_level(selection),
                stratum=sql("covers * :classes + cls", classes=classes),
                strata=self.levels * classes,
            )
        found = kernel.count(selection, itemsets)
        return Tally.of(found.reshape(len(itemsets), self.levels, classes, selection.width))

    def by_level(self, selection: Selection) -> Selection:
        """The same words, split by level instead of their own stratum."""
        if not self.chosen:
            return replace(selection, stratum=sql("cls * 0"), strata=1)
        return replace(
            selection,
            layers=self._current(),
            stratum=column("covers"),
            strata=self.levels,
            words=selection.words * self.levels,
        )

    def _current(self) -> exp.Table | None:
        engine = self.counter.population.engine
        for itemset in self.chosen[self._applied :]:
            earlier = self._layers
            query = queries.next_layers(self.counter.table, earlier, itemset, self._top_level)
            self._layers = engine.materialise(query)
            self._applied += 1
            if earlier is not None:
                engine.drop(earlier)
        return self._layers
