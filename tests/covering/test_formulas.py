"""Examples worked out from the published formulas."""

import numpy as np
import pytest
from scipy.stats import chi2

from subdisc_sql.counting.histograms.counter import GroupCounts
from subdisc_sql.methods.learners.cn2 import (
    ClassCriteria,
    Laplace,
    LikelihoodRatioTest,
    WeightedRelativeAccuracy,
)
from subdisc_sql.methods.learners.refinement import Minimums
from subdisc_sql.methods.learners.ripper import (
    DescriptionLength,
    information_gain,
    most_accurate_prefix,
    most_precise_prefix,
)
from subdisc_sql.methods.search.task import Candidate, best_first

EVEN = LikelihoodRatioTest.at_level(0.01, np.array([50.0, 50.0]))
CRITERIA = ClassCriteria(1, Minimums(np.zeros(2), 1, 0), EVEN)


def sums(*groups):
    return GroupCounts(np.array([groups], dtype=float))


def rule(length, negatives, positives):
    return Candidate((0,) * length, covered=sums(negatives, positives))


def test_laplace_and_likelihood_ratio_of_18_against_2():
    assert Laplace(CRITERIA, 2).quality(sums(2, 18)) == pytest.approx(19 / 22)
    assert EVEN.statistic(np.array([2.0, 18.0])) == pytest.approx(14.72, abs=0.005)
    assert EVEN.critical == pytest.approx(6.635, abs=0.0005)


def test_a_significant_lack_of_the_class_is_no_rule_for_it():
    assert CRITERIA.accepts(sums(2, 18))
    assert not CRITERIA.accepts(sums(18, 2))


@pytest.mark.parametrize("classes", [2, 3, 19])
@pytest.mark.parametrize("level", [0, 0.001, 0.05, 1])
def test_critical_values(level, classes):
    test = LikelihoodRatioTest.at_level(level, np.ones(classes))
    assert test.critical == pytest.approx(chi2.isf(level, classes - 1))


@pytest.mark.parametrize(("weighted_prior", "after"), [(True, 0.0554), (False, 0.0294)])
def test_wracc_before_and_after_halving_three_weights(weighted_prior, after):
    def wracc(total, covered):
        heuristic = WeightedRelativeAccuracy(CRITERIA, np.array([1, 0.5]), total, weighted_prior, 0)
        return heuristic.quality(covered)

    assert wracc(sums(5, 5, 0), sums(1, 3, 0)) == pytest.approx(0.1)
    assert wracc(sums(5, 2, 3), sums(1, 0, 3)) == pytest.approx(after, abs=5e-5)


def test_information_gain():
    gain = information_gain(np.array([9.0, 5.0]), np.array([1.0, 4.0]))
    assert gain == pytest.approx(4.2356, abs=5e-5)


def test_description_lengths():
    mdl = DescriptionLength(possible_conditions=10, error_share=5 / 14, total=np.array([9.0, 5.0]))
    assert mdl.theory_bits(0) == 0
    assert mdl.theory_bits(2) == pytest.approx(4.1096, abs=5e-5)
    assert mdl.bits([]) == pytest.approx(17.9079, abs=5e-5)
    assert mdl.bits([rule(2, 0, 5)]) == pytest.approx(4.1096 + np.log2(15), abs=5e-5)


def test_rules_that_cost_more_than_they_explain_or_are_mostly_wrong_are_deleted():
    mdl = DescriptionLength(
        possible_conditions=200, error_share=0.3, total=np.array([700.0, 300.0])
    )
    rules = [rule(2, 5, 150), rule(6, 0, 2), rule(1, 40, 40), rule(2, 1, 60)]
    assert set(mdl.deletions(rules, [3, 2, 1, 0])) == {1, 2}


def test_pruning_keeps_the_best_prefix_and_the_shorter_of_a_tie():
    # Rows by the conditions that they meet, as (negatives, positives).
    assert most_precise_prefix(np.array([[20, 1], [4, 1], [0, 3], [1, 4]])) == 2
    assert most_precise_prefix(np.array([[20, 1], [0, 0], [1, 6]])) == 1
    assert most_precise_prefix(np.array([[1, 9], [3, 1]])) == 0


def test_a_variant_is_pruned_for_accuracy_over_all_the_pruning_rows():
    rows = np.array([[30, 0], [3, 8], [0, 5]])
    assert (most_accurate_prefix(rows), most_precise_prefix(rows)) == (1, 2)


def test_scores_that_differ_by_rounding_tie_and_keep_their_order():
    rng = np.random.default_rng(0)
    exact, eligible = rng.integers(0, 30, 500) / 7, rng.random(500) < 0.8
    expected = [at for at in np.argsort(-exact, kind="stable") if eligible[at]]
    assert list(best_first(exact + rng.normal(0, 1e-14, 500), eligible)) == expected
