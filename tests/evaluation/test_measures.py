from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from support.segments import rule_set_of

from subdisc_sql.arrays import upper_hull
from subdisc_sql.columns import Kind
from subdisc_sql.inference.tests import holm, paired_p_value
from subdisc_sql.methods.evaluation.measures import area_under, measure, score
from subdisc_sql.model.conditions import (
    Equals,
    FuzzyTerm,
    Term,
)
from subdisc_sql.model.options import Options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import labelled_rows


def applied(function, rule_set, frame, *arguments, **options):
    with open_source(frame, {}) as relation:
        population = labelled_rows(relation, Options(target="y", **options))
        return function(rule_set, population, *arguments)


def equals(column, value):
    return Equals(column, Kind.INTEGER, int(value))


def random_table(labels):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 12, (600, 3)), columns=["a", "b", "c"])
    return frame.assign(y=random.choice(labels, 600), w=random.integers(1, 9, 600))


def assert_agrees_with_scikit_learn(scores, frame, votes, rule_set, weights=None):
    totals = votes.sum(axis=1, keepdims=True)
    default = np.tile([each.default_share for each in rule_set.classes], (len(frame), 1))
    probabilities = np.divide(votes, totals, out=default, where=totals > 0).round(9)
    predicted = np.array(rule_set.labels)[probabilities.argmax(axis=1)]
    weighted = {"sample_weight": weights}
    assert scores.confusion == pytest.approx(
        metrics.confusion_matrix(frame.y, predicted, **weighted)
    )
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(frame.y, predicted, **weighted))
    ranking = probabilities[:, 1] if len(rule_set.labels) == 2 else probabilities
    assert scores.auc() == pytest.approx(
        metrics.roc_auc_score(frame.y, ranking, multi_class="ovr", **weighted)
    )


@pytest.mark.parametrize("amounts", [{}, {"weight": "w"}, {"count": "w"}])
@pytest.mark.parametrize(("labels", "count"), [("pq", 0), ("pq", 9), ("pqrs", 30), ("pqr", 120)])
def test_crisp_scores_agree_with_scikit_learn(labels, count, amounts):
    frame, random = random_table(list(labels)), np.random.default_rng(1)
    rules, votes = [], np.zeros((len(frame), len(labels)))
    for _ in range(count):
        columns, values = random.choice(list("abc"), 2, replace=False), random.integers(0, 12, 2)
        vote = random.dirichlet(np.ones(len(labels)))
        rules.append((tuple(map(equals, columns.tolist(), values)), "p", vote))
        votes += np.outer((frame[columns] == values).all(axis=1), vote)
    rule_set = rule_set_of(labels, rules)
    scores = applied(score, rule_set, frame, **amounts)
    assert_agrees_with_scikit_learn(scores, frame, votes, rule_set, frame.w if amounts else None)


def test_fuzzy_scores_agree_with_scikit_learn():
    frame = random_table(["p", "q", "r"])
    middle = Term("middle", 1.0, 5.0, 9.0)
    rules = [
        ((FuzzyTerm(name, Kind.INTEGER, term=middle),), label, vote)
        for name, label, vote in zip("abc", "pqr", np.eye(3), strict=True)
    ]
    votes = np.interp(frame[list("abc")], [1, 5, 9], [0, 1, 0])
    rule_set = rule_set_of("pqr", rules)
    assert_agrees_with_scikit_learn(applied(score, rule_set, frame), frame, votes, rule_set)


def test_classes_may_be_new_or_absent():
    frame = pd.DataFrame({"a": [1, 1, 0, 0], "y": ["r", "new", "r", "r"]})
    scores = applied(score, rule_set_of("pr", [((equals("a", 1),), "r", (0, 1))]), frame)
    assert scores.labels == ("p", "r", "new")
    assert scores.confusion.tolist() == [[0, 0, 0], [2, 1, 0], [0, 1, 0]]
    assert scores.auc("p") is None


def test_rule_set_measures_on_a_worked_example():
    # The first rule covers 18 positives and 2 negatives, the second 30 and 10, of 50 each.
    frame = pd.DataFrame(
        [
            (1, 1, "p", 18),
            (1, 1, "q", 2),
            (0, 1, "p", 12),
            (0, 1, "q", 8),
            (0, 0, "p", 20),
            (0, 0, "q", 40),
        ],
        columns=["a", "b", "y", "n"],
    )
    rules = [((equals("a", 1),), "p", (0.9, 0.1)), ((equals("b", 1),), "p", (0.75, 0.25))]
    figures = applied(measure, rule_set_of("pq", rules), frame, None, count="n").figures
    second_ratio = stats.power_divergence([30, 10], lambda_="log-likelihood").statistic
    expected = {
        "n_rules": 2,
        "n_rules_with_default": 3,
        "coverage": 0.3,
        "coverage_with_default": 0.4,
        "support": 0.3,
        "significance": (14.7226 + second_ratio) / 2,
        "wracc": (0.08 + 0.1) / 2,
        "baseline": 0.5,
        "auc_hull": 0.04 * 0.18 + 0.16 * 0.48 + 0.8 * 0.8,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_the_hull_has_the_greatest_area_of_any_path_through_the_points(seed):
    points = np.random.default_rng(seed).integers(0, 6, (7, 2)) / 5
    ordered = sorted(points.tolist())
    paths = (path for length in range(8) for path in combinations(ordered, length))
    greatest = max(metrics.auc(*zip((0, 0), *path, (1, 1), strict=True)) for path in paths)
    assert area_under(upper_hull(points)) == pytest.approx(greatest)


def test_the_paired_test_agrees_with_scipy_and_widens_for_overlapping_folds():
    first, second = np.random.default_rng(0).random((2, 10))
    plain = stats.ttest_rel(first, second)
    assert paired_p_value(first - second) == pytest.approx(plain.pvalue)
    corrected = 2 * stats.t.sf(abs(plain.statistic) / np.sqrt(1 + 10 / 9), 9)
    assert paired_p_value(first - second, 1 / 9) == pytest.approx(corrected)
    assert (paired_p_value([0.0, 0.0]), paired_p_value([0.1])) == (1, None)


def test_holms_correction_on_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
