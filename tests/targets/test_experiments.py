"""Experiments as they are run: several arms, later outcomes, ratios, and lopsided splits."""

import numpy as np
import pandas as pd
import pytest
from support.segments import rows_of

import subdisc_sql as sd

MAILED = {"target": "visit", "treatment": "arm = 'womens'"}


def mailing(seed=0, rows=9000, arms=("none", "womens")):
    """The women's mail works on those who bought such goods. The men's mail works on everyone."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "bought": rng.choice(["womens", "mens"], rows),
            "zone": rng.choice(["urban", "rural", "suburban"], rows),
            "months": rng.integers(1, 13, rows),
            "newbie": rng.random(rows) < 0.5,
            "arm": rng.choice(arms, rows),
        }
    )
    lift = 0.15 * ((frame.arm == "womens") & (frame.bought == "womens"))
    return frame.assign(visit=rng.random(rows) < 0.1 + lift + 0.2 * (frame.arm == "mens"))


def warnings_of(result):
    return [note for note in result.notes if note.startswith("Warning")]


def skipped(result):
    return {each["column"]: each["reason"] for each in result.to_dict()["skipped"]}


def test_both_sides_of_a_split_are_shown():
    result = sd.mine(mailing(), **MAILED)
    assert {rule.text for rule in result.rules} == {"bought = womens", "bought = mens"}
    assert not warnings_of(result)


def test_other_arms_are_listed_and_not_pooled():
    with pytest.raises(sd.InputError, match=r"2 values of 'arm': 'mens', 'none'.*--control"):
        sd.mine(mailing(arms=("none", "womens", "mens")), **MAILED)


def test_the_control_arm_is_the_one_that_is_named():
    frame = mailing(arms=("none", "womens", "mens"))
    result = sd.mine(frame, **MAILED, control="arm = none")
    document, two = result.to_dict(), frame[frame.arm != "mens"]
    assert rows_of(frame, document["population"]).sum() == document["rows"] == len(two)
    assert document["rules"]
    for rule in document["rules"]:
        means = two[rows_of(two, rule["predicate"])].groupby("arm").visit.mean()
        assert rule["effect"] == pytest.approx(means["womens"] - means["none"])
    assert "control" not in str(result).partition("against")[2][:12]
    assert sd.check(frame, run=result).to_dict()["rows"] == len(two)


def test_the_control_arm_may_be_the_rows_without_a_value():
    frame = mailing(rows=2000)
    frame["arm"] = frame.arm.where(frame.arm != "none")
    document = sd.measure(frame, "newbie = true", **MAILED, control="arm IS NULL").to_dict()
    assert document["control_size"] == frame.arm.isna().sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**MAILED, "control": "arm != 'none'"}, "share .* rows"),
        ({**MAILED, "control": "arm = 'other'"}, "No row meets --control"),
        ({**MAILED, "control": "zone"}, "--control takes the condition"),
        ({"target": "visit", "control": "arm = 'none'"}, "give that too"),
    ],
)
def test_a_control_that_cannot_serve_says_why(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.mine(mailing(rows=300), **options)


@pytest.mark.parametrize("direction", ["both", "high"])
def test_columns_that_restate_the_arm_hide_nothing(direction):
    frame = mailing()
    is_mailed, rng = frame.arm == "womens", np.random.default_rng(1)
    frame["group"] = np.where(is_mailed, "test", "control")
    frame["campaign"] = [f"c{n}" for n in rng.integers(0, 4, len(frame)) + 4 * is_mailed]
    frame["cost"] = np.where(is_mailed, rng.uniform(1, 2, len(frame)), 0)
    frame["opened"] = is_mailed & (rng.random(len(frame)) < 0.2 + 0.5 * frame.visit)
    result = sd.mine(frame, **MAILED, direction=direction)
    assert "bought = womens" in [rule.text for rule in result.rules]
    assert skipped(result).keys() == {"group", "campaign", "cost", "opened"}
    assert not warnings_of(result)


def test_a_later_outcome_is_named_and_casts_no_doubt_on_the_arms():
    frame = mailing()
    frame["spend"] = frame.visit * np.random.default_rng(1).gamma(4, 10, len(frame))
    result = sd.mine(frame, target="spend", treatment="arm = 'womens'")
    assert skipped(result) == {"visit": "seems to be a later outcome"}
    assert {rule.text for rule in result.rules} == {"bought = womens", "bought = mens"}
    assert not warnings_of(result)
    assert any("--keep" in note and "'visit'" in note for note in result.notes)


def test_arms_that_were_assigned_by_household_get_no_warning_and_a_wide_range():
    rng = np.random.default_rng(0)
    home = np.repeat(np.arange(150), 20)
    frame = pd.DataFrame(
        {
            "household": home,
            "income": rng.integers(10, 99, 150)[home],
            "day": rng.choice(["weekday", "weekend"], len(home)),
            "treated": (np.arange(150) % 2 == 0)[home],
            "y": rng.normal(size=150)[home] + rng.normal(size=len(home)),
        }
    )
    result = sd.mine(frame, target="y", treatment="treated")
    document, homes = result.to_dict(), frame.groupby(["treated", "household"]).y.mean()
    error = np.sqrt(homes[True].var() / 75 + homes[False].var() / 75)
    assert (document["unit"], document["rules"], warnings_of(result)) == ("household", [], [])
    assert document["effect_high"] - document["effect_low"] == pytest.approx(4 * error, rel=0.1)


def test_the_outcome_may_be_a_ratio():
    """Suburban rows have the most impressions and urban ones the highest rate, in both arms."""
    frame, rng = mailing(rows=4000), np.random.default_rng(2)
    frame["shown"] = rng.poisson(np.where(frame.zone == "suburban", 60, 10))
    lift = 0.02 + 0.04 * frame.newbie
    rate = 0.05 + 0.1 * (frame.zone == "urban") + (frame.arm == "womens") * lift
    frame = frame.assign(clicks=rng.binomial(frame.shown, rate)).drop(columns="visit")
    result = sd.mine(frame, target="sum(clicks) / sum(shown)", treatment="arm = 'womens'")
    assert {rule.text for rule in result.rules} == {"newbie = true", "newbie = false"}
    for rule in result.to_dict()["rules"]:
        sums = frame[rows_of(frame, rule["predicate"])].groupby("arm")[["clicks", "shown"]].sum()
        rates = sums.clicks / sums.shown
        assert [rule["treated"], rule["control"]] == pytest.approx([*rates[["womens", "none"]]])
        assert rule["effect_low"] < rates["womens"] - rates["none"] < rule["effect_high"]
    assert all(each["holds"] for each in sd.check(frame, run=result).to_dict()["rules"])


@pytest.mark.parametrize(("treated", "warns"), [(2030, False), (2130, True), (1200, False)])
def test_a_split_that_misses_even_is_reported(treated, warns):
    frame = mailing(rows=4000).assign(arm=["womens"] * treated + ["none"] * (4000 - treated))
    found = warnings_of(sd.measure(frame, "newbie = true", **MAILED))
    assert [f"{treated:,} treated" in each for each in found] == [True] * warns


@pytest.mark.parametrize("label", ["small.class", "Mens E-Mail", "2 for 1"])
def test_an_arm_is_named_as_rules_print_it(label):
    frame = pd.DataFrame({"arm": [label, "No E-Mail", "other"] * 20, "y": [3, 1, 9] * 20})
    frame = frame.assign(x=range(60), y=frame.y + np.arange(60) % 2 / 2)
    arms = {"treatment": f"arm = {label}", "control": "arm = No E-Mail"}
    assert sd.measure(frame, "x < 30", target="y", **arms).to_dict()["rules"][0]["effect"] == (
        pytest.approx(2)
    )
