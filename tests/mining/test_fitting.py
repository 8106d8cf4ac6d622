"""The default method: rules of the shape that was planted, within the user's limits."""

import calendar
import itertools
import math
from string import ascii_lowercase

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support.scale import sample_small_tables
from support.segments import rows_of

import subdisc_sql as sd
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.bins import OrderedBins
from subdisc_sql.counting.bitmap.index import BitmapIndex
from subdisc_sql.counting.features import profile
from subdisc_sql.counting.residuals.counter import ResidualCounter
from subdisc_sql.counting.residuals.grid import Axis, Span, axis_of
from subdisc_sql.inference import sampling
from subdisc_sql.methods.fitting import limits, proposals
from subdisc_sql.model.orders import Order

BOX, SET = "30 < age <= 45 AND 20 < hours <= 40", "city IN (c, h, k) AND plan = gold"
YES = {"target_class": "yes"}


def people(seed=0, rows=4000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "hours": rng.integers(1, 60, rows),
            "city": rng.choice(list("abcdefghijkl"), rows),
            "plan": rng.choice(["gold", "basic", "free"], rows),
        }
    )
    return frame, rng


def planted(seed=0, rows=4000):
    frame, rng = people(seed, rows)
    in_box = frame.age.between(31, 45) & frame.hours.between(21, 40)
    in_set = frame.city.isin(list("chk")) & (frame.plan == "gold")
    rates = np.select([in_box, in_set], [0.85, 0.7], 0.05)
    return frame.assign(y=np.where(rng.random(rows) < rates, "yes", "no"))


def texts(frame, **options):
    return [rule.text for rule in sd.mine(frame, **options).rules]


@pytest.fixture(scope="module")
def frame():
    return planted()


@pytest.fixture(scope="module")
def result(frame):
    return sd.mine(frame, **YES)


def test_a_box_and_a_set_that_overlap_are_found_whole(frame, result):
    assert [rule.text for rule in result.rules] == [BOX, SET]
    assert [rule.size for rule in result.rules] == [
        rows_of(frame, r.predicate).sum() for r in result.rules
    ]


def test_p_values_are_corrected_for_the_fitted_set(frame, result):
    rule = result.rules[1]
    table = pd.crosstab(~rows_of(frame, rule.predicate), frame.y != "yes")
    p_value = stats.fisher_exact(table, alternative="greater").pvalue
    # The length, the columns; a set's sign, size and values; a plan's sign and value.
    factor = 4 * math.comb(4, 2) * (2 * 8 * math.comb(12, 3)) * (2 * 3)
    assert math.log(rule.p_adjusted) == pytest.approx(math.log(p_value * factor))


@pytest.mark.parametrize("kind", [Kind.INTEGER, Kind.HOUR, Kind.TEXT])
@pytest.mark.parametrize(("values", "bins"), [(2, 128), (3, 128), (8, 128), (10, 6)])
def test_the_conditions_of_a_column_share_at_most_its_level(kind, values, bins):
    counts = np.array([[50.0, 0] if at < 3 else [0, 50] for at in range(values)])
    column, ends, missing = Column("x", kind), list(range(values)), np.ones(2)
    if kind is Kind.TEXT:
        axis = axis_of(profile.Categories(column, ends, counts, missing, values), bins)
        conditions = set(range(1, 2**axis.bins.missing - 1))
    else:
        axis = axis_of(profile.Histogram(column, ends, ends, counts, missing), bins)
        pairs = itertools.permutations(range(axis.bins.missing + 1), 2)
        conditions = {
            axis.mask_between(start, stop)
            for start, stop in pairs
            if start < stop or (kind.is_cyclic and stop > 0 and start < axis.bins.missing)
        } - {2**axis.bins.missing - 1}
    if axis.sizes[axis.bins.missing]:
        conditions.add(1 << axis.bins.missing)
    total = sum(math.exp(-axis.cost(mask)) for mask in conditions)
    assert 0.3 < total <= 1 + 1e-9


def test_histograms_match_brute_force(frame, monkeypatch):
    seen = []
    histograms = ResidualCounter.histograms

    def recording(rows, *asked):
        seen.append((rows.grid, *asked, histograms(rows, *asked)))
        return seen[-1][-1]

    monkeypatch.setattr(ResidualCounter, "histograms", recording)
    sd.mine(frame, target_class="yes")
    grid, requests, boxes, models, found = max(seen, key=lambda each: len(each[1]))

    def inside(box):
        tests = [each.test().sql("duckdb") for each in grid.conditions(box)]
        query = f"SELECT {' AND '.join(tests) or 'TRUE'} AS hit FROM people"
        return duckdb.from_df(frame).query("people", query).df().hit.to_numpy()

    fires = np.array([inside(box) for box in boxes])
    city = grid.binning.firsts[2] + 7
    in_city = inside((Span(2, 1 << 7),))
    for at, (box, model) in enumerate(requests):
        levels = models[model, 0] + np.where(fires.T, models[model, 1:], 0).sum(axis=1)
        rows = inside(box) & in_city & np.isfinite(levels)
        p = special.expit(levels[rows])
        expected = [rows.sum(), (frame.y[rows] == "yes").sum(), p.sum(), (p * (1 - p)).sum()]
        assert found[:, at, city] == pytest.approx(expected, rel=0.01)


def test_order_threads_counts_and_even_weights_change_nothing(frame, result):
    merged = frame.value_counts().reset_index(name="n")
    for other in (
        sd.mine(merged, target="y", count="n", **YES, threads=1),
        sd.mine(frame.assign(w=0.37).iloc[::-1], target="y", weight="w", **YES),
    ):
        assert [(r.text, r.size) for r in other.rules] == [(r.text, r.size) for r in result.rules]


def test_weights_decide_what_stands_out(frame):
    is_muted = (frame.plan == "gold") & frame.city.isin(list("chk")) & (frame.y == "yes")
    weighted = frame.assign(w=np.where(is_muted, 0.02, 1))
    assert texts(weighted, target="y", target_class="yes", weight="w") == [BOX]


def test_proposals_stay_packed_under_weights_that_all_differ(frame, monkeypatch):
    indexes = []

    def recording(*given):
        indexes.append(BitmapIndex(*given))
        assert indexes[-1].words_per_class.sum() < len(frame) / 40
        return indexes[-1]

    monkeypatch.setattr(proposals, "BitmapIndex", recording)
    weighted = frame.assign(w=np.random.default_rng(0).uniform(0.5, 2, len(frame)))
    assert BOX in texts(weighted, target="y", target_class="yes", weight="w")
    assert indexes


def test_two_segments_on_the_same_columns_are_not_merged():
    frame, rng = people(1, 6000)
    inside = (frame.city.isin(["a", "b"]) & (frame.age > 40)) | (
        (frame.city == "c") & (frame.age > 55)
    )
    frame["y"] = inside + rng.normal(0, 0.5, len(frame))
    assert set(texts(frame)) == {"age > 40 AND city IN (a, b)", "age > 55 AND city = c"}


def test_a_skewed_amount_has_drivers_whose_factors_multiply():
    frame, rng = people(2)
    logs = 1.0 * (frame.age > 50) + (frame.plan == "gold")
    frame["y"] = np.exp(rng.normal(size=len(frame)) + logs)
    result = sd.mine(frame)
    assert {driver.column for driver in result.drivers} == {"age", "plan"}
    assert result.rules[0].text == "age > 50 AND plan = gold"
    assert result.predict(frame).predicted.to_numpy() == pytest.approx(np.exp(logs + 0.5), rel=0.1)


def test_a_range_of_hours_wraps_round_midnight():
    rng = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 24 * 300, 3000), unit="h")
    is_night = (at.hour >= 22) | (at.hour <= 3)
    frame = pd.DataFrame({"at": at, "y": rng.random(3000) < np.where(is_night, 0.7, 0.1)})
    [rule] = sd.mine(frame, target_class=True).rules
    assert rule.size == is_night.sum()


def test_a_pure_interaction_is_found_among_thirty_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"c{at}": rng.choice(["a", "b"], 1500) for at in range(30)})
    frame["y"] = (frame.c7 != frame.c22) ^ (rng.random(1500) < 0.2)
    assert set(texts(frame, target_class=True)) == {"c7 = a AND c22 = b", "c7 = b AND c22 = a"}
    notes = sd.mine(frame, target_class=True, budget=100).notes
    assert any("100 candidates" in note and "--budget" in note for note in notes)


def test_a_small_strong_segment_survives_a_broad_one_and_a_sample(monkeypatch):
    monkeypatch.setattr(limits, "CLIMBED_ROWS", 1500)
    monkeypatch.setattr(limits, "CLIMBED_CELLS", 0)
    frame, rng = people(3, 30_000)
    frame["flag"] = np.where(rng.random(len(frame)) < 0.02, "on", "off")
    is_small = (frame.flag == "on") & (frame.city == "d")
    rates = np.where(is_small, 0.98, np.where(frame.plan == "gold", 0.4, 0.1))
    frame["y"] = rng.random(len(frame)) < rates
    assert texts(frame, target_class=True) == ["city = d AND flag = on", "plan = gold"]


@pytest.fixture
def samples(monkeypatch):
    return sample_small_tables(monkeypatch, rows_per_root=30)


def long_table():
    frame, rng = people(6, 40_000)
    frame["spend"] = np.where(rng.random(len(frame)) < 0.1, np.nan, rng.lognormal(size=len(frame)))
    frame["cohort"] = frame.age - (rng.random(len(frame)) < 0.1)
    inside = (frame.age > 50) & (frame.plan == "gold")
    return frame.assign(y=rng.random(len(frame)) < np.where(inside, 0.7, 0.1)), inside


@pytest.mark.parametrize("options", [{"target_class": True}, {"target": "y::int + hours / 100"}])
def test_rules_from_a_sample_are_counted_on_all_rows_in_any_order(samples, options):
    frame, inside = long_table()
    [rule], [other] = (sd.mine(each, **options).rules for each in (frame, frame[::-1]))
    assert 5000 < samples[0] == samples[1] < 8000
    assert (rule.text, rule.size) == ("age > 50 AND plan = gold", inside.sum())
    assert (other.text, other.size) == (rule.text, rule.size)
    assert rule.spellings
    for spelling in rule.spellings:
        rows = rows_of(frame, spelling.predicate)
        assert spelling.overlap == pytest.approx((rows & inside).sum() / (rows | inside).sum())


def test_a_limit_holds_on_all_rows_whatever_the_sample_shows(samples):
    frame, inside = long_table()
    least = float(frame.y[inside].mean()) + 1e-6
    rules = sd.mine(frame, target_class=True, min_confidence=least).rules
    assert samples[0] < len(frame)
    assert all(rule.confidence >= least for rule in rules)
    rules = sd.mine(frame, target_class=True, min_size=int(inside.sum()) + 1).rules
    assert min(rule.size for rule in rules) > inside.sum()


def test_a_block_of_equal_rows_is_never_sampled_away(samples):
    frame, _ = long_table()
    block = frame[(frame.age < 30) & (frame.plan != "gold")].head(1).assign(y=True)
    frame = pd.concat([frame, *[block] * 1500])
    rules = sd.mine(frame, target_class=True).rules
    assert samples == [len(frame)]
    assert any(rows_of(frame, rule.predicate)[-1] for rule in rules)


def test_a_weak_signal_keeps_all_the_rows(samples, monkeypatch):
    monkeypatch.setattr(sampling, "AMPLE_EVIDENCE", 1200)
    frame, rng = people(7, 40_000)
    frame["y"] = rng.random(len(frame)) < np.where(frame.plan == "gold", 0.53, 0.5)
    assert texts(frame, target_class=True) == ["plan = gold"]
    assert samples == [len(frame)]


def test_rows_that_have_no_ratio_do_not_hide_a_segment():
    frame, rng = people(8)
    is_lost = rng.random(len(frame)) < 0.02
    minutes = rng.uniform(50, 150, len(frame))
    frame["miles"] = minutes * rng.normal(6 + 0.3 * (frame.plan == "gold"), 0.1)
    frame = frame.assign(minutes=np.where(is_lost, np.nan, minutes), is_lost=is_lost)
    assert texts(frame, target="sum(miles) / sum(minutes)") == ["plan = gold"]


@pytest.mark.parametrize("amounts", [[0, 1, 2, 3, 5, 8, 13], [0, 0.5, 1.25, 2, 4.5, 9, 30]])
def test_a_range_that_holds_only_zero_says_so(amounts):
    frame = pd.DataFrame({"rain": np.tile(amounts, 40)})
    [rule] = sd.mine(frame.assign(y=frame.rain == 0), target_class=True).rules
    assert (rule.text, rule.size) == ("rain = 0", 40)
    assert [each.size for each in rule.breakdown if each.inside] == [40]


@pytest.mark.parametrize("grades", [[0, 1], [0.0, 1.0, np.nan], [36, 60], [1.0, 2.0, 3.0]])
def test_one_grade_of_a_short_scale_is_an_equality(grades):
    frame, top = pd.DataFrame({"x": np.tile(grades, 40)}), int(np.nanmax(grades))
    [rule] = sd.mine(frame.assign(y=frame.x == top), target_class=True).rules
    assert (rule.text, rule.size) == (f"x = {top}", 40)
    assert [each.size for each in rule.breakdown if each.inside] == [40]


def test_no_set_skips_a_value_that_lies_between_its_own():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 26, 5000)
    frame = pd.DataFrame({"grade": np.array(list(ascii_lowercase))[levels]})
    frame["y"] = levels + rng.normal(0, 0.5, len(frame))
    result = sd.mine(frame)
    [driver] = result.drivers
    assert len(driver.steps) > 3
    for rule in (*result.rules, *driver.steps):
        taken = duckdb.sql(f"SELECT DISTINCT grade FROM frame WHERE {rule.predicate} ORDER BY 1")
        assert "".join(taken.df().grade) in ascii_lowercase


def test_a_lone_mistyped_value_joins_no_set():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shelf": ["Medium.", *["Good", "Medium", "Bad"] * 40]})
    frame["y"] = 3.0 * frame.shelf.isin(["Good", "Medium."]) + rng.normal(size=len(frame))
    assert texts(frame) == ["shelf = Good"]


def test_a_wide_table_is_cut_finely_where_it_matters(monkeypatch):
    monkeypatch.setattr(profile, "_MOST_FINE_BUCKETS", 0)
    monkeypatch.setattr(limits, "MOST_COLUMNS", 4)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 1000, (1500, 12))).add_prefix("x")
    frame["y"] = (frame.x9 > 700) & (frame.x4 <= 500)
    assert texts(frame, target_class=True) == ["x4 <= 500 AND x9 > 700"]


def test_a_smooth_trend_and_a_set_are_a_driver_each():
    frame, rng = people(5, 12_000)
    rates = 0.1 + 0.3 * frame.hours / 60 + 0.2 * frame.city.isin(list("bdeh"))
    result = sd.mine(frame.assign(y=rng.random(len(frame)) < rates), target_class=True)
    steps = {driver.column: driver.steps for driver in result.drivers}
    assert steps.keys() == {"hours", "city"}
    assert steps["city"][0].text == "city IN (b, d, e, h)"
    rising = [step.estimate.value for step in steps["hours"]]
    assert len(rising) > 2 and rising == sorted(rising)


def test_the_commoner_class_keeps_a_rule():
    frame = pd.DataFrame({"x": np.tile(np.arange(10), 30)})
    rules = sd.mine(frame.assign(y=np.where(frame.x > 6, "yes", "no"))).rules
    assert [(r.target_class, r.text) for r in rules] == [("yes", "x > 6"), ("no", "x <= 6")]


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ({"top": 1}, lambda rule: rule.rank == 1),
        ({"depth": 1}, lambda rule: " AND " not in rule.text),
        ({"min_size": 500}, lambda rule: rule.size >= 500),
        ({"min_support": 0.09}, lambda rule: rule.support >= 0.09),
        ({"min_confidence": 0.8}, lambda rule: rule.confidence >= 0.8),
        ({"significance": 1e-140}, lambda rule: rule.p_adjusted <= 1e-140),
        ({"quality": "lift"}, lambda rule: rule.quality == pytest.approx(rule.lift)),
    ],
)
def test_limits_keep_their_meaning(frame, result, limit, holds):
    rules = sd.mine(frame, target_class="yes", **limit).rules
    assert rules
    assert all(map(holds, rules))
    assert not all(map(holds, result.rules))


def test_trillions_of_rows_and_two_bins_give_the_plain_rule():
    x = np.arange(10)
    frame = pd.DataFrame({"x": x, "n": 10**13, "y": x > 6})
    assert texts(frame, count="n", target_class=True, bins=2) == ["x > 6"]


@pytest.mark.parametrize("is_numeric", [False, True])
def test_thousands_of_rare_values_give_no_rule_and_hide_no_frequent_one(is_numeric):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": [f"k{each}" for each in rng.integers(0, 20_000, 8000)]})
    draw = rng.random(len(frame))
    frame["y"] = draw**10 if is_numeric else draw > 0.84
    assert texts(frame) == []
    frame.loc[:59, ["code", "y"]] = ["hot", frame.y.max()]
    assert texts(frame)[0] == "code = hot"


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda f, noise: f.age * 10.0 + 10 * noise, "'age' all but equals"),
        (lambda f, noise: f.age * 1.0 * f.hours, "'age' and 'hours' together"),
        (lambda f, noise: f.age > f.hours + 20, "'age' and 'hours' together"),
        (lambda f, noise: f.gap.isna(), "'gap' all but equals"),
        (lambda f, noise: (f.entry > 2500) + noise, "'entry', which looks like a running number"),
        (lambda f, noise: (f.age > 40) + noise, None),
    ],
)
def test_useless_answers_come_with_a_warning(make, warning):
    frame, rng = people(4, 3000)
    frame["entry"] = 1000 + np.arange(3000)
    frame["gap"] = np.where(rng.random(3000) < 0.3, np.nan, rng.integers(0, 9, 3000))
    frame["y"] = make(frame, rng.normal(size=3000))
    warnings = [note for note in sd.mine(frame, top=4).notes if note.startswith("Warning")]
    assert [warning in each and "--ignore" in each for each in warnings] == [True] * bool(warning)


def test_a_long_exact_search_says_so_before_it_counts(caplog):
    frame = pd.DataFrame(np.eye(4, 320, dtype=int)).add_prefix("x").assign(y=list("aabb"))
    sd.mine(frame, method="top-k", depth=2, time_limit=1e-9)
    assert "exact over 320 columns" in caplog.text


def test_each_peak_of_one_driver_is_listed():
    frame, rng = people(6)
    is_high = (frame.age <= 25) | (frame.age > 60)
    found = texts(frame.assign(y=rng.random(len(frame)) < 0.1 + 0.4 * is_high), target_class=True)
    assert set(found) == {"age <= 25", "age > 60"}


def test_months_that_lie_apart_are_one_rule():
    frame, rng = people(7, 8000)
    frame["month"] = rng.choice(calendar.month_abbr[1:], len(frame))
    inside = frame.month.isin(["Apr", "Nov"]) & (frame.plan == "gold")
    frame["y"] = rng.random(len(frame)) < 0.1 + 0.4 * inside
    [rule] = sd.mine(frame, target_class=True).rules
    assert rule.text == "plan = gold AND month IN (Apr, Nov)"
    assert (rows_of(frame, rule.predicate) == inside).all()


def test_the_stretches_and_sets_of_months_share_at_most_their_level():
    order = Order("month", tuple(calendar.month_abbr[1:]), is_cyclic=True)
    bins = OrderedBins(Column("month", Kind.TEXT), order.values[:-1], order)
    axis = Axis(bins, np.append(np.ones(12), 0), np.full(11, math.log(11)))
    assert 0.5 < sum(math.exp(-axis.cost(mask)) for mask in range(1, 2**12 - 1)) <= 1
