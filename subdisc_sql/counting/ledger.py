"""Counts that are known already, found again by their itemsets."""

import numpy as np

from subdisc_sql.arrays import Floats, Ints

_MOST_ENTRIES = 500_000


class Ledger:
    """It may forget, and does not keep itemsets too long to be numbered in 63 bits."""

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
        """Their counts, if it has them all."""
        if not len(self._keys) or (keys := self._numbered(itemsets)) is None:
            return None
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return self._counts[places] if (self._keys[places] == keys).all() else None

    def _numbered(self, itemsets: Ints) -> Ints | None:
        """The padding in front of a short itemset becomes leading zeros."""
        length = itemsets.shape[1]
        if self._base**length >= 2**63:
            return None
        return np.asarray((itemsets + 1) @ self._base ** np.arange(length)[::-1])
