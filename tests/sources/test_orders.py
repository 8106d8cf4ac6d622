"""Categories that have an order keep it: in rules, in their text, and in their SQL."""

import math
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import subdisc_sql as sd
from subdisc_sql.columns import Column, Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.orders import order_of
from subdisc_sql.model.text_ranges import text_ranges
from subdisc_sql.sources.opening import open_source

INCOMES = ["Under 15K", "15-24K", "25-34K", "75-99K", "125-149K", "250K+"]
TIERS = ["guest", "member", "friend", "patron", "founder"]


def found_order(values):
    shuffled = random.Random(0).sample(values, len(values))
    order = order_of(Column("x", Kind.TEXT), shuffled)
    return order and list(order.values)


@pytest.mark.parametrize(
    "text",
    [
        "|".join(INCOMES),
        "lt 1000|8000 to 9999|28000 to 29999|100000 or more",
        "£5k-£9k|£20k-£25k|£500k-£1m|Over £1m",
        "<18|18-24|25 \N{EN DASH} 64|65+",
        "under 5|5-9 years|10 to 14 years|15 and over",
        "Less than $9,999|$10,000 to $19,999|$150,000 or more",
        "< 500|500-1.000|1.000-10.000",
        "(-inf, -2.5]|(-2.5, 0.0]|(0.0,100]|(100,200]",
        "<0|0<=X<200|>=200",
        "< 6 months|6-12 months|1-2 years|10+ years",
        "< 1 year|1 year|2 years|10+ years",
        "0|1|2|3+",
        "never|1-2 times|3 or more times",
        "6:00-9:30|9:30-12:00|12:00-18:00",
        "Mon|Tuesday|Thur|SUN",
        "jan|apr|Sept.|December",
        "vlow|low|med|high|vhigh",
        "XS|S|M|L|XL",
        "Poor|Fair|Good|Very good|Excellent",
        "Strongly disagree|Disagree|Neither agree nor disagree|Somewhat agree|Strongly agree",
        "Never|Rarely|Sometimes|Always",
    ],
)
def test_values_show_their_order(text):
    values = text.split("|")
    assert found_order(values) == values
    assert found_order([*values, "Don't know", "n/a"]) == values


@pytest.mark.parametrize(
    "text",
    [
        "10115|02134|90210",
        "1-0|2-1|0-3|1-2",
        "0-10|5-20|30-40",
        "2019-01|2019-02|2019-03",
        "1-2 cats|3-4 dogs|5+ fish",
        "Fair|Good|Very Good|Premium|Ideal",
        "April|May|June|Alice",
        "low|high",
        "A-1|A-2|A-3",
    ],
)
def test_codes_scores_and_names_have_none(text):
    assert found_order(text.split("|")) is None


def test_a_range_gives_its_numbers():
    assert text_ranges(["15-24K", "500-1K", "<500", "£1.5m+", "refused"]) == {
        "<500": (-math.inf, 500),
        "500-1K": (500, 1000),
        "15-24K": (15_000, 24_000),
        "£1.5m+": (1_500_000, math.inf),
    }


def table(values, high, rows=900):
    """The outcome is common just where `x` has one of the `high` values."""
    rng = np.random.default_rng(0)
    x = pd.Series(rng.choice(np.array(values, dtype=object), rows))
    is_high = x.isin(high) | (x.isna() & (None in high))
    return pd.DataFrame({"x": x, "y": rng.random(rows) < np.where(is_high, 0.8, 0.1)})


def parts(result):
    return [*result.rules, *result.run.rule_set.steps]


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
AGES = ["<18", "18 to 24", "25 to 44", "45 to 64", ">=65"]


@pytest.mark.parametrize(
    ("values", "high", "text"),
    [
        (INCOMES, INCOMES[4:], "x >= 125-149K"),
        (INCOMES, INCOMES[1:3], "15-24K <= x <= 25-34K"),
        ([*AGES, "refused"], AGES[:2], "x <= 18 to 24"),
        ([*AGES, "refused", None], ["refused", None], "x is missing or IN (refused)"),
        (MONTHS, ["Nov", "Dec", "Jan"], "Nov <= x <= Jan"),
    ],
)
def test_a_stretch_is_found_read_back_counted_and_stored(values, high, text, tmp_path):
    frame = table(values, high)
    result = sd.mine(frame, target="y", target_class=True)
    assert text in [each.text for each in parts(result)]
    for each in parts(result):
        [typed] = sd.measure(frame, each.text, target="y").rules
        assert (typed.text, typed.size) == (each.text, each.size)
        assert len(duckdb.from_df(frame).filter(each.predicate)) == each.size
    stored = sd.load(store := tmp_path / "s.duckdb", result.save(store).name)
    assert [each.conditions for each in parts(stored)] == [x.conditions for x in parts(result)]


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda frame: frame, {"order": "x: guest, member, FRIEND, patron, founder"}),
        (lambda frame: frame.astype({"x": pd.CategoricalDtype(TIERS, ordered=True)}), {}),
        (lambda x: pa.table(x.astype({"x": pd.CategoricalDtype(TIERS, ordered=True)})), {}),
    ],
)
def test_a_declared_order_is_kept(convert, options):
    source = convert(table(TIERS, TIERS[3:]))
    result = sd.mine(source, target="y", target_class=True, **options)
    assert "x >= patron" in [each.text for each in parts(result)]


def as_categorical(frame, is_ordered=True):
    return frame.astype({"x": pd.CategoricalDtype(TIERS, ordered=is_ordered)})


def write_spss(frame, path, measure):
    labels = dict(enumerate([*TIERS, "Refused"], 1))
    coded = frame.assign(x=frame.x.map({x: code for code, x in labels.items()}), y=frame.y * 1)
    coded.loc[:4, "x"] = len(labels)
    about = {"variable_value_labels": {"x": labels}, "variable_measure": {"x": measure}}
    pytest.importorskip("pyreadstat").write_sav(coded, path, **about)


def write_enum(frame, path):
    pl = pytest.importorskip("polars")
    pl.from_pandas(frame).cast({"x": pl.Enum(TIERS)}).write_parquet(path)


@pytest.mark.parametrize(
    ("suffix", "write", "is_ordered"),
    [
        ("parquet", lambda x, path: as_categorical(x).to_parquet(path, row_group_size=2), True),
        ("parquet", write_enum, True),
        ("parquet", lambda x, path: as_categorical(x, False).to_parquet(path), False),
        # This file no longer says what the order was.
        (
            "parquet",
            lambda x, path: as_categorical(x).to_parquet(path, use_dictionary=False),
            False,
        ),
        ("sav", lambda x, path: write_spss(x, path, "ordinal"), True),
        ("sav", lambda x, path: write_spss(x, path, "nominal"), False),
    ],
)
def test_a_file_keeps_the_order_that_it_states(suffix, write, is_ordered, tmp_path):
    write(table(TIERS, TIERS[3:], rows=60), path := tmp_path / f"rows.{suffix}")
    with open_source(path, {}) as relation:
        assert relation.column("x").order == (tuple(TIERS) if is_ordered else ())


def test_a_run_keeps_its_order_when_it_is_checked_or_dug_into():
    frame = table(TIERS, TIERS[3:]).assign(site=["a", "a", "b"] * 300)
    options = {"target": "y", "target_class": True, "order": f"x: {', '.join(TIERS)}"}
    run = sd.measure(frame, "site = a", where="x >= member", **options)
    assert sd.check(frame, run=run).overall.rows == (frame.x != "guest").sum()
    assert "x >= patron" in [each.text for each in parts(sd.mine(frame, within=1, run=run))]
    assert len(run.predict(frame[["site"]])) == len(frame)


def test_an_order_can_be_turned_off():
    frame = table(MONTHS, ["Mar", "Sep", "Dec"])
    result = sd.mine(frame, target="y", target_class=True, categorical="x")
    assert "x IN (Dec, Mar, Sep)" in [each.text for each in parts(result)]


def test_compare_names_a_stretch():
    before, after = table(INCOMES, [], 2000), table(INCOMES, INCOMES[1:4], 2000)
    [moved] = sd.compare(before, after, metric="avg(y)").rules
    assert moved.text == "15-24K <= x <= 75-99K"


def test_sql_on_text_keeps_its_own_meaning():
    frame = table(INCOMES, [])
    by_sql, in_order = sd.measure(frame, ["x >= '25-34K'", "x > 15-24K"], target="y").rules
    assert by_sql.size == (frame.x >= "25-34K").sum()
    assert in_order.size == frame.x.isin(INCOMES[2:]).sum()


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ("guest, member", "takes a column and its values"),
        ("z: guest, member", "No column 'z'"),
        ("y: true, false", "is for columns of labels"),
        ("x: guest, guest", "each once"),
        ("x: guest, member, freind", "Did you mean 'friend'"),
    ],
)
def test_a_slip_in_an_order_is_refused(order, message):
    with pytest.raises(InputError, match=message):
        sd.describe(table(TIERS, []), order=order)
