"""Yuan and Shaw's sport example, and small cases of each measure."""

import numpy as np
import pandas as pd
import pytest
from support.fuzzy_oracle import mixed_table, task_for
from support.segments import uncounted_rule

import subdisc_sql as sd
from subdisc_sql.counting.fuzzy.counter import SigmaCounts
from subdisc_sql.inference.intervals import wilson_interval
from subdisc_sql.methods.evaluation.interpretability import interpretability
from subdisc_sql.methods.learners.fuzzy import Ambiguity, grow
from subdisc_sql.methods.learners.fuzzy_induction import (
    Induction,
    ambiguity,
    impurity_levels,
    mean_by_size,
)
from subdisc_sql.model.conditions import describe
from subdisc_sql.results.rule_set import Combine, RuleSet, TargetClass


@pytest.fixture
def sport(data_folder):
    return data_folder / "fuzzy" / "yuan-shaw-sport.csv"


def crisp(*counts):
    return SigmaCounts(np.array(float(sum(counts))), np.array(counts, dtype=float))


def test_impurity_level():
    assert wilson_interval(18, 20) == pytest.approx((0.6990, 0.9721), abs=1e-4)
    levels = [
        impurity_levels(crisp(*rule), crisp(50, 50))[0]
        for rule in [(18, 2), (2, 0), (50, 50), (0, 0)]
    ]
    assert levels == pytest.approx([-37.63, 38.59, 100, np.inf], abs=0.01)


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [(0.5, [0.5175, 0.4804, 0.8400, 0.5508]), (0, [0.6217, 0.5611, 0.8648, 0.6586])],
)
def test_ambiguity_at_the_root(sport, alpha, expected):
    with task_for(sport, memberships=True) as task:
        induction = Induction.over_terms(task)
        _, cut = induction.counter.extend([()], alpha)
    splits = [cut[0][list(span)] for span in induction.cells.spans]
    found = [float(mean_by_size(ambiguity(split), split)) for split in splits]
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_sport_tree(sport):
    with task_for(sport, memberships=True) as task:
        induction = Induction.over_terms(task)
        leaves = grow(induction, Ambiguity(0.5, 0.7)).leaves
    found = {describe(induction.cells.conditions(leaf.conditions)): leaf.quality for leaf in leaves}
    expected = {
        "Temperature is Hot AND Outlook is Sunny": 0.8537,
        "Temperature is Hot AND Outlook is Cloudy": 0.7222,
        "Temperature is Hot AND Outlook is Rain": 0.7273,
        "Temperature is Mild AND Wind is Windy": 0.8125,
        "Temperature is Mild AND Wind is Not_windy": 0.7838,
        "Temperature is Cool": 0.8837,
    }
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_six_sport_rules_classify_13_or_14_rows(sport):
    result = sd.mine(sport, memberships=True, target="Plan", method="fid3")
    assert {rule.text: rule.target_class for rule in result.rules} == {
        "Outlook is Sunny AND Temperature is Hot": "Swimming",
        "Outlook is Cloudy AND Temperature is Hot": "Swimming",
        "Outlook is Rain": "Weight_lifting",
        "Temperature is Mild AND Wind is Windy": "Weight_lifting",
        "Temperature is Mild AND Wind is Not_windy": "Volleyball",
        "Temperature is Cool": "Weight_lifting",
    }
    strongest = pd.read_csv(sport).filter(like="Plan_").idxmax(axis=1).str.removeprefix("Plan_")
    assert (result.predict(sport)["predicted"] == strongest).sum() in (13, 14)


def test_prism_starts_weight_lifting_with_rain(sport):
    result = sd.mine(sport, memberships=True, method="fprism", target_class="Weight_lifting")
    truths = {rule.text: rule.fuzzy.confidence for rule in result.rules}
    assert truths["Outlook is Rain"] == pytest.approx(0.8889, abs=1e-4)


def rule_set(classes, lengths):
    with task_for(mixed_table(0)) as task:
        terms = Induction.over_terms(task).cells.terms
    rules = tuple(uncounted_rule(1, terms[::5][:length]) for length in lengths)
    labels = tuple(TargetClass(str(at), 1, 0, 0) for at in range(classes))
    return RuleSet("y", 1, rules, Combine.STRONGEST, labels, terms=terms)


@pytest.mark.parametrize(
    ("classes", "lengths", "nauck"),
    [(3, [1] * 5, 0.15), (5, [2] * 5, 0.125), (5, [2] * 25 + [1], 0.0245)],
)
def test_nauck_index_of_the_published_cases(classes, lengths, nauck):
    found = interpretability(rule_set(classes, lengths))
    assert (found.nor, found.trl, found.arl) == (len(lengths), sum(lengths), np.mean(lengths))
    assert (found.part, found.cov, found.nauck) == pytest.approx((0.25, 1, nauck), abs=1e-4)


@pytest.mark.parametrize("lengths", [[], [0]])
def test_no_conditions_give_no_index(lengths):
    found = interpretability(rule_set(3, lengths))
    assert (found.trl, found.arl, found.nauck) == (0, 0, None)
