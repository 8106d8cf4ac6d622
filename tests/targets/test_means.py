"""Numbers and numeric expressions: one test of the mean, and sums that keep their digits."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from support.segments import rows_of

import subdisc_sql as sd

EXACT = {"method": "top-k", "depth": 2, "top": 3}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("abcd"), 1200) for name in ("shop", "plan")})
    inside = (frame.shop == "a") & (frame.plan == "b")
    return frame.assign(y=np.round((rng.normal(size=1200) + 2 * inside) * 16) / 16)


def texts(result):
    return [rule.text for rule in result.rules]


def test_an_expression_is_a_number_and_its_columns_are_not_features(frame):
    table = frame.assign(actual=(frame.y * 2).round().astype(int), forecast=1).drop(columns="y")
    result = sd.mine(table, target="abs(actual - forecast)", **EXACT, raw=True)
    errors = (table.actual - table.forecast).abs()
    assert result.to_dict()["mean"] == pytest.approx(errors.mean())
    for rule in result.rules:
        assert {each.column for each in rule.conditions} <= {"shop", "plan"}
        assert rule.mean == pytest.approx(errors[rows_of(table, rule.predicate)].mean())
    checked = sd.check(table, run=result).to_dict()["rules"]
    assert [each["mean"] for each in checked] == pytest.approx([r.mean for r in result.rules])


def test_dividing_by_zero_gives_no_target(frame):
    table = frame.assign(nights=np.arange(len(frame)) % 4)
    assert sd.mine(table, target="y / nights", **EXACT).run.rows_without_target == 300


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("max(y)", "ratio of two sums"),
        ("sum(y)", "ratio of two sums"),
        ("abs(z)", "No column 'z'"),
        ("sh-op", "Did you mean 'shop'"),
        ("y; DROP TABLE t", "No column"),
    ],
)
def test_what_is_no_target_is_named(frame, target, message):
    with pytest.raises(sd.InputError, match=message):
        sd.mine(frame, target=target)


@pytest.mark.parametrize("direction", ["high", "low", "both"])
def test_mine_and_check_give_one_p_value(frame, direction):
    skewed = frame.assign(y=np.exp(frame.y) * np.where(frame.plan == "c", 0.05, 1))
    result = sd.mine(skewed, direction=direction, **EXACT)
    checked = sd.check(skewed, run=result).to_dict()["rules"]
    assert checked
    assert all(each["holds"] for each in checked)
    assert [each["p_value"] for each in checked] == pytest.approx([r.p_value for r in result.rules])
    sides = {rule.mean > result.run.rule_set.mean for rule in result.rules}
    assert sides == {"high": {True}, "low": {False}, "both": {True, False}}[direction]


def test_the_p_value_is_welchs_with_the_smaller_sides_freedom(frame):
    wide = frame.assign(y=np.where(frame.shop == "a", frame.y * 3 + 1, frame.y))
    [rule] = sd.mine(wide, method="top-k", depth=1, top=1).rules
    inside = rows_of(wide, rule.predicate)
    statistic = stats.ttest_ind(wide.y[inside], wide.y[~inside], equal_var=False).statistic
    assert rule.p_value == pytest.approx(stats.t.sf(statistic, inside.sum() - 1), rel=1e-6)


@pytest.mark.parametrize("method", ["fit", "top-k"])
def test_a_segment_that_only_lies_further_beyond_the_mean_is_found(frame, method):
    is_high = np.arange(len(frame)) % 2 == 0
    table = frame.assign(y=is_high * np.where(frame.shop == "c", 190.0, 100.0))
    assert (is_high == (table.y > table.y.mean())).all()
    assert texts(sd.mine(table, method=method)) == ["shop = c"]


@pytest.fixture(scope="module", params=["fit", "top-k"])
def plain(request, frame):
    return sd.mine(frame, method=request.param, depth=2, top=2)


@pytest.mark.parametrize(
    ("shift", "scale"), [(1e13, 1), (-1e14, 1), (0, 1e160), (0, 1e-200), (0, 3e307), (5, 1e-6)]
)
def test_a_shifted_or_rescaled_target_gives_the_same_segments(frame, plain, shift, scale):
    moved = sd.mine(
        frame.assign(y=frame.y * scale + shift), method=plain.run.method, depth=2, top=2
    )
    assert texts(moved) == texts(plain) != []
    slack = np.spacing(abs(shift)) / scale + 1e-9
    for ours, theirs in zip(moved.rules, plain.rules, strict=True):
        assert ours.p_value == pytest.approx(theirs.p_value, rel=1e-5)
        assert (ours.mean - shift) / scale == pytest.approx(theirs.mean, abs=slack)
        bounds = [(each - shift) / scale for each in ours.interval]
        assert bounds == pytest.approx(theirs.interval, abs=slack)
    assert (
        sd.check(frame.assign(y=frame.y * scale + shift), run=moved).overall.rules[0].verdict.holds
    )


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(30, 0)])
def test_whole_numbers_beyond_a_doubles_digits_keep_their_segments(frame, plain, kind):
    values = [2**62 + int(each * 16) for each in frame.y]
    column = pa.array(values if kind == pa.int64() else map(Decimal, values), kind)
    table = pa.table({"shop": frame.shop, "plan": frame.plan, "y": column})
    assert texts(sd.mine(table, method=plain.run.method, depth=2, top=2)) == texts(plain)


def test_the_lowest_double_is_a_value_like_any_other(frame):
    table = frame.assign(y=frame.y.mask((frame.shop == "d") & (frame.index % 2 == 0), -1.797e308))
    [rule, *_] = sd.mine(table, direction="low", **EXACT).rules
    inside = table.y[table.shop == "d"]
    assert (rule.text, rule.mean) == ("shop = d", pytest.approx((inside / len(inside)).sum()))


@pytest.mark.parametrize("target", ["y", "y > 1"])
def test_tiny_weights_are_weights_like_any_other(frame, target):
    weights = 1 + np.arange(len(frame)) % 3
    usual, tiny = (
        sd.mine(frame.assign(w=weights * unit), target=target, weight="w") for unit in (1, 1e-200)
    )
    assert texts(tiny) == texts(usual) != []
    for ours, theirs in zip(tiny.rules, usual.rules, strict=True):
        assert ours.p_value == pytest.approx(theirs.p_value)
        assert ours.weights.size * 1e200 == pytest.approx(theirs.weights.size)
