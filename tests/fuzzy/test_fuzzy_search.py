"""Subgroups over fuzzy terms, against brute force."""

from itertools import combinations, product

import numpy as np
import pytest
from support.fuzzy_oracle import degree, mixed_table, task_for

import subdisc_sql as sd
from subdisc_sql.counting.fuzzy.partitions import fuzzy_partitions

FUZZY = {"discretize": "fuzzy", "terms": 3, "threads": 1}


def all_degrees(frame, t_norm="minimum"):
    """[conjunctions of up to three cells, rows]."""
    with task_for(frame, terms=3) as task:
        partitions = fuzzy_partitions(task.population, task.profile, task.options)
    return np.array(
        [
            degree(frame, sum(cells, ()), t_norm)
            for length in (1, 2, 3)
            for chosen in combinations(partitions, length)
            for cells in product(*(each.cells for each in chosen))
        ]
    )


def wracc(degrees, is_positive, weights):
    prior = weights[is_positive].sum() / weights.sum()
    return degrees @ (weights * (is_positive - prior)) / weights.sum()


@pytest.mark.parametrize(("seed", "t_norm"), [(0, "minimum"), (1, "product")])
def test_top_k_is_exact(seed, t_norm):
    frame = mixed_table(seed)
    result = sd.mine(frame, method="top-k", target_class="z", raw=True, t_norm=t_norm, **FUZZY)
    is_positive = (frame.y == "z").to_numpy()
    qualities = wracc(all_degrees(frame, t_norm), is_positive, np.ones(len(frame)))
    assert [rule.quality for rule in result.rules] == pytest.approx(sorted(qualities)[::-1][:10])
    for rule in result.rules:
        degrees = degree(frame, rule.conditions, t_norm)
        assert rule.fuzzy.support == pytest.approx((degrees * is_positive).mean())


def test_top_k_is_exact_for_a_numeric_target():
    frame = mixed_table(2).drop(columns="y").assign(y=lambda f: f.b**2 + f.few + 0.5)
    result = sd.mine(frame, method="top-k", raw=True, top=5, **FUZZY)
    shifts = all_degrees(frame) @ (frame.y - frame.y.mean()) / len(frame)
    assert [rule.quality for rule in result.rules] == pytest.approx(sorted(shifts)[::-1][:5])


@pytest.mark.parametrize(
    ("weighting", "weight_of"),
    [("additive", lambda times: 1 / (1 + times)), ("multiplicative", lambda times: 0.7**times)],
)
def test_each_covering_round_takes_the_best_rule(weighting, weight_of):
    frame = mixed_table(3)
    options = {"target_class": "x", "raw": True, "top": 5, "max_covers": 1, "weighting": weighting}
    rules = sd.mine(frame, **options, **FUZZY).rules
    assert len(rules) > 2
    candidates, is_positive = all_degrees(frame), (frame.y == "x").to_numpy()
    times, most = np.zeros((2, len(frame)))
    for rule in rules:
        weights = np.where(is_positive, np.where(times > 1 + 1e-9, 0, weight_of(times)), 1)
        is_open = candidates @ (is_positive * (1 - most)) >= 0.05 * is_positive.sum()
        is_open &= wracc(candidates, is_positive, np.ones(len(frame))) > 1e-12
        assert rule.quality == pytest.approx(wracc(candidates, is_positive, weights)[is_open].max())
        fired = degree(frame, rule.conditions)
        is_taken = np.isclose(candidates, fired).all(axis=1)
        candidates = np.delete(candidates, is_taken.argmax(), axis=0)
        times, most = times + fired, np.maximum(most, fired)


@pytest.mark.parametrize("method", ["apriori-sd", "top-k", "beam"])
def test_a_pattern_passes_the_filters(method):
    options = {"method": method, "target_class": "z", "depth": 2, "top": 2, **FUZZY}
    assert sd.mine(mixed_table(4, 400), **options).rules[0].text in ("a is high", "b is medium")


def test_noise_seldom_passes_the_filters():
    frame, rng = mixed_table(4, 120), np.random.default_rng(0)
    shuffles = [frame.assign(y=rng.permutation(frame.y)) for _ in range(6)]
    alarms = [sd.mine(each, target_class="z", depth=2, top=1, **FUZZY).rules for each in shuffles]
    # At the 5% level, three alarms in six would happen about once in 400.
    assert sum(map(bool, alarms)) <= 2
