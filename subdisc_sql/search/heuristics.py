"""How CN2 and CN2-SD judge a rule."""

from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.search.refinement import TOLERANCE
from subdisc_sql.search.rule_tests import LikelihoodRatioTest, Limits, entropy

# So little that coverage only decides between rules of all but equal entropy.
_COVERAGE_BONUS = 1e-6


@dataclass(frozen=True)
class ClassGoal:
    """What a rule for one class must pass. Group 0 holds the negatives, the others positives."""

    class_index: int
    limits: Limits
    test: LikelihoodRatioTest

    def accepts(self, covered: Sums) -> Flags:
        counts = _against_rest(covered)
        positives, size = counts[..., 1], counts.sum(axis=-1)
        return np.asarray(
            self.limits.is_large(covered, self.class_index)
            & self.limits.is_confident(positives, size)
            & (positives > (self.test.priors[1] + TOLERANCE) * size)
            & self.test.passes(counts)
        )

    def is_within_reach(self, covered: Sums) -> Flags:
        purified = _against_rest(covered) * [0, 1]
        return self.limits.is_large(covered, self.class_index) & self.test.may_pass(purified)


@dataclass(frozen=True)
class Laplace:
    """The accuracy of a rule for one class, shrunk towards one in `class_count`."""

    goal: ClassGoal
    class_count: int

    def quality(self, covered: Sums) -> Floats:
        size = covered.weight.sum(axis=-1)
        return np.asarray((covered.weight[..., 1] + 1) / (size + self.class_count))

    def accepts(self, covered: Sums) -> Flags:
        return self.goal.accepts(covered)

    def ceiling(self, covered: Sums) -> Floats:
        positives = covered.weight[..., 1]
        if_pure = (positives + 1) / (positives + self.class_count)
        return np.where(self.goal.is_within_reach(covered), if_pure, -np.inf)


@dataclass(frozen=True)
class Purity:
    """Low entropy, for a rule that predicts its majority. `is_open` marks the classes allowed."""

    limits: Limits
    test: LikelihoodRatioTest
    is_open: Flags
    total: Sums

    def quality(self, covered: Sums) -> Floats:
        return self._bonus(covered.weight.sum(axis=-1)) - entropy(covered.weight)

    def accepts(self, covered: Sums) -> Flags:
        predicted = np.arange(len(covered.rows)), majority(covered)
        return np.asarray(
            self._could_predict(covered)[predicted]
            & self.limits.is_confident(covered.weight[predicted], covered.weight.sum(axis=-1))
            & self.test.passes(covered.weight)
        )

    def ceiling(self, covered: Sums) -> Floats:
        if_pure = np.where(self._could_predict(covered), self._bonus(covered.weight), -np.inf)
        return np.where(self.test.may_pass(covered.weight), if_pure.max(axis=-1), -np.inf)

    def _could_predict(self, covered: Sums) -> Flags:
        is_large = covered.rows.sum(axis=-1, keepdims=True) >= self.limits.size
        return np.asarray(self.is_open & (covered.weight > self.limits.positives) & is_large)

    def _bonus(self, weight: Floats) -> Floats:
        return np.asarray(_COVERAGE_BONUS * weight / self.total.weight.sum())


@dataclass(frozen=True)
class WeightedRelativeAccuracy:
    """Group 1 + k holds the positives covered k times, and `discounts[k]` is their weight.

    The positives that a rule is the first to cover must weigh more than `least_new`.
    """

    goal: ClassGoal
    discounts: Floats
    total: Sums
    weighted_prior: bool
    least_new: float

    def quality(self, covered: Sums) -> Floats:
        return self._wracc(self._positives(covered), covered.weight[..., 0])

    def accepts(self, covered: Sums) -> Flags:
        is_useful = (self.quality(covered) > TOLERANCE) & (covered.weight[..., 1] > self.least_new)
        return is_useful & self.goal.accepts(covered)

    def ceiling(self, covered: Sums) -> Floats:
        has_hope = self.goal.is_within_reach(covered) & (covered.weight[..., 1] > self.least_new)
        return np.where(has_hope, self._wracc(self._positives(covered), 0), -np.inf)

    def _positives(self, covered: Sums) -> Floats:
        return np.asarray((covered.weight[..., 1:] * self.discounts).sum(axis=-1))

    def _wracc(self, positives: Floats, negatives: Floats | float) -> Floats:
        all_positives = self._positives(self.total)
        everything = all_positives + self.total.weight[0]
        prior = all_positives / everything if self.weighted_prior else self.goal.test.priors[1]
        return np.asarray((positives - prior * (positives + negatives)) / everything)


def majority(covered: Sums) -> Ints:
    """The heaviest group, or the first of a tie."""
    heaviest = covered.weight.max(axis=-1, keepdims=True)
    return np.asarray(np.argmax(covered.weight >= heaviest * (1 - TOLERANCE), axis=-1))


def _against_rest(covered: Sums) -> Floats:
    return np.stack([covered.weight[..., 0], covered.weight[..., 1:].sum(axis=-1)], axis=-1)
