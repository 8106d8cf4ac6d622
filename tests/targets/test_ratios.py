"""Ratios of sums, against plain SQL and the delta method worked on the rows."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import oracle
from support.segments import rows_of

import subdisc_sql as sd

RATE = "sum(revenue) / sum(nights)"
EXACT = {"method": "top-k", "raw": True, "depth": 2}


def bookings(seed=0, rows=1500, lift=1.6):
    """Long stays earn more but at the usual rate. The suites of one hotel cost more a night."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: rng.choice(list("abc"), rows) for name in ("hotel", "room", "stay")}
    )
    nights = rng.poisson(np.where(frame.stay == "c", 9, 2))
    rate = rng.lognormal(4, 0.4, rows) * np.where(
        (frame.hotel == "a") & (frame.room == "b"), lift, 1
    )
    return frame.assign(revenue=(rate * nights).round(2) + 3 * (nights == 0), nights=nights)


@pytest.fixture(scope="module")
def frame():
    return bookings()


@pytest.fixture(scope="module")
def result(frame):
    return sd.mine(frame, target=RATE)


def test_the_dear_rooms_are_found_and_the_long_stays_are_not(result):
    assert [rule.text for rule in result.rules] == ["hotel = a AND room = b"]


def test_long_stays_within_a_dear_segment_are_no_segment_of_their_own():
    found = sd.mine(bookings(2, rows=6000, lift=3), target=RATE)
    assert [rule.text for rule in found.rules] == ["hotel = a AND room = b"]


def test_the_figures_are_those_of_plain_sql(frame, result):
    document = result.to_dict()
    assert (frame.nights == 0).any()
    assert (document["target_type"], document["rows"]) == ("ratio", len(frame))
    for each in [{**document, "predicate": "TRUE"}, *document["rules"]]:
        query = f"SELECT sum(revenue), sum(nights), {RATE} FROM frame WHERE {each['predicate']}"
        found = [each[key] for key in ("numerator", "denominator", "ratio")]
        assert found == pytest.approx(duckdb.sql(query).fetchall()[0])


def test_the_interval_is_the_delta_methods(frame, result):
    [rule] = result.rules
    inside = frame[rows_of(frame, rule.predicate)]
    gradient = np.array([1, -rule.estimate.value]) / inside.nights.mean()
    error = np.sqrt(gradient @ np.cov(inside.revenue, inside.nights) @ gradient / len(inside))
    usual = rule.estimate.value + 1.959964 * error * np.array([-1, 1])
    # Revenue is skewed, which lengthens the upper side alone.
    assert rule.interval[0] == pytest.approx(usual[0], abs=0.5 * error)
    assert rule.interval[1] > usual[1]


def test_top_k_matches_brute_force(frame):
    overall = frame.revenue.sum() / frame.nights.sum()
    excess = (frame.revenue - overall * frame.nights) / frame.nights.sum()
    candidates = oracle.conjunctions(frame.drop(columns="revenue"), 2)
    best = sorted((excess[rows].sum() for rows in candidates.values()), reverse=True)[:5]
    found = sd.mine(frame, target=RATE, top=5, **EXACT).rules
    assert [rule.quality for rule in found] == pytest.approx(best)


def test_a_segment_with_no_denominator_has_no_ratio(frame):
    table = frame.assign(fee=np.where(frame.nights == 0, "only", "no"))
    table.loc[table.nights == 0, "revenue"] = 900
    result = sd.mine(table, target=RATE, top=50, **EXACT)
    assert result.rules
    assert all(rule.estimate.figures.denominator > 0 for rule in result.rules)
    emptied = table.assign(nights=table.nights.mask(rows_of(table, result.rules[0].predicate), 0))
    checked = sd.check(emptied, run=result).to_dict()["rules"][0]
    assert (checked["ratio"], checked["denominator"], checked["holds"]) == (None, 0, False)
    with pytest.raises(sd.InputError, match="adds up to zero"):
        sd.mine(frame.assign(nights=0), target=RATE)


@pytest.mark.parametrize(
    "target",
    [
        RATE,
        "100 * SUM(revenue) / NULLIF(SUM(nights), 0)",
        "(sum(revenue)::DOUBLE / count(*))",
        "sum(revenue - 5 * nights) / count(nights)",
        "count_if(revenue > 150) / count(*)",
        "avg(revenue)",
    ],
)
def test_it_means_what_it_means_in_sql_with_missing_values(frame, target):
    gappy = frame.assign(
        revenue=frame.revenue.mask(frame.index % 7 == 0),
        nights=frame.nights.mask(frame.index % 9 == 0),
    )
    [rule] = sd.mine(gappy, target=target, top=1, **EXACT).rules
    [(expected,)] = duckdb.sql(f"SELECT {target} FROM gappy WHERE {rule.predicate}").fetchall()
    assert rule.estimate.value == pytest.approx(expected)


def test_a_stored_run_checks_predicts_and_exports(frame, result, tmp_path):
    sd.Result(result.run).save(tmp_path / "rules.duckdb")
    loaded = sd.load(tmp_path / "rules.duckdb")
    assert loaded.run.rule_set == result.run.rule_set
    [checked] = sd.check(bookings(1), run=loaded).to_dict()["rules"]
    assert (checked["verdict"], checked["mined_ratio"]) == ("holds", result.rules[0].estimate.value)
    assert sd.check(bookings(1, lift=1), run=loaded).to_dict()["rules"][0]["verdict"] == "fails"
    predicted = loaded.predict(frame).predicted
    for _, part in frame.groupby(rows_of(frame, result.rules[0].predicate)):
        expected = part.revenue.sum() / part.nights.sum()
        assert predicted[part.index].to_numpy() == pytest.approx(expected, rel=0.02)
    exported = duckdb.sql(loaded.to_sql(table="frame")).df()
    assert exported.predicted.to_numpy() == pytest.approx(predicted.to_numpy())


def test_a_holdout_and_cross_validation_work(frame):
    [rule] = sd.mine(frame, target=RATE, holdout=0.3).rules
    ratio = rule.holdout.estimate
    assert ratio.value == pytest.approx(ratio.figures.numerator / ratio.figures.denominator)
    assert rule.holdout.verdict.holds
    assert sd.evaluate(frame, target=RATE, folds=2).to_dict()["summary"][0]["r2"] > 0.05


def test_a_constant_rate_seldom_gives_a_rule():
    runs = [sd.mine(bookings(seed, 400, lift=1), target=RATE, depth=2) for seed in range(10)]
    assert sum(bool(each.rules) for each in runs) <= 1


def test_a_ratio_far_from_zero_is_predicted_to_its_last_digits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(["a", "b", "c"], 900), "n": rng.integers(1, 5, 900)})
    frame["y"] = frame.n * (1e13 + 47 * (frame.plan == "a") + rng.normal(size=900))
    result = sd.mine(frame, target="sum(y) / sum(n)")
    predicted = result.predict(frame).predicted[frame.plan == "a"]
    assert predicted.to_numpy() - 1e13 == pytest.approx(47, abs=0.5)
