"""What holds for every covering learner, as a user calls it."""

from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.covering import rule_set

import subdisc_sql as sd
from subdisc_sql.errors import InputError

pytestmark = pytest.mark.parametrize(
    "learner",
    [
        {"method": "cn2"},
        {"method": "cn2", "ordered": True},
        {"method": "cn2-sd"},
        {"method": "ripper"},
        {"method": "apriori-c"},
    ],
    ids=lambda learner: "-".join(map(str, learner.values())),
)


def orders(rows=240):
    rng = np.random.default_rng(7)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 12, rows) * 15, unit="D")
    price = rng.integers(1, 8, rows) / 10
    price[rng.random(rows) < 0.15] = np.nan
    frame = pd.DataFrame({"day": day, "price": price, "it's": rng.choice(["a'", "b", None], rows)})
    is_late = ((day > "2024-04-20") & (price > 0.3)) | (np.isnan(price) & (frame["it's"] == "b"))
    return frame.assign(y=np.where(is_late ^ (rng.random(rows) < 0.02), "late", "on time"))


def outline(found):
    return [(rule.text, rule.target_class, round(rule.quality, 9)) for rule in found.rules]


def test_predicates_on_dates_floats_and_missing_values_return_their_sizes(learner):
    frame = orders()
    rules = rule_set(frame, **learner).rules
    assert {"day", "price"} <= {each.column for rule in rules for each in rule.conditions}
    for rule in rules:
        assert len(duckdb.from_df(frame).filter(rule.predicate)) == rule.size


def test_row_order_threads_counts_and_even_weights_change_nothing(learner):
    frame, learner = orders(), {**learner, "depth": 2, "top": 2, "target_class": "late"}
    expected = outline(rule_set(frame, **learner, threads=1))
    shuffled = frame.sample(frac=1, random_state=0)
    counted = frame.value_counts(dropna=False).rename("n").reset_index()
    assert outline(rule_set(shuffled, **learner, threads=4)) == expected
    assert outline(rule_set(counted, **learner, count="n")) == expected
    assert outline(rule_set(frame.assign(w=0.3), **learner, weight="w")) == expected


def test_survey_weights_decide_which_class_a_segment_stands_for(learner):
    frame = pd.DataFrame({"x": list("ab") * 400, "y": list("ppqq") * 200})
    frame["w"] = np.where((frame.x == "a") == (frame.y == "p"), 9, 1)
    [rule] = rule_set(frame, **learner, weight="w", target_class="p").rules
    assert rule.text == "x = a"
    assert rule.votes[0] / sum(rule.votes) == pytest.approx(0.9)


def test_limits_on_the_rules_hold(learner):
    limits = {"top": 1, "depth": 1, "min_size": 25, "min_support": 0.1, "min_confidence": 0.55}
    rules = rule_set(orders(), **learner, **limits).rules
    assert set(Counter(rule.target_class for rule in rules).values()) == {1}
    for rule in rules:
        assert len(rule.conditions) == 1
        assert rule.size >= 25
        assert rule.support >= 0.1


def test_a_time_limit_ends_the_search(learner):
    run = sd.mine(orders(), **learner, time_limit=1e-6).run
    assert run.timed_out
    assert all(len(rule.conditions) == 1 for rule in run.rule_set.rules)


def test_a_table_without_a_usable_column_has_no_rules(learner):
    assert not rule_set(pd.DataFrame({"x": [1] * 6, "y": list("ab") * 3}), **learner).rules


def test_a_column_that_is_one_value_or_missing_can_select_that_value(learner):
    frame = pd.DataFrame({"flag": [1] * 20 + [None] * 40, "y": ["a"] * 20 + ["b"] * 40})
    [rule] = rule_set(frame, **learner, target_class="a").rules
    assert rule.text == "flag = 1"


def test_fuzzy_terms_are_refused(learner):
    with pytest.raises(InputError, match="crisp thresholds"):
        rule_set(orders(), **learner, discretize="fuzzy")
