import numpy as np
import pandas as pd
import pytest
from support.covering import class_counts, rule_set
from support.oracle import EVERY_CUT, conjunctions, random_table, rule_rows

THRESHOLDS = {"depth": 2, "min_support": 0.03, "min_confidence": 0.7, "min_new_coverage": 0.02}


def class_rules(frame):
    """(rows, positives) of the frequent and confident rules that specialise no other."""
    found = []
    for label in sorted(set(frame.y)):
        is_positive, kept = (frame.y == label).to_numpy(), []
        for conditions, rows in conjunctions(frame, 2).items():
            hits = (rows & is_positive).sum()
            is_rule = hits >= 0.03 * len(frame) and 10 * hits >= 7 * rows.sum()
            if is_rule and not any(general < conditions for general in kept):
                kept.append(conditions)
                found.append((rows, is_positive))
    return found


@pytest.mark.parametrize("select", ["best", "per-class", "weighted"])
@pytest.mark.parametrize("seed", range(2))
def test_each_round_takes_the_rule_of_highest_remaining_support(seed, select):
    frame = random_table(seed, rows=193)
    rules = rule_set(frame, "apriori-c", select=select, top=0, **THRESHOLDS, **EVERY_CUT).rules
    candidates, covers = class_rules(frame), np.zeros(len(frame))

    def support(rows, is_positive):
        reached = is_positive[rows & (covers == 0)]
        if reached.sum() < 0.02 * is_positive.sum() or reached.mean() <= is_positive.mean():
            return 0
        weights = (covers <= 5) / (covers + 1) if select == "weighted" else covers == 0
        return weights[rows & is_positive].sum() / len(frame)

    assert rules
    for rule in rules:
        rows, best = rule_rows(frame, rule), max(support(*each) for each in candidates)
        assert support(rows, (frame.y == rule.target_class).to_numpy()) == pytest.approx(best)
        assert rule.quality == pytest.approx(best)
        reached = class_counts(frame, rows & (covers == 0))
        assert rule.votes == pytest.approx(reached / reached.sum())
        covers += rows
    assert not any(support(*each) for each in candidates)


def test_top_counts_all_rules_under_best_and_those_of_each_class_otherwise():
    shops = np.repeat(list("abcde"), [50, 40, 30, 20, 10])
    frame = pd.DataFrame({"shop": shops, "y": np.where(shops < "d", "usual", "rare")})

    def texts(select):
        return [rule.text[-1] for rule in rule_set(frame, "apriori-c", select=select, top=2).rules]

    assert texts("best") == list("ab")
    assert texts("per-class") == texts("weighted") == list("abde")


def test_the_defaults_find_a_rare_class_that_is_nowhere_a_majority():
    plans = np.repeat(["basic", "trial"], [900, 100])
    frame = pd.DataFrame({"plan": plans, "y": ["left"] * 9 + ["stayed"] * 951 + ["left"] * 40})
    rules = rule_set(frame, "apriori-c").rules
    assert [(rule.text, rule.target_class) for rule in rules] == [
        ("plan = basic", "stayed"),
        ("plan = trial", "left"),
    ]
