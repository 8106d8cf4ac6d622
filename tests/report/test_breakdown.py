"""The bins behind an opened rule, against counts of the rows that their labels describe."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd
from subdisc_sql.methods.figures import breakdown


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(5), 1500
    frame = pd.DataFrame(
        {
            "x": np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 100, rows) / 2),
            "shop": random.choice([*"aaaaaaaabbbcdefghijklmnopq", None], rows),
            "w": random.integers(1, 4, rows),
        }
    )
    frame.loc[0, "shop"] = "one of a kind"
    planted = (frame["x"] > 30) & (frame["shop"] == "a")
    return frame.assign(y=random.random(rows) < np.where(planted, 0.9, 0.1))


def rows_of(table, text):
    """The rows that a printed condition describes, by pandas."""
    name, _, value = text.partition(" = ")
    if text.endswith(" is missing"):
        return table[text.split()[0]].isna()
    return table[name] == value if value else table.eval(text)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "target_class": True, "ignore": "w"},
        {"target": "y", "target_class": True, "weight": "w", "holdout": 0.3},
        {"target": "CAST(y AS INTEGER) * 1.0", "count": "w"},
    ],
    ids=["class", "weighted holdout", "counted mean"],
)
def test_each_bin_counts_its_rows_among_those_that_meet_the_other_conditions(table, options):
    rule = sd.mine(table, method="apriori-sd", depth=2, **options).rules[0]
    own = {each.column: rows_of(table, each.text) for each in rule.conditions}
    assert set(own) == {each.column for each in rule.breakdown} == {"x", "shop"}
    weights = table["w"] if "ignore" not in options else pd.Series(1, table.index)
    copies = table["w"] if "count" in options else pd.Series(1, table.index)
    for name, other in (("x", "shop"), ("shop", "x")):
        bins = [each for each in rule.breakdown if each.column == name]
        left = own[other].copy()
        for each in sorted(bins, key=lambda each: each.label == "other values"):
            rows = left if each.label == "other values" else own[other] & rows_of(table, each.label)
            assert each.size == copies[rows].sum() >= breakdown.FEWEST_ROWS
            assert each.estimate == pytest.approx(np.average(table.y[rows], weights=weights[rows]))
            assert set(own[name][rows]) == {each.inside}
            left = left & ~rows
        assert not left.any()
        assert sum(each.size for each in bins if each.inside) == rule.size


def test_one_whole_number_is_cut_from_its_neighbours(table):
    [rule] = sd.measure(table, rule="w = 2", target="y", target_class=True).rules
    assert [(each.label, each.inside, each.size) for each in rule.breakdown] == [
        (label, w == 2, (table["w"] == w).sum())
        for w, label in enumerate(["w <= 1", "w = 2", "w > 2"], 1)
    ]


def test_no_bin_rests_on_a_few_rows(table):
    [rule] = sd.measure(table, rule="shop = 'one of a kind'", target="y", target_class=True).rules
    assert rule.breakdown
    assert not any(each.inside or "kind" in each.label for each in rule.breakdown)


def test_the_work_is_bounded_and_a_raw_search_does_none(table, monkeypatch):
    monkeypatch.setattr(breakdown, "MOST_WORK", 1)
    first, *others = sd.mine(table, method="top-k", depth=1).rules
    assert first.breakdown and others
    assert all(rule == replace(rule, breakdown=()) for rule in others)
    assert not sd.mine(table, raw=True, depth=1).rules[0].breakdown
