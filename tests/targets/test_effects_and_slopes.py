"""Treatment effects and slopes, against SciPy on the rules' rows."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.intervals import assert_nearly_the_interval
from support.segments import rows_of

import subdisc_sql as sd

TRIAL = {"target": "y", "treatment": "variant = 'B'"}


def trial(seed=0, rows=4000, extra=1.2, share=0.3):
    """Gold spends more in both arms. The effect is larger on phones, and reversed in the north."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "device": rng.choice(["phone", "tablet", "pc", "tv"], rows),
            "region": rng.choice(["north", "east", "south", "west", "isles"], rows),
            "plan": rng.choice(["gold", "basic", "free"], rows),
            "variant": np.where(rng.random(rows) < share, "B", "A"),
        }
    )
    effect = 0.3 + extra * (frame.device == "phone") - extra * (frame.region == "north")
    level = 3.0 * (frame.plan == "gold") + rng.normal(size=rows)
    return frame.assign(y=level + (frame.variant == "B") * effect)


@pytest.fixture(scope="module")
def frame():
    return trial()


@pytest.fixture(scope="module")
def result(frame):
    return sd.mine(frame, **TRIAL)


def test_larger_and_smaller_effects_are_found_but_not_a_high_level(frame, result):
    assert {driver.column for driver in result.drivers} == {"device", "region"}
    higher, lower = result.rules
    assert higher.text == "device = phone AND region != north" and "region = north" in lower.text
    assert result.run.options["direction"] == "both"
    assert any("overstates" in note for note in result.notes)
    assert not any("predict the arm" in note for note in result.notes)


@pytest.mark.parametrize(("way", "text"), [("high", "device = phone"), ("low", "region = north")])
def test_one_direction_is_kept_to_also_within_a_rule(frame, way, text):
    quick = {"method": "top-k", "depth": 1, "top": 1}
    outer = sd.mine(frame, **TRIAL, **quick, direction=way)
    assert [rule.text for rule in outer.rules] == [text]
    if way == "high":
        assert sd.mine(frame, within=1, run=outer, **quick).run.options["direction"] == way


def test_each_figure_is_that_of_the_two_arms(frame, result):
    document = result.to_dict()
    for each in [{**document, "predicate": "TRUE"}, *document["rules"]]:
        inside = frame[rows_of(frame, each["predicate"])]
        treated, control = (inside.y[inside.variant == arm] for arm in "BA")
        assert (each["treated_size"], each["control_size"]) == (len(treated), len(control))
        assert [each["treated"], each["control"]] == pytest.approx([treated.mean(), control.mean()])
        assert each["effect"] == pytest.approx(treated.mean() - control.mean())
        welch = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
        assert_nearly_the_interval([each["effect_low"], each["effect_high"]], welch)


@pytest.mark.parametrize(("labels", "event"), [(("yes", "no"), "yes"), (("won", "lost"), "won")])
def test_the_effect_on_a_class_is_a_difference_of_rates(labels, event, tmp_path):
    def converted(seed):
        frame = trial(seed, extra=2.5).query("plan != 'gold'").reset_index(drop=True)
        return frame.assign(y=np.where(frame.y > 0.8, *labels))

    frame = converted(0)
    sd.mine(frame, **TRIAL).save(tmp_path / "rules.duckdb")
    result = sd.load(tmp_path / "rules.duckdb")
    rule = result.rules[0]
    rates = (frame.y == event)[rows_of(frame, rule.predicate)].groupby(frame.variant).mean()
    assert "device = phone" in rule.text
    assert [rule.estimate.figures.treated, rule.estimate.figures.control] == pytest.approx(
        [rates["B"], rates["A"]]
    )
    converted(1).to_csv(tmp_path / "new.csv", index=False)
    assert sd.check(tmp_path / "new.csv", run=result).to_dict()["rules"][0]["holds"]


def test_predictions_are_expected_effects(frame, result):
    predicted = result.predict(frame.drop(columns=["variant", "y"])).predicted
    truth = 0.3 + 1.2 * (frame.device == "phone") - 1.2 * (frame.region == "north")
    assert (predicted - truth).abs().max() < 0.35
    exported = duckdb.sql(result.to_sql(table="frame")).df()
    assert exported.predicted.to_numpy() == pytest.approx(predicted.to_numpy())


def test_a_holdout_gives_the_unseen_arms(frame):
    result = sd.mine(frame, **TRIAL, holdout=0.4)
    assert not any("overstates" in note for note in result.notes)
    rule = result.rules[0]
    assert rule.holdout.verdict.holds
    arms = rule.holdout.estimate.figures
    assert rule.holdout.estimate.value == pytest.approx(arms.treated - arms.control)
    assert arms.treated_size + arms.control_size == rule.holdout.size


def test_weights_change_the_means_and_not_the_arms_rows(frame):
    weighted = frame.assign(w=1.0 + np.arange(len(frame)) % 4)
    document = sd.mine(weighted, **TRIAL, weight="w", method="top-k", depth=1, top=1).to_dict()
    treated = weighted[weighted.variant == "B"]
    assert document["treated_size"] == len(treated)
    assert document["treated"] == pytest.approx(np.average(treated.y, weights=treated.w))


def test_a_constant_effect_seldom_gives_a_segment():
    tables = (trial(seed, 800, extra=0, share=0.1) for seed in range(6))
    assert sum(bool(sd.mine(each, **TRIAL).rules) for each in tables) <= 1


def test_an_arm_that_other_columns_predict_gets_a_warning(frame):
    chosen = frame.assign(
        variant=frame.variant.mask((frame.plan == "free") & (frame.index % 2 == 0), "B")
    )
    [warning] = [each for each in sd.mine(chosen, **TRIAL).notes if "predict the arm" in each]
    assert "plan" in warning


def test_a_segment_needs_rows_in_both_arms(frame):
    lopsided = frame.assign(staff=np.where((frame.variant == "B") & (frame.y > 4), "yes", "no"))
    rules = sd.mine(lopsided, **TRIAL, method="top-k", raw=True, depth=2, top=20).rules
    assert (
        min(
            min(rule.estimate.figures.treated_size, rule.estimate.figures.control_size)
            for rule in rules
        )
        >= 10
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "variant"}, "such as \"variant = 'B'\""),
        ({"treatment": "variant = 'C'"}, "No row meets"),
        ({"treatment": "variant <> 'C'"}, "No row fails"),
        ({"target": "region"}, "--target-class"),
        ({"slope_on": "y"}, "not both"),
        ({"treatment": None, "slope_on": "plan"}, "takes a number"),
        ({"treatment": None, "slope_on": "y * 0"}, "never varies"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(frame, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.mine(frame, **TRIAL | options)


def test_a_column_of_yes_and_no_names_the_arms_but_one_of_x_and_y_does_not(frame, result):
    arms = frame.assign(variant=frame.variant.map({"B": "Yes", "A": "No"}))
    found = sd.mine(arms, target="y", treatment="variant")
    assert [(x.text, x.mean) for x in found.rules] == [(x.text, x.mean) for x in result.rules]
    with pytest.raises(sd.InputError, match="takes the condition"):
        sd.mine(arms.replace({"Yes": "Y", "No": "X"}), target="y", treatment="variant")


def prices(seed=0, rows=2000, extra=-1.5):
    """Gold customers pay and buy more at the usual slope. Noise grows with the price."""
    frame = trial(seed, rows).drop(columns=["variant", "y"])
    rng = np.random.default_rng(seed)
    price = rng.uniform(1, 5, rows) + 1000
    slope = -0.5 + extra * (frame.device == "tv")
    return frame.assign(
        price=price,
        y=slope * (price - 1003)
        + 4 * (frame.plan == "gold")
        + rng.normal(size=rows) * (price - 1000) / 2,
    )


def test_a_slope_and_its_interval_are_scipys():
    frame = prices()
    result = sd.mine(frame, target="y", slope_on="price")
    document = result.to_dict()
    assert document["slope"] == pytest.approx(stats.linregress(frame.price, frame.y).slope)
    _, rule = document["rules"]
    inside = frame[frame.device == "tv"]
    line = stats.linregress(inside.price, inside.y)
    assert (rule["text"], rule["slope"]) == ("device = tv", pytest.approx(line.slope))
    usual = line.slope + 1.959964 * line.stderr * np.array([-1, 1])
    assert_nearly_the_interval(rule["interval"], usual, within=0.1)
    assert sd.check(prices(1), run=result).to_dict()["rules"][0]["holds"]


def test_one_slope_everywhere_seldom_gives_a_segment():
    tables = (prices(seed, 500, extra=0) for seed in range(6))
    assert sum(bool(sd.mine(each, target="y", slope_on="price").rules) for each in tables) <= 1


@pytest.mark.parametrize("gap", [-8, 8])
def test_a_slope_that_turns_inside_the_groups_gets_a_warning(gap):
    rng = np.random.default_rng(0)
    is_large = rng.random(400) < 0.5
    x = rng.normal(4 * is_large)
    frame = pd.DataFrame({"kind": np.where(is_large, "large", "small"), "x": x})
    frame["y"] = 0.5 * x + gap * is_large + rng.normal(0, 0.5, 400)
    warnings = [x for x in sd.mine(frame, target="y", slope_on="x").notes if "Simpson" in x]
    centred = frame[["x", "y"]] - frame.groupby("kind").transform("mean")
    within = stats.linregress(centred.x, centred.y).slope
    assert [f"it is {within:+.3g} " in each for each in warnings] == [True] * (gap < 0)


def test_a_few_rows_with_extreme_x_give_a_warning_and_no_segment():
    for seed in range(6):
        frame, rng = trial(seed, 2000).drop(columns="y"), np.random.default_rng(seed)
        x = rng.lognormal(0, 1.5, len(frame))
        result = sd.mine(frame.assign(x=x, y=x * rng.lognormal(size=len(x))), slope_on="x")
        assert not result.rules
        assert any("extreme values of 'x'" in note for note in result.notes)
    assert not any("extreme" in x for x in sd.mine(prices(), target="y", slope_on="price").notes)
