"""A view of the word table to count on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from subdisc_sql.arrays import Ints
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import Sql


@dataclass(frozen=True)
class Selection:
    """Which words to count, and how.

    The sums are split by `stratum`, which runs from 0 to below `strata`. There is one sum per
    factor, or without factors one of the rows. `words` estimates how many are selected.
    `pools` are further items, each with the rows that any of some others has.
    """

    engine: Engine
    table: Sql
    where: Sql
    stratum: Sql
    strata: int
    factors: Sequence[Sql]
    words: float
    layers: Sql | None = None
    has_stored_list: bool = False
    pools: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return max(len(self.factors), 1)

    def list_for(self, itemsets: Ints) -> Ints:
        """The items, in order, of the list from which these itemsets pick theirs."""
        if self.has_stored_list and not self.pools:
            return np.array([queries.STORED_LIST])
        return distinct_items(np.append(itemsets, queries.LIVE))

    def source(self, items: Sequence[int] = (), listed: Sequence[int] = ()) -> Sql:
        return queries.selected_words(
            self.table,
            items=items,
            listed=listed,
            pools=self.pools,
            where=self.where,
            stratum=self.stratum,
            factors=self.factors,
            layers=self.layers,
        )


def distinct_items(items: Ints) -> Ints:
    """As `np.unique`, without a sort."""
    return np.flatnonzero(np.bincount(items - queries.LIVE)) + queries.LIVE
