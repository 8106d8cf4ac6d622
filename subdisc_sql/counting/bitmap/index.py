"""Counting conjunctions by class on the bitmap index, and by how often rules have covered them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.bitmap import kernel
from subdisc_sql.counting.bitmap.encoding import Bands, encode, encoded_by_covers, stores_list
from subdisc_sql.counting.bitmap.kernel import WordSelection
from subdisc_sql.errors import InputError
from subdisc_sql.model.conditions import Conjunction, clauses, predicate
from subdisc_sql.model.tally import Tally
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, all_of, column, folded, sql, without_nan
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums

_MOST_ENTRIES = 500_000


class CountCache:
    """Remembers itemsets' counts. It may forget, and skips those too long to number in 63 bits."""

    def __init__(self, items: int) -> None:
        self._base = items + 1
        self._keys: Ints = np.zeros(0, dtype=np.int64)
        self._counts: Floats = np.zeros(0)

    def write(self, itemsets: Ints, counts: Floats) -> None:
        if (keys := self._numbered(itemsets)) is None:
            return
        if 0 < len(self._keys) < _MOST_ENTRIES:
            keys, counts = np.append(self._keys, keys), np.concatenate([self._counts, counts])
        order = np.argsort(keys, kind="stable")
        self._keys, self._counts = keys[order], counts[order]

    def read(self, itemsets: Ints) -> Floats | None:
        """Look up the itemsets' counts, or give None unless all are known."""
        if not len(self._keys) or (keys := self._numbered(itemsets)) is None:
            return None
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return self._counts[places] if (self._keys[places] == keys).all() else None

    def _numbered(self, itemsets: Ints) -> Ints | None:
        """Give each itemset a number. The padding in front of a short one becomes leading zeros."""
        length = itemsets.shape[1]
        if self._base**length >= 2**63:
            return None
        return np.asarray((itemsets + 1) @ self._base ** np.arange(length)[::-1])


Itemset = tuple[int, ...]


def padded(itemsets: Sequence[Itemset]) -> Ints:
    """Put itemsets of any lengths into one array."""
    length = max(map(len, itemsets), default=0)
    rows = [(kernel.LIVE,) * (length - len(itemset)) + itemset for itemset in itemsets]
    return np.array(rows, dtype=np.int64).reshape(len(itemsets), length)


class BitmapIndex:
    """Encodes `items` once, then counts any conjunction of them. -1 stands for no item."""

    def __init__(
        self, population: Population, items: Sequence[Conjunction], bands: Bands | None = None
    ) -> None:
        if len(items) > population.engine.max_items:
            raise InputError(
                f"The columns give {len(items):,} conditions; the limit on this engine is "
                f"{population.engine.max_items:,}. Raise --min-support, lower --bins, "
                "or --ignore some columns."
            )
        progress_log.info("Encoding %d conditions on %s rows", len(items), f"{population.size:,}")
        self.population = population
        self.items = tuple(items)
        self._bands = bands
        self.table = encode(population, items, bands)
        # Holds [1, classes, factors] for an itemset, as `Covers` counts it before any rule.
        self.cache = CountCache(len(items))

    def seed_cache(self, rows: Floats) -> None:
        """Take each item's rows in each class as counted, in a population without weights."""
        every = np.vstack([self.population.totals.rows, rows])
        self.cache.write(np.arange(kernel.LIVE, len(rows))[:, None], every[:, None, :, None])

    def count(self, itemsets: Ints) -> Tally:
        """Count the rows of each itemset, as [itemsets, classes]."""
        return Tally.of(kernel.count(self.by_class, itemsets))

    def sums(self, itemsets: Ints, outside: "Covers | None" = None) -> Sums:
        """Sum what the tests need, over all rows or those `outside` some chosen rules."""
        return Sums.of_counts(
            outside.count_uncovered(itemsets) if outside else self.count(itemsets)
        )

    def count_crossed(self, itemsets: Ints, others: Ints) -> Tally:
        """Count the rows that are in both of each pair, as [itemsets, others, classes]."""
        return Tally.of(kernel.count_crossed(self.by_class, itemsets, others))

    def count_unions(self, itemsets: Sequence[Itemset], unions: Sequence[Sequence[int]]) -> Tally:
        """Count the rows in any itemset at each list of positions, as [unions, classes]."""
        return Tally.of(kernel.count_unions(self.by_class, itemsets, unions))

    def count_covered(self, itemsets: Ints) -> Tally:
        """Count by class the rows in any of the itemsets, however many there are."""
        return Tally.of(kernel.count_covered(self.by_class, itemsets))

    def by_covers(self, itemsets: Sequence[Itemset], most: int) -> exp.Table:
        """The index anew, with `covers`: how many of the itemsets hold a word's rows, or `most`."""

        def value(name: str) -> Sql:
            return without_nan(column(name), self.population.relation.column(name).kind)

        tests = [predicate(self.conditions(each), value) for each in itemsets]
        hits = [sql("CASE WHEN :test THEN 1 ELSE 0 END", test=test) for test in tests]
        covers = sql("LEAST(:times, :most)", times=folded(exp.Add, hits), most=most)
        return encoded_by_covers(self.population, self.items, self._bands, covers)

    def conditions(self, itemset: Sequence[int]) -> Conjunction:
        return tuple(condition for item in sorted(itemset) for condition in self.items[item])

    def itemset(self, conditions: Conjunction) -> Itemset:
        """The items that spell these conditions."""
        index = self._index
        return tuple(
            index[item]
            for clause in clauses(conditions)
            for item in ([clause] if clause in index else [(each,) for each in clause])
        )

    @property
    def seconds_each(self) -> float:
        return kernel.seconds_each(self.by_class)

    @cached_property
    def by_class(self) -> WordSelection:
        population = self.population
        factors: list[Sql] = [column("n")] if population.count else []
        if population.weight:
            factors = [column("n"), column("w"), sql("w * w / n")]
        return WordSelection(
            population.engine,
            self.table,
            where=sql("TRUE"),
            stratum=column("cls"),
            strata=population.class_count,
            factors=factors,
            words=self.words_per_class.sum(),
            has_stored_list=stores_list(population, len(self.items)),
        )

    @cached_property
    def words_per_class(self) -> Floats:
        query = sql("SELECT cls, count(*) FROM :table GROUP BY cls", table=self.table)
        found = self.population.engine.matrix(query)
        words = np.zeros(self.population.class_count)
        words[found[:, 0].astype(int)] = found[:, 1]
        return words

    @cached_property
    def _index(self) -> dict[Conjunction, int]:
        return {item: index for index, item in enumerate(self.items)}


class Covers:
    """Counts rows by how often the chosen rules cover them, with one mask for each number.

    Rows covered more than `most` times share the last level, `most + 1`.
    """

    def __init__(self, counter: BitmapIndex, most: int) -> None:
        self.counter = counter
        self.chosen: list[Itemset] = []
        self._top_level = most + 1
        self._layers: exp.Table | None = None
        self._applied = 0
        self._cache = counter.cache

    @property
    def levels(self) -> int:
        return min(len(self.chosen), self._top_level) + 1

    def add(self, itemset: Sequence[int]) -> None:
        self.chosen.append(tuple(itemset))
        self._cache = CountCache(len(self.counter.items))

    def count_uncovered(self, itemsets: Ints, but_class: int | None = None) -> Tally:
        """Count the rows that no chosen rule covers, as [itemsets, classes].

        The count of `but_class` may be left at 0.
        """
        if (everything := self.count_if_trifling(itemsets)) is not None:
            return everything[:, 0]
        selection = self.uncovered
        if but_class is not None:
            where = all_of([sql("cls <> :k", k=but_class), selection.where])
            words = selection.words - self.counter.words_per_class[but_class]
            selection = replace(selection, where=where, words=words)
        return Tally.of(kernel.count(selection, itemsets))

    @property
    def uncovered(self) -> WordSelection:
        """The rows that no chosen rule covers, by class."""
        where = sql("covers = 0" if self.chosen else "TRUE")
        return replace(self._layered(self.counter.by_class), where=where)

    def count_by_level(self, itemsets: Ints) -> Tally:
        """Count the rows by how often they are covered, as [itemsets, levels, classes]."""
        return Tally.of(self._count_everything(itemsets))

    def count_if_trifling(self, itemsets: Ints) -> Tally | None:
        """Count by level if that is known or costs next to nothing, as on a small table.

        One statement then answers every question about these itemsets in this round.
        """
        if (known := self._cache.read(itemsets)) is not None:
            return Tally.of(known)
        if not kernel.is_trifling(self._everything(), itemsets):
            return None
        with_root = np.vstack([np.full(itemsets.shape[1], kernel.LIVE), itemsets])
        found = self._count_everything(with_root)
        self._cache.write(with_root, found)
        return Tally.of(found[1:])

    def by_level(self, selection: WordSelection) -> WordSelection:
        """The same words, split by level instead of their own stratum."""
        if not self.chosen:
            return replace(selection, stratum=sql("cls * 0"), strata=1)
        return replace(
            self._layered(selection),
            stratum=column("covers"),
            strata=self.levels,
            words=selection.words * self.levels,
        )

    def _count_everything(self, itemsets: Ints) -> Floats:
        selection, classes = self._everything(), self.counter.population.class_count
        found = kernel.count(selection, itemsets)
        return found.reshape(len(itemsets), self.levels, classes, selection.width)

    def _everything(self) -> WordSelection:
        selection, classes = self.counter.by_class, self.counter.population.class_count
        if not self.chosen:
            return selection
        stratum = sql("covers * :classes + cls", classes=classes)
        return replace(self.by_level(selection), stratum=stratum, strata=self.levels * classes)

    def _layered(self, selection: WordSelection) -> WordSelection:
        """The same words, with the column `covers`."""
        engine = self.counter.population.engine
        if self.chosen and not engine.has_scratch_tables:
            # The index is computed for each statement anyway, and each layer would add a scan.
            if self._layers is None or self._applied < len(self.chosen):
                self._layers = self.counter.by_covers(self.chosen, self._top_level)
                self._applied = len(self.chosen)
            return replace(selection, table=self._layers)
        for itemset in self.chosen[self._applied :]:
            earlier = self._layers
            query = kernel.next_layers(self.counter.table, earlier, itemset, self._top_level)
            self._layers = engine.materialise(query)
            self._applied += 1
            if earlier is not None:
                engine.drop(earlier)
        return replace(selection, layers=self._layers)
