from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import oracle

import subdisc_sql as sd


def class_rules(frame, label, depth, min_support=0, min_confidence=0, specialise=True):
    is_positive = (frame["y"] == label).to_numpy()
    found = {}
    for key, rows in oracle.conjunctions(frame, depth).items():
        p = int((rows & is_positive).sum())
        is_rule = p and p >= min_support * len(frame) and p >= min_confidence * int(rows.sum())
        if is_rule and (specialise or not any(shorter < key for shorter in found)):
            found[key] = rows
    return found


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 7, 10, 13, 14])
@pytest.mark.usefixtures("either_size")
def test_every_round_picks_what_the_papers_loop_picks(seed):
    frame = oracle.random_table(seed, classes=2 + seed % 2)
    new_share = [Fraction(1, 20), Fraction(0), Fraction(1, 5)][seed % 3]
    most, is_additive, weighted_prior = [5, 1, 2, 0][seed % 4], seed % 5 != 0, seed % 7 != 0
    thresholds = {}
    if seed >= 10:
        thresholds = {"min_support": Fraction(3, 100), "min_confidence": Fraction(3, 5)}

    def weight_of(covers):
        if covers > most:
            return Fraction(0)
        return Fraction(1, covers + 1) if is_additive else Fraction(1, 2) ** covers

    result = sd.mine(
        frame,
        raw=True,
        top=8,
        min_new_coverage=float(new_share),
        max_covers=most,
        weighting="additive" if is_additive else "multiplicative",
        gamma=0.5,
        prior="weighted" if weighted_prior else "unweighted",
        specialise=seed < 13,
        **{name: float(value) for name, value in thresholds.items()},
        **oracle.EVERY_CUT,
    )
    assert result.rules
    for label in frame["y"].unique():
        candidates = class_rules(frame, label, 3, specialise=seed < 13, **thresholds)
        is_positive = (frame["y"] == label).to_numpy()
        expected = oracle.weighted_covering(
            candidates, is_positive, weight_of, new_share, 8, weighted_prior
        )
        rules = [rule for rule in result.rules if rule.target_class == label]
        assert [oracle.spelled(frame, rule) for rule in rules] == [key for key, _ in expected]
        assert [rule.quality for rule in rules] == pytest.approx([q for _, q in expected])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("either_size")
def test_covering_a_numeric_target_matches_brute_force(seed):
    frame = oracle.random_table(seed, numeric_target=True)
    shifts = (frame["y"] - frame["y"].mean()).to_numpy()
    is_above, covers = shifts > 0, np.zeros(len(frame))
    left = oracle.conjunctions(frame, 2)
    rules = sd.mine(frame, raw=True, depth=2, **oracle.EVERY_CUT).rules
    assert rules
    for rule in (*rules, None):
        weights = np.where(is_above, np.where(covers > 5, 0, 1 / (covers + 1)), 1)
        scored = [
            (key, (weights * shifts)[rows].sum() / weights.sum())
            for key, rows in left.items()
            if shifts[rows & is_above & (covers == 0)].sum() >= 0.05 * shifts[is_above].sum()
        ]
        ranked = oracle.best_first([each for each in scored if each[1] > 1e-9])
        if rule is None:
            assert not ranked
        else:
            assert (oracle.spelled(frame, rule), pytest.approx(rule.quality)) == ranked[0]
            covers += left.pop(ranked[0][0])


@pytest.mark.parametrize(("seed", "specialise"), [(0, True), (0, False), (1, True), (2, False)])
@pytest.mark.usefixtures("either_size")
def test_select_all_lists_every_class_rule(seed, specialise):
    frame = oracle.random_table(seed)
    options = {"min_support": 0.05, "min_confidence": 0.75, "specialise": specialise}
    result = sd.mine(frame, select="all", depth=4, **options, **oracle.EVERY_CUT)
    listed = {(rule.target_class, oracle.spelled(frame, rule)) for rule in result.rules}
    exact = (Fraction(1, 20), Fraction(3, 4), specialise)
    assert len(listed) == len(result.rules) > 0
    assert listed == {
        (label, key) for label in ("k0", "k1") for key in class_rules(frame, label, 4, *exact)
    }


def test_seven_rows_of_25_meet_a_support_of_028():
    frame = pd.DataFrame({"x": ["a"] * 7 + ["b"] * 18, "y": ["yes"] * 7 + ["no"] * 18})
    result = sd.mine(frame, target_class="yes", min_support=0.28, raw=True)
    assert [rule.text for rule in result.rules] == ["x = a"]


def test_the_default_rule_is_the_distribution_of_uncovered_rows():
    frame = oracle.random_table(2, rows=200, classes=3)
    rule_set = sd.mine(frame, raw=True, top=1, **oracle.EVERY_CUT).run.rule_set
    covered = np.logical_or.reduce([oracle.rule_rows(frame, rule) for rule in rule_set.rules])
    shares = frame["y"][~covered].value_counts(normalize=True)
    assert rule_set.uncovered_rows == (~covered).sum() > 0
    for each in rule_set.classes:
        assert each.default_share == pytest.approx(shares.get(each.label, 0))


def test_the_rarest_class_comes_first_and_ranks_are_unique():
    frame = oracle.random_table(1, rows=300, classes=3)
    rules = sd.mine(frame, raw=True, depth=1).rules
    order = list(dict.fromkeys(rule.target_class for rule in rules))
    assert order == frame["y"].value_counts().index[::-1].tolist()
    assert [rule.rank for rule in rules] == list(range(1, len(rules) + 1))
