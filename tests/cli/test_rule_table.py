"""The rule table, from rule sets that are written out here."""

import csv
import io
import json
from dataclasses import replace

import pytest
from rich.cells import cell_len

from subdisc_cli.output import Format, print_result
from subdisc_sql import Result
from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import (
    Equals,
    FuzzyTerm,
    Term,
)
from subdisc_sql.model.estimates import Estimate, Interval, RateFigures, Significance
from subdisc_sql.model.options import Options
from subdisc_sql.results.rule_set import (
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Run,
    Spelling,
    TargetClass,
)
from subdisc_sql.results.segment import FuzzyCounts, Holdout, Verdict, Weights

CLASSES = (TargetClass("no", 9000, 0.9, 0.95), TargetClass("yes", 1000, 0.1, 0.05))


def equals(column, value):
    return Equals(column, Kind.TEXT, value)


def rule(*conditions, **changes):
    conditions = conditions or (equals("plan", "basic"), equals("region", "north"))
    plain = Rule(
        rank=1,
        conditions=conditions,
        predicate="TRUE",
        size=1200,
        coverage=0.12,
        quality=0.036,
        votes=(0.6, 0.4),
        target_class="yes",
        class_counts=(720, 480),
        estimate=Estimate(0.4, Interval(0.373, 0.428), RateFigures(480, 0.048, 4.0, 0.036)),
        test=Significance(1e-12, 1e-9),
        new_rows=1100,
        new_estimate=0.38,
        caught=0.418,
    )
    return replace(plain, **changes)


@pytest.fixture
def printed(capsys, monkeypatch):
    def print_them(*rules, output_format=Format.TABLE, details=False, width=None, **changes):
        monkeypatch.delenv("COLUMNS", raising=False)
        if width:
            monkeypatch.setenv("COLUMNS", str(width))
        rule_set = replace(RuleSet("churned", 10_000, rules, Combine.SUM, CLASSES), **changes)
        run = Run(
            rule_set,
            method="fit",
            source="churn.csv",
            population="TRUE",
            options=Options().to_dict(),
        )
        print_result(Result(run), output_format, details)
        return capsys.readouterr().out

    return print_them


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_rule_reads_as_one_line_under_its_class(printed):
    lines = squeezed(printed(rule()))
    assert lines[1] == "Rule 1 picks 1,200 rows; 40.0% have churned = yes, against 10.0% overall."
    assert lines[3:6] == [
        "churned = yes: base rate 10.0% (1,000 rows)",
        "# Rule Rows Rate 95% range Lift New Their rate Caught",
        "1 plan = basic AND region = north 1,200 40.0% 37.3-42.8% 4.00x 1,100 38.0% 41.8%",
    ]


def test_the_rarest_class_comes_first(printed):
    text = printed(rule(target_class="no"), rule(rank=2))
    assert text.index("churned = yes: base") < text.index("churned = no: base")


@pytest.mark.parametrize("width", [60, 80, 100, 160])
def test_rules_fit_the_terminal_and_are_never_cut(printed, width):
    conditions = [equals("地域", "北海道"), equals("marital-status", "Married-civ-spouse")]
    conditions += [equals(f"column {index}", "x" * 20) for index in range(4)]
    text = printed(rule(*conditions), rule(rank=2), width=width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(condition.text in text for condition in conditions)
    assert len({cell_len(line) for line in text.splitlines() if line.endswith("41.8%")}) == 1


def test_a_pipe_gets_each_rule_on_one_line(printed):
    long_rule = rule(*(equals(f"column {index}", "x" * 50) for index in range(5)))
    assert long_rule.text in printed(long_rule)


def test_details_add_contributions_and_every_spelling(printed):
    explained = rule(
        contributions=(
            Contribution("plan = basic", 2500, 0.25),
            Contribution("region = north", 4000, 0.15),
        ),
        spellings=(Spelling("fee <= 9", "", 1.0), Spelling("fee <= 10", "", 0.9)),
    )
    brief, full = printed(explained), squeezed(printed(explained, details=True))
    assert "also: fee <= 9 (same rows)" in brief
    assert "without" not in brief
    assert "without plan = basic 2,500 25.0%" in full
    assert "also: fee <= 10 (90.0% overlap)" in full


def test_held_out_figures_stand_under_the_rule(printed):
    holdout = Holdout(size=300, estimate=Estimate(0.11), verdict=Verdict.FAILS)
    assert "held out: fails 300 11.0%" in squeezed(printed(rule(holdout=holdout)))


def test_a_weighted_run_shows_weighted_rates_over_plain_row_counts(printed):
    weighted = {"weights": Weights(98_000.0, 0.1, 900.0), "unweighted": rule().estimate}
    lines = squeezed(printed(rule(estimate=Estimate(0.5), **weighted), details=True))
    assert "1,200 50.0%" in lines[5]
    assert lines[6:8] == ["the weights add up to 98,000", "unweighted 40.0%"]


def test_a_fuzzy_rule_is_also_counted_by_degree(printed):
    high = FuzzyTerm("fee", Kind.FLOAT, term=Term("high", 10, 20))
    fuzzy = FuzzyCounts(1050.4, confidence=0.38)
    assert "by degree 1,050 38.0%" in squeezed(printed(rule(high, fuzzy=fuzzy)))
    assert "by degree" not in printed(rule(fuzzy=fuzzy))


def test_a_numeric_target_shows_means(printed):
    text = printed(
        rule(estimate=Estimate(72.5, Interval(70.0, 76.0)), target_class=None, votes=(72.5,)),
        classes=(),
        overall=Estimate(50.0),
        target_type="numeric",
    )
    assert "a mean of 72.5, against 50 overall" in text
    assert "1,200 72.50 70.00 to 76.00 +22.5" in " ".join(text.split())


def test_a_decision_list_keeps_its_order_and_ends_in_else(printed):
    first = rule(equals("plan", "gold"), target_class="no")
    text = printed(first, rule(rank=2), combine=Combine.FIRST, uncovered_rows=7800)
    lines = squeezed(text)
    assert lines[4].startswith("1 IF plan = gold THEN churned = no 1,100 60.0%")
    assert lines[5].startswith("2 ELSE IF plan = basic AND region = north THEN churned = yes")
    assert lines[6] == "ELSE churned = no 7,800 95.0%"


def test_finding_nothing_says_what_to_try(printed):
    text = printed()
    assert "Found no rules" in text
    assert "--raw" in text
    assert json.loads(printed(output_format=Format.JSON))["rules"] == []
    assert printed(output_format=Format.CSV).startswith("rank,text,predicate,")


def test_markup_and_escapes_stay_text_in_the_terminal(printed):
    text = printed(rule(equals("[bold]a[/bold]", ":smile:")), target="t\x1b[2J\n[red]")
    assert "[bold]a[/bold] = :smile:" in text
    assert r"t\x1b[2J\n[red]" in text
    assert "\x1b" not in text


def test_markdown_cells_cannot_break_the_table(printed):
    text = printed(rule(equals("a|b_c", "<img> [x](y) *z*")), output_format=Format.MARKDOWN)
    assert r"| 1 | a\|b_c = \<img> \[x\](y) \*z\* | 1,200 |" in text


def test_csv_cells_are_not_formulas(printed):
    text = printed(rule(equals("=SUM(A1)", "x"), quality=-0.5), output_format=Format.CSV)
    [record] = csv.DictReader(io.StringIO(text))
    assert (record["text"], record["quality"]) == ("'=SUM(A1) = x", "-0.5")
