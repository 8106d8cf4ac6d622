"""What CN2, CN2-SD and RIPPER share: refining coded rules by one condition, within limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.histograms.codebook import NO_HOLE, Codebook, CodedRule
from subdisc_sql.counting.histograms.counter import GroupCounts, HistogramCounter
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import Condition
from subdisc_sql.progress import progress_log
from subdisc_sql.results.rule_set import Combine
from subdisc_sql.targets.classes import DEFAULT_CLASS_SHARE
from subdisc_sql.targets.objective import SLACK

# A rule of the codebook's selectors, with the sums of the rows in play when it was found.
CodedCandidate = Candidate[int, GroupCounts]


@dataclass(frozen=True)
class Refinements:
    """The rules that are one condition longer than some parents.

    Each adds a selector to a parent, and keeps some but not all of its rows.
    `sums` is [refinements, groups], and `parent_sums` is [parents, groups].
    """

    codebook: Codebook
    parents: Sequence[CodedRule]
    parent_sums: GroupCounts
    occupied: Flags
    parent_of: Ints
    selector_of: Ints
    sums: GroupCounts

    @classmethod
    def of(cls, codebook: Codebook, parents: Sequence[CodedRule], by_code: GroupCounts) -> Self:
        """Refine some parents, from their counts as [parents, codes, groups]."""
        low, high, edge, hole = codebook.code_ranges
        occupied = np.asarray(by_code.rows.any(axis=-1))
        parent_of, selector_of = np.nonzero(occupied[:, edge])
        through = by_code.measures.cumsum(axis=2)
        first, last, skipped = low[selector_of], high[selector_of], hole[selector_of]
        sums = through[:, parent_of, last] - (through - by_code.measures)[:, parent_of, first]
        holed = np.flatnonzero(skipped != NO_HOLE)
        sums[:, holed] -= by_code.measures[:, parent_of[holed], skipped[holed]]
        # Subtracting weights leaves rounding errors where there are no rows.
        sums[-1, sums[0] == 0] = 0
        parent_sums = GroupCounts(through[:, :, codebook.columns[0].missing])
        sizes = sums[0].sum(axis=-1)
        kept = np.flatnonzero((sizes > 0) & (sizes < parent_sums.rows.sum(axis=-1)[parent_of]))
        found = parent_of[kept], selector_of[kept], GroupCounts(sums[:, kept])
        return cls(codebook, parents, parent_sums, occupied, *found)

    def rule(self, index: int) -> CodedRule:
        parent = int(self.parent_of[index])
        selector = self.codebook.plainest(int(self.selector_of[index]), self.occupied[parent])
        return (*self.parents[parent], selector)


@dataclass(frozen=True)
class Minimums:
    """The user's thresholds. `positives` is the weight that a rule must cover of each class."""

    positives: Floats
    size: int
    confidence: float

    @classmethod
    def of(cls, task: Task) -> Self:
        options, class_sizes = task.options, task.population.totals.effective()
        positives = np.full(len(class_sizes), (options.min_support or 0) * class_sizes.sum())
        if options.min_support is None and options.min_size is None and not options.raw:
            # Without a floor, the number of rules would grow with the number of rows.
            positives = DEFAULT_CLASS_SHARE * class_sizes
        return cls(positives * SLACK, options.min_size or 1, options.min_confidence * SLACK)

    def is_large(self, covered: GroupCounts, class_index: int) -> Flags:
        """Whether rules cover enough; if not, no specialisation does. Group 0 is negative."""
        is_supported = covered.weight[..., 1:].sum(axis=-1) > self.positives[class_index]
        return np.asarray(is_supported & (covered.rows.sum(axis=-1) >= self.size))

    def is_confident(self, positives: Floats, covered: Floats) -> Flags:
        return positives >= self.confidence * covered


def draft_from(
    task: Task,
    find_rules: Callable[[Task, HistogramCounter], list[CodedCandidate]],
    *,
    ordered: bool,
    by_unit: bool = False,
) -> Draft:
    """Encode the rows and spell out the rules of `find_rules`, which may change only branches."""
    codebook = Codebook.of(task.profile, task.options)
    if not codebook.selectors:
        return Draft([])
    progress_log.info("Encoding %s rows", f"{task.population.size:,}")
    with task.population.engine.scratch_scope():
        counter = HistogramCounter.of(task.population, codebook, by_unit=by_unit)
        found = find_rules(task, counter)
        rules: list[Candidate[Condition, None]] = [
            Candidate(codebook.conditions(each.conditions), each.class_index, each.quality)
            for each in found
        ]
        if not ordered:
            return Draft(rules, notes=codebook.notes)
        decided = counter.by_first_rule([each.conditions for each in found]).weight[:-1]
    shares = decided / decided.sum(axis=1, keepdims=True)
    listed = [
        replace(rule, votes=tuple(votes))
        for rule, votes in zip(rules, shares.tolist(), strict=True)
    ]
    return Draft(listed, combine=Combine.FIRST, notes=codebook.notes)
