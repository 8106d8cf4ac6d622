import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import oracle
from support.scale import COVERING, pretend_large

import subdisc_sql as sd
from subdisc_sql.inference.fisher import fisher_log_p
from subdisc_sql.inference.intervals import wilson_interval
from subdisc_sql.methods.search import nodes

METHODS = ["fit", "apriori-sd", "top-k", "beam"]


def planted(seed=0, rows=4000, base=0.1, inside=0.6):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice(list("pqr"), rows) for name in "abcd"})
    frame["x"] = rng.random(rows).round(3)
    is_inside = (frame["a"] == "p") & (frame["b"] == "q")
    frame["y"] = np.where(rng.random(rows) < np.where(is_inside, inside, base), "yes", "no")
    return frame


def test_fishers_test_matches_scipy():
    rng = np.random.default_rng(0)
    cells = (10 ** rng.uniform(0, 4.5, (4, 300))).astype(int) - 1
    cells[:, :100] = 20_000 + rng.integers(0, 600, (4, 100))
    a, b, c, d = cells
    expected = stats.hypergeom.sf(a - 1, a + b + c + d, a + c, a + b)
    inside, everywhere = (each.T * 1.0 for each in (cells[:2], cells[:2] + cells[2:]))
    assert np.exp(fisher_log_p(inside, everywhere)) == pytest.approx(expected, rel=1e-6, abs=1e-300)


def test_wilsons_interval_matches_scipy():
    for hits, size in ((18, 20), (0, 5), (7, 7), (500, 10_000)):
        expected = stats.binomtest(hits, size).proportion_ci(method="wilson")
        assert wilson_interval(hits, size) == pytest.approx(tuple(expected))


def test_the_p_value_is_corrected_for_every_possible_rule_and_cut():
    frame = planted(rows=400)
    frame.loc[frame["x"] > 0.8, "y"] = "yes"
    rules = sd.mine(frame, target_class="yes", refine=False).rules
    assert {len(rule.conditions) for rule in rules} == {1, 2}
    for rule in rules:
        rows = oracle.rule_rows(frame, rule)
        table = pd.crosstab(~rows, frame["y"] != "yes")
        p_value = stats.fisher_exact(table, alternative="greater").pvalue
        length = len(rule.conditions)
        choices = [
            3 if c.column != "x" else 2 * (frame["x"].nunique() - 1) for c in rule.conditions
        ]
        factor = 3 * math.comb(5 + length - 1, length) * math.prod(choices)
        assert math.log(rule.p_adjusted) == pytest.approx(math.log(p_value * factor))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_numeric", [False, True])
def test_noise_gives_nothing_unless_raw(method, is_numeric):
    frame = planted(rows=600, inside=0.1)
    if is_numeric:
        frame["y"] = np.random.default_rng(1).lognormal(size=len(frame))
    assert sd.mine(frame, method=method).rules == ()
    assert method == "fit" or sd.mine(frame, method=method, raw=True, depth=1, top=1).rules


def test_a_planted_segment_is_the_whole_answer():
    assert [rule.text for rule in sd.mine(planted(), target_class="yes").rules] == [
        "a = p AND b = q"
    ]


def test_a_rare_target_gives_its_segment():
    [rule] = sd.mine(planted(rows=40_000, base=0.002, inside=0.03), target_class="yes").rules
    assert rule.text == "a = p AND b = q"
    assert rule.lift > 4


@pytest.mark.parametrize("method", METHODS)
def test_idle_conditions_are_left_out(method):
    rules = sd.mine(planted(), method=method, target_class="yes").rules
    assert {c.column for rule in rules for c in rule.conditions} == {"a", "b"}


@pytest.mark.parametrize("method", METHODS)
def test_two_identical_columns_take_one_place(method):
    frame = planted()
    frame.insert(5, "copy", frame["a"])
    rules = sd.mine(frame, method=method, target_class="yes").rules
    assert not any("copy" in rule.text for rule in rules)
    assert [(each.text, each.overlap) for each in rules[0].spellings] == [("b = q AND copy = p", 1)]


@pytest.mark.parametrize("seed", range(3))
def test_filtered_top_k_is_the_greedy_pass_over_the_ranking(seed):
    frame = oracle.random_table(seed, rows=1500)
    is_positive = (frame["y"] == "k1").to_numpy()
    candidates = {frozenset(): np.ones(len(frame), bool), **oracle.conjunctions(frame, 2)}
    items = oracle.conditions_of(frame)

    def p_value(rows, within):
        table = np.bincount(2 * ~rows[within] + ~is_positive[within], minlength=4).reshape(2, 2)
        return stats.fisher_exact(table, alternative="greater").pvalue

    def holds(key, rows):
        choices = math.prod(sum(item[0] == each[0] for item in items) for each in key)
        factor = 2 * math.comb(4 + len(key), len(key)) * choices
        wider = [candidates[key - {each}] for each in key] if len(key) > 1 else []
        return p_value(rows, candidates[frozenset()]) * factor <= 0.05 and all(
            rows.sum() < 0.98 * each.sum() and p_value(rows, each) <= 0.05 / 50 for each in wider
        )

    scored = [
        (key, rows.mean() * (is_positive[rows].mean() - is_positive.mean()))
        for key, rows in candidates.items()
        if oracle.over_represented(rows, is_positive)
        and (rows & is_positive).sum() >= 0.01 * is_positive.sum()
    ]
    expected = []
    for key, _ in oracle.best_first(scored):
        rows, earlier = candidates[key], [candidates[each] for each in expected]
        is_distinct = all((rows & each).sum() < 0.8 * (rows | each).sum() for each in earlier)
        if len(expected) < 10 and is_distinct and holds(key, rows):
            expected.append(key)
    rules = sd.mine(frame, method="top-k", depth=2, target_class="k1", **oracle.EVERY_CUT).rules
    assert len(expected) > 1
    assert [oracle.spelled(frame, rule) for rule in rules] == expected


def test_new_rows_and_contributions_match_pandas():
    frame = oracle.random_table(4, rows=500)
    rules = sd.mine(frame, raw=True, target_class="k1").rules
    covered = np.zeros(len(frame), dtype=bool)
    assert len(rules) > 1
    for rule in rules:
        rows = oracle.rule_rows(frame, rule)
        assert rule.new_rows == (rows & ~covered).sum()
        earlier = [oracle.rule_rows(frame, each) for each in rules[: rule.rank - 1]]
        assert list(rule.shared_rows) == [(rows & each).sum() for each in earlier]
        covered |= rows
    [rule] = sd.mine(frame := planted(), target_class="yes").rules
    without_a = frame[frame["b"] == "q"]
    assert rule.contributions[0].text == "a = p"
    assert rule.contributions[0].size_without == len(without_a)
    assert rule.contributions[0].rate_without == pytest.approx((without_a["y"] == "yes").mean())


@pytest.mark.parametrize("twin", ["label", "score"])
def test_a_column_that_gives_the_target_away_draws_a_warning(twin):
    frame = planted()
    assert not any("all but equals" in note for note in sd.mine(frame, depth=1).run.notes)
    copies = {"label": frame["y"].str.upper(), "score": (frame["y"] == "yes") + frame["x"] / 2}
    frame.insert(0, twin, copies[twin])
    frame.loc[:4, "y"] = "yes"
    assert any(f"{twin!r} all but equals" in note for note in sd.mine(frame).run.notes)


@pytest.mark.parametrize("seed", range(2))
def test_the_shortcuts_of_late_rounds_change_no_rule(seed, monkeypatch):
    frame = oracle.random_table(seed, rows=6000)
    frame.insert(0, "z", (frame["y"] == "k1") + np.random.default_rng(seed).normal(size=len(frame)))
    monkeypatch.setattr(nodes, "_NEW_COVERAGE_WORTH_SECONDS", math.inf)
    results = [sd.mine(frame, target_class="k1", refine=False).rules]
    taken = pretend_large(monkeypatch)
    results.append(sd.mine(frame, target_class="k1", refine=False).rules)
    assert taken >= COVERING
    assert results[0] == results[1]
    assert len(results[0]) > 1
    covered, is_positive = np.zeros(len(frame), dtype=bool), frame["y"] == "k1"
    for rule in results[0]:
        rows = oracle.rule_rows(frame, rule)
        assert is_positive[rows & ~covered].mean() > is_positive.mean()
        covered |= rows
