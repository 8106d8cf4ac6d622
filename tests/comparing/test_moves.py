"""`compare` names the segments that moved unlike the rest, and its figures are plain SQL's."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.moves import WEEKS, as_if_large, orders, scaled, thinned, totals, with_noise

import subdisc_sql as sd

RATIO = "sum(revenue) / sum(visits)"


def compared(frame, metric=RATIO, **options):
    ignored = [name for name in ("visits", "revenue") if name in frame and name not in metric]
    return sd.compare(frame, metric=metric, **WEEKS | {"ignore": ignored} | options).to_dict()


def texts(found):
    return [rule["text"] for rule in found["rules"]]


def by_week(frame, figure, condition="TRUE"):
    query = f"SELECT {figure} FROM frame WHERE {condition} GROUP BY week ORDER BY week"
    return np.array(duckdb.sql(query).fetchall(), dtype=float)[:, 0]


@pytest.mark.parametrize("metric", [RATIO, "avg(revenue)", "sum(revenue)"])
def test_the_figures_of_overlapping_segments_are_those_of_plain_sql(metric):
    frame = scaled(scaled(orders(), "region == 'north'", 1.7), "device == 'web'", 0.7)
    found = compared(frame, metric, depth=1)
    assert set(texts(found)) == {"region = north", "device = web"}
    assert [found["before"], found["after"]] == pytest.approx(by_week(frame, metric))
    assert found["change"] == found["after"] - found["before"]
    contributions = [rule["contribution"] for rule in found["rules"]]
    assert sum(contributions) + found["unexplained"] == pytest.approx(found["change"], abs=1e-9)

    one, other = (rule["predicate"] for rule in found["rules"])
    volume = {RATIO: "sum(visits)", "avg(revenue)": "count(*)"}.get(metric)

    def effects(condition):
        levels = by_week(frame, metric, condition)
        if volume is None:
            return np.diff(levels)
        shares = by_week(frame, volume, condition) / by_week(frame, volume)
        above = levels.mean() - by_week(frame, metric, f"NOT ({one} OR {other})").mean()
        return np.concatenate([np.diff(levels) * shares.mean(), np.diff(shares) * above])

    for rule, own, rival in zip(found["rules"], (one, other), (other, one), strict=True):
        assert [rule["before"], rule["after"]] == pytest.approx(by_week(frame, metric, own))
        assert rule["size"] == by_week(frame, "count(*)", own).sum()
        expected = effects(f"{own} AND NOT {rival}") + effects(f"{own} AND {rival}") / 2
        assert rule["contribution"] == pytest.approx(expected.sum())
        split = [rule["rate_effect"], rule["mix_effect"]]
        assert split == (pytest.approx(expected) if volume else [None, None])
        assert rule["against"] == (rule["contribution"] * found["change"] < 0)
    assert sorted(rule["against"] for rule in found["rules"]) == [False, True]


@pytest.mark.parametrize("shape", [lambda frame: frame, totals], ids=["raw", "totals"])
def test_a_conjunction_is_found_in_raw_and_in_pre_aggregated_rows_of_uneven_periods(shape):
    frame = scaled(orders(after_share=0.2), "region == 'west' and device == 'phone'", 0.3)
    found = compared(shape(frame))
    assert texts(found) == ["region = west AND device = phone"]
    assert found["noise"] == ("cells" if shape is totals else "rows")


@pytest.mark.parametrize(("factor", "is_chance"), [(1, True), (1.2, False)])
def test_the_change_of_an_average_has_welchs_margin(factor, is_chance):
    frame = scaled(orders(), "region == region", factor)
    result = sd.compare(frame, metric="avg(revenue)", ignore="visits", **WEEKS)
    before, after = (rows.revenue for _, rows in frame.groupby("week"))
    low, high = stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    assert result.to_dict()["change_margin"] == pytest.approx((high - low) / 2, rel=1e-3)
    assert ("within chance" in result.view().sentences()[1]) == is_chance == (low < 0 < high)


def test_a_sum_and_a_table_of_totals_have_no_margin():
    assert compared(orders(), "sum(revenue)")["change_margin"] is None
    assert compared(totals(orders()))["change_margin"] is None


def test_a_set_a_range_and_a_derived_column():
    frame = orders().assign(age=np.random.default_rng(0).integers(18, 80, 6000))
    frame = scaled(frame, "region in ['east', 'west'] and age > 50", 0.4)
    assert texts(compared(frame)) == ["region IN (east, west) AND age > 50"]
    hours = np.random.default_rng(1).integers(0, 24 * 60, 6000)
    frame = orders().assign(joined=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))
    [rule] = compared(scaled(frame, "joined.dt.day_of_week == 4", 2))["rules"]
    assert rule["text"] == "weekday(joined) = Fri"
    assert by_week(frame, "count(*)", rule["predicate"]).sum() == rule["size"]


@pytest.mark.parametrize("shape", [lambda frame: frame, totals], ids=["raw", "totals"])
@pytest.mark.parametrize("metric", [RATIO, "sum(revenue)"])
def test_all_moving_by_one_percentage_names_no_segment(shape, metric):
    found = compared(shape(scaled(orders(), "True", 1.5)), metric)
    assert (found["rules"], found["verdict"]) == ([], "alike")
    assert found["unexplained"] == found["change"] > 0


@pytest.mark.parametrize("shape", [lambda frame: frame, totals], ids=["raw", "totals"])
def test_all_moving_by_one_amount_names_no_segment(shape):
    frame = orders()
    frame["revenue"] += 8 * frame.visits * (frame.week == 12)
    assert compared(shape(frame))["rules"] == []


def test_a_longer_period_is_no_finding_but_a_lost_segment_in_it_is():
    frame = orders(after_share=0.8)
    assert compared(frame, "count(*)")["rules"] == []
    [rule] = compared(frame := thinned(frame, "region == 'south'", 0.4), "count(*)")["rules"]
    assert (rule["text"], rule["reason"]) == ("region = south", "volume")
    assert rule["contribution"] == np.diff(by_week(frame, "count(*)", rule["predicate"]))


def test_the_side_that_moved_is_named_even_if_it_is_the_larger():
    assert texts(compared(scaled(orders(), "plan == 'free'", 1.5))) == ["plan = free"]


def test_a_small_segment_that_alone_stood_still_is_named():
    assert texts(compared(scaled(orders(), "region != 'isles'", 1.6))) == ["region = isles"]


def test_a_move_of_mix_alone():
    found = compared(thinned(orders(), "plan == 'pro'", 0.4))
    [rule] = found["rules"]
    assert (rule["text"], rule["reason"]) == ("plan = pro", "mix")
    assert found["verdict"] in ("mix", "simpson")
    assert rule["mix_effect"] == pytest.approx(found["change"], rel=0.1)


def test_a_segment_found_for_its_share_takes_no_rate_effect_from_an_overlap():
    frame = scaled(thinned(orders(), "plan == 'pro'", 0.4), "region == 'east'", 2)
    rules = {rule["text"]: rule for rule in compared(frame, depth=1)["rules"]}
    alone = "plan = 'pro' AND region <> 'east'"
    shares = by_week(frame, "sum(visits)", alone) / by_week(frame, "sum(visits)")
    [expected] = np.diff(by_week(frame, RATIO, alone)) * shares.mean()
    assert rules["plan = pro"]["rate_effect"] == pytest.approx(expected)


def test_a_change_of_share_that_leaves_the_metric_alone_is_not_listed():
    frame = scaled(thinned(orders(), "device == 'web'", 0.5), "region == 'east'", 2)
    assert texts(compared(frame)) == ["region = east"]


def test_simpsons_paradox_in_the_kidney_stone_trial():
    """The counts are those of Charig and others (1986), with the two treatments as periods."""
    frame = pd.DataFrame(
        {"week": [11, 11, 12, 12], "stone": ["small", "large"] * 2}
        | {"cured": [81, 192, 234, 55], "patients": [87, 263, 270, 80]}
    )
    result = sd.compare(frame, metric="sum(cured) / sum(patients)", **WEEKS)
    found = result.to_dict()
    assert (found["verdict"], found["change"]) == ("simpson", pytest.approx(16 / 350))
    [rule] = result.rules
    assert rule.conditions[0].column == "stone" and rule.after < rule.before
    assert "Simpson's paradox: it fell in each segment" in " ".join(result.view().sentences())


@pytest.mark.parametrize("metric", [RATIO, "sum(revenue)"])
@pytest.mark.parametrize("shape", [lambda frame: frame, totals], ids=["raw", "totals"])
def test_segments_that_appear_and_vanish(metric, shape):
    frame = orders().query(
        "not (region == 'isles' and week == 11 or region == 'east' and week == 12)"
    )
    rules = {rule["text"]: rule for rule in compared(shape(frame), metric)["rules"]}
    reasons = {text: rule["reason"] for text, rule in rules.items()}
    assert reasons == {"region = isles": "appeared", "region = east": "vanished"}
    assert rules["region = isles"]["before"] == (None if metric == RATIO else 0)


def test_random_halves_of_skewed_revenue_give_no_segment():
    alarms = 0
    for seed in range(4):
        frame = orders(1500, seed, after_share=0.5 if seed % 2 else 0.15)
        frame["revenue"] *= np.random.default_rng(seed).lognormal(0, 2, len(frame))
        alarms += bool(compared(frame, "sum(revenue)" if seed % 3 else RATIO)["rules"])
    assert alarms == 0


def test_a_metric_that_can_be_negative():
    frame = orders().eval("revenue = revenue - 32 + 20 * (week == 12) * (device == 'web')")
    assert texts(compared(frame, "sum(revenue)")) == ["device = web"]


def test_counted_rows_give_what_the_rows_themselves_do():
    frame = thinned(orders(), "region == 'south'", 0.5).drop(columns=["visits", "revenue"])
    counted = frame.value_counts().reset_index()
    plain, short = compared(frame, "count(*)"), compared(counted, "count(*)", count="count")
    assert plain["rules"] and short["rules"] == plain["rules"]


def test_the_order_of_rows_changes_nothing():
    frame = scaled(orders(), "region == 'west' and device == 'phone'", 0.5)
    one, other = (compared(each)["rules"] for each in (frame, frame[::-1]))
    assert [rule["text"] for rule in one] == [rule["text"] for rule in other] != []
    assert one[0]["p_value"] == pytest.approx(other[0]["p_value"])


def test_top_keeps_the_largest_and_the_sum_still_holds():
    frame = scaled(scaled(orders(), "region == 'north'", 2.5), "device == 'web'", 0.8)
    found = compared(frame, top=1, depth=1)
    assert texts(found) == ["region = north"]
    assert found["rules"][0]["contribution"] + found["unexplained"] == pytest.approx(
        found["change"]
    )


def test_a_real_incident(data_folder):
    periods = {"before": "period = 'before'", "after": "period = 'after'"}
    path = data_folder / "incidents" / "000.parquet"
    [rule] = sd.compare(path, metric="sum(value) / sum(cnt)", **periods).rules
    assert rule.text == "bitrate = '2000' AND p2p = '1'"


def test_a_slight_move_among_many_cells_of_one_row():
    frame = with_noise(orders(30_000)[["week", "region"]])
    assert texts(compared(thinned(frame, "region == 'east'", 0.8), "count(*)")) == ["region = east"]


@pytest.mark.parametrize("metric", [RATIO, "count(*)"])
def test_a_large_table_is_searched_on_the_columns_that_move(monkeypatch, metric):
    as_if_large(monkeypatch, "screened")
    move = thinned if metric == "count(*)" else scaled
    frame = with_noise(move(orders(10_000), "region == 'west' and device == 'phone'", 0.1))
    found = compared(frame.drop(columns="plan"), metric, keep="z")
    assert texts(found) == ["region = west AND device = phone"]
    assert re.search(r"no move by itself: ('x', )?'y'\.", " ".join(found["notes"]))


def test_a_sample_of_cells_keeps_the_crowded_and_the_figures_count_every_row(monkeypatch):
    as_if_large(monkeypatch, "sampled")
    robots = pd.DataFrame({"week": [12] * 900, "region": "east", "x": 0.5, "y": 0.5, "z": 0.5})
    frame = pd.concat([with_noise(orders(20_000)[["week", "region"]]), robots])
    found = compared(frame, "count(*)")
    assert re.search(r"tested on about [1-9]% of the rows", " ".join(found["notes"]))
    assert [found["before"], found["after"]] == list(by_week(frame, "count(*)"))
    rule = found["rules"][0]
    assert [rule["before"], rule["after"]] == list(by_week(frame, "count(*)", rule["predicate"]))
    assert rule["contribution"] == pytest.approx(900, rel=0.1)
