"""All the ways to add one condition to some rules, with their counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.features.codebook import NO_HOLE, Codebook, CodedRule

# Scores this close are a tie, which goes to the earlier parent, column and value.
TOLERANCE = 1e-11
# Callers seldom want more than a few of the best, so the rest are not sorted.
_FIRST_BATCH = 16


@dataclass(frozen=True)
class Refinements:
    """Each adds a selector to a parent, and keeps some but not all of its rows.

    `sums` is [refinements, groups], and `parent_sums` is [parents, groups].
    """

    codebook: Codebook
    parents: Sequence[CodedRule]
    parent_sums: Sums
    occupied: Flags
    parent_of: Ints
    selector_of: Ints
    sums: Sums

    @classmethod
    def of(cls, codebook: Codebook, parents: Sequence[CodedRule], by_cell: Sums) -> Self:
        """From the parents' counts as [parents, cells, groups]."""
        low, high, edge, hole = codebook.cell_ranges
        occupied = np.asarray(by_cell.rows.any(axis=-1))
        parent_of, selector_of = np.nonzero(occupied[:, edge])
        through = by_cell.measures.cumsum(axis=2)
        first, last, skipped = low[selector_of], high[selector_of], hole[selector_of]
        sums = through[:, parent_of, last] - (through - by_cell.measures)[:, parent_of, first]
        holed = np.flatnonzero(skipped != NO_HOLE)
        sums[:, holed] -= by_cell.measures[:, parent_of[holed], skipped[holed]]
        # Subtracting weights leaves rounding errors where there are no rows.
        sums[-1, sums[0] == 0] = 0
        parent_sums = Sums(through[:, :, codebook.columns[0].missing])
        sizes = sums[0].sum(axis=-1)
        kept = np.flatnonzero((sizes > 0) & (sizes < parent_sums.rows.sum(axis=-1)[parent_of]))
        found = parent_of[kept], selector_of[kept], Sums(sums[:, kept])
        return cls(codebook, parents, parent_sums, occupied, *found)

    def rule(self, index: int) -> CodedRule:
        parent = int(self.parent_of[index])
        selector = self.codebook.plainest(int(self.selector_of[index]), self.occupied[parent])
        return (*self.parents[parent], selector)


def best_first(scores: Floats, eligible: Flags) -> Iterator[int]:
    """The positions of the eligible scores from the highest down, the earlier of a tie first."""
    waiting, batch = np.flatnonzero(eligible), _FIRST_BATCH
    while len(waiting):
        rank = max(len(waiting) - batch, 0)
        cutoff = np.partition(scores[waiting], rank)[rank]
        is_taken = scores[waiting] >= cutoff - TOLERANCE * max(1, abs(cutoff))
        taken = waiting[is_taken][np.argsort(-scores[waiting[is_taken]])]
        drops = -np.diff(scores[taken], prepend=scores[taken[0]])
        tiers = np.cumsum(drops > TOLERANCE * np.maximum(1, np.abs(scores[taken])))
        yield from taken[np.lexsort((taken, tiers))].tolist()
        waiting, batch = waiting[~is_taken], 4 * batch
