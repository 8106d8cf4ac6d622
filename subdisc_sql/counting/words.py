"""Counts of conjunctions by class."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting import costs, kernel
from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.encoding import encode, stores_list
from subdisc_sql.counting.ledger import Ledger
from subdisc_sql.counting.selection import Selection
from subdisc_sql.errors import InputError
from subdisc_sql.progress import progress_log
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import Sql, column, sql
from subdisc_sql.rules.conditions import Conjunction, clauses
from subdisc_sql.rules.tally import Tally
from subdisc_sql.sources.population import Population

Itemset = tuple[int, ...]


def padded(itemsets: Sequence[Itemset]) -> Ints:
    """Itemsets of any lengths as one array."""
    length = max(map(len, itemsets), default=0)
    rows = [(queries.LIVE,) * (length - len(itemset)) + itemset for itemset in itemsets]
    return np.array(rows, dtype=np.int64).reshape(len(itemsets), length)


class WordCounter:
    """Encodes `items` once, then counts any conjunction of them. -1 stands for no item."""

    def __init__(
        self,
        population: Population,
        items: Sequence[Conjunction],
        deviations: Deviations | None = None,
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
        self.deviations = deviations
        self.table = encode(population, items, deviations)
        # Holds [1, classes, factors] for an itemset, as `Covers` counts it before any rule.
        self.ledger = Ledger(len(items))

    def seed_ledger(self, rows: Floats) -> None:
        """Take each item's rows in each class as counted, in a population without weights."""
        every = np.vstack([self.population.totals.rows, rows])
        self.ledger.write(np.arange(queries.LIVE, len(rows))[:, None], every[:, None, :, None])

    def count(self, itemsets: Ints) -> Tally:
        """[itemsets, classes]."""
        return Tally.of(kernel.count(self.by_class, itemsets))

    def count_crossed(self, itemsets: Ints, others: Ints) -> Tally:
        """[itemsets, others, classes]: the rows that are in both."""
        return Tally.of(kernel.count_crossed(self.by_class, itemsets, others))

    def count_unions(self, itemsets: Sequence[Itemset], unions: Sequence[Sequence[int]]) -> Tally:
        """[unions, classes]: the rows in any of the itemsets at each list of positions."""
        source = self.by_class.source(sorted({item for each in itemsets for item in each}))
        query = queries.union_counts(source, itemsets, unions, len(self.by_class.factors))
        return Tally.of(self._by_class(self.population.engine.matrix(query), len(unions)))

    def count_covered(self, itemsets: Ints) -> Tally:
        """[classes]: the rows in any of the itemsets, however many there are."""
        engine, items = self.population.engine, self.by_class.list_for(itemsets)
        query = queries.covered_counts(
            self.by_class.source(listed=items.tolist()),
            kernel.candidate_table(engine, itemsets, items),
            itemsets.shape[1],
            len(self.by_class.factors),
        )
        return Tally.of(self._by_class(engine.matrix(query), 1)[0])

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
        return costs.seconds_each(self.by_class)

    @cached_property
    def by_class(self) -> Selection:
        population = self.population
        factors: list[Sql] = [column("n")] if population.count else []
        if population.weight:
            factors = [column("n"), column("w"), sql("w * w / n")]
        return Selection(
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

    def _by_class(self, rows: Floats, sets: int) -> Floats:
        found = np.zeros((self.population.class_count, sets, self.by_class.width))
        found[rows[:, 0].astype(int)] = rows[:, 1:].reshape(len(rows), sets, self.by_class.width)
        return found.transpose(1, 0, 2)
