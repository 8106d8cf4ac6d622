"""The sentences that head a result, in a terminal, a notebook and a report alike."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.reports import customers, sample

import subdisc_sql as sd
from subdisc_sql.columns import Kind
from subdisc_sql.report.check import CheckView
from subdisc_sql.report.evaluation import EvaluationView
from subdisc_sql.report.line_breaks import LineBreaks
from subdisc_sql.report.tables import RULE, Field, Table
from subdisc_sql.report.text import terminal_lines
from subdisc_sql.results.check import CheckedRows
from subdisc_sql.results.evaluation import (
    Measure,
)
from subdisc_sql.results.rule_set import Run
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


@pytest.mark.parametrize("order", [1, -1])
def test_the_winner_is_set_against_the_runner_up_whichever_method_came_first(order):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (600, 3)), columns=list("abc"))
    frame["y"] = rng.random(600) < 0.1 + 0.7 * frame["a"]
    found = sd.evaluate(frame, method=["fprism", "top-k", "beam"][::order], folds=3, depth=1, top=1)
    best, second, _ = sorted(
        found.view().summary, key=lambda x: (-x.figures[Measure.AUC], x.figures.n_rules)
    )
    view = found.view()
    assert view.sentences()[0].startswith(f"{best.method} has the best AUC")
    tie = f"It ties with {second.method}."
    assert view.sentences()[1] == tie and tie in view.page().headline
    leads = [replace(each, wins=2, losses=1, p_value=0.3) for each in found.result.leads]
    view = EvaluationView(replace(found.result, leads=leads))
    doubt = f"Its lead over {second.method} may be noise (corrected paired t-test over the folds"
    assert view.sentences()[1].startswith(doubt) and doubt in view.page().headline


def test_a_check_says_when_its_rows_are_those_that_were_mined():
    run = sample("class")
    same, other = (sd.check(customers(seed), run=run) for seed in (0, 1))
    assert (same.is_of_mined_rows, other.is_of_mined_rows) == (True, False)
    assert same.view().page().headline.startswith("These are the rows that were mined")


def test_an_experiment_says_where_it_works_the_other_way():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"country": rng.choice(list("abcd"), 8000), "arm": rng.integers(0, 2, 8000)}
    )
    effect = frame["country"].map({"a": 0.3, "b": 0.05, "c": 0.05, "d": -0.15})
    frame["bought"] = rng.random(8000) < 0.3 + frame["arm"] * effect
    view = sd.mine(frame, target="bought", treatment="arm = 1").view()
    reversal = "Where country = d, it works the other way: -1"
    assert any(each.startswith(reversal) for each in view.sentences())
    headline = view.page().headline
    assert reversal in "".join(text for text, _ in headline)
    assert [text[0] for text, kind in headline if kind == "reversed"] == ["-"]
    harmed = [each["text"] for each in view.table().records if each["is_reversed"]]
    assert harmed == ["country = d"]


def test_an_experiment_with_no_segment_leads_with_its_overall_effect():
    frame = pd.DataFrame({"arm": np.arange(400) % 2, "site": np.arange(400) // 2 % 2})
    frame["bought"] = np.arange(400) // 4 % 10 < 2 + 4 * frame["arm"]
    page = sd.mine(frame, target="bought", treatment="arm = 1").view().page()
    assert page.headline.startswith("Overall, arm = 1 changes bought = true by +40.0 pts")
    assert "No segment differs in its effect by more than chance." in page.lead


@pytest.mark.parametrize("width", range(30, 70, 3))
def test_no_line_breaks_within_a_condition(width):
    conditions = ["20 < age <= 30", "city = 'New York'", "no orders in 60 days", "fee is missing"]
    text = f"Where {' AND '.join(conditions)}, it isn't as it was where {conditions[2]}."
    lines = LineBreaks([conditions[2]]).wrapped(text, width)
    assert " ".join(lines) == text and max(map(len, lines)) <= width
    assert [sum(each in line for line in lines) for each in conditions] == [1, 1, 2, 1]


def test_a_narrow_table_breaks_a_rule_between_its_conditions():
    conditions = ["tenure_months <= 12", "contract = monthly", "support_calls > 3"]
    table = Table(
        [RULE, Field("size", "Rows", str)], [{"text": " AND ".join(conditions), "size": 7}]
    )
    for width in range(32, 70):
        lines = [line for line, _ in terminal_lines([table], width)]
        assert all(any(each in line for line in lines) for each in conditions)


def test_a_condition_that_is_wider_than_a_line_keeps_its_comparison_whole():
    condition = "count(distinct orders.basket, last 90 days) <= 4"
    for width in range(25, len(condition)):
        assert LineBreaks([condition]).wrapped(condition, width)[-1].endswith("days) <= 4")


def test_a_page_says_up_to_when_related_rows_count(monkeypatch):
    sentence = "Related rows count only if they are from before 2025-10-01."
    monkeypatch.setattr(Run, "on_history", [sentence])
    assert all(sentence in sample(kind).view().page().lead for kind in ("class", "nothing"))
