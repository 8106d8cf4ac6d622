"""What `compare` makes of its periods, metric and columns, and what becomes of its run."""

import json
import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.cli import subdisc
from support.moves import WEEKS, as_if_large, orders, scaled, totals

import subdisc_sql as sd

RATIO = "sum(revenue) / sum(visits)"
FRAME = scaled(orders(2000), "region == 'north'", 2)


@pytest.fixture(scope="module")
def result():
    later = FRAME.head(50).assign(week=13)
    return sd.compare(pd.concat([FRAME, later]), metric=RATIO, **WEEKS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"after": "week >= 11"}, "The periods overlap.*share [0-9,]+ rows"),
        ({"after": "week = 99"}, "--after 'week = 99' gives no rows"),
        ({"where": "week = 12"}, "--before 'week = 11' gives no rows that meet --where"),
        ({"after": None}, "both --before and --after"),
        ({"before": "week"}, "--before 'week' is not a condition"),
        ({"before": "(week = 11"}, "Did you mean 'week'"),
        ({"before": "wek = 11"}, "week"),
        ({"metric": None}, "Say what moved"),
        ({"metric": "revenue"}, r"as in \"avg\(revenue\)\""),
        ({"metric": "max(revenue)"}, "--metric takes count"),
        ({"metric": "median(revenue) / median(visits)"}, "--metric takes count"),
        ({"metric": "p999(revenue)"}, "no percentile"),
        ({"metric": "median(plan)"}, "needs numbers"),
        ({"over": "week"}, "finds the periods itself"),
        ({"every": "day"}, "give that too"),
        ({"metric": "count(DISTINCT (plan, region))"}, "--metric takes count"),
        ({"metric": "sum(plan)"}, "adds up numbers or conditions"),
        ({"metric": "sum(revenue) / sum(visits * (week - 11))"}, "adds up to zero before"),
        ({"metric": "avg(CASE WHEN week = 11 THEN revenue END)"}, "has no value after"),
        ({"metric": "sum(revenue * 1e160)"}, "Rescale the metric"),
        ({"metric": "avg(revenue * 1e-170)"}, "Rescale the metric"),
        ({"method": "cn2"}, "option"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.compare(FRAME, **{"metric": RATIO, **WEEKS, **options})


def test_a_number_that_holds_one_period_between_the_ends_of_the_other_restates_it():
    days = np.where(FRAME.week == 12, 170, 340) + FRAME.index % 60
    found = sd.compare(FRAME.assign(day=days % 365), metric=RATIO, **WEEKS)
    assert [each.column for each in found.run.skipped] == ["day"]
    assert [rule.text for rule in found.rules] == ["region = north"]


def test_columns_that_define_or_restate_the_question_are_not_features():
    frame = FRAME.sort_values("week").reset_index(drop=True)
    days = 7 * frame.week + np.random.default_rng(0).integers(0, 9, len(frame))
    frame = frame.assign(
        serial=frame.index * 3,
        shipped=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        release=frame.week.map({11: "1.4", 12: "1.5"}),
        survey=frame.plan.where(frame.week == 12),
    )
    found = sd.compare(frame, metric=RATIO, add="double = 2 * revenue", **WEEKS)
    assert [rule.text for rule in found.rules] == ["region = north"]
    skipped = {each.column for each in found.run.skipped}
    assert skipped == {"serial", "shipped", "release", "survey", "double"}


@pytest.mark.parametrize("ways", [(), ("screened",)], ids=["small", "large"])
def test_another_measure_of_pre_aggregated_rows_is_not_a_feature(monkeypatch, ways):
    as_if_large(monkeypatch, *ways)
    found = sd.compare(totals(FRAME), metric="sum(revenue)", **WEEKS)
    assert [rule.text for rule in found.rules] == ["region = north"]
    assert [each.column for each in found.run.skipped] == ["visits"]
    assert (found.to_dict()["noise"], found.notes) == ("cells", ())


def test_periods_may_be_written_as_rules_are_printed(result):
    frame = FRAME.assign(week=FRAME.week.map({11: "last", 12: "this"}))
    found = sd.compare(frame, metric=RATIO, before="week = last", after="week = this")
    assert found.to_dict()["change"] == pytest.approx(result.to_dict()["change"])


def test_with_no_other_column_there_is_still_the_change():
    found = sd.compare(FRAME[["week", "revenue"]], metric="avg(revenue)", **WEEKS).to_dict()
    assert found["rules"] == []
    assert found["change"] == pytest.approx(FRAME.groupby("week").revenue.mean().diff()[12])


def test_two_files_whose_columns_differ(tmp_path, result):
    before, after = (FRAME[FRAME.week == week].drop(columns="week") for week in (11, 12))
    before = before.assign(old=1, shop=before.visits % 2)
    after = after.assign(new=1, shop=np.where(after.index < 20, "web", after.visits % 2))
    before.to_parquet(tmp_path / "a.parquet", index=False)
    after.rename(columns={"region": "Region"}).iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    found = sd.compare(tmp_path / "a.parquet", tmp_path / "b.csv", metric=RATIO)
    assert [rule.text for rule in found.rules] == ["region = north"]
    assert found.rules[0].contribution == pytest.approx(result.rules[0].contribution)
    notes = " ".join(found.notes)
    assert re.search("'old', which only .*a.parquet has.*'new', which only .*b.csv has", notes)
    assert re.search("'shop' holds integer in .* and text in", notes)


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        (FRAME.drop(columns="revenue"), {}, "'revenue', which only"),
        (FRAME.head(0), {}, "has no rows"),
        (FRAME, {"before": "week = 11"}, "or two sources"),
        (FRAME.add_prefix("x"), {}, "share no column"),
    ],
)
def test_two_sources_that_cannot_be_compared(after, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.compare(FRAME, after, metric=RATIO, **options)


def test_a_run_is_stored_whole_and_fills_the_rule_tables(result, tmp_path):
    store = tmp_path / "rules.duckdb"
    saved = sd.Result(result.run).save(store, name="weekly")
    assert sd.load(store).to_dict() == saved.to_dict()
    with duckdb.connect(str(store)) as tables:
        query = "SELECT value FROM subdisc.run_figures WHERE rank = 1 AND figure = 'contribution'"
        assert tables.sql(query).fetchall() == [(result.rules[0].contribution,)]


def test_rows_lists_a_segment_within_the_periods(result):
    table = pd.concat([FRAME, FRAME.assign(week=13)])
    assert len(sd.rows(table, 1, run=result)) == result.rules[0].size


def test_what_needs_predictions_says_why_not(result):
    for use in (result.to_sql, lambda: result.predict(FRAME), lambda: sd.check(FRAME, run=result)):
        with pytest.raises(sd.InputError, match="compares two periods"):
            use()


def test_the_waterfall_leads_from_before_to_after(result):
    found, [figure] = result.to_dict(), result.view().figures()
    first, *steps, last = figure.spec["layer"][0]["data"]["values"]
    assert [step["label"].strip() for step in steps] == ["1. region = north", "All other rows"]
    assert first["value"] == steps[0]["start"] == found["before"]
    assert steps[0]["value"] == steps[1]["start"] == found["before"] + result.rules[0].contribution
    assert last["value"] == found["after"] == pytest.approx(steps[1]["value"])


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    FRAME.to_csv("orders.csv", index=False)
    periods = ["--before", WEEKS["before"], "--after", WEEKS["after"]]
    printed = subdisc("compare", "orders.csv", "--metric", RATIO, *periods).out
    assert re.search(r"rose from .*\n.*accounts for", printed)
    assert re.search(r"1  region = north .*\n +All other rows", printed)
    assert subdisc("show").out == printed
    found = json.loads(subdisc("show", "--format", "json").out)
    assert {"metric", "before", "after", "change", "unexplained"} <= found.keys()
    assert "contribution,rate_effect,mix_effect" in subdisc("show", "--format", "csv").out
