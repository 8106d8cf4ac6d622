from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.leak_test import Focus
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import released_rows
from subdisc_sql.methods.auditing.sensitive import find_secrets
from subdisc_sql.sources.opening import open_source


def split(values, **given):
    """The labels, sizes and ranges of the classes, and the notes, for each way of splitting."""
    options = audit_options("y", given)
    with open_source(pd.DataFrame({"x": 1, "y": values}), {}) as relation:
        return [
            (each.population.target.labels, each.population.totals.rows.tolist(), *_words(each))
            for each in find_secrets(released_rows(relation, options), options)
            if each.focus is not Focus.BANDS
        ]


def _words(secret):
    return secret.ranges, secret.notes


def test_the_default_is_three_equal_classes_at_short_cuts():
    [(labels, sizes, ranges, _)] = split(np.arange(300) * 10 + 7)
    assert labels == ("low", "medium", "high")
    assert sizes == [100, 100, 100]
    assert ranges == ("y <= 1000", "1000 < y <= 2000", "y > 2000")


def test_a_large_table_is_split_almost_equally():
    [(_, sizes, _, _)] = split(np.random.default_rng(0).lognormal(10, 1.5, 30_000), classes=5)
    assert sizes == pytest.approx([6000] * 5, rel=0.05)


@pytest.mark.parametrize(("tie", "expected"), [(0, [140, 30, 30]), (999, [30, 30, 140])])
def test_a_big_tie_stays_whole_and_the_rest_is_shared_out(tie, expected):
    [(_, sizes, _, _)] = split([tie] * 140 + list(range(1, 61)))
    assert sizes == expected


def test_equal_width_drops_an_empty_class_and_says_so():
    values = [*range(30), *range(70, 101)]
    assert split(values, split="width", classes=2)[0][1] == [30, 31]
    [(labels, _, _, notes)] = split(values, split="width")
    assert labels == ("low", "high")
    assert "2 classes, not 3" in notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_finds_the_least_spread(seed):
    values = np.sort(np.random.default_rng(seed).lognormal(size=30).round(3))

    def spread(starts):
        return sum(part.var() * len(part) for part in np.split(values, starts))

    best = min(combinations(range(1, 30), 2), key=spread)
    assert split(values, split="kmeans")[0][1] == np.diff([0, *best, 30]).tolist()


def test_given_cuts_belong_to_the_lower_class():
    [(_, sizes, ranges, _)] = split(range(100), cuts=[10, 49.5])
    assert sizes == [11, 39, 50]
    assert ranges[1] == "10 < y <= 49.5"


def test_a_few_whole_numbers_are_classes_unless_asked_otherwise():
    values = [1, 2, 3, 4, 5, 6] * 5
    assert split(values)[0][0] == tuple("123456")
    assert [sizes for _, sizes, _, _ in split(values, classes=[2, 6, 9])] == [[15, 15], [5] * 6]


def test_missing_and_infinite_values_are_in_no_class():
    assert split([*map(float, range(90)), np.nan, np.inf])[0][1] == [30, 30, 30]


def test_dates_are_split_like_numbers():
    assert split(pd.date_range("1990-01-01", periods=90, freq="MS"))[0][1] == [30, 30, 30]


@pytest.mark.parametrize(
    ("values", "given", "message"),
    [
        ([4] * 9, {}, "same value in every row"),
        ([np.nan] * 9, {}, "no value in any row"),
        (range(50), {"cuts": [10, 70]}, "no row has y > 70"),
        (range(50), {"cuts": [20, 10]}, "ascending"),
        (range(50), {"cuts": 10, "classes": 3}, "leave out --classes"),
        (range(50), {"classes": 1}, "--classes is a whole number"),
        (list("abc"), {"cuts": 1}, "--cuts needs numbers"),
        ([f"v{index}" for index in range(300)], {}, "the limit is 200"),
    ],
)
def test_refusals_name_their_cause(values, given, message):
    with pytest.raises(InputError, match=message):
        split(values, **given)
