"""A percentile as the target, against DuckDB's own `quantile_cont` and numpy."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.histories import requests

import subdisc_sql as sd

FRAME = requests()
SLOW = "region = east AND device = phone"


@pytest.fixture(scope="module")
def result():
    return sd.mine(FRAME, target="p95(latency)")


def exact(predicate, level=0.95, frame=FRAME):
    rows = duckdb.from_df(frame).filter(predicate)
    return pytest.approx(rows.aggregate(f"quantile_cont(latency, {level})").fetchall()[0][0])


def test_a_slow_tail_is_found_with_the_engines_own_figures(result):
    found = result.to_dict()
    [rule] = found["rules"]
    assert (rule["text"], rule["percentile"]) == (SLOW, exact(rule["predicate"]))
    assert rule["interval"][0] < rule["percentile"] < rule["interval"][1]
    assert found["percentile"] == exact("TRUE")
    assert rule["new_estimate"] == rule["percentile"]
    assert found["default_rule"]["estimate"] == exact(f"NOT ({rule['predicate']})")
    without = [each["rate_without"] for each in rule["contributions"]]
    assert without == [exact("device = 'phone'"), exact("region = 'east'")]


@pytest.mark.parametrize(
    "target", ["median(latency)", "p10(latency)", "quantile_cont(latency, .8)"]
)
@pytest.mark.parametrize("shift", [0, -80, 1e9], ids=["positive", "signed", "dense"])
def test_each_step_has_its_exact_percentile(target, shift):
    frame = FRAME.head(1500)
    frame = frame.assign(latency=frame.latency + 40 * (frame.region == "north") + shift)
    result, level = sd.mine(frame, target=target), {"m": 0.5, "p": 0.1, "q": 0.8}[target[0]]
    assert result.drivers[0].column == "region"
    for step in result.drivers[0].steps:
        rows = duckdb.from_df(frame).filter(step.predicate).df()
        assert step.estimate.value == pytest.approx(np.quantile(rows.latency, level), abs=1e-5)
        predicted = result.predict(rows).predicted.median()
        assert predicted == pytest.approx(step.estimate.value, abs=8)


def test_counts_repeat_rows_and_weights_give_the_weighted_percentile():
    frame = FRAME.assign(n=1 + FRAME.index % 3)
    repeated = frame.loc[frame.index.repeat(frame.n)]
    [rule] = sd.measure(frame, rules=[SLOW], target="p95(latency)", count="n").rules
    assert rule.mean == exact(rule.predicate, frame=repeated)
    [rule] = sd.measure(frame, rules=[SLOW], target="p95(latency)", weight="n").rules
    slow = duckdb.from_df(repeated).filter(rule.predicate).df().latency
    assert rule.mean == np.quantile(slow, 0.95, method="inverted_cdf")


def test_copies_of_a_unit_do_not_narrow_the_range():
    copied = pd.concat([FRAME.assign(user=FRAME.index)] * 5)
    asked = {"rules": [SLOW], "target": "median(latency)"}
    [plain], [rule] = (
        sd.measure(FRAME, **asked).rules,
        sd.measure(copied, unit="user", **asked).rules,
    )
    assert rule.interval == pytest.approx(plain.interval, rel=0.005)


def test_a_segment_whose_percentile_only_ties_is_no_rule():
    stars = np.where(FRAME.index % 10 < 1 + 2 * (FRAME.region == "east"), 5, 4)
    frame = FRAME.assign(latency=stars)
    assert not sd.mine(frame, target="median(latency)").rules
    assert [x.text for x in sd.mine(frame, target="p80(latency)").rules] == ["region = east"]


def test_check_holdout_and_store(result, tmp_path):
    new = requests(seed=1)
    checked = sd.check(new, run=result, by="region")
    [rule] = checked.overall.rules
    assert rule.now.estimate.value == exact(rule.predicate, frame=new)
    assert (rule.base, rule.verdict) == (exact("TRUE", frame=new), "holds")
    assert checked.groups["west"].rules[0].base == exact("region = 'west'", frame=new)

    def loss(guess):
        return np.maximum(0.95 * (new.latency - guess), 0.05 * (guess - new.latency)).sum()

    skill = 1 - loss(result.predict(new).predicted) / loss(result.run.rule_set.mean)
    assert checked.performance.pinball_skill == pytest.approx(skill, abs=1e-4)
    held = sd.mine(FRAME, target="p95(latency)", holdout=0.4).save(tmp_path / "s.duckdb")
    assert held.rules[0].holdout.estimate.value > 300
    assert sd.load(tmp_path / "s.duckdb").run == held.run


def test_another_method_and_a_column_that_is_named_like_a_percentile():
    assert sd.mine(FRAME, target="p95(latency)", method="top-k").rules[0].text == SLOW
    named = FRAME.rename(columns={"latency": "p95(latency)"})
    assert sd.mine(named, target="p95(latency)").to_dict()["target_type"] == "numeric"
