"""CN2 (Clark and Niblett, 1989) and CN2-SD (Lavrač et al., 2004): covering by beam search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Protocol, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.histograms.codebook import CodedRule
from subdisc_sql.counting.histograms.counter import BeamCounter, GroupCounts, HistogramCounter
from subdisc_sql.errors import InputError
from subdisc_sql.methods import limits
from subdisc_sql.methods.learners.refinement import (
    CodedCandidate,
    Minimums,
    Refinements,
    draft_from,
)
from subdisc_sql.methods.search.task import (
    TOLERANCE,
    Candidate,
    Draft,
    Task,
    best_first,
    cover,
)


@dataclass(frozen=True)
class LikelihoodRatioTest:
    """Tests whether class counts, as [rules, classes], depart from the `priors`."""

    priors: Floats
    critical: float

    @classmethod
    def at_level(cls, level: float, class_sizes: Floats) -> Self:
        freedom = max(int(np.count_nonzero(class_sizes)) - 1, 1)
        return cls(class_sizes / class_sizes.sum(), _critical_value(level, freedom))

    def statistic(self, counts: Floats) -> Floats:
        return np.asarray(2 * (self._cross_entropy(counts) - counts.sum(axis=-1) * entropy(counts)))

    def passes(self, counts: Floats) -> Flags:
        return self.statistic(counts) >= self.critical - 1e-9

    def may_pass(self, counts: Floats) -> Flags:
        """False only if no subset of these rows can pass."""
        return 2 * self._cross_entropy(counts) >= self.critical - 1e-9

    def _cross_entropy(self, counts: Floats) -> Floats:
        return np.asarray(-(counts * _log(self.priors)).sum(axis=-1))


def entropy(counts: Floats) -> Floats:
    """The entropy in nats of the counts along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(-(shares * _log(shares)).sum(axis=-1))


def _log(shares: Floats) -> Floats:
    """The logarithm, or 0 for an empty share, which is always multiplied by an empty count."""
    return np.log(np.where(shares > 0, shares, 1))


def _critical_value(level: float, freedom: int) -> float:
    if level == 0:
        return math.inf
    if freedom == 1:
        # Two classes are the common case, and SciPy is slow to import.
        return NormalDist().inv_cdf(level / 2) ** 2
    from scipy.special import chdtri

    return float(chdtri(freedom, level))


@dataclass(frozen=True)
class ClassCriteria:
    """What a rule for one class must pass. Group 0 holds the negatives, the others positives."""

    class_index: int
    minimums: Minimums
    test: LikelihoodRatioTest

    @classmethod
    def of(cls, task: Task, class_index: int) -> Self:
        sizes = task.population.totals.weight
        against_rest = np.array([sizes.sum() - sizes[class_index], sizes[class_index]])
        test = LikelihoodRatioTest.at_level(task.options.significance, against_rest)
        return cls(class_index, Minimums.of(task), test)

    def accepts(self, covered: GroupCounts) -> Flags:
        counts = _against_rest(covered)
        positives, size = counts[..., 1], counts.sum(axis=-1)
        return np.asarray(
            self.minimums.is_large(covered, self.class_index)
            & self.minimums.is_confident(positives, size)
            & (positives > (self.test.priors[1] + TOLERANCE) * size)
            & self.test.passes(counts)
        )

    def is_within_reach(self, covered: GroupCounts) -> Flags:
        purified = _against_rest(covered) * [0, 1]
        return self.minimums.is_large(covered, self.class_index) & self.test.may_pass(purified)


@dataclass(frozen=True)
class Laplace:
    """The accuracy of a rule for one class, shrunk towards one in `class_count`."""

    criteria: ClassCriteria
    class_count: int

    def quality(self, covered: GroupCounts) -> Floats:
        size = covered.weight.sum(axis=-1)
        return np.asarray((covered.weight[..., 1] + 1) / (size + self.class_count))

    def accepts(self, covered: GroupCounts) -> Flags:
        return self.criteria.accepts(covered)

    def ceiling(self, covered: GroupCounts) -> Floats:
        positives = covered.weight[..., 1]
        if_pure = (positives + 1) / (positives + self.class_count)
        return np.where(self.criteria.is_within_reach(covered), if_pure, -np.inf)


@dataclass(frozen=True)
class Purity:
    """Low entropy, for a rule that predicts its majority. `is_open` marks the classes allowed."""

    minimums: Minimums
    test: LikelihoodRatioTest
    is_open: Flags
    total: GroupCounts

    def quality(self, covered: GroupCounts) -> Floats:
        return self._bonus(covered.weight.sum(axis=-1)) - entropy(covered.weight)

    def accepts(self, covered: GroupCounts) -> Flags:
        predicted = np.arange(len(covered.rows)), majority(covered)
        return np.asarray(
            self._could_predict(covered)[predicted]
            & self.minimums.is_confident(covered.weight[predicted], covered.weight.sum(axis=-1))
            & self.test.passes(covered.weight)
        )

    def ceiling(self, covered: GroupCounts) -> Floats:
        if_pure = np.where(self._could_predict(covered), self._bonus(covered.weight), -np.inf)
        return np.where(self.test.may_pass(covered.weight), if_pure.max(axis=-1), -np.inf)

    def _could_predict(self, covered: GroupCounts) -> Flags:
        is_large = covered.rows.sum(axis=-1, keepdims=True) >= self.minimums.size
        return np.asarray(self.is_open & (covered.weight > self.minimums.positives) & is_large)

    def _bonus(self, weight: Floats) -> Floats:
        return np.asarray(limits.COVERAGE_BONUS * weight / self.total.weight.sum())


@dataclass(frozen=True)
class WeightedRelativeAccuracy:
    """CN2-SD's heuristic, in which a positive counts less each time it is covered.

    Group 1 + k holds the positives covered k times, and `discounts[k]` is their weight.
    The positives that a rule is the first to cover must weigh more than `least_new`.
    """

    criteria: ClassCriteria
    discounts: Floats
    total: GroupCounts
    weighted_prior: bool
    least_new: float

    def quality(self, covered: GroupCounts) -> Floats:
        return self._wracc(self._positives(covered), covered.weight[..., 0])

    def accepts(self, covered: GroupCounts) -> Flags:
        is_useful = (self.quality(covered) > TOLERANCE) & (covered.weight[..., 1] > self.least_new)
        return is_useful & self.criteria.accepts(covered)

    def ceiling(self, covered: GroupCounts) -> Floats:
        has_hope = self.criteria.is_within_reach(covered) & (
            covered.weight[..., 1] > self.least_new
        )
        return np.where(has_hope, self._wracc(self._positives(covered), 0), -np.inf)

    def _positives(self, covered: GroupCounts) -> Floats:
        return np.asarray((covered.weight[..., 1:] * self.discounts).sum(axis=-1))

    def _wracc(self, positives: Floats, negatives: Floats | float) -> Floats:
        all_positives = self._positives(self.total)
        everything = all_positives + self.total.weight[0]
        prior = all_positives / everything if self.weighted_prior else self.criteria.test.priors[1]
        return np.asarray((positives - prior * (positives + negatives)) / everything)


def majority(covered: GroupCounts) -> Ints:
    """The heaviest group, or the first of a tie."""
    heaviest = covered.weight.max(axis=-1, keepdims=True)
    return np.asarray(np.argmax(covered.weight >= heaviest * (1 - TOLERANCE), axis=-1))


def _against_rest(covered: GroupCounts) -> Floats:
    return np.stack([covered.weight[..., 0], covered.weight[..., 1:].sum(axis=-1)], axis=-1)


_MOST_COUNTS = 10_000_000


class Heuristic(Protocol):
    """Judges rules by their sums, which are [rules, groups]."""

    def quality(self, covered: GroupCounts) -> Floats: ...

    def accepts(self, covered: GroupCounts) -> Flags:
        """Whether a rule may be the answer."""

    def ceiling(self, covered: GroupCounts) -> Floats:
        """The best quality of any acceptable specialisation: minus infinity if there is none."""


def _best_rule(
    task: Task, counter: BeamCounter, heuristic_for: Callable[[GroupCounts], Heuristic]
) -> CodedCandidate | None:
    """Beam-search for the best acceptable rule that beats the empty one: one statement a level.

    `heuristic_for` is given the sums of all the rows in play.
    """
    options, rows, codebook = task.options, counter.rows, counter.rows.codebook
    if options.beam_width * codebook.code_count * rows.groups > _MOST_COUNTS:
        raise InputError(
            f"Each step would hold more than {_MOST_COUNTS:,} counts, which is the limit. "
            "Lower --beam-width or --bins, or --ignore some columns."
        )
    refinements = Refinements.of(codebook, [()], counter.histograms({(): rows.size}))
    if not len(refinements.parent_of):
        return None
    heuristic = heuristic_for(refinements.parent_sums[0])
    best, to_beat = None, float(heuristic.quality(refinements.parent_sums)[0])
    for length in range(1, options.depth + 1):
        sums = refinements.sums
        qualities = heuristic.quality(sums)
        is_better = (qualities > to_beat + TOLERANCE) & heuristic.accepts(sums)
        if (winner := next(best_first(qualities, is_better), None)) is not None:
            to_beat = float(qualities[winner])
            best = Candidate(refinements.rule(winner), quality=to_beat, covered=sums[winner])
        if length == options.depth:
            break
        has_hope = heuristic.ceiling(sums) > to_beat + TOLERANCE
        beam = _beam(refinements, qualities, has_hope, options.beam_width)
        if not beam or task.deadline.passed():
            break
        refinements = Refinements.of(codebook, list(beam), counter.histograms(beam))
    return best


def _beam(
    refinements: Refinements, qualities: Floats, has_hope: Flags, width: int
) -> dict[CodedRule, float]:
    """The best distinct rules, each with its number of rows."""
    distinct: dict[object, tuple[CodedRule, float]] = {}
    for index in best_first(qualities, has_hope):
        rule, size = refinements.rule(index), float(refinements.sums.rows[index].sum())
        distinct.setdefault(frozenset(refinements.codebook.conditions(rule)), (rule, size))
        if len(distinct) == width:
            break
    return dict(distinct.values())


def cn2(task: Task) -> Draft:
    """Learn accurate rules one at a time, as a rule set or a decision list."""
    options = task.options
    # Entropy would pass over a rare target class, whose first condition seldom makes it a majority.
    by_entropy = options.ordered and options.target_class is None
    find_rules = _by_entropy if by_entropy else partial(_class_by_class, _by_laplace)
    return draft_from(task, find_rules, ordered=options.ordered)


def cn2_sd(task: Task) -> Draft:
    """Learn subgroups one at a time. Covered positives lose weight, where in CN2 they leave."""
    return draft_from(task, partial(_class_by_class, _by_wracc), ordered=False)


def _class_by_class(
    class_rules: Callable[[Task, BeamCounter, int], list[CodedCandidate]],
    task: Task,
    counter: HistogramCounter,
) -> list[CodedCandidate]:
    """Search for each class on all the rows, with that class as the positives."""
    listed = []
    for index in task.classes:
        with counter.branch(positive=index) as rows:
            found = class_rules(task, BeamCounter(rows), index)
        listed += [replace(rule, class_index=index) for rule in found]
    return listed


def _by_laplace(task: Task, left: BeamCounter, class_index: int) -> list[CodedCandidate]:
    laplace = Laplace(ClassCriteria.of(task, class_index), task.population.class_count)
    return cover(
        lambda _: _best_rule(task, left, lambda _: laplace),
        lambda rule: left.remove(rule.conditions, only_positives=not task.options.ordered),
        limit=task.options.top,
        deadline=task.deadline,
    )


def _by_entropy(task: Task, counter: HistogramCounter) -> list[CodedCandidate]:
    options, minimums = task.options, Minimums.of(task)
    test = LikelihoodRatioTest.at_level(options.significance, task.population.totals.weight)

    def next_rule(earlier: Sequence[CodedCandidate]) -> CodedCandidate | None:
        classes = np.array([each.class_index for each in earlier], dtype=np.intp)
        is_open = np.bincount(classes, minlength=counter.groups) < (options.top or math.inf)
        if (rule := _best_rule(task, left, partial(Purity, minimums, test, is_open))) is None:
            return None
        bits = float(entropy(rule.covered.weight)) / math.log(2)
        return replace(rule, class_index=int(majority(rule.covered)), quality=0.0 - bits)

    with counter.branch() as rows:
        left = BeamCounter(rows)
        return cover(next_rule, lambda rule: left.remove(rule.conditions), deadline=task.deadline)


def _by_wracc(task: Task, counter: BeamCounter, class_index: int) -> list[CodedCandidate]:
    options, criteria = task.options, ClassCriteria.of(task, class_index)
    positives = task.population.totals.effective()[class_index]
    least_new = max(options.min_new_coverage - TOLERANCE, TOLERANCE) * positives

    def heuristic(total: GroupCounts) -> WeightedRelativeAccuracy:
        discounts = np.take(options.cover_weights, range(len(total.rows) - 1), mode="clip")
        return WeightedRelativeAccuracy(
            criteria, discounts, total, options.prior == "weighted", least_new
        )

    def next_rule(earlier: Sequence[CodedCandidate]) -> CodedCandidate | None:
        if positives - sum(each.covered.weight[1] for each in earlier) <= least_new:
            return None
        return _best_rule(task, counter, heuristic)

    return cover(
        next_rule,
        lambda rule: counter.promote(rule.conditions),
        limit=options.top,
        deadline=task.deadline,
    )
