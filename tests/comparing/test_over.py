"""`compare --over` finds when a metric moved, and its series is that of plain SQL."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.cli import subdisc
from support.histories import daily_orders, raised

import subdisc_sql as sd

STEPPED = raised(daily_orders(), "at >= '2024-02-14' and region == 'north'", 2)


def over(frame, metric="sum(revenue)", **options):
    return sd.compare(frame, metric=metric, **{"over": "at"} | options).to_dict()


def texts(found):
    return [rule["text"] for rule in found["rules"]]


def in_sql(frame, figure, grain="day", condition="TRUE"):
    query = f"""SELECT strftime(date_trunc('{grain}', "at"), '%Y-%m-%d'), {figure} FROM frame
        WHERE {condition} GROUP BY 1 ORDER BY 1"""
    return pytest.approx(dict(duckdb.sql(query).fetchall()))


def values(found):
    return {each["period"]: each["value"] for each in found["series"] if each["size"]}


@pytest.mark.parametrize("metric", ["sum(revenue)", "avg(revenue)", "median(revenue)"])
def test_a_step_is_dated_and_explained_against_the_weeks_before(metric):
    found = over(STEPPED, metric)
    assert (found["changed_at"], texts(found)) == ("2024-02-14", ["region = north"])
    assert [each["shape"] for each in found["moves"]] == ["step"]
    assert values(found) == in_sql(STEPPED, metric)
    [rule] = found["rules"]
    assert values(rule) == in_sql(STEPPED, metric, condition=rule["predicate"])
    assert len(found["periods_before"]) == len(found["periods_after"]) == 21
    again = sd.compare(
        STEPPED, metric=metric, **{x: found["options"][x] for x in ("before", "after")}
    )
    assert again.run.move.change == pytest.approx(found["change"])


def test_a_spike_is_set_against_its_weekday_and_another_move_is_listed():
    frame = raised(daily_orders(), "'2024-02-10' <= at < '2024-02-11' and device == 'web'", 6)
    found = over(raised(frame, "'2024-01-17' <= at < '2024-01-18'", 1.6), "avg(revenue)")
    assert [each["first_period"] for each in found["moves"]] == ["2024-02-10", "2024-01-17"]
    assert texts(found) == ["device = web"]
    assert {pd.Timestamp(each).day_name() for each in found["periods_before"]} == {"Saturday"}


def test_a_small_segments_collapse_that_the_total_hides():
    frame = daily_orders(rows=400, noise=0.15).query("region != 'isles' or at < '2024-02-20'")
    found = over(frame, "count(*)")
    assert (found["changed_at"], texts(found)) == ("2024-02-20", ["region = isles"])
    assert found["moves"][0]["segment"] == "region = isles"


def test_rhythm_trend_and_one_huge_order_are_no_move():
    for seed in range(3):
        frame = daily_orders(seed=seed, noise=0.1)
        frame.loc[3000, "revenue"] = 20_000
        result = sd.compare(frame, metric="sum(revenue)", over="at")
        assert (result.to_dict()["changed_at"], result.rules) == (None, ())
        assert "did not move" in repr(result)


@pytest.mark.parametrize(("has_times", "every"), [(True, None), (False, None), (False, "week")])
def test_an_unfinished_last_period_is_no_move(has_times, every):
    frame = daily_orders(rows=300).query("at < '2024-03-06 08:00'")
    found = over(frame if has_times else frame.assign(at=frame["at"].dt.date), every=every)
    assert found["changed_at"] is None
    assert [each["is_complete"] for each in found["series"][-2:]] == [True, False]
    assert values(found) == in_sql(frame, "sum(revenue)", every or "day")


def test_a_day_without_rows_is_a_dip_but_closed_weekends_are_not():
    frame = daily_orders().query("at.dt.day_of_week < 5")
    assert over(frame)["changed_at"] is None
    found = over(frame.query("not '2024-02-06' <= at < '2024-02-07'"))
    assert (found["changed_at"], found["moves"][0]["value"]) == ("2024-02-06", 0)


def test_active_users_by_day():
    frame = daily_orders(rows=400)
    is_later = frame["at"] >= "2024-02-12"
    pool = np.where(is_later & (frame.region == "east"), 20, 200)
    users = np.random.default_rng(0).integers(0, pool)
    frame = frame.assign(user=frame.region + users.astype(str)).drop(columns="revenue")
    found = over(frame, 'count(distinct "user")')
    assert (found["changed_at"], texts(found)[0]) == ("2024-02-12", "region = east")
    assert values(found) == in_sql(frame, 'count(distinct "user")')


def test_a_table_of_totals_over_numbered_periods():
    frame = STEPPED.assign(at=STEPPED["at"].dt.day_of_year)
    found = over(frame.groupby(["at", "region", "device"], as_index=False).sum())
    assert (found["changed_at"], texts(found), found["noise"]) == (
        "45",
        ["region = north"],
        "cells",
    )


def test_days_are_those_of_the_time_zone_and_a_placeholder_date_is_left_out():
    frame = pd.concat([STEPPED, STEPPED.head(3).assign(at=pd.Timestamp("1900-01-01"))])
    zoned = frame.assign(at=frame["at"].dt.tz_localize("Asia/Kolkata"))
    found = over(zoned, time_zone="Asia/Kolkata")
    assert values(found) == in_sql(STEPPED, "sum(revenue)")
    assert "Left out 3 rows" in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("squeeze", "every", "changed_at"),
    [(24, "hour", "2024-01-02T20:00"), (1 / 7, "week", "2024-11-04")],
)
def test_the_grain_suits_the_span(squeeze, every, changed_at):
    start = pd.Timestamp("2024-01-01")
    times = start + (STEPPED["at"] - start) / squeeze
    frame = STEPPED.assign(at=times.dt.to_period("W").dt.start_time if every == "week" else times)
    found = over(frame, "avg(revenue)")
    assert (found["every"], found["changed_at"]) == (every, changed_at)


def test_months_of_unequal_length_are_no_move():
    days = pd.date_range("2021-01-01", "2022-12-31")
    frame = pd.DataFrame(
        {"at": days, "revenue": np.random.default_rng(0).normal(100, 1, len(days))}
    )
    assert over(frame, every="month")["changed_at"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "att"}, "Did you mean 'at'"),
        ({"over": "region"}, "--over takes dates"),
        ({"every": "month"}, "needs 6 whole months"),
        ({"every": "minute"}, "the limit is 1,500"),
        ({"every": "day", "where": "\"at\" < '2024-01-09'"}, "needs 14 whole days"),
    ],
)
def test_a_series_that_cannot_be_judged_is_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        over(STEPPED, **options)


def test_the_command_draws_stores_and_reports_the_series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STEPPED.to_parquet("orders.parquet")
    printed = subdisc("compare", "orders.parquet", "--metric", "sum(revenue)", "--over", "at").out
    headline, _, bars, mark, *_ = printed.splitlines()
    assert headline.startswith("sum(revenue) stepped up on 2024-02-14")
    assert (len(bars), mark) == (70, " " * 44 + "^")
    loaded = sd.load()
    assert loaded.to_dict()["series"] == over(STEPPED)["series"] and loaded.rules[0].series
    assert [each.name for each in loaded.view().figures()] == ["series", "own-1", "waterfall"]
    assert len(sd.rows("orders.parquet", 1)) == loaded.rules[0].size
