import math

import numpy as np
import pandas as pd
import pytest
from support.releases import grouped_table

import subdisc_sql as sd
from subdisc_sql.methods.auditing.anonymity import measure_anonymity
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.sources.opening import open_source

# What pycanon 1.3.6 gives for `grouped_table(seed)`: seed, column, k, l, entropy l, t.
PYCANON = [
    (0, "disease", 109, 6, 5, 0.057869423),
    (0, "salary", 109, 24, 21, 0.042792332),
    (1, "disease", 33, 5, 3, 0.196464646),
    (1, "salary", 33, 24, 22, 0.141747835),
    (2, "disease", 29, 5, 3, 0.178617571),
    (2, "salary", 29, 25, 21, 0.173187415),
    (3, "disease", 20, 5, 3, 0.234626866),
    (3, "salary", 20, 17, 16, 0.150125479),
    (4, "disease", 88, 6, 5, 0.048666313),
    (4, "salary", 88, 60, 54, 0.028605245),
    (5, "disease", 39, 6, 4, 0.154647436),
    (5, "salary", 39, 32, 30, 0.059883282),
]


def measure(frame, sensitive, quasi, **given):
    options = audit_options(sensitive, {"quasi": quasi, **given})
    with open_source(frame, {}) as relation:
        return measure_anonymity(Release(relation, options).people, options)


def by_brute_force(frame, sensitive, quasi):
    whole = frame[sensitive].value_counts(normalize=True).sort_index()
    sizes, kinds, entropies, distances = [], [], [], []
    for _, group in frame.groupby(quasi, dropna=False):
        shares = group[sensitive].value_counts(normalize=True)
        sizes.append(len(group))
        kinds.append(len(shares))
        entropies.append(math.exp(-(shares * np.log(shares)).sum()) if len(shares) else 0)
        gaps = shares.reindex(whole.index, fill_value=0) - whole
        if len(shares) and pd.api.types.is_numeric_dtype(frame[sensitive]):
            distances.append(gaps.cumsum().abs().sum() / (len(whole) - 1))
        elif len(shares):
            distances.append(gaps.abs().sum() / 2)
    return min(sizes), min(kinds), int(min(entropies) + 1e-9), max(distances)


def figures(found):
    return found.k, found.l, found.entropy_l, found.t


@pytest.mark.parametrize(("seed", "sensitive", "k", "distinct", "entropy", "t"), PYCANON)
def test_figures_agree_with_pycanon(seed, sensitive, k, distinct, entropy, t):
    found = measure(grouped_table(seed), sensitive, ["zip", "band"])
    assert figures(found) == pytest.approx((k, distinct, entropy, t), abs=1e-8)
    assert found.p == distinct


@pytest.mark.parametrize("sensitive", ["disease", "salary"])
@pytest.mark.parametrize("seed", range(4))
def test_missing_values_form_groups_but_are_no_sensitive_value(seed, sensitive):
    frame, rng = grouped_table(seed), np.random.default_rng(seed)
    frame["fine"] = rng.integers(0, 1 + 6 * seed, len(frame))
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    quasi = ["zip", "band", "fine"]
    expected = by_brute_force(frame, sensitive, quasi)
    assert figures(measure(frame, sensitive, quasi)) == pytest.approx(expected)


def test_worked_example_as_numbers_and_as_categories():
    frame = pd.DataFrame({"group": list("aaabbbccc"), "y": [3, 4, 5, 6, 8, 11, 7, 9, 10]})
    assert figures(measure(frame, "y", "group")) == pytest.approx((3, 3, 3, 0.375))
    assert measure(frame, "y", "group", categorical="y").t == pytest.approx(2 / 3)


def test_two_equally_frequent_values_have_an_entropy_l_of_two():
    frame = pd.DataFrame({"group": list("aaaaaabbbbbb"), "y": list("pq") * 6})
    assert figures(measure(frame, "y", "group")) == (6, 2, 2, 0)


def test_a_single_value_is_at_no_distance():
    assert measure(pd.DataFrame({"group": list("aab"), "y": [7, 7, 7]}), "y", "group").t == 0


def test_rows_in_small_groups_are_counted():
    frame = pd.DataFrame({"group": list("aaaaabbc"), "y": list("pq") * 4})
    found = measure(frame, "y", "group", min_cell=3)
    assert (found.groups, found.small_group_rows) == (3, 3)


@pytest.mark.parametrize("kind", ["float", "string"])
def test_groups_without_any_secret_are_refused(kind):
    frame = pd.DataFrame({"age": [1, 2] * 30, "secret": pd.Series([None] * 60, dtype=kind)})
    with pytest.raises(sd.InputError, match="no value in any row"):
        sd.audit(frame, "secret", quasi="age")
