"""The sentences that head a result, in a terminal, a notebook and a report alike."""

from dataclasses import replace

import pytest
from support.reports import sample

from subdisc_sql.columns import Kind
from subdisc_sql.report.check import CheckView
from subdisc_sql.report.evaluation import EvaluationView
from subdisc_sql.results.check import CheckedRows
from subdisc_sql.results.evaluation import (
    EvaluationResult,
    Measure,
    MeasureValues,
    MethodComparison,
    MethodSummary,
)
from subdisc_sql.results.segment import Verdict


@pytest.mark.parametrize(
    ("holds", "classes", "expected"),
    [
        ([True], ["1"], "The one rule for y = 1 holds"),
        ([False], [None], "The one rule for y does not hold"),
        ([True, True], ["1", "0"], "All 2 rules for y hold"),
        ([True, False], ["1", "1"], "1 of 2 rules for y = 1 holds"),
        ([False, False], [None, None], "None of the 2 rules for y holds"),
    ],
)
def test_a_check_says_how_many_rules_hold(holds, classes, expected):
    def sentences(verdicts):
        check = sample("check")
        rules = tuple(
            replace(check.overall.rules[0], rank=at, verdict=verdict, target_class=label)
            for at, (verdict, label) in enumerate(zip(verdicts, classes, strict=True))
        )
        rows = CheckedRows(1200, {}, rules)
        return CheckView(
            replace(check, target="y", target_kind=Kind.INTEGER, overall=rows, groups={})
        ).sentences()

    verdicts = [Verdict.HOLDS if each else Verdict.FAILS for each in holds]
    assert sentences(verdicts) == [f"{expected} on 1,200 rows."]
    undecided = [Verdict.TOO_FEW_ROWS] * len(holds)
    assert sentences(undecided)[0].startswith("The 1,200 rows cannot tell")


@pytest.mark.parametrize(
    ("aucs", "winner", "doubt"),
    [
        ((0.9, 0.8, 0.7), "first", ["Its lead over close may be chance."]),
        ((0.8, 0.9, 0.7), "close", ["Its lead over first may be chance."]),
        ((0.7, 0.8, 0.9), "far", []),
    ],
)
def test_a_lead_within_chance_is_doubted_whichever_method_came_first(aucs, winner, doubt):
    methods = zip(("first", "close", "far"), aucs, strict=True)
    summary = [
        MethodSummary(name, 1, MeasureValues({Measure.AUC: auc, Measure.N_RULES: 2}))
        for name, auc in methods
    ]
    comparisons = [
        MethodComparison(name, "first", Measure.AUC, "folds", 0.1, 3, 2, 0, p_value)
        for name, p_value in (("close", 0.3), ("far", 0.01))
    ]
    evaluation = EvaluationResult(None, 5, 1, (), summary, comparisons, ())
    found = f"{winner} has the best AUC, 0.900, with 2.0 rules."
    assert EvaluationView(evaluation).sentences() == [found, *doubt, "5-fold cross-validation."]
