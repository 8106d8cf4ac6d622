import duckdb
import numpy as np
import pandas as pd
import pytest
from support.fuzzy_oracle import degree, mixed_table

import subdisc_sql as sd

pytestmark = pytest.mark.parametrize("method", ["fid3", "fprism", "farni", "arni"])


def mine(frame, method, **options):
    return sd.mine(frame, method=method, target="y", threads=1, **options)


def spelled(result):
    return [(rule.text, rule.target_class, rule.size) for rule in result.rules]


def planted(seed, rows=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 100, (rows, 3)).round(1), columns=["u", "v", "noise"])
    return frame.assign(y=np.where((frame.u > 62.5) & (frame.v < 62.5), "in", "out"))


def test_a_planted_corner_is_learnt(method):
    unseen = planted(1)
    predicted = mine(planted(0), method, truth=0.8).predict(unseen)["predicted"]
    assert (predicted == unseen.y).mean() > 0.88


def test_figures_match_the_conditions(method):
    frame = mixed_table(0, rows=300)
    rules = mine(frame, method, depth=2).rules
    assert rules
    for rule in rules:
        assert len({each.column for each in rule.conditions}) <= 2
        assert duckdb.from_df(frame).filter(rule.predicate).shape[0] == rule.size
        degrees = degree(frame, rule.conditions)
        assert (rule.fuzzy or rule).size == pytest.approx(degrees.sum())
        positives = degrees @ (frame.y == rule.target_class)
        assert (rule.fuzzy or rule).positives == pytest.approx(positives)


def test_counts_equal_repeated_rows_in_any_order(method):
    frame = mixed_table(1).assign(n=np.random.default_rng(0).integers(1, 4, 120))
    repeated = frame.loc[frame.index.repeat(frame.n)].drop(columns="n")
    options = {"depth": 2, "target_class": "z"}
    counted = spelled(mine(frame, method, count="n", **options))
    assert counted
    assert counted == spelled(mine(repeated.sample(frac=1, random_state=0), method, **options))


def test_a_rare_class_in_one_group_gets_a_rule(method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=3000), "town": rng.integers(0, 40, 3000).astype(str)}
    )
    is_ill = rng.random(3000) < np.where(frame.town == "7", 0.3, 0.002)
    result = mine(frame.assign(y=np.where(is_ill, "ill", "well")), method, depth=2)
    assert spelled(result)[0][:2] == ("town = '7'", "ill")


def test_noise_gives_no_rules(method):
    frame = planted(2, rows=1000).assign(y=np.random.default_rng(0).choice(["a", "b"], 1000))
    assert not mine(frame, method).rules


def test_limits_are_honoured(method):
    rules = mine(mixed_table(2, rows=300), method, min_size=30, top=1, depth=2).rules
    assert 0 < len(rules) == len({rule.target_class for rule in rules})
    assert all((rule.fuzzy or rule).size >= 30 for rule in rules)
    assert mine(mixed_table(2), method, time_limit=1e-9).run.timed_out


def test_a_table_with_no_usable_column_gives_no_rules(method):
    assert not mine(pd.DataFrame({"x": [1] * 6, "y": list("ababab")}), method).rules


def test_equal_survey_weights_change_no_rule(method):
    # Weighted sums are all counted, where plain ones may be differences.
    frame = mixed_table(5, rows=150)
    options = {"depth": 3, "target_class": "z"}
    plain = spelled(mine(frame, method, **options))
    assert plain
    assert plain == spelled(mine(frame.assign(w=2.0), method, weight="w", **options))
