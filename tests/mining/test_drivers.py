"""Which columns become drivers, on tables whose truth is known."""

import numpy as np
import pandas as pd

import subdisc_sql as sd

ROWS = 5000


def shoppers(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, ROWS),
        "plan": rng.choice(["basic", "plus"], ROWS),
        "region": rng.choice(list("abcd"), ROWS),
        "calls": rng.poisson(3, ROWS),
    }
    return pd.DataFrame(columns), rng


def test_a_column_that_matters_only_in_a_segment_is_no_driver():
    frame, rng = shoppers(0)
    inside = (frame.plan == "plus") & (frame.region == "a")
    result = sd.mine(frame.assign(y=frame.age / 30 + inside + rng.normal(size=ROWS)))
    assert [driver.column for driver in result.drivers] == ["age"]
    assert "plan = plus AND region = a" in [rule.text for rule in result.rules]


def test_an_answer_keeps_to_one_of_two_twins():
    frame, rng = shoppers(1)
    frame["minutes"] = rng.gamma(9, 20, ROWS).round()
    frame["charge"] = (0.17 * frame.minutes).round(2)
    chance = 0.05 + frame.minutes / 1500 + 0.4 * ((frame.minutes > 220) & (frame.plan == "basic"))
    result = sd.mine(frame.assign(y=rng.random(ROWS) < chance), target_class=True)
    [driver] = result.drivers
    assert (driver.column, driver.twins) == ("minutes", ("charge",))
    assert result.rules
    assert not [rule for rule in result.rules if "charge" in rule.text]


def test_a_stand_in_for_the_denominator_explains_nothing():
    frame, rng = shoppers(2)
    frame["months"] = rng.integers(1, 73, ROWS)
    frame["paid"] = (frame.months * rng.uniform(50, 80, ROWS)).round(2)
    frame["left"] = (rng.random(ROWS) < np.where(frame.plan == "basic", 0.4, 0.1)).astype(int)
    result = sd.mine(frame, target='sum("left") / sum(months)')
    assert [driver.column for driver in result.drivers] == ["plan"]
    assert any("'paid' is left out" in note for note in result.notes)


def test_no_condition_smuggles_in_another_step_of_a_trend():
    frame, rng = shoppers(3)
    result = sd.mine(frame.assign(y=(frame.age / 20) ** 2 + rng.normal(0, 0.3, ROWS)))
    assert [driver.column for driver in result.drivers] == ["age"]
    assert {each.column for rule in result.rules for each in rule.conditions} == {"age"}
