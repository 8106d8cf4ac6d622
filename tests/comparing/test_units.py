"""Where rows share units, `compare` finds the unit and clusters every test by it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support.moves import WEEKS, as_if_large, orders, scaled, shoppers, with_noise
from support.units import days, walk

import subdisc_sql as sd

RATIO = "sum(revenue) / sum(visits)"
LAYOUTS = ("both", "each", "one")


def compared(frame, metric=RATIO, **options):
    ignored = [name for name in ("visits", "revenue") if name not in metric]
    return sd.compare(frame, metric=metric, ignore=ignored, **WEEKS, **options)


def texts(result):
    return [rule.text for rule in result.rules]


def clustered(frame, *terms):
    """The regression of revenue per visit on some terms, clustered by customer."""
    design = np.column_stack([*terms, np.ones(len(frame))]).astype(float)
    model = sm.WLS((frame.revenue / frame.visits).to_numpy(), design, frame.visits)
    return model.fit(cov_type="cluster", cov_kwds={"groups": frame.customer_id}, use_t=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_margin_and_a_segments_test_are_statsmodels(layout):
    frame = scaled(shoppers(layout, 1000), "region == 'north'", 1.3)
    result = compared(frame)
    found, after, north = result.to_dict(), frame.week == 12, frame.region == "north"
    low, high = clustered(frame, after).conf_int()[0]
    assert found["change_margin"] == pytest.approx((high - low) / 2, rel=0.01)

    [rule] = found["rules"]
    assert rule["text"] == "region = north"
    # The estimators differ a little, as compare reweights the periods where the peer adds a term.
    peer = clustered(frame, after & north, after, north)
    assert stats.norm.isf(rule["p_value"] / 2) == pytest.approx(peer.tvalues[0], rel=0.25)
    assert (found["unit"], found["units"], found["noise"]) == ("customer_id", 1000, "units")
    assert rule["units"] == frame[north].customer_id.nunique()
    assert f"over {len(frame):,} rows of 1,000 customer_id." in result.view().sentences()[0]


@pytest.mark.parametrize(
    ("layout", "metric"),
    [("one", "count(*)"), ("one", "avg(revenue)"), ("each", "sum(revenue)"), ("each", RATIO)],
)
def test_noise_that_single_rows_take_for_a_move_names_nothing(layout, metric):
    frame = shoppers(layout)
    assert compared(frame.drop(columns="customer_id"), metric, unit="none").rules
    assert texts(compared(frame, metric)) == []


def test_a_move_within_units_is_not_drowned_by_the_noise_between_them():
    frame = scaled(shoppers("one"), "device == 'web'", 1.3)
    assert texts(compared(frame)) == ["device = web"]


def test_a_level_that_lasts_cancels_and_so_shows_a_slighter_move():
    random = np.random.default_rng(0)
    shops = pd.DataFrame({"shop_id": range(200), "region": random.choice(list("abcde"), 200)})
    frame = shops.assign(level=random.lognormal(0, 0.5, 200)).merge(
        pd.DataFrame({"week": [11, 12]}), how="cross"
    )
    frame = frame.assign(revenue=frame.pop("level") * random.normal(100, 3, 400))
    frame = scaled(frame.assign(visits=random.normal(50, 9, 400)), "region == 'a'", 1.1)
    result = sd.compare(frame, metric="avg(revenue)", **WEEKS)
    assert (texts(result), result.run.unit) == (["region = a"], "shop_id")
    assert [each.column for each in result.run.skipped] == ["visits"]
    before, after = (rows.revenue.to_numpy() for _, rows in frame.groupby("week"))
    low, high = stats.ttest_rel(after, before).confidence_interval()
    assert result.to_dict()["change_margin"] == pytest.approx((high - low) / 2)


@pytest.mark.parametrize(("customers", "expected"), [(4, []), (12, ["plan = pro"])])
def test_a_segment_needs_five_units_and_the_key_is_none(customers, expected):
    frame = shoppers("both")
    frame = scaled(frame, f"customer_id < {customers}", 4)
    plans = np.where(frame.customer_id < customers, "pro", "free")
    assert texts(compared(frame.assign(plan=plans), unit="customer_id")) == expected


def test_customers_that_left_are_a_change_of_volume():
    frame = shoppers("each").query("week == 11 or region != 'east'")
    [rule] = compared(frame, "count(*)").rules
    assert (rule.text, rule.reason) == ("region = east", "vanished")


def test_copies_add_no_evidence():
    frame = scaled(orders(1500), "region == 'north'", 1.5)
    plain, copied = (compared(each).to_dict() for each in (frame, pd.concat([frame] * 4)))
    assert (copied["rows"], copied["units"]) == (6000, 1500)
    assert copied["change_margin"] == pytest.approx(plain["change_margin"])
    [one], [other] = plain["rules"], copied["rules"]
    assert (other["text"], other["units"]) == (one["text"], one["size"])
    assert np.log(other["p_value"]) == pytest.approx(np.log(one["p_value"]), rel=0.25)


def test_a_row_without_a_key_is_a_unit_by_itself():
    frame = scaled(shoppers("each"), "region == 'north'", 2)
    is_guest = frame.customer_id % 3 == 0
    missing, own = (
        compared(frame.assign(customer_id=frame.customer_id.mask(is_guest, x)), unit="customer_id")
        for x in (np.nan, 1000 + frame.index)
    )
    assert missing.run.units == own.run.units == 200 + is_guest.sum()
    assert missing.run.move.change_margin == pytest.approx(own.run.move.change_margin)
    assert (
        [(x.text, x.units) for x in missing.rules] == [(x.text, x.units) for x in own.rules] != []
    )


def test_a_large_table_keeps_its_units(monkeypatch):
    as_if_large(monkeypatch, "screened", "sampled")
    frame = with_noise(scaled(shoppers("one"), "region == 'north'", 2.5))
    result = compared(frame, keep=["x", "y"])
    [rule] = result.rules
    assert "tested on about" in " ".join(result.notes)
    assert (rule.text, rule.units) == (
        "region = north",
        frame.query("region == 'north'").customer_id.nunique(),
    )


def test_the_metrics_own_column_is_never_the_unit():
    frame = orders().assign(member_id=np.arange(6000) % 300)
    assert sd.compare(frame, metric="avg(member_id)", **WEEKS).run.unit is None


def test_a_stored_comparison_keeps_its_units(tmp_path):
    result = compared(scaled(shoppers("each"), "region == 'north'", 2)).save(tmp_path / "r.duckdb")
    assert sd.load(tmp_path / "r.duckdb").run == result.run
    assert result.rules[0].units


def test_a_few_blocks_of_time_that_fall_in_one_period_are_no_change_of_mix():
    frame = days(walk(400) / 3).assign(x=walk(400, seed=2) + np.arange(400) / 5)
    halves = {"before": "at < '2022-07-22'", "after": "at >= '2022-07-22'", "metric": "avg(y)"}
    halves["keep"] = "x"
    assert sd.compare(frame, **halves, unit="none").rules
    assert not sd.compare(frame, **halves, unit="45-day blocks of at").rules


def test_days_are_no_units_merely_because_each_lies_in_one_period():
    halves = {"before": "at < '2022-02-01'", "after": "at >= '2022-02-01'", "metric": "avg(y)"}
    assert sd.compare(days(np.zeros(60), each=10), **halves).to_dict()["unit"] is None
