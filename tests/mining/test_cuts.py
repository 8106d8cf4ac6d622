import math
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

from subdisc_sql.columns import Kind
from subdisc_sql.counting.features import cuts, profile
from subdisc_sql.counting.features.cuts import cut_between
from subdisc_sql.model.options import Options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population


def histogram_of(source):
    with open_source(source, {}) as relation:
        options = Options()
        return profile.profile_columns(select_population(relation, options), options).columns[0]


def cut_points(values, labels, method, bins=4):
    frame = pd.DataFrame({"x": values, "y": list(labels)})
    return list(cuts.find_cuts(histogram_of(frame), method, bins).values())


def test_the_worked_examples_of_both_criteria():
    halves, lone = np.array([[4.0, 0], [0, 4]]), np.array([[3.0, 0], [0, 1]])
    assert cuts.kononenko_costs(*halves) == pytest.approx((9.2992, 7.4512), abs=1e-4)
    assert cuts.kononenko_costs(*lone) == pytest.approx((4.3219, 4.5850), abs=1e-4)
    assert cut_points(range(1, 9), "AAAABBBB", "mdl") == [4]
    assert cut_points(range(1, 5), "AAAB", "mdl") == []
    assert cut_points(range(1, 5), "AAAB", "fayyad") == [3]


def recursive_cuts(pairs, method):
    """Both criteria, on rows, straight from their definitions."""

    def counts(part):
        return [sum(label == each for _, label in part) for each in {label for _, label in part}]

    def entropy(part):
        return -sum(n / len(part) * math.log2(n / len(part)) for n in counts(part))

    def cost(part, k):
        orders = math.factorial(len(part)) // math.prod(map(math.factorial, counts(part)))
        return math.log2(math.comb(len(part) + k - 1, k - 1)) + math.log2(orders)

    splits = [(pairs[:i], pairs[i:]) for i in range(1, len(pairs)) if pairs[i - 1][0] < pairs[i][0]]
    if not splits:
        return []
    left, right = min(splits, key=lambda s: round(sum(len(p) * entropy(p) for p in s), 7))
    n, k = len(pairs), len(counts(pairs))
    gain = entropy(pairs) - (len(left) * entropy(left) + len(right) * entropy(right)) / n
    if method == "mdl":
        accepted = cost(pairs, k) > math.log2(n - 1) + cost(left, k) + cost(right, k)
    else:
        spread = k * entropy(pairs) - sum(len(counts(p)) * entropy(p) for p in (left, right))
        accepted = gain > (math.log2(n - 1) + math.log2(3**k - 2) - spread) / n
    if gain <= 1e-12 or not accepted:
        return []
    return [*recursive_cuts(left, method), left[-1][0], *recursive_cuts(right, method)]


@pytest.mark.parametrize("method", ["mdl", "fayyad"])
@pytest.mark.parametrize("seed", range(5))
def test_mdl_splits_the_rows_as_the_definition_does(seed, method):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=200), 1)
    labels = np.digitize(values + rng.normal(0, 0.35, 200), [-0.7, 0, 0.8]).astype(str)
    expected = recursive_cuts(sorted(zip(values, labels, strict=True)), method)
    found = cut_points(values, labels, method)
    assert len(expected) > 1
    assert [(values <= cut).sum() for cut in found] == [(values <= cut).sum() for cut in expected]


def test_quantile_and_width_cuts():
    values = np.arange(1, 1001) ** 2 / 1000
    below = [(values <= cut).mean() for cut in cut_points(values, "ab" * 500, "quantile")]
    assert below == pytest.approx([0.25, 0.5, 0.75], abs=0.026)
    assert cut_points(values, "ab" * 500, "width") == [250, 500, 750]


def test_a_skewed_column_with_a_million_values_gets_few_buckets_and_a_short_cut():
    rows = duckdb.sql(
        "SELECT x, x > 0.037 AS y FROM (SELECT CASE WHEN range = 0 THEN 1e15"
        " ELSE exp(-9 + range / 1e5) END AS x FROM range(1000000))"
    )
    histogram = histogram_of(rows)
    assert len(histogram.lows) < 5 * profile.MOST_BUCKETS
    assert histogram.sizes.sum() == 1_000_000
    assert list(cuts.find_cuts(histogram, "mdl", 8).values()) == [0.037]


def seconds(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)).total_seconds()


@pytest.mark.parametrize(
    ("low", "high", "kind", "expected"),
    [
        (1.9, 3.0, Kind.FLOAT, 2.0),
        (-0.3, 0.2, Kind.FLOAT, 0.0),
        (1.23e-5, 1.31e-5, Kind.FLOAT, 1.3e-5),
        (float(np.float32(0.1)), float(np.float32(0.2)), Kind.FLOAT, 0.15),
        (0.1, math.nextafter(0.1, 1), Kind.FLOAT, 0.1),
        (7.0, math.inf, Kind.FLOAT, 10.0),
        (3, 4, Kind.INTEGER, 3),
        (-8, -1, Kind.INTEGER, -4),
        (2**62 + 1, 2**62 + 2, Kind.INTEGER, 2**62 + 1),
        (19.99, 24.5, Kind.DECIMAL, Decimal(20)),
        (seconds(2024, 3, 20), seconds(2024, 4, 9), Kind.DATE, date(2024, 3, 31)),
        (seconds(2024, 3, 5, 9), seconds(2024, 3, 6, 2), Kind.TIMESTAMP, datetime(2024, 3, 6)),
    ],
)
def test_cut_points_are_the_roundest_that_separate(low, high, kind, expected):
    assert cut_between(low, high, kind) == expected
