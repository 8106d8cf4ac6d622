"""The counts of CN2's beams, of which the costliest are kept from one search to the next."""

from collections.abc import Iterator, Mapping

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.counting.cells import TESTS_AT_ONCE, CellCounter
from subdisc_sql.features.codebook import CodedRule


class BeamCounter:
    """Counts rules by cell, on `rows` that must change through this object alone.

    Every search starts with the empty rule and much the same rules of one condition, which cover
    the most rows. Their counts are corrected by those of the rows that change, not taken again.
    """

    def __init__(self, rows: CellCounter) -> None:
        self.rows = rows
        self._kept: dict[CodedRule, Floats] = {}

    def by_cell(self, parents: Mapping[CodedRule, float]) -> Sums:
        """Each parent's rows as [parents, cells, groups]. A parent comes with about how many."""
        unknown = {rule: size for rule, size in parents.items() if rule not in self._kept}
        counts = self._kept | dict(self._counted(unknown))
        if max(map(len, parents)) <= 1:
            # The empty rule needs no test. The others, the latest first, fill one statement.
            kept = list(dict.fromkeys([(), *parents, *self._kept]))[: 1 + TESTS_AT_ONCE]
            self._kept = {rule: counts[rule] for rule in kept if rule in counts}
        return Sums(np.concatenate([counts[rule] for rule in parents], axis=1))

    def remove(self, rule: CodedRule, *, only_positives: bool = False) -> None:
        leaving = self._changing(self.rows.covered(rule, only_positives=only_positives), 0)
        self._kept = {each: _less(self._kept[each], part) for each, part in leaving.items()}
        self.rows.remove(rule, only_positives=only_positives)

    def promote(self, rule: CodedRule) -> None:
        """Move the rule's positives up one group."""
        rising = self._changing(self.rows.covered(rule, only_positives=True), self.rows.size)
        for each, part in rising.items():
            nothing = np.zeros_like(part[..., :1])
            staying = np.concatenate([_less(self._kept[each], part), nothing], axis=-1)
            self._kept[each] = staying + np.concatenate([nothing, part], axis=-1)
        self.rows.promote(rule)

    def _changing(self, test: str, size: float) -> dict[CodedRule, Floats]:
        """For each rule that is kept, the counts of its rows that pass the test."""
        rules = [rule for rule in self._kept if rule]
        found = self.rows.overlaps(test, rules, size)
        return {
            rule: found.passing([rules.index(rule)] if rule else []).measures for rule in self._kept
        }

    def _counted(self, sizes: dict[CodedRule, float]) -> Iterator[tuple[CodedRule, Floats]]:
        self.rows.settle()
        for start in range(0, len(sizes), TESTS_AT_ONCE):
            batch = list(sizes)[start : start + TESTS_AT_ONCE]
            # An engine applies what all the rules share as it reads, which is far quicker.
            shared = tuple(each for each in batch[0] if all(each in rule for rule in batch))
            rests = [tuple(each for each in rule if each not in shared) for rule in batch]
            in_any = " OR ".join(map(self.rows.covered, rests))
            within = f"{self.rows.covered(shared)} AND ({in_any})"
            found = self.rows.overlaps(within, rests, sum(sizes[rule] for rule in batch))
            for position, rule in enumerate(batch):
                yield rule, found.passing([position]).measures


def _less(whole: Floats, part: Floats) -> Floats:
    rest = whole - part
    # Subtracting weights leaves rounding errors where there are no rows.
    return np.where(rest[0] > 0, rest, 0)
