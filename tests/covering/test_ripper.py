import random

import numpy as np
import pandas as pd
import pytest
from support.covering import class_counts, coded_rows, counter_for, rule_set
from support.oracle import conditions_of, random_table, rule_rows

from subdisc_sql.inference.pruning_split import PruningSplit
from subdisc_sql.methods.learners.ripper import DescriptionLength, Grower
from subdisc_sql.progress import Deadline


def planted(seed, rows=900, noise=0.05):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice(list("pqr"), rows) for name in "abc"})
    frame["x"] = rng.integers(0, 10, rows)
    truth = ((frame.a == "p") & (frame.b == "q")) | ((frame.c == "r") & (frame.x > 6))
    return frame.assign(y=np.where(truth ^ (rng.random(rows) < noise), "yes", "no"))


@pytest.mark.parametrize("seed", range(3))
def test_growing_takes_the_condition_of_highest_gain(seed):
    # With every row three times, the growing rows are exactly two copies of the table.
    frame = random_table(seed, rows=129)
    with counter_for(pd.concat([frame] * 3)) as counter, counter.branch(positive=1) as rows:
        split, grower = (
            PruningSplit.draw(rows, random.Random(0)),
            Grower(50, lambda _: True, Deadline()),
        )
        rule = grower.grow(split, ())
        # By now it has better guesses at the next condition, which must change nothing.
        assert grower.grow(split, ()) == grower.grow(split, rule[:1]) == rule
    is_positive = (frame.y == "k1").to_numpy()

    def gain(before, after):
        p, whole = 2 * (after & is_positive).sum(), 2 * (before & is_positive).sum()
        return p * np.log2((p + 1) / (2 * after.sum() + 1) * (2 * before.sum() + 1) / (whole + 1))

    covers = [coded_rows(frame, counter.codebook, rule[:end]) for end in range(len(rule) + 1)]
    best = [max(gain(c, c & each[3]) for each in conditions_of(frame)) for c in covers]
    assert rule
    assert list(map(gain, covers, covers[1:])) == pytest.approx(best[:-1])
    assert best[-1] < 1e-9


@pytest.mark.parametrize("earlier", [0, 30, 31, 62])
def test_prefix_counts_tell_how_far_each_row_gets_and_which_later_rule_takes_it(earlier):
    frame = random_table(1, rows=193)
    rule, later = (0, 6), [(3,), (1, 7)]
    with counter_for(frame) as counter:
        counter.mark([(0,)] * earlier + later)
        split = PruningSplit.draw(counter, random.Random(0))
        whole, _ = split.by_prefix([rule], range(earlier, earlier + 2))
    met = sum(coded_rows(frame, counter.codebook, rule[:end]).astype(int) for end in (1, 2))
    taker = np.select([coded_rows(frame, counter.codebook, each) for each in later], [0, 1], 2)
    for place in np.ndindex(3, 3):
        rows = (met == place[0]) & (taker == place[1])
        assert whole.rows[place].tolist() == class_counts(frame, rows).tolist()


@pytest.mark.parametrize("seed", range(2))
def test_a_noisy_concept_is_recovered_exactly(seed):
    rules = rule_set(planted(seed), "ripper", seed=seed).rules
    found = {frozenset(each.text for each in rule.conditions) for rule in rules[:2]}
    assert found == {frozenset({"a = p", "b = q"}), frozenset({"c = r", "x > 6"})}
    assert sum(rule.size for rule in rules[2:]) < 20


def test_optimising_removes_conditions_that_only_fit_the_noise():
    def conditions(optimisations):
        tables = [planted(seed, noise=0.15) for seed in range(4)]
        found = [rule_set(table, "ripper", optimisations=optimisations) for table in tables]
        return sum(len(rule.conditions) for each in found for rule in each.rules)

    # Each table's concept has four conditions.
    assert conditions(0) > conditions(1) >= 16


def test_classes_go_from_the_rarest_up_and_votes_come_from_the_rows_that_reach_a_rule():
    frame = planted(0)
    frame.loc[(frame.x == 9) & (frame.a == "p"), "y"] = "rare"
    found = rule_set(frame, "ripper")
    assert [rule.target_class for rule in found.rules] == ["rare", "yes", "yes"]
    left = np.ones(len(frame), dtype=bool)
    for rule in found.rules:
        counts = class_counts(frame, left & rule_rows(frame, rule))
        assert rule.votes == pytest.approx(counts / counts.sum())
        left &= ~rule_rows(frame, rule)
    default = [each.default_share for each in found.classes]
    assert default == pytest.approx(class_counts(frame, left) / left.sum())


def test_quality_is_taken_over_the_rows_that_reach_a_rule_once_others_are_deleted(monkeypatch):
    monkeypatch.setattr(DescriptionLength, "deletions", lambda *_: {0: 0.0})
    frame = planted(0)
    left, rules = np.ones(len(frame), dtype=bool), rule_set(frame, "ripper", optimisations=1).rules
    assert rules
    for rule in rules:
        reached = frame.y[left & rule_rows(frame, rule)] == rule.target_class
        assert rule.quality == pytest.approx((reached.sum() + 1) / (len(reached) + 2))
        left &= ~rule_rows(frame, rule)


def test_the_commonest_class_gets_rules_when_asked_for():
    rules = rule_set(planted(0, rows=300), "ripper", target_class="no").rules
    assert {rule.target_class for rule in rules} == {"no"}


def test_a_pure_rule_below_the_minimum_size_does_not_hide_a_large_one():
    kinds = np.repeat(["pure", "mixed", "other"], [60, 120, 420])
    labels = ["yes"] * 132 + ["no"] * 468
    frame = pd.DataFrame({"kind": kinds, "y": labels})
    assert [rule.text for rule in rule_set(frame, "ripper", min_size=100).rules] == ["kind = mixed"]
