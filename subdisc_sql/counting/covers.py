"""How often the rules chosen so far have covered each row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting import costs, kernel
from subdisc_sql.counting.ledger import Ledger
from subdisc_sql.counting.selection import Selection
from subdisc_sql.counting.words import Itemset, WordCounter
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import all_of, column, sql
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
        self._ledger = counter.ledger

    @property
    def levels(self) -> int:
        return min(len(self.chosen), self._top_level) + 1

    def add(self, itemset: Sequence[int]) -> None:
        self.chosen.append(tuple(itemset))
        self._ledger = Ledger(len(self.counter.items))

    def count_uncovered(self, itemsets: Ints, but_class: int | None = None) -> Tally:
        """[itemsets, classes], of the rows that no chosen rule covers.

        The count of `but_class` may be left at 0.
        """
        if (everything := self.count_if_trifling(itemsets)) is not None:
            return everything[:, 0]
        selection, tests = self.counter.by_class, []
        if but_class is not None:
            tests.append(sql("cls <> :k", k=but_class))
            words = selection.words - self.counter.words_per_class[but_class]
            selection = replace(selection, words=words)
        if self.chosen:
            tests.append(sql("covers = 0"))
        selection = replace(selection, layers=self._current(), where=all_of(tests))
        return Tally.of(kernel.count(selection, itemsets))

    def count_by_level(self, itemsets: Ints) -> Tally:
        """[itemsets, levels, classes]."""
        return Tally.of(self._count_everything(itemsets))

    def count_if_trifling(self, itemsets: Ints) -> Tally | None:
        """`count_by_level` if it is known or costs next to nothing, as on a small table.

        One statement then answers every question about these itemsets in this round.
        """
        if (known := self._ledger.read(itemsets)) is not None:
            return Tally.of(known)
        if not costs.is_trifling(self._everything(), itemsets):
            return None
        with_root = np.vstack([np.full(itemsets.shape[1], queries.LIVE), itemsets])
        found = self._count_everything(with_root)
        self._ledger.write(with_root, found)
        return Tally.of(found[1:])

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

    def _count_everything(self, itemsets: Ints) -> Floats:
        selection, classes = self._everything(), self.counter.population.class_count
        found = kernel.count(selection, itemsets)
        return found.reshape(len(itemsets), self.levels, classes, selection.width)

    def _everything(self) -> Selection:
        selection, classes = self.counter.by_class, self.counter.population.class_count
        if not self.chosen:
            return selection
        stratum = sql("covers * :classes + cls", classes=classes)
        return replace(self.by_level(selection), stratum=stratum, strata=self.levels * classes)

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
