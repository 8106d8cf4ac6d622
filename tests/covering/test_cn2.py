"""Every round of CN2 and CN2-SD takes a rule as good as the best that brute force finds."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from support.covering import EXHAUSTIVE, class_counts, likelihood_ratio, rule_set
from support.oracle import conjunctions, random_table, rule_rows

from subdisc_sql.errors import InputError

LEVEL = 0.05
CRITICAL = {freedom: chi2.isf(LEVEL, freedom) for freedom in (1, 2)}


def stands_out(positives, negatives, prior):
    ratio = likelihood_ratio([positives, negatives], [prior, 1 - prior])
    return positives > prior * (positives + negatives) and ratio >= CRITICAL[1]


def minus_bits(counts):
    return sum(share * np.log2(share) for share in counts / counts.sum() if share)


def replay(frame, rules, score, set_aside, floor):
    """`score` gives None for rows that are no rule. No rule may be left that beats `floor()`."""
    candidates = conjunctions(frame, 2, negations=True).values()

    def best():
        return max((s for rows in candidates if (s := score(rows)) is not None), default=-np.inf)

    for rule in rules:
        rows = rule_rows(frame, rule)
        assert rule.quality == pytest.approx(score(rows)) == pytest.approx(best())
        set_aside(rows)
    assert best() <= floor() + 1e-9


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_rules_for_one_class_maximise_the_laplace_estimate(seed, ordered):
    frame = random_table(seed, rows=129, classes=3)
    is_positive, left = (frame.y == "k0").to_numpy(), np.ones(len(frame), dtype=bool)
    options = {"target_class": "k0", "significance": LEVEL, "ordered": ordered}
    rules = rule_set(frame, "cn2", **options, **EXHAUSTIVE).rules

    def laplace(rows):
        return ((rows & left & is_positive).sum() + 1) / ((rows & left).sum() + 3)

    def score(rows):
        counts = (rows & left & is_positive).sum(), (rows & left & ~is_positive).sum()
        return laplace(rows) if stands_out(*counts, is_positive.mean()) else None

    def set_aside(rows):
        left[rows & (is_positive | ordered)] = False

    assert rules
    replay(frame, rules, score, set_aside, lambda: laplace(left))


@pytest.mark.parametrize("seed", range(3))
def test_a_decision_list_minimises_entropy_and_votes_with_the_rows_that_reach_a_rule(seed):
    frame = random_table(seed, rows=129, classes=3)
    left, priors = np.ones(len(frame), dtype=bool), class_counts(frame, True) / len(frame)
    classes = np.unique(frame.y, return_inverse=True)[1]
    found = rule_set(frame, "cn2", ordered=True, significance=LEVEL, **EXHAUSTIVE)
    reached = []

    def counts(rows):
        return np.bincount(classes[rows & left], minlength=3)

    def score(rows):
        is_significant = likelihood_ratio(counts(rows), priors) >= CRITICAL[2]
        return minus_bits(counts(rows)) if is_significant else None

    def set_aside(rows):
        reached.append(counts(rows))
        left[rows] = False

    replay(frame, found.rules, score, set_aside, lambda: minus_bits(counts(left)))
    assert found.rules
    assert found.combine == "first"
    for rule, its_counts in zip(found.rules, reached, strict=True):
        assert rule.votes == pytest.approx(its_counts / its_counts.sum())
        assert rule.target_class == found.labels[its_counts.argmax()]


@pytest.mark.parametrize(
    ("options", "weight_of"),
    [
        ({}, lambda covers: 1 / (covers + 1)),
        ({"weighting": "multiplicative", "gamma": 0.9}, lambda covers: 0.9**covers),
        ({"max_covers": 1}, lambda covers: (covers <= 1) / (covers + 1)),
        ({"prior": "unweighted"}, lambda covers: 1 / (covers + 1)),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_cn2_sd_maximises_wracc_under_the_covering_weights(seed, options, weight_of):
    frame = random_table(seed, rows=193)
    is_positive, covers = (frame.y == "k1").to_numpy(), np.zeros(len(frame))
    fixed = {"target_class": "k1", "significance": LEVEL, "min_new_coverage": 0.02, "top": 0}
    rules = rule_set(frame, "cn2-sd", **fixed, **options, **EXHAUSTIVE).rules

    def score(rows):
        own, weights = rows & is_positive, np.where(is_positive, weight_of(covers), 1)
        is_new = (own & (covers == 0)).sum() >= 0.02 * is_positive.sum()
        if not (is_new and stands_out(own.sum(), (rows & ~own).sum(), is_positive.mean())):
            return None
        prior = np.average(is_positive, weights=None if "prior" in options else weights)
        return (weights[own].sum() - prior * weights[rows].sum()) / weights.sum()

    def set_aside(rows):
        covers[rows & is_positive] += 1

    assert rules
    replay(frame, rules, score, set_aside, lambda: 0)


def test_a_threshold_is_chosen_inside_the_subgroup_and_is_short():
    # The south fills the gap that the north leaves from 141 to 260.
    x = [*range(101, 141), *range(261, 301), *range(101, 301), *range(101, 301)]
    site = ["north"] * 80 + ["south"] * 400
    frame = pd.DataFrame({"site": site, "x": x, "y": ["no"] * 40 + ["yes"] * 40 + ["no"] * 400})
    [rule] = rule_set(frame, "cn2", target_class="yes", bins=256, beam_width=1).rules
    assert rule.text == "site = north AND x > 200"


def test_a_beam_too_wide_to_count_is_refused():
    frame = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=list("abc"))
    with pytest.raises(InputError, match="Lower --beam-width"):
        rule_set(frame.assign(y=["p", "q"] * 150), "cn2", beam_width=10_000, bins=256)
