"""The counts of CN2's beams, of which the costliest are kept from one search to the next."""

from collections.abc import Mapping, Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.counting.cells import TESTS_AT_ONCE, CellCounter
from subdisc_sql.features.codebook import CodedRule


class BeamCounter:
    """Counts rules by cell, on `rows` that must change through this object alone.

    Every search starts with the empty rule and much the same rules of one condition, which cover
    the most rows. When a few rows leave, their counts are subtracted, and the rest not taken again.
    """

    def __init__(self, rows: CellCounter) -> None:
        self.rows = rows
        self._kept: dict[CodedRule, Floats] = {}

    def by_cell(self, parents: Mapping[CodedRule, float]) -> Sums:
        """Each parent's rows as [parents, cells, groups]. A parent comes with about how many."""
        self.rows.settle()
        counts = dict(self._kept)
        unknown = [rule for rule in parents if rule not in counts]
        for start in range(0, len(unknown), TESTS_AT_ONCE):
            batch = unknown[start : start + TESTS_AT_ONCE]
            # An engine applies the conditions that all share as it reads, which is far quicker.
            shared = tuple(each for each in batch[0] if all(each in rule for rule in batch))
            rests = [tuple(each for each in rule if each not in shared) for rule in batch]
            within = (
                f"{self.rows.covered(shared)} AND ({' OR '.join(map(self.rows.covered, rests))})"
            )
            found = self._counted(within, rests, sum(parents[rule] for rule in batch))
            counts.update(zip(batch, found, strict=True))
        if max(map(len, parents)) <= 1:
            # The empty rule needs no test. The others, the latest first, fill one statement.
            latest = list(dict.fromkeys([(), *parents, *self._kept]))[: 1 + TESTS_AT_ONCE]
            self._kept = {rule: counts[rule] for rule in latest if rule in counts}
        return Sums(np.concatenate([counts[rule] for rule in parents], axis=1))

    def remove(self, rule: CodedRule, *, only_positives: bool = False) -> None:
        leaving = self.rows.covered(rule, only_positives=only_positives)
        parts = self._counted(leaving, list(self._kept), size=0)
        for kept, part in zip(list(self._kept), parts, strict=True):
            rest = self._kept[kept] - part
            # Subtracting weights leaves rounding errors where there are no rows.
            self._kept[kept] = np.where(rest[0] > 0, rest, 0)
        self.rows.remove(rule, only_positives=only_positives)

    def promote(self, rule: CodedRule) -> None:
        """A subgroup holds so much of its class that correcting the counts would save nothing."""
        self._kept = {}
        self.rows.promote(rule)

    def _counted(self, within: str, rules: Sequence[CodedRule], size: float) -> list[Floats]:
        """Each rule's share of the rows `within` a test, which are about so many."""
        tested = [rule for rule in rules if rule]
        found = self.rows.overlaps(within, tested, size)
        return [found.passing([tested.index(rule)] if rule else []).measures for rule in rules]
