import json

import numpy as np
import pandas as pd
import pytest
from support.fuzzy_oracle import degree, mixed_table, task_for

from subdisc_sql.counting.fuzzy.partitions import fuzzy_partitions, term_labels
from subdisc_sql.errors import InputError
from subdisc_sql.model.conditions import describe


def partitions_of(frame, **options):
    with task_for(frame, **options) as task:
        found = fuzzy_partitions(task.population, task.profile, task.options)
    return {each.column.name: each for each in found}


def labelled(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(y=np.resize(["a", "b"], len(frame)))


def peaks(partition):
    return [each.term.peak for each in partition.terms]


@pytest.mark.parametrize("partition", ["uniform", "quantile"])
@pytest.mark.parametrize("terms", [2, 5, 9])
def test_every_row_has_memberships_that_add_up_to_one(partition, terms):
    frame = mixed_table(terms)
    for each in partitions_of(frame, partition=partition, terms=terms).values():
        np.testing.assert_allclose(sum(degree(frame, cell) for cell in each.cells), 1)


def test_uniform_peaks_are_short_and_round_the_range_outward():
    frame = labelled(x=[8, 900, 15_000, 31_000, 47_500, 66_000, 83_454])
    assert peaks(partitions_of(frame)["x"]) == [0, 21_000, 42_000, 63_000, 84_000]


@pytest.mark.parametrize("partition", ["uniform", "quantile"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_no_corner_is_one_rows_extreme_value(partition, scale):
    values = [float(f"{x * scale:g}") for x in (20, 40, 50, 60, 80, 100)]
    found = peaks(partitions_of(labelled(x=values), partition=partition)["x"])
    assert len(found) == 5
    assert not {values[0], values[-1]} & set(found)


def test_an_extreme_that_many_rows_share_may_be_a_corner():
    frame = labelled(x=[0] * 20 + [3, 9, 20, 41, 60, 77])
    assert peaks(partitions_of(frame)["x"])[0] == 0


def test_quantile_terms_share_out_a_skewed_column():
    frame = labelled(x=np.random.default_rng(0).lognormal(0, 1, 1000))
    cells = partitions_of(frame, partition="quantile")["x"].cells
    assert all(150 < (degree(frame, cell) > 0.5).sum() < 250 for cell in cells)


def test_a_very_common_value_leaves_terms_for_the_others():
    frame = labelled(x=[0.0] * 900 + list(np.arange(100) * 1.5 + 1))
    assert len(peaks(partitions_of(frame, partition="quantile")["x"])) == 5


def test_infinities_belong_to_the_end_terms():
    frame = labelled(x=[-np.inf, 1, 2.5, 3, 4, 5, 6, 7.5, np.inf])
    partition = partitions_of(frame)["x"]
    assert -1 < peaks(partition)[0] < peaks(partition)[-1] < 9
    assert degree(frame, partition.cells[-1])[-1] == 1


def test_dates_and_few_valued_numbers_are_crisp():
    days = np.repeat(pd.date_range("2024-01-01", periods=30).date, 4)
    found = partitions_of(labelled(day=days, flag=[0, 0, 1] * 40), terms=3)
    assert [describe(cell) for cell in found["flag"].cells] == ["flag = 0", "flag = 1"]
    assert describe(found["day"].cells[1]) == "2024-01-10 < day <= 2024-01-20"


@pytest.mark.parametrize("count", range(2, 12))
def test_any_number_of_terms_has_distinct_labels(count):
    assert len(set(term_labels(count))) == count


def test_a_terms_file_replaces_the_columns_that_it_names(tmp_path):
    path = tmp_path / "terms.json"
    path.write_text(json.dumps({"a": {"old": 70, "young": 20.5}}))
    found = partitions_of(mixed_table(0), terms_file=path)
    assert [describe(cell) for cell in found["a"].cells] == [
        "a is young",
        "a is old",
        "a is missing",
    ]
    assert (peaks(found["a"]), len(found["b"].terms)) == ([20.5, 70], 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not JSON"),
        ("[]", "must hold an object"),
        ('{"zzz": {}}', "No column 'zzz'"),
        ('{"kind": {"a": 1, "b": 2}}', "holds text"),
        ('{"a": {"only": 1}}', "two or more labels"),
        ('{"a": {"low": 1, "high": "2"}}', "two or more labels"),
        ('{"a": {"low": 1, "high": NaN}}', "two or more labels"),
        ('{"a": {"low": 1, "high": 1.0}}', "the same peak"),
        ('{"a": {"low": 1, "high": 2, "low": 3}}', "given twice"),
        ('{"a": {"low": 1, "\\u001b[2J": 2}}', "unreadable label"),
    ],
)
def test_a_bad_terms_file_is_refused(tmp_path, text, message):
    path = tmp_path / "terms.json"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        partitions_of(mixed_table(0), terms_file=path)


@pytest.mark.parametrize(
    ("columns", "target", "message"),
    [
        ({"x": [1, 2], "y": ["a", "b"]}, None, "named Attribute_Term"),
        ({"A_x": [0.2, 7], "Y_a": [1, 0], "Y_b": [0, 1]}, None, "'A_x' holds 7"),
        ({"A_x": [0.2, 1], "Plan_a": [1, 0], "Plan_b": [0, 1]}, "Pla", "mean 'Plan'"),
    ],
)
def test_bad_membership_columns_are_refused(columns, target, message):
    with pytest.raises(InputError, match=message):
        partitions_of(pd.DataFrame(columns), memberships=True, target=target)
