"""`compare` on rows as they are logged: timetables, calendars, twins, users and percentiles."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.histories import daily_orders, raised, requests
from support.moves import WEEKS, orders, shoppers, totals

import subdisc_sql as sd

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def timetable():
    """The same flights each week. A storm cancels many on the second Wednesday."""
    levels = {"week": [11, 12], "weekday": DAYS, "route": [*"abcdefghijkl"], "hour": range(6, 20)}
    frame = pd.MultiIndex.from_product(levels.values(), names=[*levels]).to_frame(index=False)
    random = np.random.default_rng(0)
    chance = np.where(frame.eval("week == 12 and weekday == 'Wed'"), 0.4, 0.015)
    cancelled = random.random(len(frame)) < chance
    delay = np.where(cancelled, np.nan, random.exponential(20, len(frame)) - 10)
    return frame.assign(cancelled=1 * cancelled, delay=delay)


def texts(result):
    return [rule.text for rule in result.rules]


def by_week(frame, figure, condition="TRUE"):
    query = f"SELECT {figure} FROM frame WHERE {condition} GROUP BY week ORDER BY week"
    return pytest.approx([float(value) for (value,) in duckdb.sql(query).fetchall()])


def test_a_timetable_is_raw_rows_and_a_twin_of_the_metric_is_no_cause():
    result = sd.compare(timetable(), metric="avg(cancelled)", **WEEKS)
    assert (texts(result), result.run.move.noise) == (["weekday = Wed"], "rows")
    assert [each.column for each in result.run.skipped] == ["delay"]
    delays = sd.compare(timetable(), metric="avg(delay)", ignore="cancelled", **WEEKS)
    assert delays.run.move.noise == "rows"


def test_a_number_that_restates_the_metric_is_no_cause():
    frame = orders().drop(columns="visits").eval("tax = revenue / 5")
    assert sd.compare(frame, metric="avg(revenue)", **WEEKS).run.skipped[0].column == "tax"


@pytest.mark.parametrize(("aggregated", "noise"), [(None, "cells"), (False, "rows")])
def test_the_user_may_say_that_rows_are_no_totals(aggregated, noise):
    asked = {"metric": "sum(revenue) / sum(visits)", **WEEKS}
    assert sd.compare(totals(orders()), aggregated=aggregated, **asked).run.move.noise == noise
    assert sd.compare(orders(), aggregated=True, **asked).run.move.noise == "cells"


def test_the_weekday_and_hour_of_the_periods_own_date_are_features():
    frame = daily_orders(14, 400)
    frame = raised(frame, "at >= '2024-01-10 18:00' and at < '2024-01-11'", 0.3)
    weeks = {"before": "\"at\" < '2024-01-08'", "after": "\"at\" >= '2024-01-08'"}
    result = sd.compare(frame, metric="avg(revenue)", **weeks)
    assert texts(result) == ["hour(at) >= 18 AND weekday(at) = Wed"]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_column_that_follows_the_period_is_no_feature(as_text):
    frame = daily_orders(60)
    week = frame["at"].dt.isocalendar().week.astype(int)
    frame = frame.assign(
        month=frame["at"].dt.month, week=week.map("W{}".format) if as_text else week
    )
    result = sd.compare(frame, metric="count(*)", before="month = 1", after="month = 2")
    assert "week" in [each.column for each in result.run.skipped] and not result.rules


@pytest.mark.parametrize("clock", ["at", "weekday", "day"])
def test_periods_of_unequal_length_are_also_given_per_day(clock):
    frame = daily_orders(14).query("at < '2024-01-03' or at >= '2024-01-08'")
    times = frame.pop("at")
    frame = frame.assign(week=11 + (times >= "2024-01-08"))
    frame[clock] = {"at": times, "weekday": times.dt.day_name(), "day": times.dt.day}[clock]
    result = sd.compare(frame, metric="sum(revenue)", **WEEKS)
    before, after = frame.groupby("week").revenue.sum() / [2, 7]
    assert f"in 2 and 7 days: per day, that is {before:,.0f} and {after:,.0f}" in repr(
        result
    ).replace("\n", " ")
    assert not result.rules


def test_a_period_that_is_cut_short_within_a_day_is_too():
    frame = daily_orders(14).query("at < '2024-01-14 12:00'")
    frame = frame.assign(week=11 + (frame["at"] >= "2024-01-08"))
    lengths = sd.compare(frame, metric="count(*)", **WEEKS).run.move.lengths
    assert (lengths.before, lengths.after) == (7, pytest.approx(6.5, abs=0.05))
    whole = daily_orders(14).assign(week=lambda x: 11 + (x["at"] >= "2024-01-08"))
    assert sd.compare(whole, metric="count(*)", **WEEKS).run.move.lengths is None


@pytest.mark.parametrize(
    "metric", ["count(distinct customer_id)", "sum(revenue) / count(DISTINCT customer_id)"]
)
def test_a_distinct_count_is_exact_and_its_parts_add_up(metric):
    frame = shoppers("both", 600)
    is_lost = (frame.week == 12) & (frame.region == "north")
    frame = frame[~(is_lost & (frame.customer_id % 4 > 0))]
    frame = frame.assign(revenue=frame.revenue * np.where(is_lost[frame.index], 3, 1))
    found = sd.compare(frame, metric=metric, ignore=["visits", "revenue"], **WEEKS).to_dict()
    [rule] = found["rules"]
    assert (rule["text"], found["unit"]) == ("region = north", "customer_id")
    assert [found["before"], found["after"]] == by_week(frame, metric)
    assert [rule["before"], rule["after"]] == by_week(frame, metric, rule["predicate"])
    assert rule["contribution"] + found["unexplained"] == pytest.approx(found["change"])


def test_a_user_in_several_segments_is_shared_by_their_rows():
    frame = shoppers("both", 600)
    frame = frame[~((frame.week == 12) & (frame.device == "web"))]
    metric = "count(distinct customer_id)"
    rule, *_ = sd.compare(frame, metric=metric, ignore=["visits", "revenue"], **WEEKS).rules
    before = frame[frame.week == 11]
    shares = (before.device == "web").groupby(before.customer_id).mean()
    assert (rule.text, rule.before) == ("device = web", (shares > 0).sum())
    assert rule.contribution == pytest.approx(-shares.sum())


def test_a_percentile_is_exact_and_its_move_falls_to_the_slow_tail():
    calm = requests(seed=1).query("latency < 200")
    frame = pd.concat([calm.assign(week=11), requests().assign(week=12)])
    found = sd.compare(frame, metric="p95(latency)", **WEEKS).to_dict()
    [rule], figure = found["rules"], "quantile_cont(latency, 0.95)"
    assert rule["text"] == "region = east AND device = phone"
    assert [found["before"], found["after"]] == by_week(frame, figure)
    assert [rule["before"], rule["after"]] == by_week(frame, figure, rule["predicate"])
    assert rule["contribution"] == pytest.approx(found["change"], rel=0.3)
    assert rule["contribution"] + found["unexplained"] == pytest.approx(found["change"])
